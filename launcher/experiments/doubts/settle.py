"""Chooses which doubts of a log to try, within a budget, and keeps their verdicts in the log."""

from collections.abc import Callable
from contextlib import suppress

from launcher.analysis.critical_path import work_seconds
from launcher.analysis.races.doubts import Doubts, Settle
from launcher.experiments.doubts.bisect import TOO_SLOW, Flip, verdicts_on
from launcher.log.append_verdicts import append_verdicts
from launcher.log.load import is_local
from launcher.log.records import Action, Log, Verdict

BUDGET_SECONDS = 60.0
PATIENCE_SECONDS = 10.0  # for one run to end, beyond what it should take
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
        if not any(map(doubts.is_unsettled, doubts)) or not (asked or is_local(path)):
            return
        from launcher.replay.flip_paths import FlipExperiments  # replay is slow to import

        lasting: list[Verdict] = []
        try:
            limits = (_DAY, 6 * PATIENCE_SECONDS) if asked else (BUDGET_SECONDS, PATIENCE_SECONDS)
            with FlipExperiments(log, *limits) as experiments:
                _try_all(doubts, experiments.flip, lambda: experiments.seconds_left, lasting, progress)
        finally:
            with suppress(OSError):  # a log that cannot be written is only slower to check
                append_verdicts(path, lasting)

    return settle


def _try_all(
    doubts: Doubts, flip: Flip, seconds_left: Callable[[], float], lasting: list[Verdict], progress: Progress
) -> None:
    total = sum(map(doubts.has_untried, doubts))
    done = 0

    def attempt(action: Action) -> None:
        nonlocal done
        if action.id in doubts.excuses:
            return
        progress(done, total)
        done += 1
        if 2 * work_seconds(action) >= seconds_left():
            doubts.excuses[action.id] = TOO_SLOW
            return
        found, in_time = verdicts_on(doubts.untried(action), flip)
        doubts.add(found)
        lasting.extend(found if in_time else ())

    for action in filter(doubts.is_unsettled, doubts):
        attempt(action)
    # One recipe may behave differently for each of its targets. Where it does, all the rest are unsettled again.
    floor = max(0.0, seconds_left() - _SPARE_SECONDS)
    for action in doubts:
        if seconds_left() - work_seconds(action) > floor and doubts.has_untried(action):
            attempt(action)
    for action in filter(doubts.is_unsettled, doubts):
        attempt(action)
    progress(total, total)
