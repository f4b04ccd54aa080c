"""Lays out the picture of a race: its producers and readers on one time axis, and a sentence on how it went."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec import Struct

from launcher.analysis.findings import Finding, RuleRef
from launcher.analysis.races.conflicts import COPIED, DIRECTORY, MISSING, REVERSED, REWRITTEN, WRITERS
from launcher.analysis.wording import short
from launcher.log.records import Action, Header, Hold
from launcher.report.actions import held_seconds
from launcher.report.page.wording import duration, hold_sentence
from launcher.report.timeline import Timeline

# What each kind of race calls its two parties. Timing says nothing about any other kind of finding.
ROLES = dict.fromkeys((MISSING, REVERSED, REWRITTEN, DIRECTORY), ("producer", "reader"))
ROLES |= {COPIED: ("one copy", "other copy"), WRITERS: ("one writer", "other writer")}

_MOST_PRODUCERS, _MOST_READERS, _MOST_OTHERS = 2, 3, 2
_MOST_TICKS = 6
_WORST_FIRST = ("refused", "released", "warned", "reported")

Extent = tuple[float, float]  # from the left, and the width, in percent of the axis


class Mark(Struct, frozen=True):
    extent: Extent
    outcome: str
    label: str


class Row(Struct, frozen=True, kw_only=True):
    side: str  # producer, reader, or other
    role: str
    name: str
    number: int | None = None  # None for a rule that has no action
    extent: Extent = (0.0, 0.0)
    took: str = ""
    failed: bool = False
    early: bool = False
    marks: tuple[Mark, ...] = ()


class Picture(Struct, frozen=True):
    rows: list[Row]
    left_out: int  # further actions of the finding
    wet: Extent | None  # until the producers had ended
    ticks: list[tuple[float, str]]
    pauses: list[tuple[Extent, str]]
    caption: str


class _Axis:
    def __init__(self, spans: Sequence[tuple[float, float]]) -> None:
        self.start = min(start for start, _ in spans)
        self.length = max(max(end for _, end in spans) - self.start, 0.001)

    def extent(self, start: float, end: float) -> Extent:
        return round((start - self.start) / self.length * 100, 3), round((end - start) / self.length * 100, 3)

    def ticks(self) -> list[tuple[float, str]]:
        power = 10.0 ** math.floor(math.log10(self.length / _MOST_TICKS))
        step = next(power * factor for factor in (1, 2, 5, 10, 20) if self.length / (power * factor) < _MOST_TICKS)
        moments = (step * number for number in range(int(self.length / step) + 1))
        return [(round(moment / self.length * 100, 3), f"{moment:g} s") for moment in moments]


class RacePictures:
    def __init__(self, timeline: Timeline, header: Header) -> None:
        self._last_build = header.start
        self._timeline = timeline
        self._clock = timeline.clock
        self._held: dict[str, list[Action]] = defaultdict(list)
        for action in timeline.actions:
            for hold in action.holds:
                self._held[hold.path].append(action)

    def of(self, finding: Finding) -> Picture | None:
        """The picture of a finding, or None if it is no race, or none of its rules ran."""
        paths = set(finding.paths)
        producers = sorted(self._actions(finding.producers), key=lambda action: -action.end)[:_MOST_PRODUCERS]
        readers = sorted(self._actions(finding.readers), key=lambda action: _reader_rank(action, paths))
        # Of several writers, one may be both. It is shown once.
        producers = [one for one in producers if one.id not in finding.readers] or producers[:1]
        readers = [one for one in readers if all(one is not producer for producer in producers)]
        if finding.kind not in ROLES or not (producers or readers):
            return None
        named = {*finding.producers, *finding.readers}
        others = {one.id: one for path in finding.paths for one in self._held.get(path, ()) if one.id not in named}
        sides = {
            "producer": producers,
            "reader": readers[:_MOST_READERS],
            "other": list(others.values())[:_MOST_OTHERS],
        }
        return self._lay_out(finding, sides, left_out=len(named) - len(sides["producer"]) - len(sides["reader"]))

    def _actions(self, names: Iterable[str]) -> list[Action]:
        numbers = self._timeline.numbers
        return [self._timeline.actions[numbers[name]] for name in names if name in numbers]

    def _lay_out(self, finding: Finding, sides: dict[str, list[Action]], left_out: int) -> Picture:
        axis, paths = _Axis([self._clock.span(one) for side in sides.values() for one in side]), set(finding.paths)
        bystander = "reader" if finding.kind in (COPIED, WRITERS) else "also affected"
        roles = dict(zip(sides, (*ROLES[finding.kind], bystander), strict=True))
        parties: dict[str, RuleRef | None] = {"producer": finding.producer, "reader": finding.reader}
        rows = []
        for side, actions in sides.items():
            rows += [self._row(side, roles[side], action, axis, paths) for action in actions]
            if not actions and (party := parties.get(side)):
                rows.append(Row(side=side, role=roles[side], name=party.name))
        spans = [self._clock.span(action) for action in sides["producer"]]
        wet = axis.extent(axis.start, max(end for _, end in spans)) if spans else None
        pauses = [
            (axis.extent(start, end), duration(seconds))
            for start, end, seconds in self._clock.pauses
            if axis.start <= start < axis.start + axis.length - 1e-6
        ]
        return Picture(rows, left_out, wet, [] if pauses else axis.ticks(), pauses, self._caption(finding, sides))

    def _row(self, side: str, role: str, action: Action, axis: _Axis, paths: set[str]) -> Row:
        marks = (
            Mark(axis.extent(*self._clock.hold_span(action, hold)), hold.outcome, _label(hold))
            for hold in _holds(action, paths)
        )
        others = (
            Mark(axis.extent(*self._clock.hold_span(action, hold)), "elsewhere", f"held for {short(hold.path)}")
            for hold in action.holds
            if hold.outcome == "released" and hold not in _holds(action, paths)
        )
        number, held = self._timeline.numbers[action.id], held_seconds(action)
        return Row(
            side=side,
            role="deletes the file" if _only_deletes(action, paths) else role,
            name=self._timeline.names[number],
            number=number,
            extent=axis.extent(*self._clock.span(action)),
            took=duration(max(0.0, action.end - action.start - held)),
            failed=bool(action.exit),
            early=bool(action.early_for),
            marks=(*marks, *others),
        )

    def _caption(self, finding: Finding, sides: dict[str, list[Action]]) -> str:
        first, second = (role if role.startswith("one") else f"the {role}" for role in ROLES[finding.kind])
        paths = set(finding.paths)
        if any(_only_deletes(action, paths) for action in sides["producer"][:1]):
            first = "the action that deletes it"
        if any(_only_deletes(action, paths) for action in sides["reader"][:1]):
            second = "the action that deletes it"
        own = self._hold_caption(
            sides["reader"] + sides["producer"], paths, {one.id: first for one in sides["producer"]}, second
        )
        if not own and sides["producer"] and sides["reader"]:
            own = self._timing(sides["producer"][0], sides["reader"][0], first, second, finding.kind)
            own += f" {second.capitalize()} failed." if sides["reader"][0].exit else ""
        absent = second if sides["producer"] else first
        own = own or f"{absent.capitalize()} has no action in this log, so only the plan shows the fault."
        return f"{own} {self._hold_caption(sides['other'], paths, {})}".rstrip()

    def _timing(self, producer: Action, reader: Action, first: str, second: str, kind: str) -> str:
        order = "The plan orders them the wrong way round." if kind == REVERSED else "Nothing orders them."
        if (producer.end < self._last_build) != (reader.end < self._last_build):
            return f"The two ran in different builds, so their timing says nothing. {order}"
        if producer.end <= reader.start:
            luck = "This time" if reader.exit else "A lucky build:"
            return f"{luck} {first} ended {duration(reader.start - producer.end)} before {second} began. {order}"
        if reader.end <= producer.start:
            return f"{second.capitalize()} ended {duration(producer.start - reader.end)} before {first} began. {order}"
        overlap = min(producer.end, reader.end) - max(producer.start, reader.start)
        return f"The two ran side by side for {duration(overlap)}, and neither was held. {order}"

    def _hold_caption(self, actions: Iterable[Action], paths: set[str], roles: dict[str, str], role: str = "") -> str:
        """A sentence on the worst hold of these actions. `role` is for those not in `roles`."""
        met = [(action, hold) for action in actions for hold in _holds(action, paths)]
        if not met:
            return ""
        action, hold = min(met, key=lambda pair: _WORST_FIRST.index(pair[1].outcome))
        subject = roles.get(action.id, role).capitalize() or short(action.id)
        return hold_sentence(hold, subject, short(hold.path), self._timeline.ran_early(action, hold))


def _only_deletes(action: Action, paths: set[str]) -> bool:
    return not paths.isdisjoint(action.erased) and paths.isdisjoint(one.path for one in action.outputs)


def _holds(action: Action, paths: set[str]) -> list[Hold]:
    """The holds for a finding's files, the gravest first. A second copy waits at its start, whatever the file."""
    found = [hold for hold in action.holds if hold.path in paths or hold.access == "start"]
    return sorted(found, key=lambda hold: (_WORST_FIRST.index(hold.outcome), hold.start - hold.end))


def _reader_rank(action: Action, paths: set[str]) -> tuple[int, bool, float]:
    """A sort key: readers that the guard stopped come first, then those that failed, then the earliest."""
    holds = _holds(action, paths)
    return _WORST_FIRST.index(holds[0].outcome) if holds else len(_WORST_FIRST), not action.exit, action.start


def _label(hold: Hold) -> str:
    if hold.outcome == "released":
        return f"held {duration(max(0.0, hold.end - hold.start))}"
    return "unsafe" if hold.outcome == "reported" else hold.outcome
