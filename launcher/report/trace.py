"""Writes a build in Chrome's trace event format, which Perfetto opens.

Each host is a process and each lane a thread. The critical path is one more process, above them. A viewer drops slices
of one thread that overlap without nesting, so times are whole microseconds and holds that overlap are trimmed.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from launcher.analysis.findings import Finding
from launcher.analysis.wording import short
from launcher.log.records import Action, Hold
from launcher.report.actions import held_seconds, quoted, status
from launcher.report.text import printable
from launcher.report.timeline import Timeline

Event = dict[str, Any]

_CRITICAL = 1  # its process id


def as_trace(timeline: Timeline, findings: Sequence[Finding]) -> dict[str, Any]:
    return {"displayTimeUnit": "ms", "traceEvents": list(_Trace(timeline).events(findings))}


class _Trace:
    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._clock = timeline.clock
        self._processes = {host: number for number, host in enumerate(timeline.hosts, _CRITICAL + 1)}
        self._flows = 0

    def events(self, findings: Sequence[Finding]) -> Iterator[Event]:
        yield from self._critical_path()
        for host, lanes in self._timeline.hosts.items():
            yield from _names(self._processes[host], printable(host) or "build", range(1, lanes + 1))
        for number, action in enumerate(self._timeline.actions):
            name = f"{action.id} (run early)" if action.early_for else action.id
            facts = _facts(action, self._timeline.work[number])
            yield _slice(name, action.kind, self._clock.span(action), facts) | self._place(number)
            yield from self._holds(number, action)
        for finding in findings:
            yield from self._finding(finding)
        for start, _, seconds in self._clock.pauses:
            name = f"nothing ran for {seconds:,.0f} s, which are left out"
            yield {"ph": "i", "s": "g", "name": name, "cat": "pause", "ts": _ticks(start), "pid": _CRITICAL, "tid": 0}

    def _place(self, number: int) -> Event:
        process = self._processes[self._timeline.actions[number].host]
        return {"pid": process, "tid": _thread(process, self._timeline.lanes[number] + 1)}

    def _critical_path(self) -> Iterator[Event]:
        """The slices of the critical path. A step that was held for the one before begins at its release."""
        ends: list[float] = []
        for step in sorted(self._timeline.critical.steps, key=self._clock.critical_span):
            start, end = span = self._clock.critical_span(step)
            lane = next((lane for lane, free in enumerate(ends) if free <= start), len(ends))
            ends[lane : lane + 1] = [end]
            place = {"pid": _CRITICAL, "tid": _thread(_CRITICAL, lane + 1)}
            yield _slice(step.action.id, "critical", span, {"seconds on the path": round(step.seconds, 6)}) | place
        yield from _names(_CRITICAL, "critical path", range(1, len(ends) + 1))

    def _holds(self, number: int, action: Action) -> Iterator[Event]:
        free = 0.0
        for hold in sorted(action.holds, key=lambda hold: hold.start):
            start, end = (max(free, moment) for moment in self._clock.hold_span(action, hold))
            free = end
            word = "held" if hold.outcome == "released" else hold.outcome
            yield _slice(f"{word}: {hold.path}", "hold", (start, end), _hold_facts(hold)) | self._place(number)
            if (other := self._timeline.awaited(action, hold)) is not None and hold.outcome == "released":
                yield from self._arrow(other, number, end)

    def _arrow(self, producer: int, reader: int, released: float) -> Iterator[Event]:
        """A flow from a producer to its held reader. Each end lies just inside the slice that it is tied to."""
        self._flows += 1
        flow = {"name": "released", "cat": "hold", "id": self._flows}
        ended = min(self._clock.span(self._timeline.actions[producer])[1], released)
        yield flow | {"ph": "s", "ts": _ticks(ended) - 1} | self._place(producer)
        yield flow | {"ph": "f", "bp": "e", "ts": _ticks(released) - 1} | self._place(reader)

    def _finding(self, finding: Finding) -> Iterator[Event]:
        """A mark at the start of the first of its actions."""
        numbers = self._timeline.numbers
        known = [numbers[name] for name in (*finding.readers, *finding.producers) if name in numbers]
        moment = self._clock.span(self._timeline.actions[known[0]])[0] if known else 0.0
        place = self._place(known[0]) | {"s": "t"} if known else {"pid": _CRITICAL, "tid": 0, "s": "g"}
        facts = {"message": printable(finding.message), "fix": "\n".join(map(printable, finding.fix.split("\n")))}
        facts |= {"advice": printable(finding.advice)} if finding.advice else {}
        name = f"{finding.severity}: {finding.kind}"
        yield {"ph": "i", "name": name, "cat": "finding", "ts": _ticks(moment), "args": facts} | place


def _names(process: int, name: str, lanes: range) -> Iterator[Event]:
    yield {"ph": "M", "name": "process_name", "pid": process, "args": {"name": name}}
    yield {"ph": "M", "name": "process_sort_index", "pid": process, "args": {"sort_index": process}}
    for lane in lanes:
        place = {"pid": process, "tid": _thread(process, lane)}
        yield {"ph": "M", "name": "thread_name", "args": {"name": f"lane {lane:0{len(str(len(lanes)))}}"}} | place


def _thread(process: int, lane: int) -> int:
    """A lane's thread id. As on Linux, no two processes have one in common."""
    return process * 100_000 + lane


def _slice(name: str, category: str, span: tuple[float, float], facts: dict[str, Any]) -> Event:
    start, end = map(_ticks, span)
    return {"ph": "X", "name": printable(short(name)), "cat": category, "ts": start, "dur": end - start, "args": facts}


def _facts(action: Action, work: float) -> dict[str, Any]:
    facts = {"target": action.target, "status": status(action), "run early for": action.early_for}
    facts["command"] = quoted(action.command.argv)
    times = {"seconds of work": round(work, 6), "seconds held": round(held_seconds(action), 6)}
    return {name: printable(text) for name, text in facts.items() if text} | times


def _hold_facts(hold: Hold) -> dict[str, Any]:
    facts = {"access": hold.access, "reason": hold.reason, "waited for": hold.action or hold.rule}
    return {name: printable(text) for name, text in facts.items() if text}


def _ticks(seconds: float) -> int:
    return round(seconds * 1e6)
