"""Finds the actions that failed, and the findings that may be to blame."""

import signal
from collections.abc import Iterable, Sequence

from msgspec import Struct

from launcher.analysis.findings import Finding
from launcher.analysis.rebuilds.stale import KIND as STALE
from launcher.analysis.wording import short
from launcher.log.records import Action, Hold
from launcher.report.page.wording import hold_sentence

# How a finding bears on a failure, the surest first.
_REFUSED, _LIKELY, _INVOLVED, _NONE = BLAMES = (
    "stopped the build",
    "likely cause of the failure",
    "names a failed action",
    "",
)


class FailedAction(Struct, frozen=True):
    action: Action
    ending: str
    refusal: str  # a sentence, if the guard refused it


def failures(actions: Sequence[Action]) -> list[FailedAction]:
    """The failed actions that stopped a build, the earliest first.

    An action that failed because a job of its nested build did is left out. So is a job whose parent went on anyway.
    """
    by_id = {action.id: action for action in actions}

    def stops_build(action: Action) -> bool:
        chain = [action.id]
        while (parent := by_id[chain[-1]].parent) and parent in by_id and parent not in chain:
            chain.append(parent)
        return all(by_id[name].exit and not by_id[name].tolerant for name in chain)

    failed = [action for action in actions if action.exit and stops_build(action)]
    parents = {action.parent for action in failed}
    causes = [action for action in failed if action.id not in parents] or failed
    return [_failure(action) for action in sorted(causes, key=lambda action: action.end)]


def blame(finding: Finding, failed: dict[str, Action]) -> str:
    """How a finding bears on a failure, as one of `BLAMES`. `failed` has the failed actions by id."""
    if finding.severity == "note" or finding.kind == STALE or not failed:  # a stale output follows from a failure
        return _NONE
    paths, readers = set(finding.paths), [failed[name] for name in finding.readers if name in failed]
    parties = readers + [failed[name] for name in finding.producers if name in failed]
    if any(hold.path in paths and hold.reason != "failed" for action in parties for hold in _refusals(action)):
        return _REFUSED
    readers = [action for action in readers if not _refusals(action)]  # those failed for another file
    if any(_never_found(action, paths) for action in readers):
        return _LIKELY
    return _INVOLVED if readers else _NONE


def _never_found(action: Action, paths: Iterable[str]) -> bool:
    return any(path in action.missing or path in action.sought for path in paths)


def _refusals(action: Action) -> list[Hold]:
    return [hold for hold in action.holds if hold.outcome == "refused"]


def _failure(action: Action) -> FailedAction:
    if refusals := _refusals(action):
        return FailedAction(action, "refused by the guard", hold_sentence(refusals[0], file=short(refusals[0].path)))
    if name := {128 + number.value: number.name for number in signal.Signals}.get(action.exit):
        return FailedAction(action, f"exit status {action.exit}, as after {name}", "")
    return FailedAction(action, f"exit status {action.exit}", "")
