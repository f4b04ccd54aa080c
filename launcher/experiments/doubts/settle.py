"""Chooses which doubts of a log to try, within a budget, and keeps their verdicts in the log."""

from collections.abc import Callable
from contextlib import suppress

from launcher.analysis.races.doubts import DoubtfulAction, Doubts, Settle
from launcher.experiments.doubts.bisect import Flip, verdicts_on
from launcher.log.records import Log, Verdict
from launcher.log.verdicts import append_verdicts, is_local

BUDGET_SECONDS = 60.0
_SPARE_SECONDS = 3.0  # for the actions whose recipe has been tried with another
_DAY = 86400.0

Progress = Callable[[int, int], None]  # how many actions have been tried, and of how many at most


def settler(path: str, asked: bool = False, progress: Progress = lambda done, total: None) -> Settle:
    """Return the function by which a check of the LOG at `path` runs its experiments.

    Unless they are `asked` for, it runs none for a foreign log, keeps to the budget, and repeats none that has failed.
    """

    def settle(log: Log, doubts: Doubts) -> None:
        if asked:
            doubts.forget_unknown()
        if not any(map(doubts.unsettled, doubts)) or not (asked or is_local(path)):
            return
        from launcher.replay.flip_paths import FlipExperiments  # slow to import, and most projects have no doubts

        lasting: list[Verdict] = []
        try:
            with FlipExperiments(log, _DAY if asked else BUDGET_SECONDS) as experiments:
                _try_all(doubts, experiments.flip, lambda: experiments.seconds_left, lasting, progress)
        finally:
            with suppress(OSError):  # a log that cannot be written is only slower to check
                append_verdicts(path, lasting)

    return settle


def _try_all(
    doubts: Doubts, flip: Flip, seconds_left: Callable[[], float], lasting: list[Verdict], progress: Progress
) -> None:
    total = sum(bool(doubts.untried(doubt)) for doubt in doubts)
    done = 0

    def attempt(doubt: DoubtfulAction) -> None:
        nonlocal done
        progress(done, total)
        found, in_time = verdicts_on(doubt, doubts.untried(doubt), flip, seconds_left())
        doubts.add(found)
        lasting.extend(found if in_time else ())
        done += 1

    for doubt in filter(doubts.unsettled, doubts):
        attempt(doubt)
    # One recipe may behave differently for each of its targets. Where it does, all the rest are unsettled again.
    floor = max(0.0, seconds_left() - _SPARE_SECONDS)
    for doubt in filter(doubts.untried, doubts):
        if seconds_left() - doubt.seconds > floor:
            attempt(doubt)
    for doubt in filter(doubts.unsettled, doubts):
        attempt(doubt)
    progress(total, total)
