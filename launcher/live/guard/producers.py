"""What the guard asks about: the files, the plans, writers outside inkdry, and earlier failures."""

import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from launcher.live.actions import procfs
from launcher.live.actions.action import Launch, LiveAction, live
from launcher.live.actions.job_monitor import Jobs
from launcher.live.actions.tool_runs import Run, Runs
from launcher.live.guard.decide import Actor, Obstacle, Request
from launcher.live.guard.failed_writes import Journal
from launcher.live.ipc.access_buffer import stamp_of
from launcher.live.ipc.wet_table import Table
from launcher.log.records import Reason
from launcher.log.roots import Roots
from launcher.plan.api import OBJECTS, Step
from launcher.tools import listings
from launcher.tools.shared_files import Sharing

# A process outside the build that keeps a file open and writes nothing for this long is not producing it.
IDLE_WRITER_SECONDS = 30
_MISLEADING_LEASES = 50


class Planned(NamedTuple):
    """The rule that a reader waits for, or has gone ahead of."""

    run: Run
    step: Step
    state: str


class World:
    def __init__(self, roots: Roots, sharing: Sharing, table: Table, runs: Runs, jobs: Jobs, journal: Journal) -> None:
        self._roots, self._sharing, self._table = roots, sharing, table
        self._runs, self._jobs, self._journal = runs, jobs, journal
        self._holders: dict[str, list[int]] = {}
        self._misleading_leases = 0
        self.new_directories: set[str] = set()

    def exists(self, path: str) -> bool:
        return os.path.lexists(path)

    def is_empty(self, path: str) -> bool:
        return not (stamp := stamp_of(path)) or not stamp.size

    def is_shared(self, path: str) -> bool:
        return self._roots.path(path) in self._sharing

    def is_declared(self, path: str) -> bool:
        return any(run.plan and run.plan.producers(path) for run in self._runs.planned)

    def will_be_program(self, path: str) -> bool:
        """A compiler tries `foo/foo.h` in each include directory, also in one where `foo` is about to be linked."""
        steps = (step for run in self._runs.planned if run.plan for step in run.plan.producers(path))
        endings = (*OBJECTS, *(f"/{os.path.basename(path)}.{suffix}" for suffix in ("c", "cc", "cpp", "cxx")))
        return any(name.endswith(endings) for step in steps for name in step.inputs)

    def has_read(self, actor: Actor, path: str) -> bool:
        return live(actor).read_stamp(path) is not None

    def changed_since_read(self, actor: Actor, path: str) -> bool:
        seen, now = live(actor).read_stamp(path), stamp_of(path)
        return seen is not None and (now is None or seen[:3] != now[:3])

    def listed_outputs(self, actor: Actor, directory: str) -> Sequence[str]:
        if directory in self._roots.directories.values():
            return ()
        runs = [run for run in self._runs.planned if run.plan and directory in run.directories]
        outputs = [path for run in runs if run.plan for path in run.plan.outputs_in(directory)]
        matters = listings.matcher(_sought_in(live(actor).launches[-1], directory) if outputs else ())
        return [path for path in outputs if matters(os.path.basename(path))]

    def obstacle(self, request: Request, path: str) -> Obstacle | None:
        action = live(request.actor)
        if (producer := self._journal.written_elsewhere().get(path)) and not _is_idle(path):
            return Obstacle("outside", path, cause=f"{producer}, in another build of this directory")
        if request.access == "write":
            return self._missing_parent(action, path)
        planned = self._in_plans(action, path)
        if planned and planned.reason not in ("unordered", "failed"):
            return planned
        if request.busy and (outside := self._open_elsewhere(action, path)):
            return outside
        if request.access in ("read", "exec") and (failure := self._journal.failure_of(path)):
            own = any(failure.work == member.work or path in member.declared for member in action.chain())
            return None if own else Obstacle("failed", path, cause=failure)
        if request.by_tool or (planned and request.access == "lookup" and _only_deletes(action, path)):
            return None
        if planned and request.access == "lookup" and _precedes_in_target(action, planned):
            return replace(planned, harmless=True)
        return planned or (self._missing_directory(action, path) if request.access == "lookup" else None)

    # The plans

    def _runs_for(self, action: LiveAction) -> Iterator[tuple[Run, LiveAction | None]]:
        """Each run whose rules the action may have to wait for, and the action's own place in that run."""
        places = {member.run: member for member in action.chain()}
        for run in self._runs.planned:
            if run in places:
                yield run, places[run]
            elif run.parent and action not in run.parent.chain():
                yield run, None

    def _in_plans(self, action: LiveAction, path: str) -> Obstacle | None:
        for run, member in self._runs_for(action):
            if path not in run.settled and (found := self._in_plan(run, member, path)):
                return found
        return None

    def _in_plan(self, run: Run, member: LiveAction | None, path: str) -> Obstacle | None:
        assert run.plan
        plan, own = run.plan, member.place if member else None
        producers = plan.producers(path)
        if not producers or (own and any(step.index == own.index for step in producers)):
            return None
        if own and any(plan.ordered(step.index, own.index) for step in producers):
            if all(map(run.wraps, producers[1:])):
                self._runs.settle(run, path)
            return self._run_outside(run, producers[1:] and producers, path)
        if outside := self._run_outside(run, producers, path):
            return outside

        ahead = [step for step in producers if not (own and plan.ordered(own.index, step.index))]
        if failed := next((step for step in ahead if step.index in run.failed), None):
            reason: Reason = "unordered" if self.exists(path) else "failed"
            return Obstacle(reason, path, cause=Planned(run, failed, "which has failed in this build"))
        due = next((step for step in ahead if plan.due(step, run.finished)), None)
        if due and run.is_alive():
            # A job that the plan does not know may itself be a part of that rule.
            return Obstacle("due", path, cause=Planned(run, due, "not started"), harmless=bool(member and not own))
        if self.exists(path):
            if ahead and all(map(run.wraps, producers[1:])):
                self._runs.settle(run, path)
            return None
        step = producers[0]
        if ahead and any(map(plan.wanted, producers)):
            return None  # it has run, and made no such file
        state = "not among this build's goals" if ahead else "which itself waits for the reader"
        # A forced stamp compares the old file with what it should hold, to have it remade only on a change.
        decides = not ahead and own and own.always and not set(own.outputs).isdisjoint(step.inputs)
        return Obstacle("unordered", path, cause=Planned(run, step, state), harmless=bool(decides) or not step.in_all)

    def _run_outside(self, run: Run, producers: Sequence[Step], path: str) -> Obstacle | None:
        for step in producers:
            if not run.wraps(step) and self._jobs.runs_unwrapped(run, step):
                return Obstacle("outside", path, cause=Planned(run, step, "running"))
        return None

    # Directories

    def _missing_directory(self, action: LiveAction, directory: str) -> Obstacle | None:
        """A compiler drops an include directory that is not there, and then never looks for the header in it."""
        runs = [(run, member) for run, member in self._runs_for(action) if directory in run.directories]
        if not runs or action.kind == "custom" or self.exists(directory):
            return None
        for run, member in runs:
            assert run.plan
            if run.plan.system != "make":
                self._create(directory)
                continue
            # A recipe's plain `mkdir` would fail if the directory were made for it.
            for path in (path for below in run.directories[directory] for path in run.plan.outputs_in(below)):
                if (found := self._in_plan(run, member, path)) and found.reason == "due":
                    return Obstacle("due", directory, cause=found.cause, harmless=True)
        return None

    def _create(self, directory: str) -> None:
        """Only inside a root that is still there."""
        if any(directory.startswith(f"{root}/") and self.exists(root) for root in self._roots.directories.values()):
            with suppress(OSError):
                os.makedirs(directory)
                self.new_directories.add(directory)

    def _missing_parent(self, action: LiveAction, path: str) -> Obstacle | None:
        """Make creates no directories, so the one for an output may be another rule's work."""
        if not action.run or not action.run.plan or action.run.plan.system != "make":
            return None
        directory = os.path.dirname(path)
        if self.exists(directory):
            return None
        found = self._in_plans(action, directory)
        if found and found.reason != "unordered":
            return found
        is_output = path in action.declared or action.kind != "custom"
        return Obstacle("due", directory, harmless=True) if is_output else None

    # Outside writers

    def _open_elsewhere(self, action: LiveAction, path: str) -> Obstacle | None:
        writers = procfs.writers_of(path, self._holders.pop(path)) if path in self._holders else {}
        if not writers and not (writers := procfs.writers_of(path)):
            self._misleading_leases += 1
            if self._misleading_leases == _MISLEADING_LEASES:
                self._table.distrust_leases()
            return None
        self._misleading_leases = 0
        # Whatever the action's ancestors have open, such as the build's own log, stays open until it has ended.
        above = {found.pid for launch in action.active for found in procfs.ancestors(launch.start.pid)}
        if not above.isdisjoint(writers) or (all(writers.values()) and not self.is_declared(path)):
            return None
        own = {pid for member in action.chain() for launch in member.active for pid in launch.pids}
        lines = {pid: {found.pid for found in procfs.ancestors(pid)} for pid in writers}
        if not (strangers := [pid for pid, line in lines.items() if own.isdisjoint(line)]):
            return None
        self._holders[path] = strangers
        in_build = any(run.tool.pid in lines[pid] for run in self._runs.planned for pid in strangers)
        idle = not in_build and _is_idle(path)
        return Obstacle("unordered" if idle else "outside", path, cause=procfs.process(strangers[0]))


