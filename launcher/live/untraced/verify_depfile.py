"""After a command whose reads no filter saw: its depfile tells whether it got a wet file that was not foreseen."""

import functools
import os
from contextlib import suppress

from msgspec.structs import replace

from launcher.errors import UserError
from launcher.live.actions.action import Launch, LiveAction, Question
from launcher.live.context import Build
from launcher.live.guard.decide import Decision, Obstacle, Ruling
from launcher.live.guard.planned_producers import Planned, Progress
from launcher.live.ipc.access_buffer import stamp_of
from launcher.live.record.cache_launchers import sccache_runs, shelters_server
from launcher.log.roots import BUILD, SOURCE
from launcher.plan.paths import optional_content
from launcher.tools.syntax.depfile import prerequisites

_real_path = functools.lru_cache(maxsize=1 << 16)(os.path.realpath)


def review(build: Build, launch: Launch, status: int) -> list[Decision]:
    """What the guard would have done, had it seen those reads. It is too late for a hold, so that is a refusal."""
    action = launch.action
    _notice_sccache(launch)
    # ccache's lookups are held like any others, but a mere lookup is not refused.
    after_ccache = bool(build.journal.failures) and launch.notes.mentions(b"/ccache\0")
    if not (launch.blind or after_ccache):
        return []
    depends = _depends(launch)
    if launch.blind:
        _settle_record(build, launch, depends)
    if status or action.refused:
        return []
    for path in depends:
        question = Question(action, "read", path, launch=launch)
        question.obstacle = obstacle = _obstacle(build, question)
        if obstacle and (launch.blind or obstacle.reason == "failed"):
            return [(question, _ruling(action, obstacle))]
    return []


def _notice_sccache(launch: Launch) -> None:
    """A script may call it, where the command line does not show."""
    action = launch.action
    if not sccache_runs(launch):
        return
    if not launch.blind:
        launch.blind = action.unchecked = "it called sccache, whose server's reads could not be guarded"
    if shelters_server(launch):
        launch.notes.discard()  # they are of every compile that the server did meanwhile
        action.notes["engine"] = "sccache"


def _depends(launch: Launch) -> list[str]:
    """A depfile that this command has not written is that of an earlier build."""
    action = launch.action
    if not action.depfile or stamp_of(action.depfile) == action.before.get(action.depfile):
        return []
    with suppress(UserError, ValueError):
        names = prerequisites(optional_content(action.depfile))
        return [_real_path(os.path.join(action.depfile_directory, name)) for name in names]
    return []


def _settle_record(build: Build, launch: Launch, depends: list[str]) -> None:
    """A file that was guarded as a mere possibility is no input, and no finding, if the depfile lacks it."""
    action = launch.action
    if action.kind == "custom":  # a named file that has changed is as likely an output
        launch.foreseen = [path for path in launch.foreseen if not _has_changed(launch, path)]
    if not depends:
        launch.foreseen += launch.possible
        action.unchecked = action.unchecked or (
            f"{launch.blind}, and it left no depfile" if action.kind == "compile" else None
        )
        return
    needed = set(map(build.roots.path, depends))
    action.holds = [
        (replace(hold, access="start") if hold.access == "lookup" and hold.path not in needed else hold, other)
        for hold, other in action.holds
    ]


def _obstacle(build: Build, question: Question) -> Obstacle | None:
    action, path = question.launch.action, question.path
    if path in action.claimed or not (build.table.is_marked(path) or build.roots.path(path).startswith("${")):
        return None
    if build.world.is_cache(path):
        return None
    if writers := build.guard.writers(action, path, "read"):
        return Obstacle("running", path, writers)
    if build.table.is_marked(path) and (obstacle := build.world.obstacle(question, path)):
        return obstacle
    return _rewritten(build, action, path) if _has_changed(question.launch, path) and not action.has_nested else None


def _has_changed(launch: Launch, path: str) -> bool:
    stamp = stamp_of(path)
    return stamp is not None and stamp.ctime_ns > launch.began_ns


def _rewritten(build: Build, action: LiveAction, path: str) -> Obstacle | None:
    """A source that its author saves during a build is no fault of the build."""
    for run in build.runs.planned:
        for step in run.plan.producers(path) if run.plan else ():
            return Obstacle("running", path, cause=Planned(run, step, Progress.WROTE_MEANWHILE))
    apart = build.roots.directories[BUILD] != build.roots.directories[SOURCE]
    is_generated = apart and action.kind != "custom" and build.roots.path(path).startswith(f"${{{BUILD}}}/")
    return Obstacle("running", path, cause="another rule, which wrote it meanwhile") if is_generated else None


def _ruling(action: LiveAction, obstacle: Obstacle) -> Ruling:
    return Ruling.REPORT if action.mode == "report" or obstacle.doubtful else Ruling.REFUSE
