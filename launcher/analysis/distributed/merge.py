"""Joins a client's log with those of its nodes, by the digests of outputs and inputs. No two clocks are compared.

A node's log also holds other clients' jobs, and this client's from earlier builds. So an equal output alone does not
show where an action ran: what the client saw of its engine says whether it went out at all, and to which address.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from launcher.analysis.distributed.compiler_files import compiler_files, parts_of, strangers
from launcher.errors import UserError
from launcher.log.history.latest import LatestActions
from launcher.log.history.worker_dir import DEFAULT_PORT, compiler_name, job_key
from launcher.log.records import Action, Header, Log, NodeJob
from launcher.log.roots import BUILD

NO_LOG = "no node's log has its compile"


class Merged(Struct):
    log: Log
    foreign: int  # jobs that belong to no action of the client


class _Attempt(NamedTuple):
    job: NodeJob
    record: Action
    age: int  # how many jobs its node has logged since


def merge(logs: Sequence[Log]) -> Merged:
    clients = _clients(logs)
    attempts = _attempts([log for log in logs if not any(log is client for client in clients)])
    facts = {digest: values for log in logs for digest, values in log.facts.items()}
    gaps = [gap for log in logs if log.header.role == "node" for gap in log.gaps]
    if not clients:
        return Merged(Log(header=Header(roots={}, role="merged"), actions=_alone(attempts), facts=facts, gaps=gaps), 0)
    client = _folded(clients)
    joiner = _Joiner(client, attempts)
    header = replace(client.header, role="merged", packed=False)
    actions = list(map(joiner.joined, client.actions))
    log = replace(client, header=header, actions=actions, facts=facts, gaps=list(dict.fromkeys(client.gaps + gaps)))
    return Merged(log, len(attempts) - len(joiner.claimed))


def _clients(logs: Sequence[Log]) -> list[Log]:
    """A worker that runs the plain launcher writes a build's log too, but under no build tool."""
    builds = [log for log in logs if log.header.role != "node"]
    builds = [log for log in builds if log.header.build_argv] or builds
    places = dict.fromkeys(log.header.roots.get(BUILD) for log in builds)
    if len(places) > 1 and builds[0].header.build_argv:
        raise UserError(f"these are the logs of different builds, in {' and '.join(map(str, places))}: give only one")
    return [log for log in builds if log.header.roots == builds[0].header.roots or log.header.build_argv]


def _folded(clients: list[Log]) -> Log:
    fold = LatestActions()
    for log in sorted(clients, key=lambda log: log.header.start):
        fold.add(log)
    return (len(clients) > 1 and fold.result()) or clients[0]


def _attempts(logs: list[Log]) -> list[_Attempt]:
    """Each job once, the newest of each node first."""
    nodes: dict[tuple[str, str], dict[tuple[str, float], Action]] = {}
    for log in sorted(logs, key=lambda log: log.header.start):
        for record in log.actions:
            nodes.setdefault((record.host, record.notes.get("node", "")), {})[record.id, record.start] = record
    uses = Counter(host for host, _ in nodes)
    return [
        _Attempt(_job(record, f"{host}:{directory}" if uses[host] > 1 and directory else host), record, age)
        for (host, directory), records in nodes.items()
        for age, record in enumerate(reversed(records.values()))
    ]


def _job(record: Action, node: str) -> NodeJob:
    return NodeJob(
        node=node,
        key=job_key(record),
        compiler=compiler_name(record),
        tools=compiler_files(record),
        result=record.outputs[0].sha256 if record.outputs and not record.exit else None,
        exit=record.exit,
        seconds=round(record.end - record.start, 3),
    )


def _alone(attempts: list[_Attempt]) -> list[Action]:
    """With no client, each job stands for itself."""
    return [
        replace(record, id=f"{job.node}/{record.id}", host=job.node, jobs=(replace(job, used=True),))
        for job, record, _ in reversed(attempts)
    ]


