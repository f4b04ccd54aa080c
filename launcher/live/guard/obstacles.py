"""Answers the guard's questions about files, by asking each source of obstacles in turn."""

import hashlib
import os
from collections.abc import Container
from contextlib import suppress
from functools import lru_cache

from msgspec.structs import replace

from launcher.live.actions.action import LiveAction, Question, live
from launcher.live.actions.job_monitor import JobMonitor
from launcher.live.actions.tool_runs import ToolRuns
from launcher.live.guard.decide import Actor, Call, Obstacle
from launcher.live.guard.directories import DirectoryWaits, is_late_compile
from launcher.live.guard.earlier_producers import EarlierProducers
from launcher.live.guard.external_writers import ExternalWriters
from launcher.live.guard.failed_writes import Journal, can_spoil
from launcher.live.guard.hard_links import HardLinks
from launcher.live.guard.planned_producers import PlannedProducers, is_outside_goals
from launcher.live.ipc.access_buffer import stamp_of
from launcher.live.ipc.wet_table import WetTable
from launcher.log.roots import Roots, is_under_root
from launcher.race_model import is_exempt
from launcher.tools.shared_files import SharedFiles


class Obstacles:
    """The guard's `ObstacleSource` in a real build."""

    def __init__(
        self, roots: Roots, sharing: SharedFiles, table: WetTable, runs: ToolRuns, jobs: JobMonitor, journal: Journal
    ) -> None:
        self._roots, self._journal = roots, journal
        self._is_shared = lru_cache(maxsize=256)(lambda path: roots.path(path) in sharing)
        self.planned = PlannedProducers(runs, jobs)
        self.earlier = EarlierProducers(self.planned, table, self._is_worth_remembering)
        self.hard_links = HardLinks(self.planned)
        self._directories = DirectoryWaits(roots, self.planned)
        self._external = ExternalWriters(self.planned, journal, table)
        self.new_directories = self._directories.new
        self._replaced: dict[tuple[str, tuple[int, ...]], bytes | None] = {}  # versions overwritten under a reader

    # Questions, which change nothing

    def exists(self, path: str) -> bool:
        return os.path.lexists(path)

    def is_empty(self, path: str) -> bool:
        return not (stamp := stamp_of(path)) or not stamp.size

    def is_cache(self, path: str) -> bool:
        return self._is_shared(path) and is_exempt(declared=self.is_declared(path), cache=True)

    def is_declared(self, path: str) -> bool:
        return self.planned.is_declared(path)

    def is_in_roots(self, path: str) -> bool:
        return is_under_root(self._roots.path(path))

    def is_distrusted_if_left(self, action: LiveAction, path: str) -> bool:
        """Whether later readers are refused a file if this action is killed while it writes it."""
        is_projects = path in action.declared or self.is_in_roots(path)
        return is_projects and can_spoil(action, path) and not self.is_cache(path)

    def has_read(self, actor: Actor, path: str) -> bool:
        return live(actor).read_stamp(path) is not None

    def changed_since_read(self, actor: Actor, path: str) -> bool:
        seen, now = live(actor).read_stamp(path), stamp_of(path)
        if seen is None or (now is not None and seen[:3] == now[:3]):
            return False
        return (digest := self._replaced.get((path, seen[:3]))) is None or digest != _digest(path)

    def shows_in_listing(self, call: Call, path: str, writer: Actor) -> bool:
        return self._directories.shows_in_listing(call, path) and not is_late_compile(call, live(writer))

    def listing_obstacle(self, call: Call, begun: Container[str]) -> Obstacle | None:
        return self._directories.listing_obstacle(call, begun)

    def obstacle(self, call: Call, path: str) -> Obstacle | None:
        if other_build := self._external.other_build(path):
            return other_build
        if call.access == "write":
            return self._directories.parent_obstacle(call, path)
        planned = self.planned.obstacle(call, path)
        if path in call.aliases:  # its rule may well replace that name, and leave this one's bytes alone
            return replace(planned, doubtful=True) if planned and planned.reason in ("due", "outside") else None
        if planned and planned.reason in ("due", "outside") and not is_outside_goals(planned):
            return planned
        if earlier := self.earlier.obstacle(call, path):
            return earlier
        if call.busy and (outside := self._external.open_elsewhere(live(call.actor), path)):
            return outside
        if call.access in ("read", "exec") and (failure := self._journal.failure_of(path)):
            own = any(failure.work == member.work or path in member.declared for member in live(call.actor).chain())
            return None if own else Obstacle("failed", path, cause=failure)
        if call.by_tool:
            return None
        return planned or (self._directories.include_obstacle(call, path) if call.access == "lookup" else None)

    def _is_worth_remembering(self, path: str) -> bool:
        return self.is_in_roots(path) and not self.is_cache(path)

    # Effects

    def let_through(self, question: Question) -> None:
        """Updates the table, and creates a missing include directory, when a call goes on."""
        action, path = live(question.actor), question.path
        if question.access == "write" and any(live(other).active for other in question.blockers):
            self._remember_version(path)
        if question.busy:
            self._external.count_alarm(path, was_held=question.held_since is not None)
        if question.access in ("read", "exec", "lookup") and path not in action.claimed:
            self.planned.settle(action, path)
            self.earlier.settle(action, path)
        if question.access == "lookup" and not question.by_tool:
            self._directories.create_include(action, path)

    def _remember_version(self, path: str) -> None:
        """Keeps a file's digest, since a reader loses no update if the same bytes are written again."""
        if stamp := stamp_of(path):
            self._replaced[path, stamp[:3]] = _digest(path)


def _digest(path: str) -> bytes | None:
    with suppress(OSError), open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
    return None
