"""Finds which of one action's doubtful paths its result depends on, with few replays."""

import posixpath
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Literal

from launcher.analysis.races.doubts import DoubtfulAction
from launcher.analysis.wording import short, some
from launcher.log.records import Action, Verdict

if TYPE_CHECKING:
    from launcher.replay.flip import FlipResult

Flip = Callable[[Action, Mapping[str, bool]], "FlipResult"]

_MOST_SPLITS = 24  # after these, a set of paths that makes a difference is blamed whole
_TOO_SLOW = "it was not replayed, for lack of time; `inkdry check --confirm` has no limit"


def verdicts_on(doubt: DoubtfulAction, paths: Sequence[str], flip: Flip, seconds: float) -> tuple[list[Verdict], bool]:
    """Return a verdict for each path, and whether the `seconds` were enough.

    The paths that the action saw are all taken away at once, and those that it did not see are all put there. Flipping
    both kinds together could cancel out.
    """
    if 2 * doubt.seconds >= seconds:
        return [_verdict(doubt, paths, "unknown", _TOO_SLOW)], False
    found: list[Verdict] = []
    for there in (False, True):
        if not (chosen := sorted((path for path in paths if (path not in doubt.seen) == there), key=_by_suffix)):
            continue
        result = flip(doubt.action, dict.fromkeys(chosen, there))
        if result.out_of_time:
            return [_verdict(doubt, paths, "unknown", _TOO_SLOW), *found], False
        if result.verdict == "different":
            found += _narrow(doubt, chosen, there, result, flip)
        elif result.verdict == "same":
            found.append(_verdict(doubt, chosen, "same"))
        else:
            found.append(_verdict(doubt, chosen, "unknown", f"no experiment could settle it: {result.reason}"))
    return found, True


def _narrow(
    doubt: DoubtfulAction, paths: list[str], there: bool, result: "FlipResult", flip: Flip
) -> Iterator[Verdict]:
    pending, splits = deque([(paths, result)]), 0
    while pending:
        paths, result = pending.popleft()
        halves = _halves(paths) if len(paths) > 1 and splits < _MOST_SPLITS else ()
        tried = [(half, flip(doubt.action, dict.fromkeys(half, there))) for half in halves]
        splits += bool(tried)
        if {one.verdict for _, one in tried} in ({"different"}, {"different", "same"}):
            pending += [(half, one) for half, one in tried if one.verdict == "different"]
            yield from (_verdict(doubt, half, "same") for half, one in tried if one.verdict == "same")
        else:  # one path; or they matter only together
            first, second = ("without", "with") if there else ("with", "without")
            heading = f"{short(doubt.action.id)} was replayed {first} {some(paths)}, and then {second}:"
            yield _verdict(doubt, paths, "differs", heading, *(f"  {line}" for line in result.difference))


def _halves(paths: list[str]) -> tuple[list[str], list[str]]:
    """Cut between two suffixes where there are several, since a pattern tends to want all files of one."""
    cuts = [at for at in range(1, len(paths)) if _by_suffix(paths[at])[0] != _by_suffix(paths[at - 1])[0]]
    cut = min(cuts, key=lambda at: abs(2 * at - len(paths)), default=len(paths) // 2)
    return paths[:cut], paths[cut:]


def _by_suffix(path: str) -> tuple[str, str]:
    return posixpath.splitext(path)[1], path


def _verdict(
    doubt: DoubtfulAction, paths: Sequence[str], result: Literal["same", "differs", "unknown"], *proof: str
) -> Verdict:
    return Verdict(doubt.action.id, doubt.action.end, tuple(paths), result, proof)