class _Joiner:
    def __init__(self, client: Log, attempts: list[_Attempt]) -> None:
        self._client, self._roots = client, client.roots
        self._by_result: dict[str | None, list[_Attempt]] = {}
        self._by_key: dict[str, list[_Attempt]] = {}
        self._by_source: dict[tuple[str, str], _Attempt] = {}
        self._newest: dict[tuple[str, str], NodeJob] = {}
        self._addresses: dict[str, str] = {}
        for attempt in attempts:
            job, notes = attempt.job, attempt.record.notes
            if job.result:
                self._by_result.setdefault(job.result, []).append(attempt)
            self._by_key.setdefault(job.key, []).append(attempt)
            self._by_source.setdefault((job.node, self._roots.normalize(notes.get("source", "\0"))), attempt)
            self._newest.setdefault((job.node, job.compiler), job)
            self._addresses.setdefault(job.node, notes.get("address", ""))
        self._node_at = self._nodes_by_worker()
        self.claimed: set[tuple[str, int]] = set()

    def joined(self, action: Action) -> Action:
        same = self._with_its_output(action)
        used = None if any(job.used for job in action.jobs) else self._maker(action, same)
        related = [*([used] if used else same[:1]), *self._failures(action)]
        keys = dict.fromkeys(attempt.job.key for attempt in related)
        others = [attempt for key in keys for attempt in self._by_key[key] if attempt is not used]
        self.claimed.update((attempt.job.node, attempt.age) for attempt in (*related, *others))
        jobs = [*action.jobs, *([replace(used.job, used=True)] if used else [])]
        jobs += [attempt.job for attempt in others if self._is_current(attempt.job)]
        distinct = {(job.node, job.key, job.result): job for job in reversed(jobs)}
        action = replace(action, jobs=tuple(sorted(distinct.values(), key=lambda job: (not job.used, job.node))))
        if used:
            unchecked = None if action.unchecked == NO_LOG else action.unchecked
            return self._moved(action, used.job.node, unchecked or used.record.unchecked)
        if (worker := action.notes.get("worker")) and not any(job.used for job in action.jobs):
            lacking = None if action.exit and action.jobs else NO_LOG
            return self._moved(action, self._node_at.get(worker, worker), action.unchecked or lacking)
        return action

    def _moved(self, action: Action, host: str, unchecked: str | None) -> Action:
        return replace(action, host=host, unchecked=unchecked, notes={"client": action.host} | action.notes)

    def _with_its_output(self, action: Action) -> list[_Attempt]:
        """Not for a mere copy of a node's output."""
        found = [one for output in action.outputs for one in self._by_result.get(output.sha256, ())]
        read = {version.sha256 for version in action.inputs} if found and action.kind != "compile" else set()
        return [attempt for attempt in found if attempt.job.result not in read]

    def _maker(self, action: Action, same: list[_Attempt]) -> _Attempt | None:
        if worker := action.notes.get("worker"):
            same = [attempt for attempt in same if attempt.job.node == self._node_at.get(worker)]
        elif "compiled" in action.notes or ("engine" not in action.notes and action.kind != "custom"):
            return None
        # Different sources can give one object.
        words = set(action.command.argv)
        return min(same, key=lambda one: (self._source(one) not in words, one.age), default=None)

    def _source(self, attempt: _Attempt) -> str:
        return self._roots.normalize(attempt.record.notes.get("source", ""))

    def _failures(self, action: Action) -> Iterator[_Attempt]:
        """A job that failed has no output to go by, but the client knows where it sent which source."""
        last = action.notes.get("worker", "") if action.exit else ""
        for worker in f"{action.notes.get('failed workers', '')} {last}".split():
            for word in action.command.argv:
                if attempt := self._by_source.get((self._node_at.get(worker, ""), word)):
                    yield attempt

    def _is_current(self, job: NodeJob) -> bool:
        """Not a job of a compiler that its node has replaced since."""
        return not strangers(job.tools, parts_of(self._newest[job.node, job.compiler].tools))

    def _nodes_by_worker(self) -> dict[str, str]:
        """Which node is behind each address that the client used: by its settings, or else by the jobs that it has."""
        votes: Counter[tuple[str, str]] = Counter()
        workers: set[str] = set()
        for action in self._client.actions:
            workers.update(action.notes.get("failed workers", "").split())
            if worker := action.notes.get("worker"):
                workers.add(worker)
                votes.update((worker, node) for node in {one.job.node for one in self._with_its_output(action)})
        named = [(worker, node) for worker in sorted(workers) for node in self._addresses if self._is_at(node, worker)]
        found = dict(sorted(named, key=votes.__getitem__))
        for (worker, node), _ in votes.most_common():
            if worker not in found and node not in found.values() and self._may_be_at(node, worker):
                found[worker] = node
        return found

    def _may_be_at(self, node: str, worker: str) -> bool:
        """A port that was left at its default may have been given to the daemon alone."""
        own_port = self._addresses[node].rpartition(":")[2]
        return ":" not in worker or own_port in ("", str(DEFAULT_PORT), worker.rpartition(":")[2])

    def _is_at(self, node: str, worker: str) -> bool:
        host, _, port = worker.rpartition(":") if ":" in worker else (worker, "", "")
        listen, _, own_port = self._addresses[node].rpartition(":")
        return port in ("", own_port) and (host in (listen, node) or host.partition(".")[0] == node)
