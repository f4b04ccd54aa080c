"""Ends a replay that waits for ever, as one does that polls for a file or for a lock."""

import time
from typing import Any

from launcher.analysis.critical_path import work_seconds
from launcher.errors import UserError
from launcher.experiments.doubts.bisect import WAITS
from launcher.log.records import Log
from launcher.replay.flip_paths import FlipExperiments
from launcher.replay.inputs.required import RequiredFiles

_SLOWER = 4  # a run may take so many times as long as the action has before


class TimedExperiments(FlipExperiments):
    """The first run of an action gets `patience` seconds more. Once that has timed it, the others get a fifth."""

    def __init__(self, log: Log, seconds: float, patience: float) -> None:
        super().__init__(log, seconds)
        self._patience = patience
        self._longest: dict[str, float] = {}  # by action, of the runs that have ended

    def _run(self, needs: RequiredFiles, is_control: bool = False) -> Any:
        name, budget, began = needs.action.id, self._deadline, time.monotonic()
        longest = max(work_seconds(needs.action), self._longest.get(name, 0.0))
        limit = _SLOWER * longest + self._patience / (5 if name in self._longest else 1)
        self._deadline = min(budget, began + limit)
        try:
            trial = super()._run(needs, is_control)
        except TimeoutError:
            if budget <= began + limit:
                raise
            raise UserError(WAITS if name in self._longest else f"it did not end within {limit:.0f} s") from None
        finally:
            self._deadline = budget
        self._longest[name] = max(longest, time.monotonic() - began)
        return trial
