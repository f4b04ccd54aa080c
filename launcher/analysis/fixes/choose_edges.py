"""Chooses the edges that cure the conflicts of one build: between CMake targets, or else between rules."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from graphlib import CycleError, TopologicalSorter
from operator import or_

from launcher.analysis.findings import TargetEdge
from launcher.analysis.races.conflicts import Conflict
from launcher.analysis.races.order import PlanInstance, RuleOrder
from launcher.plan.reachability import Dependencies

Pair = tuple[int, int]  # a node, and one that it has to wait for


def choose(after: Sequence[Sequence[int]], needed: Iterable[Pair], either_way: Iterable[Pair] = ()) -> dict[Pair, Pair]:
    """For each pair that can be ordered, the edge to add: itself, or another that implies it.

    The pairs of `either_way` only need some order. They are turned round where the others call for that.
    """
    given = Dependencies(after)
    acyclic = given.acyclic
    edges = _without_cycles(acyclic, [pair for pair in sorted(set(needed)) if not given.before(*pair)])
    directed = Dependencies(extended(acyclic, edges)) if edges else given
    turned = {pair: pair[::-1] if directed.before(*pair) else pair for pair in sorted(set(either_way))}
    edges = _without_cycles(acyclic, list(dict.fromkeys([*edges, *turned.values()])))
    whole = Dependencies(extended(acyclic, edges))
    cures = {pair: _cure(whole, acyclic, pair) for pair in edges}
    for pair in turned.keys() - cures.keys():
        if whole.before(*pair) or whole.before(*pair[::-1]):
            cures[pair] = _cure(whole, acyclic, pair[::-1] if whole.before(*pair) else pair)
    return {pair: edge for pair, edge in cures.items() if edge is not None}


def extended(after: Sequence[Sequence[int]], edges: Iterable[Pair]) -> list[Sequence[int]]:
    added = defaultdict(list)
    for node, other in edges:
        added[node].append(other)
    return [[*earlier, *added[node]] if node in added else earlier for node, earlier in enumerate(after)]


def _without_cycles(after: Sequence[Sequence[int]], edges: Sequence[Pair]) -> list[Pair]:
    """Take the new edges in turn, and leave out each that would close a cycle."""
    edges = [pair for pair in edges if pair[0] != pair[1]]
    with suppress(CycleError):
        TopologicalSorter(dict(enumerate(extended(after, edges))) if edges else {}).prepare()
        return edges
    bits = {node: 1 << number for number, node in enumerate({node for node, _ in edges})}
    reached = [0] * len(after)  # for each node, the bits of those that it is or waits for
    for node in TopologicalSorter(dict(enumerate(after))).static_order():
        reached[node] = reduce(or_, map(reached.__getitem__, after[node]), bits.get(node, 0))
    awaited, kept = {other for _, other in edges}, []
    for node, other in edges:
        if not reached[other] & (bit := bits[node]):
            kept.append((node, other))
            if node not in awaited or reached[other] & ~reached[node]:
                for later in [one for one in awaited if reached[one] & bit]:
                    reached[later] |= reached[other]
    return kept


def _cure(whole: Dependencies, given: Sequence[Sequence[int]], pair: Pair) -> Pair | None:
    """The first new edge on a path of the transitive reduction. None if the given edges already make such a path."""
    node, goal = pair
    while node != goal:
        # Of the ways towards the goal, the latest is implied by no other.
        ways = [other for other in whole.after[node] if other == goal or whole.before(goal, other)]
        way = max(ways, key=whole.rank.__getitem__)
        if way not in given[node]:
            return node, way
        node = way
    return None


Met = tuple[Conflict, int, int]  # with the rules of this build that stand for its reader and its producer


@dataclass(frozen=True, slots=True)
class ConflictFix:
    conflict: Conflict
    edge: TargetEdge | Pair | None  # None where no edge would do
    implied: bool = False  # the edge is another conflict's, and orders this one too


def prerequisite_graph(build: PlanInstance) -> Dependencies:
    """The order of one plan that no new edge can override, by the indices of its rules."""
    return Dependencies(_prerequisites(build))


def _prerequisites(build: PlanInstance) -> list[Sequence[int]]:
    return [
        [index for index in rule.after if index not in rule.incidental] if rule.incidental else rule.after
        for rule in build.plan.rules
    ]


def between_rules(build: PlanInstance, met: Sequence[Met], added: Iterable[Pair] = ()) -> Iterator[ConflictFix]:
    """Give each conflict its edge between rules. `added` are edges that are chosen already, by their rules' indices."""
    pairs = [(reader - build.offset, producer - build.offset) for _, reader, producer in met]
    after = extended(_prerequisites(build), added)
    cures = _choose(after, [(one[0], [pair]) for one, pair in zip(met, pairs, strict=True)])
    for (conflict, _, _), pair in zip(met, pairs, strict=True):
        edge = cures.get(pair)
        nodes = (edge[0] + build.offset, edge[1] + build.offset) if edge else None
        yield ConflictFix(conflict, nodes, implied=edge not in (None, pair, pair[::-1]))


