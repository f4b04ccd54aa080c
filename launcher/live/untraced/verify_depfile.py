"""Checks the depfile of a command that could not be watched, for a wet file that was not predicted."""

import functools
import os
from contextlib import suppress

from msgspec.structs import replace

from launcher.errors import UserError
from launcher.live.actions.action import Launch, LiveAction, Question
from launcher.live.guard.decide import Decision, Guard, Obstacle, Ruling
from launcher.live.guard.failed_writes import Journal
from launcher.live.guard.obstacles import Obstacles
from launcher.live.guard.planned_producers import PlannedProducer, Progress
from launcher.live.ipc.access_buffer import stamp_of
from launcher.live.ipc.wet_table import WetTable
from launcher.live.record.cache_launchers import sccache_runs, shelters_server
from launcher.log.roots import BUILD, SOURCE, Roots
from launcher.plan.paths import optional_content
from launcher.tools.syntax.depfile import prerequisites

_real_path = functools.lru_cache(maxsize=1 << 16)(os.path.realpath)


class DepfileVerifier:
    def __init__(self, roots: Roots, table: WetTable, journal: Journal, obstacles: Obstacles, guard: Guard) -> None:
        self._roots, self._table, self._journal, self._obstacles, self._guard = roots, table, journal, obstacles, guard

    def verify(self, launch: Launch, status: int) -> list[Decision]:
        """Refuses a command that has ended, if the guard would have held one of the reads that it did not see."""
        action = launch.action
        _notice_sccache(launch)
        # ccache's lookups are held like any others, but a mere lookup is not refused.
        after_ccache = bool(self._journal.failures) and launch.notes.mentions(b"/ccache\0")
        if not (launch.blind or after_ccache):
            return []
        depends = _depends(launch)
        if launch.blind:
            _correct_record(self._roots, launch, depends)
        if status or action.refused:
            return []
        for path in depends:
            question = Question(action, "read", path, launch=launch)
            question.obstacle = obstacle = self._obstacle(question)
            if obstacle and (launch.blind or obstacle.reason == "failed"):
                return [(question, Ruling.REPORT if action.mode == "report" or obstacle.doubtful else Ruling.REFUSE)]
        return []

    def _obstacle(self, question: Question) -> Obstacle | None:
        action, path, obstacles = question.launch.action, question.path, self._obstacles
        is_marked = self._table.is_marked(path)
        if path in action.claimed or not (is_marked or obstacles.is_in_roots(path)) or obstacles.is_cache(path):
            return None
        if writers := self._guard.writers(action, path, "read"):
            return Obstacle("running", path, writers)
        if is_marked and (obstacle := obstacles.obstacle(question, path)):
            return obstacle
        return self._rewritten(action, path) if _has_changed(question.launch, path) and not action.has_nested else None

    def _rewritten(self, action: LiveAction, path: str) -> Obstacle | None:
        """Names the rule that changed a file while the command ran. A source that its author has saved has none."""
        for run in self._obstacles.planned.runs:
            for rule in run.plan.producers(path) if run.plan else ():
                return Obstacle("running", path, cause=PlannedProducer(run, rule, Progress.WROTE_MEANWHILE))
        apart = self._roots.directories[BUILD] != self._roots.directories[SOURCE]
        is_generated = apart and action.kind != "custom" and self._roots.path(path).startswith(f"${{{BUILD}}}/")
        return Obstacle("running", path, cause="another rule, which wrote it meanwhile") if is_generated else None


def _notice_sccache(launch: Launch) -> None:
    """Marks a command as unwatched if it called sccache from a script, where its command line does not show that."""
    action = launch.action
    if not sccache_runs(launch):
        return
    if not launch.blind:
        launch.blind = action.unchecked = "it called sccache, whose server's reads could not be guarded"
    if shelters_server(launch):
        launch.notes.discard()  # they are of every compile that the server did meanwhile
        action.notes["engine"] = "sccache"


def _depends(launch: Launch) -> list[str]:
    """Returns the files in the command's depfile, or none if that is left from an earlier build."""
    action = launch.action
    if not action.depfile or stamp_of(action.depfile) == action.before.get(action.depfile):
        return []
    with suppress(UserError, ValueError):
        names = prerequisites(optional_content(action.depfile))
        return [_real_path(os.path.join(action.depfile_directory, name)) for name in names]
    return []


def _correct_record(roots: Roots, launch: Launch, depends: list[str]) -> None:
    """Takes the predicted files that the depfile lacks out of the record, so that they give no finding."""
    action = launch.action
    if action.kind == "custom":  # a named file that has changed is as likely an output
        launch.foreseen = [path for path in launch.foreseen if not _has_changed(launch, path)]
    if not depends:
        launch.foreseen += launch.possible
        action.unchecked = action.unchecked or (
            f"{launch.blind}, and it left no depfile" if action.kind == "compile" else None
        )
        return
    needed = set(map(roots.path, depends))
    action.holds = [
        (replace(hold, access="start") if hold.access == "lookup" and hold.path not in needed else hold, other)
        for hold, other in action.holds
    ]


def _has_changed(launch: Launch, path: str) -> bool:
    stamp = stamp_of(path)
    return stamp is not None and stamp.ctime_ns > launch.began_ns
