"""Finds the lines of a build's description whose dependencies wait for unused work, and what narrowing them would save.

All the advice is worked out together, so it is safe as a whole. Each line's share of it is also safe alone.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct

from launcher.analysis.critical_path import work_seconds
from launcher.analysis.races.order import PlanInstance, RuleOrder
from launcher.analysis.waste.narrow import Dependency, Narrowed, Narrower
from launcher.analysis.waste.unit_needs import UnitNeeds
from launcher.analysis.waste.units import Unit, units_of
from launcher.log.records import Log
from launcher.tools.shared_files import SharedFiles

LEAST_SECONDS = 0.5  # a smaller saving is not worth an edit,
LEAST_SHARE = 0.05  # nor is one that is a smaller part of what the target waits for
MOST_LINES = 10
MOST_UNITS = 20_000  # behind the doubtful dependencies; each unit needs a bit for each of them


class NeedlessLine(Struct, frozen=True):
    """The dependencies that one line makes, and what can replace them."""

    location: str
    dropped: list[Dependency]
    added: list[Dependency]  # also for units that came by a file only through a dropped dependency
    orphaned: list[int]  # dropped units that would no longer be built in full
    best: int  # the unit that gains most when it is built alone
    alone: tuple[float, float]  # the seconds of work before that unit: now, and with all the advice taken
    alone_saving: float  # this line's part in that
    path_saving: float  # and in shortening the critical path


class Waste(Struct, frozen=True):
    build: PlanInstance
    units: Sequence[Unit]
    lines: list[NeedlessLine]
    after: dict[int, list[int]]  # with all the advice taken: what each changed rule would wait for


def waste(log: Log, order: RuleOrder) -> Iterator[Waste]:
    """One for each plan that has a needless dependency."""
    shared = SharedFiles(log.header.shared)
    seconds: dict[PlanInstance, float] = defaultdict(float)
    for node, action in order.actions.items():
        seconds[order.build_of[node]] += action.end - action.start
    for build in order.builds:
        if seconds[build] >= LEAST_SECONDS and len(build.nodes) > 1 and not build.compiles_only:
            units = units_of(order, build)
            if any(unit.written_at for unit in units) and (found := _Search(order, build, units).run(shared)):
                yield found


class _Search:
    def __init__(self, order: RuleOrder, build: PlanInstance, units: Sequence[Unit]) -> None:
        self._order, self._build, self._units = order, build, units
        self._work = {node: work_seconds(order.actions[node]) for node in build.nodes if node in order.actions}

    def run(self, shared: SharedFiles) -> Waste | None:
        units = self._units
        uses = UnitNeeds(self._order, self._build, units, shared)
        # To delete a dependency from a line takes it from all of that line's dependants, whether they need it or not.
        # A line's libraries go together, as they mostly come from a variable.
        written: dict[tuple[str, int | None], list[Dependency]] = defaultdict(list)
        for number, unit in enumerate(units):
            for other, location in unit.written_at.items():
                written[location, None if units[other].is_binary else other].append((number, other))
        doubtful = {
            key: group
            for key, group in written.items()
            if any(other not in uses.needs[number] and number not in uses.unknown for number, other in group)
        }
        seconds = [sum(self._work.get(node, 0.0) for node in unit.nodes) for unit in units]
        self._narrower = narrower = Narrower(units, seconds, {other for _, other in _joined(doubtful.values())})
        if not doubtful or len(narrower.numbered) > MOST_UNITS:
            return None
        narrower.start(uses.needs, uses.unknown, uses.opaque)

        # A dependency can stay if its dependants need that wait, or get it by another route.
        everything = narrower.without(_joined(doubtful.values()))
        lines: dict[str, list[Dependency]] = defaultdict(list)
        for (location, _), dropped in doubtful.items():
            if self._saved(dropped, everything):
                lines[location] += dropped
        worth = {location: self._saved(dropped, everything) for location, dropped in lines.items()}
        return self._advise({place: lines[place] for place in sorted(lines, key=lambda at: -worth[at])[:MOST_LINES]})

    def _saved(self, dropped: Iterable[Dependency], narrowed: Narrowed) -> float:
        """Return the work that the dependants no longer wait for, summed over those whose saving is worth having."""
        closures, seconds = self._narrower.closures, self._narrower.seconds
        lost: dict[int, int] = defaultdict(int)
        for unit, other in dropped:
            lost[unit] |= closures[other] & ~narrowed.closures[unit]
        savings = ((seconds(mask), seconds(closures[unit])) for unit, mask in lost.items())
        return sum(saving for saving, whole in savings if saving >= max(LEAST_SECONDS, LEAST_SHARE * whole))

    def _advise(self, lines: dict[str, list[Dependency]]) -> Waste | None:
        if not lines:
            return None
        narrower, dropped = self._narrower, _joined(lines.values())
        narrowed = narrower.without(dropped)
        after = self._after(dropped, narrowed)
        shortest, still_built = self._length(after), self._still_built(narrowed)
        found = []
        for location, own in lines.items():
            rest = narrower.without(others := dropped.difference(own))
            gains = {unit: narrower.seconds(rest.closures[unit] & ~narrowed.closures[unit]) for unit, _ in own}
            best = max(gains, key=lambda unit: (gains[unit], self._units[unit].name))
            found.append(
                NeedlessLine(
                    location,
                    own,
                    self._share(own, narrowed),
                    sorted({other for _, other in own if narrower.closures[other] & ~still_built}),
                    best,
                    (narrower.seconds(narrower.closures[best]), narrower.seconds(narrowed.closures[best])),
                    gains[best],
                    max(0.0, self._length(self._after(others, rest)) - shortest),
                )
            )
        found.sort(key=lambda line: (-line.path_saving, -line.alone_saving))
        return Waste(self._build, self._units, found, after)

    def _share(self, own: Sequence[Dependency], narrowed: Narrowed) -> list[Dependency]:
        """The added dependencies that may stand for a route through one of a line's own."""
        narrower = self._narrower
        through = [0] * len(self._units)
        for unit, other in own:
            through[unit] |= narrower.closures[other]
        through = narrower.spread(through)
        return [(unit, other) for unit, other in narrowed.added if through[unit] & narrower.mask({other})]

    def _still_built(self, narrowed: Narrowed) -> int:
        """What the goals would reach, which are the units that were built and that no built unit waits for."""
        built = {at for at, unit in enumerate(self._units) if unit.last is not None and self._order.wanted(unit.last)}
        goals = built.difference(other for at in built for other in self._units[at].depends)
        reached = 0
        for goal in goals:
            reached |= narrowed.closures[goal]
        return reached

    def _after(self, dropped: Iterable[Dependency], narrowed: Narrowed) -> dict[int, list[int]]:
        """The same change in the graph of rules, where CMake has written out indirect dependencies too."""
        units, narrower, acyclic = self._units, self._narrower, self._order.graph.acyclic
        gone: dict[int, int] = defaultdict(int)
        for number, other in dropped:
            gone[number] |= narrower.mask({other})
        bit_of = {node: narrower.mask({number}) for number in narrower.numbered for node in units[number].nodes}
        after = {}
        for number, unit in enumerate(units):
            if lost := narrower.closures[number] & ~narrowed.closures[number] | gone.get(number, 0):
                for node in unit.nodes:
                    after[node] = [other for other in acyclic[node] if not bit_of.get(other, 0) & lost]
        for number, other in narrowed.added:
            if (last := units[other].last) is not None:
                after |= {node: [*after.get(node, acyclic[node]), last] for node in units[number].first}
        return after

    def _length(self, after: dict[int, list[int]]) -> float:
        """Of the critical path, in seconds."""
        graph, work = self._order.graph, self._work
        finish = [0.0] * len(graph.after)
        for node in graph.sorted:
            earlier = after.get(node, graph.acyclic[node])
            finish[node] = max(map(finish.__getitem__, earlier), default=0.0) + work.get(node, 0.0)
        return max(finish)


def _joined(groups: Iterable[Iterable[Dependency]]) -> set[Dependency]:
    return {dependency for group in groups for dependency in group}