def between_targets(order: RuleOrder, build: PlanInstance, met: Sequence[Met]) -> Iterator[ConflictFix]:
    """Give each conflict its edge between targets, or else, as within one target, between rules."""
    targets = _Targets(order, build)
    needs = [(conflict, targets.pairs(reader, producer)) for conflict, reader, producer in met]
    cures = _choose(targets.after, needs)
    left = []
    for one, (conflict, pairs) in zip(met, needs, strict=True):
        found = [(pair, cures[pair]) for pair in pairs if pair in cures]
        left += [] if found else [one]
        for pair, edge in found:
            yield ConflictFix(conflict, targets.edge(edge), implied=edge not in (pair, pair[::-1]))
    yield from between_rules(build, left, targets.among_rules(set(cures.values()))) if left else ()


def _choose(after: Sequence[Sequence[int]], needs: Sequence[tuple[Conflict, list[Pair]]]) -> dict[Pair, Pair]:
    directed = (pair for conflict, pairs in needs if not conflict.either_way for pair in pairs)
    return choose(after, directed, (pair for conflict, pairs in needs if conflict.either_way for pair in pairs))


class _Targets:
    """The graph of targets. Each has a second node, for a utility that waits until it is linked."""

    def __init__(self, order: RuleOrder, build: PlanInstance) -> None:
        self._order = order
        self._build = build
        self._targets = sorted(build.plan.targets, key=lambda target: target.name)
        self._numbers = {target.name: number for number, target in enumerate(self._targets)}
        self.after = [[self._numbers[name] for name in one.depends if name in self._numbers] for one in self._targets]
        self.after += [[number] for number in range(len(self._targets))]
        self._listers: dict[int, list[int]] = defaultdict(list)
        for number, target in enumerate(self._targets):
            for index in target.first:
                self._listers[build.offset + index].append(number)

    def pairs(self, reader: int, producer: int) -> list[Pair]:
        """The edges that would order two rules.

        Under Ninja a command that several targets list waits only for what all of them depend on.
        """
        own, awaited = (self._numbers.get(self._order.rules[node].target or "") for node in (reader, producer))
        waiting = self._listers.get(reader) or ([] if own is None else [own])
        if awaited is None or awaited in waiting:
            return []
        if reader not in self._listers and self._is_passed_by_compiles(producer, awaited):
            awaited += len(self._targets)
        return [(number, awaited) for number in waiting]

    def _is_passed_by_compiles(self, producer: int, number: int) -> bool:
        """Whether compiles would not wait for a library's rule. Under Ninja they wait only for its generated files."""
        target, offset = self._targets[number], self._build.offset
        if self._build.plan.system != "cmake-ninja" or not target.type.endswith("_LIBRARY"):
            return False
        gates = (offset + index for index in target.first if index != target.last)
        return not any(self._order.rules[gate].phony and self._order.graph.before(producer, gate) for gate in gates)

    def among_rules(self, pairs: Iterable[Pair]) -> Iterator[Pair]:
        for pair in pairs:
            waiting, awaited = (self._targets[number % len(self._targets)] for number in pair)
            if awaited.last is not None:
                yield from ((first, awaited.last) for first in waiting.first)

    def edge(self, pair: Pair) -> TargetEdge:
        linked, number = divmod(pair[1], len(self._targets))
        waiting, awaited = self._targets[pair[0] % len(self._targets)], self._targets[number]
        return TargetEdge(
            waiting.name, awaited.name, awaited.type == "EXECUTABLE", bool(linked), self._build.plan.directory
        )
