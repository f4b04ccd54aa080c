"""Starts rules before their build tool does, and answers the tool's own launch of such a rule from the record.

The held reader's launcher gets one end of a socket, and starts a runner on it (shims/launch/early.h). The runner starts
each of the rule's commands under a launcher, so the rule is an ordinary action.
"""

import os
import re
import socket
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, count
from typing import NamedTuple

from launcher.live.actions import procfs
from launcher.live.actions.action import EarlyRun, Launch, LiveAction, Run
from launcher.live.guard.jobserver import TokenLoans
from launcher.live.ipc.access_buffer import stamp_of
from launcher.live.ipc.protocol import MAX_MESSAGE, Connection, Start, counted
from launcher.plan.api import Recipe
from launcher.plan.match_job import text_of, whole
from launcher.plan.rule import PlanRule

_JOB_SLOTS = re.compile(r"(?:^| )(?:-j\d*|--jobserver-(?:auth|fds)=\S+)(?= |$)")
_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""")
_TEXT_CHUNK = 1 << 20
_MOST_SHOWN = MAX_MESSAGE // 8  # characters, in one message


class _Waiting(NamedTuple):
    start: Start
    early: EarlyRun | None  # of its own rule; None if it waits for a place in a pool
    again: Callable[[], None]


class EarlyRuns:
    def __init__(
        self,
        address: str,
        actions: Collection[LiveAction],
        loans: TokenLoans,
        connect: Callable[[socket.socket], Connection],
    ) -> None:
        """`actions` is a live view of those that have not ended. `connect` has the server listen to a socket."""
        self._address, self._actions, self._loans, self._connect = address, actions, loans, connect
        self._tokens = (f"early.{number}" for number in count())
        self._by_rule: dict[tuple[Run, str], EarlyRun] = {}  # until the build tool has had its answer
        self._running: dict[Connection, EarlyRun] = {}
        self._hosts: set[Launch] = set()  # of those
        self._waiting: dict[Connection, _Waiting] = {}  # the build tools' jobs, for an early run's end
        self._woken: dict[Connection, _Waiting] = {}  # and then for a jobserver's token
        self.last_end = 0.0  # of any early run

    # For the guard

    def can_run(self, run: Run, rule: PlanRule) -> bool:
        return bool(run.plan and run.plan.recipe(rule))

    def is_running(self, run: Run, rule: PlanRule) -> bool:
        return (early := self._by_rule.get((run, rule.id))) is not None and early.status is None

    def hosts(self, launch: Launch) -> bool:
        return launch in self._hosts

    @property
    def is_starting(self) -> bool:
        """Whether some runner is about to start a command, or to end."""
        return any(not (early.action and early.action.active) for early in self._running.values())

    @property
    def waiting_pids(self) -> set[int]:
        """The build tools' jobs that wait for an early run to end."""
        return {pid for job in (self._waiting | self._woken).values() for pid in (job.start.pid, job.start.job)}

    def start(self, host: Launch, run: Run, rule: PlanRule) -> bool:
        """Has a held command's launcher run a rule. Returns False if that cannot be done now."""
        earlier = self._by_rule.get((run, rule.id))
        if (earlier and earlier.plan is run.plan) or self.hosts(host) or host.connection.unsent:
            return False
        if not run.plan or self._pool_is_full(run, rule) or not (recipe := run.plan.recipe(rule)):
            return False
        try:
            _prepare_files(recipe)
            ours, theirs = socket.socketpair()
        except OSError:
            return False
        early = EarlyRun(token=next(self._tokens), host=host, run=run, plan=run.plan, rule=rule, recipe=recipe)
        self._by_rule[run, rule.id] = self._running[runner := self._connect(ours)] = early
        self._hosts.add(host)
        runner.send("R", *_orders(early, f"{early.token}:{self._address}"))
        with theirs:
            host.connection.send("H", descriptor=theirs.fileno())
        return True

    # For hosts

    def dismiss_when_free(self, launch: Launch, dismiss: Callable[[], None]) -> None:
        """Lets a launcher exit once the rule in its slot has ended.

        Otherwise the build tool would start one job too many, or end without that rule.
        """
        if self.hosts(launch):
            next(early for early in self._running.values() if early.host is launch).dismiss_host = dismiss
        else:
            dismiss()

    def dismiss_hosts_of_held_runs(self) -> None:
        """Frees the slots of rules that are held in their turn, perhaps for the rest of their host's recipe."""
        for early in self._running.values():
            if early.dismiss_host and early.action and early.action.is_held:
                _dismiss_host(early)

    # For runners, and the launchers that they start

    def of_runner(self, runner: Connection) -> EarlyRun | None:
        return self._running.get(runner)

    def named(self, token: str) -> EarlyRun | None:
        return next((early for early in self._running.values() if early.token == token), None)

    def end(self, runner: Connection, status: int | None) -> None:
        """Keeps a rule's result. With no status, the runner was lost before it began, and the rule is still to run."""
        early = self._running.pop(runner)
        self._hosts.remove(early.host)
        if status is None:
            del self._by_rule[early.run, early.rule.id]
            _dismiss_host(early)
            return
        self.last_end = time.time()
        early.status, early.stamps = status, _stamps(early.rule)
        for rule in (rule for path in early.rule.outputs for rule in early.plan.producers(path)):
            if earlier := self._by_rule.get((early.run, rule.id)):  # double-colon rules write one file in turn
                earlier.stamps = _stamps(earlier.rule)
        if not status and early.recipe.response:
            with suppress(OSError):
                os.unlink(early.recipe.response[0])
        if not status:
            early.plan.ran_early(early.rule)
        if status or not early.plan.wanted(early.rule):  # the build tool may never come to it
            self._show(early)
        _dismiss_host(early)

    def wake_waiting(self) -> None:
        running = set(self._running.values())
        for job in [job for job, waiting in self._waiting.items() if waiting.early not in running]:
            self._woken[job] = self._waiting.pop(job)
            self._loans.ended(job, partial(self._admit_again, job))

    def _admit_again(self, job: Connection) -> None:
        self._woken.pop(job).again()

    def _show(self, early: EarlyRun) -> None:
        others = (launch for action in self._actions for launch in action.active)
        if launch := next((one for one in chain([early.host], others) if one.exit is None or early.dismiss_host), None):
            if early.status:
                launch.connection.send("P", f"inkdry: {early.rule.id} ran early and failed with status {early.status}")
            if text := "".join(early.text)[-_MOST_SHOWN:].replace("\0", ""):
                launch.connection.send("P", text.removesuffix("\n"))
            early.text.clear()

    # For the build tool's own jobs

    def intercept(
        self, connection: Connection, start: Start, run: Run, rule: PlanRule, again: Callable[[], None]
    ) -> bool:
        """Answers a job from its early run, or keeps it until `again` is called. Returns False if it is to run."""
        early = self._by_rule.get((run, rule.id))
        if self.is_running(run, rule) or (not early and self._early_run_fills_pool(run, rule)):
            self._waiting[connection] = _Waiting(start, early, again)
            self._loans.lend_until_ended(connection, start, run)
            return True
        if not early:
            return False
        if early.plan is not run.plan or not _is_same(early, start):
            del self._by_rule[run, rule.id]
            return False
        early.lines_answered += 1
        if early.status and not early.text:
            connection.send("P", f"inkdry: {rule.id} ran early and failed; see above")
        _send_text(connection, early)
        connection.send("D", str(early.status))
        return True

    # Ninja's pools

    def _early_run_fills_pool(self, run: Run, rule: PlanRule) -> bool:
        return any(self._early_in_pool(run, rule)) and self._pool_is_full(run, rule)

    def _early_in_pool(self, run: Run, rule: PlanRule) -> Iterator[EarlyRun]:
        return (one for one in self._running.values() if rule.pool and one.run is run and one.rule.pool == rule.pool)

    def _pool_is_full(self, run: Run, rule: PlanRule) -> bool:
        """Whether a rule's pool has no place left. An action that is held has lent its place."""
        if not rule.pool or not run.plan or not (pool := run.plan.pool(rule)):
            return False
        members = (one for one in self._actions if one.run is run and one.rule and one.rule.pool == rule.pool)
        unheard = sum(not early.action for early in self._early_in_pool(run, rule))
        return 0 < pool[1] <= unheard + sum(not action.is_held for action in members)


