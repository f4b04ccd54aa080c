"""Reports the outputs that the build tool takes for current, though something that they were made from has changed."""

import os
from collections import defaultdict
from collections.abc import Iterator

from launcher.analysis.findings import Finding
from launcher.analysis.wording import it, short, some
from launcher.incremental import watch_list
from launcher.incremental.messages import reasons
from launcher.incremental.settings import VARIABLE, Skipped
from launcher.incremental.stale.changes import Change
from launcher.incremental.stale.search import Stale, StaleSearch
from launcher.log.history.state_location import state_of_log
from launcher.log.load import log_files
from launcher.log.records import Log
from launcher.log.roots import BUILD

KIND = "stale-output"

_LINES = 3


def stale_outputs(log: Log, place: str) -> Iterator[Finding]:
    """One error for each cause. `place` is where the log was loaded from: only a build directory is compared."""
    groups: dict[tuple[Change | None, bool], list[Stale]] = defaultdict(list)
    for stale in _stale(log, place):
        groups[None if stale.changes[0].how == "failed" else stale.changes[0], bool(stale.edited)].append(stale)
    for (cause, is_edited), group in groups.items():
        outputs = sorted(stale.outputs[0] for stale in group)
        why = reasons([cause] if cause else (stale.changes[0] for stale in group), log.roots)
        edited = [stale.edited for stale in group if stale.edited]
        if is_edited:
            fix = f"save your changes to {some(edited)}, delete {it(edited)}, and build again"
        elif cause:
            fix = f"build again with inkdry, and declare the input, or name it in {VARIABLE} if it is not to count"
        else:
            fix = "build again with inkdry; in a makefile, `.DELETE_ON_ERROR:` has make remove such files itself"
        yield Finding(
            kind=KIND,
            severity="error",
            paths=tuple(outputs),
            message=f"{some(outputs)} {'is' if len(outputs) == 1 else 'are'} stale: {why}",
            fix=fix,
            evidence=tuple(f"{short(stale.outputs[0])}: {_explained(stale, log)}" for stale in group[:_LINES]),
            readers=tuple(stale.action.id for stale in group),
        )


def why_stale(log: Log, place: str, path: str) -> str | None:
    """Of a file whose own rule is stale, or that was made from such a file."""
    if not (stale := {one.action.id: one for one in _stale(log, place)}):
        return None
    writers = {version.path: action for action in log.actions for version in action.outputs}
    pending, seen = [path], {path}
    for file in pending:
        if (writer := writers.get(file)) and writer.id in stale:
            why = _explained(stale[writer.id], log)
            return why if file == path else f"it was made from {short(file)}, for which {why}"
        fresh = {version.path for version in writer.inputs if version.path in writers} - seen if writer else set()
        seen |= fresh
        pending += sorted(fresh)
    return None


def _stale(log: Log, place: str) -> list[Stale]:
    build = log.header.roots.get(BUILD, "")
    if not os.path.isdir(place) or not os.path.isdir(build) or Skipped(build).everything:
        return []
    if not (files := log_files(place)) or watch_list.is_unchanged(state_of_log(files[-1]), build):
        return []
    return [stale for stale in StaleSearch(log).stale if not stale.runs_anyway and not stale.may_be_remade]


def _explained(stale: Stale, log: Log) -> str:
    why = f"{reasons(stale.changes, log.roots)}, and the build tool does not know"
    return f"{why}; inkdry leaves it alone, as {short(stale.edited)} was changed outside it" if stale.edited else why
