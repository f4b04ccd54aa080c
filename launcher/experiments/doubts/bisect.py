"""Finds which of one action's doubtful paths its result depends on, with few replays."""

import posixpath
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Literal

from launcher.analysis.races.doubts import IS_LOCK, DoubtfulAction
from launcher.analysis.wording import short, some
from launcher.log.records import Action, Verdict

if TYPE_CHECKING:
    from launcher.replay.flip_paths import FlipResult

Flip = Callable[[Action, Mapping[str, bool]], "FlipResult"]

_MOST_FLIPS = 48  # after these, a set of paths that makes a difference is blamed whole
TOO_SLOW = "it was not replayed, for lack of time; `inkdry check --confirm` has no limit"


def verdicts_on(doubt: DoubtfulAction, flip: Flip) -> tuple[list[Verdict], bool]:
    """Return a verdict for each path, and whether there was time enough.

    The paths that the action saw are all taken away at once, and those that it did not see are all put there. Flipping
    both kinds together could cancel out. Those that it creates are put there apart from the rest, as one may be a lock.
    """
    looked_for = sorted(set(doubt.paths) - doubt.created, key=_by_suffix)
    groups = [([path for path in looked_for if (path not in doubt.seen) == there], there) for there in (False, True)]
    groups.append((sorted(doubt.created), True))
    found: list[Verdict] = []
    for paths, there in (group for group in groups if group[0]):
        result = flip(doubt.action, dict.fromkeys(paths, there))
        if result.out_of_time:
            return [_verdict(doubt, doubt.paths, "unknown", TOO_SLOW), *found], False
        if result.verdict == "different":
            found += _narrow(doubt, paths, there, result, flip)
        elif result.verdict == "same":
            found.append(_verdict(doubt, paths, "same"))
        elif not result.waits or paths[0] not in doubt.created:
            found.append(_verdict(doubt, paths, "unknown", f"no experiment could settle it: {result.reason}"))
        elif len(paths) > 1:
            groups += [([path], True) for path in paths]
        elif flip(doubt.action, {paths[0]: True}).waits:  # once may have been a stall of the machine
            found.append(_verdict(doubt, paths, "same", IS_LOCK))
    return found, True


def _narrow(
    doubt: DoubtfulAction, paths: list[str], there: bool, result: "FlipResult", flip: Flip
) -> Iterator[Verdict]:
    """Split a set of paths that makes a difference into those that do and those that do not."""
    flips = 0

    def flipping(some_paths: list[str]) -> "FlipResult":
        nonlocal flips
        flips += 1
        return flip(doubt.action, dict.fromkeys(some_paths, there))

    pending = deque([(paths, result)])
    while pending:
        paths, result = pending.popleft()
        divisible = len(paths) > 1 and flips < _MOST_FLIPS
        tried = [(half, flipping(half)) for half in _halves(paths)] if divisible else []
        if any(one.verdict == "different" for _, one in tried):
            pending += [(half, one) for half, one in tried if one.verdict == "different"]
            yield from (_unblamed(doubt, half, one) for half, one in tried if one.verdict != "different")
            continue
        # Several matter only together, as a library and its symlinks do. Leave out each part that is not needed.
        size = len(paths) // 2 if len(paths) > 2 else 0
        while size:
            for part in [paths[at : at + size] for at in range(0, len(paths), size)]:
                rest = [path for path in paths if path not in part]
                if rest and flips < _MOST_FLIPS and (smaller := flipping(rest)).verdict == "different":
                    paths, result = rest, smaller
                    yield _verdict(doubt, part, "same")
            size //= 2
        first, second = ("without", "with") if there else ("with", "without")
        heading = f"{short(doubt.action.id)} was replayed {first} {some(paths)}, and then {second}:"
        yield _verdict(doubt, paths, "differs", heading, *(f"  {line}" for line in result.difference))


def _unblamed(doubt: DoubtfulAction, paths: Sequence[str], result: "FlipResult") -> Verdict:
    """Judge paths beside others that make a difference. Those can explain why both runs are unlike the record."""
    if result.verdict == "same" or result.agreed:
        return _verdict(doubt, paths, "same")
    return _verdict(doubt, paths, "unknown", f"no experiment could settle it: {result.reason}")


def _halves(paths: list[str]) -> tuple[list[str], list[str]]:
    """Split paths in two, between two suffixes if there are several, as a pattern tends to match by suffix."""
    cuts = [at for at in range(1, len(paths)) if _by_suffix(paths[at])[0] != _by_suffix(paths[at - 1])[0]]
    cut = min(cuts, key=lambda at: abs(2 * at - len(paths)), default=len(paths) // 2)
    return paths[:cut], paths[cut:]


def _by_suffix(path: str) -> tuple[str, str]:
    return posixpath.splitext(path)[1], path


def _verdict(
    doubt: DoubtfulAction, paths: Sequence[str], result: Literal["same", "differs", "unknown"], *proof: str
) -> Verdict:
    return Verdict(doubt.action.id, doubt.action.end, tuple(paths), result, proof)