def _prepare_files(recipe: Recipe) -> None:
    for directory in recipe.directories:
        os.makedirs(directory, exist_ok=True)
    if recipe.response:
        with open(recipe.response[0], "wb") as file:
            file.write(os.fsencode(recipe.response[1]))


def _orders(early: EarlyRun, ticket: str) -> Iterator[str]:
    recipe, env = early.recipe, _environment(early) | {"INKDRY_EARLY": ticket}
    yield from (recipe.cwd, _streams(early), *counted([f"{name}={value}" for name, value in env.items()]))
    yield str(len(recipe.commands))
    for line in recipe.commands:
        yield str(int(line.tolerant))
        yield from counted(("inkdry-launch", "--job", recipe.target or "", *line.argv))


def _streams(early: EarlyRun) -> str:
    """Says where an early run's text goes.

    Ninja will launch the rule, and show its text then. Make may find it up to date, so its text shows at once.
    """
    if early.run.invocation.tool == "ninja":
        return "captured"
    start = early.host.start
    is_redirected = start.way == "plain" and procfs.link_of(start.pid, "fd/1") != procfs.link_of(start.tool, "fd/1")
    return "errors only" if is_redirected else "inherited"


def _environment(early: EarlyRun) -> dict[str, str]:
    tool, job = early.run.invocation, early.host.start.env
    own = {name: value for name, value in tool.env.items() if name.startswith("INKDRY_") or name == "LD_PRELOAD"}
    env = (early.recipe.env or tool.env) | own
    env.pop("INKDRY_DISABLE", None)
    if tool.tool == "make":  # the rule has the reader's one slot, also for a make of its own
        env |= {name: _JOB_SLOTS.sub("", job[name]) for name in ("MAKEFLAGS", "MFLAGS") if name in job}
        env.setdefault("MAKELEVEL", job.get("MAKELEVEL", "1"))
    return env


