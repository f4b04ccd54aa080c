"""Places each action on a timeline, for the page and for the trace."""

import heapq
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cached_property

from launcher.analysis.critical_path import CriticalStep, HoldProducers, covered_seconds, critical_path
from launcher.analysis.races.order import RuleOrder
from launcher.analysis.wording import short
from launcher.log.records import Action, Hold
from launcher.report.text import printable

_LONGEST_PAUSE = 5.0  # seconds with nothing running; longer pauses are cut
_PAUSE_SHARE = 0.06  # of the busy time, for all the pauses that were cut


class Clock:
    """Seconds from the first action's start, with long pauses cut short: a directory's builds may be days apart."""

    def __init__(self, actions: Iterable[Action]) -> None:
        spans: list[list[float]] = []
        for start, end in sorted((action.start, max(action.start, action.end)) for action in actions):
            if spans and start - spans[-1][1] <= _LONGEST_PAUSE:
                spans[-1][1] = max(spans[-1][1], end)
            else:
                spans.append([start, end])
        self.busy = sum(end - start for start, end in spans)
        self.pauses: list[tuple[float, float, float]] = []  # from, to, and how long it really was
        self._starts = [start for start, _ in spans] or [0.0]
        self._offsets = [0.0]
        gap = min(_LONGEST_PAUSE, max(self.busy, 0.01) * _PAUSE_SHARE / max(len(spans) - 1, 1))
        for (start, end), resumed in zip(spans, self._starts[1:], strict=False):
            paused = self._offsets[-1] + end - start
            self.pauses.append((paused, paused + gap, resumed - end))
            self._offsets.append(paused + gap)

    def span(self, action: Action) -> tuple[float, float]:
        stretch = max(0, bisect_right(self._starts, action.start) - 1)
        start = action.start - self._starts[stretch] + self._offsets[stretch]
        return start, start + max(0.0, action.end - action.start)

    def hold_span(self, action: Action, hold: Hold) -> tuple[float, float]:
        """The start and end of a hold, always inside the action's own span."""
        start, end = self.span(action)
        held = min(max(start, start + hold.start - action.start), end)
        return held, min(max(held, start + hold.end - action.start), end)

    def critical_span(self, step: CriticalStep) -> tuple[float, float]:
        start, end = self.span(step.action)
        return min(start + step.since - step.action.start, end), end


class Timeline:
    """The actions with their numbers and lanes. Each host has its own lanes; an action takes the first free one."""

    def __init__(self, unsorted: Iterable[Action], order: RuleOrder) -> None:
        # Like actions become neighbours, which the page's tables of reads and commands depend on for their size.
        actions = self.actions = sorted(unsorted, key=lambda action: (action.kind, action.target or "", action.id))
        self.numbers = {action.id: number for number, action in enumerate(actions)}
        self.clock = Clock(actions)
        self.critical = critical_path(order)
        self._awaited = HoldProducers(actions)
        self.lanes = [0] * len(actions)
        by_host: dict[str, list[int]] = defaultdict(list)
        for number in sorted(range(len(actions)), key=lambda number: (actions[number].start, -actions[number].end)):
            by_host[actions[number].host].append(number)
        self.hosts = {host: self._place(numbers) for host, numbers in by_host.items()}  # and how many lanes each has

    @cached_property
    def names(self) -> list[str]:
        """What each action is called. No two are the same, so a name can serve as an address."""
        names, seen = [], Counter[str]()
        for action in self.actions:
            seen[name := printable(short(action.id))] += 1
            names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
        return names

    @cached_property
    def work(self) -> list[float]:
        """The seconds of each action in which it was neither held nor waiting for the jobs of its nested build."""
        jobs: dict[str | None, list[Action]] = defaultdict(list)
        for action in self.actions:
            jobs[action.parent].append(action)
        return [
            max(0.0, action.end - action.start - covered_seconds(action, (*action.holds, *jobs.get(action.id, ()))))
            for action in self.actions
        ]

    def ran_early(self, action: Action, hold: Hold) -> bool:
        """Whether what a hold waited for was run early."""
        other = self.awaited(action, hold)
        return other is not None and bool(self.actions[other].early_for)

    def awaited(self, action: Action, hold: Hold) -> int | None:
        """The number of the action that a hold waited for, if it has one."""
        return self.numbers.get(self._awaited.of(action, hold))

    def _place(self, numbers: Iterable[int]) -> int:
        busy: list[tuple[float, int]] = []
        free: list[int] = []
        for number in numbers:
            action = self.actions[number]
            while busy and busy[0][0] <= action.start:
                heapq.heappush(free, heapq.heappop(busy)[1])
            lane = self.lanes[number] = heapq.heappop(free) if free else len(busy)
            heapq.heappush(busy, (action.end, lane))
        return len(busy) + len(free)