def _is_idle(path: str) -> bool:
    stamp = stamp_of(path) or stamp_of(os.path.dirname(path))
    return stamp is None or time.time() - stamp.ctime_ns / 1e9 > IDLE_WRITER_SECONDS


def _sought_in(launch: Launch, directory: str) -> Sequence[str]:
    tool = launch.description
    text = " ".join((*launch.argv, *tool.responses.values()))
    if globs := listings.own_globs(text, (launch.start.cwd, tool.cwd), directory):
        return globs
    if tool.kind != "custom":
        return listings.library_globs(text)
    if listings.has_search_path(text):
        return listings.INTERFACES
    imports = listings.is_module_path(text, tool.cwd, launch.start.env.get("PYTHONPATH", ""), directory)
    return listings.MODULES if imports else listings.EVERYTHING


def _precedes_in_target(action: LiveAction, obstacle: Obstacle) -> bool:
    """The first step of `add_jar` looks in its target's own directory for what the last one left before."""
    target = action.step.target if action.step and action.kind == "custom" else None
    producer = obstacle.cause.step if isinstance(obstacle.cause, Planned) and obstacle.reason == "unordered" else None
    return bool(producer and producer.target == target and f"/CMakeFiles/{target}.dir/" in obstacle.path)


def _only_deletes(action: LiveAction, path: str) -> bool:
    """`cmake -E rm` looks for a file before it deletes it."""
    pattern = rf"-E (?:rm|remove) (?:[^;&|]*[\s/\"'])?{re.escape(os.path.basename(path))}(?![^\s\"';])"
    return re.search(pattern, " ".join(action.launches[-1].argv)) is not None