def _dismiss_host(early: EarlyRun) -> None:
    if dismiss := early.dismiss_host:
        early.dismiss_host = None
        dismiss()


def _stamps(rule: PlanRule) -> list[tuple[int, ...] | None]:
    """The inode, size and mtime of a rule's files. A new link or a new mode is no reason to run it again."""
    return [stamp and stamp[:3] for stamp in map(stamp_of, (*rule.outputs, *rule.inputs))]


def _is_same(early: EarlyRun, start: Start) -> bool:
    """Whether a job would only do again what the early run did."""
    if not early.lines_answered and not early.status and _stamps(early.rule) != early.stamps:
        return False
    if start.way == "plain":  # the shell around this launcher may be waiting for the command's output
        return not any(sign in _QUOTED.sub("", line) for line in early.rule.commands for sign in "<>|")
    if early.plan.system != "make" or early.status:  # the plan has told the job by its command
        return True
    lines = early.recipe.commands[early.lines_answered :]
    return bool(lines) and whole(text_of(lines[0].argv)) == whole(text_of(start.argv))


def _send_text(connection: Connection, early: EarlyRun) -> None:
    text = "".join(early.text)
    early.text.clear()
    for start in range(0, len(text), _TEXT_CHUNK):
        connection.send("O", text[start : start + _TEXT_CHUNK])
