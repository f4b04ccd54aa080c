"""Finds writers that are no action of this build: a process that has the file open, or another build."""

import os
import time
from collections.abc import Collection, Set
from contextlib import suppress
from typing import NamedTuple

from launcher.live.actions import procfs
from launcher.live.actions.action import LiveAction
from launcher.live.guard.decide import Obstacle
from launcher.live.guard.failed_writes import Journal
from launcher.live.guard.planned_producers import PlannedProducers
from launcher.live.ipc.access_buffer import stamp_of
from launcher.live.ipc.wet_table import WetTable
from launcher.plan.match_job import is_launcher

IDLE_SECONDS = 30  # a reader is refused once it has waited this long for a file that does not change
LONGEST_SECONDS = 600  # or this long in all
_MISLEADING_LEASES = 50
_LONGEST_PIPELINE = 4


class OutsideProcess(NamedTuple):
    """A process that has a file open for writing, and that no launcher watches."""

    process: procfs.Process
    in_build: bool  # it is a job that runs unwrapped, so it will end


class OtherBuild(NamedTuple):
    """A step of another build that runs in the same directory."""

    producer: str


class ExternalWriters:
    """Finds the outside writer of a file. The build's own log and its background servers do not count."""

    def __init__(self, planned: PlannedProducers, journal: Journal, table: WetTable) -> None:
        self._planned, self._journal, self._table = planned, journal, table
        self._last_seen: dict[str, list[int]] = {}  # a cache of each file's writers: finding them reads all of /proc
        self._false_alarms = 0

    def other_build(self, path: str) -> Obstacle | None:
        producer = self._journal.written_elsewhere().get(path)
        return Obstacle("outside", path, cause=OtherBuild(producer)) if producer else None

    def open_elsewhere(self, action: LiveAction, path: str) -> Obstacle | None:
        writers = procfs.writers_of(path, self._last_seen.get(path, [])) or procfs.writers_of(path)
        self._last_seen[path] = list(writers)
        is_log = all(writers.values()) and not (action.rule and path in action.rule.inputs)
        if not writers or (is_log and not self._planned.is_declared(path)):
            return None
        # Whatever the action's ancestors have open, such as the build's own log, stays open until it has ended.
        above = {found.pid for launch in action.active for found in procfs.ancestors(launch.start.pid)}
        if any(_is_fed_by(pid, above) for pid in writers):
            return None
        own = {pid for member in action.chain() for launch in member.active for pid in launch.pids}
        for pid in writers:
            line = list(procfs.ancestors(pid))
            pids = {found.pid for found in line}
            if line and own.isdisjoint(pids) and not _is_left_behind(line):
                in_build = any(run.tool.pid in pids for run in self._planned.runs)
                return Obstacle("outside", path, cause=OutsideProcess(line[0], in_build))
        return None

    def count_alarm(self, path: str, was_held: bool) -> None:
        """Has launchers stop trying leases where those keep showing writers that are not there, as on NFS."""
        writers = self._last_seen.pop(path, None)
        if writers is not None:
            self._false_alarms = 0 if writers or was_held else self._false_alarms + 1
        if self._false_alarms == _MISLEADING_LEASES:
            self._table.distrust_leases()


def is_overdue(obstacle: Obstacle, held_since: float) -> bool:
    """Whether to stop waiting for a writer that the build has no say over."""
    cause, now = obstacle.cause, time.time()
    if not (isinstance(cause, OtherBuild) or (isinstance(cause, OutsideProcess) and not cause.in_build)):
        return False
    changed = stamp.ctime_ns / 1e9 if (stamp := stamp_of(obstacle.path)) else 0
    return now - max(held_since, changed) > IDLE_SECONDS or now - held_since > LONGEST_SECONDS


def _is_fed_by(pid: int, sources: Set[int]) -> bool:
    """Whether a process is one of the sources, or is further down their pipeline, as in `make | tee build.log`."""
    stage: Collection[int] = (pid,)
    for _ in range(_LONGEST_PIPELINE):
        if not sources.isdisjoint(stage):
            return True
        pipes = {link for member in stage if (link := procfs.link_of(member, "fd/0")).startswith("pipe:")}
        stage = [writer for pipe in pipes for writer in procfs.writers_of(pipe)]
    return False


def _is_left_behind(line: list[procfs.Process]) -> bool:
    """Whether the first of a line of ancestors is a background process, such as a server, of an action that has ended.

    It has that action's ticket. Had a running action of this build opened the file, the guard would know it as a claim.
    A server that overwrites its environment, as PostgreSQL does, still has the action's seccomp filter.
    """
    process, is_orphan = line[0], not any(is_launcher(above.name) for above in line)
    if ticket := procfs.environment_of(process.pid).get("INKDRY_ACTION"):
        return ticket.startswith(f"{os.getpid()}.") or is_orphan
    coordinator = procfs.process(os.getpid())
    is_younger = coordinator is not None and process.start >= coordinator.start
    return is_orphan and is_younger and _filters(process.pid) > _filters(os.getpid())


def _filters(pid: int) -> int:
    with suppress(OSError), open(f"/proc/{pid}/status", "rb") as status:
        return sum(int(line.split()[1]) for line in status if line.startswith(b"Seccomp_filters:"))
    return 0
