"""Checks that each input of an action is available and unchanged, so that none is mistaken for nondeterminism."""

import os
from collections.abc import Iterable

from launcher.analysis.diff.compare_runs import is_volatile
from launcher.analysis.diff.contents import MAX_BYTES, is_text
from launcher.analysis.wording import some
from launcher.errors import REFUSED
from launcher.log.records import Action, Version
from launcher.log.roots import is_under_root
from launcher.replay.execute.compare import RunResult
from launcher.replay.inputs.required import RequiredFiles
from launcher.replay.inputs.secrets import secret_names
from launcher.replay.inputs.writers import is_library
from launcher.replay.results import Doubt, DoubtReason
from launcher.replay.session import ReplaySession

_STOPPED = (128 + 1, 128 + 2, 128 + 9, 128 + 15)  # SIGHUP, SIGINT, SIGKILL and SIGTERM come from outside


def obstacles(needs: RequiredFiles, session: ReplaySession) -> list[Doubt]:
    """Why the action cannot be run at all."""
    action = needs.action
    if session.cannot_confine:
        return [Doubt("cannot confine", message=session.cannot_confine)]
    if action.exit in _STOPPED or (action.exit == REFUSED and any(hold.outcome == "refused" for hold in action.holds)):
        return [Doubt("interrupted", message="the guard refused it" if action.exit == REFUSED else "it was killed")]
    if unset := [name for name in secret_names(action) if not os.environ.get(name)]:
        return [Doubt("secret", message=f"the log hides the value of {some(unset)}, so set that in the environment")]
    absent = [version for version in needs.files.values() if session.store.obtain(version) is None]
    return _unavailable(absent, action, session) or ([] if session.bubblewrap else _needs_sandbox(needs, session))


def machine_doubts(needs: RequiredFiles, session: ReplaySession, thorough: bool) -> list[Doubt]:
    """The machine's files that are not as recorded, and that the bundle does not replace."""
    versions = needs.system.values() if thorough else session.system_files.touched(needs.system.values())
    shared = session.history.results.shared
    changed = (each for each in session.system_files.changed(versions) if each.path not in needs.files)
    return _unavailable(
        [each for each in changed if not (is_volatile(each.path) or each.path in shared)], needs.action, session
    )


def lesser_doubts(needs: RequiredFiles, session: ReplaySession) -> list[Doubt]:
    """What may explain a difference, once there is one."""
    absent = [version for version in needs.earlier_results if session.store.obtain(version) is None]
    doubts = [*needs.doubts, *_unavailable(absent, needs.action, session)]
    if hidden := secret_names(needs.action):
        doubts.append(Doubt("secret", message=f"the build may have had another value of {some(hidden)}"))
    return doubts


def appeared_files(action: Action, session: ReplaySession) -> list[Doubt]:
    """Files of the machine that the action did not find, and would now find first."""
    own = (path for path in action.missing if not session.history.is_build_file(path) and not is_volatile(path))
    found = tuple(path for path in own if os.path.isfile(path) and path not in session.history.results.shared)
    return [Doubt("changed input", found, "not there when the action was recorded")] if found else []


def blocked(run: RunResult) -> list[Doubt]:
    return [Doubt("blocked", message=run.blocked)] if run.blocked else []


def moving_doubts(needs: RequiredFiles, run: RunResult, differing: list[str]) -> list[Doubt]:
    """The files through which moving the roots may have made outputs differ, or the command fail."""
    recorded = {version.path for version in needs.action.outputs if version.embeds}
    if not run.layout.moved:
        linked = tuple(path for path in differing if path in recorded and run.layout.recorded.aliases)
        return [Doubt("moved roots", linked, "it holds a root that the build reached by a symlink")] if linked else []
    outputs = [path for path in differing if path in recorded or run.layout.roots.embedded(run.contents.get(path, b""))]
    inputs = [path for path, version in needs.files.items() if version.embeds and run.exit]
    paths = tuple(dict.fromkeys([*outputs, *run.rewritten, *inputs]))
    return [Doubt("moved roots", paths, "it holds the path of a root")] if paths else []


def _unavailable(versions: Iterable[Version], action: Action, session: ReplaySession) -> list[Doubt]:
    groups: dict[DoubtReason, list[str]] = {}
    for version in versions:
        changed = os.path.isfile(session.recording.roots.expand(version.path))
        if version.path in action.executed or (not is_under_root(version.path) and is_library(version.path)):
            groups.setdefault("changed tool" if changed else "missing tool", []).append(version.path)
        else:
            groups.setdefault("changed input" if changed else "missing input", []).append(version.path)
    return [Doubt(reason, tuple(sorted(paths))) for reason, paths in groups.items()]


def _needs_sandbox(needs: RequiredFiles, session: ReplaySession) -> list[Doubt]:
    """Why an action cannot run with no sandbox: it has paths outside the roots, or compiled into a program."""
    action = needs.action
    if outside := tuple(path for path in session.history.results.of(action) if not is_under_root(path)):
        return [Doubt("moved roots", outside, "it writes outside the roots")]
    programs = [needs.files[path] for path in action.executed if path in needs.files and not session.confined]
    bound = [each for each in programs if each.embeds and not is_text(session.recording.read(each, MAX_BYTES) or b"\0")]
    message = "this program names the original trees, and nothing here could stop it from writing there"
    return [Doubt("moved roots", tuple(each.path for each in bound), message)] if bound else []
