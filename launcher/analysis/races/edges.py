"""Chooses the fewest edges that give some needed order, and none that would close a cycle."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from launcher.analysis.races.graph import Graph

Pair = tuple[int, int]  # a node, and one that it has to wait for


def choose(after: Sequence[Sequence[int]], needed: Iterable[Pair], either_way: Iterable[Pair] = ()) -> dict[Pair, Pair]:
    """For each pair that can be ordered, the edge to add: itself, or another that implies it.

    The pairs of `either_way` only need some order. They are turned round where the others call for that.
    """
    given = Graph(after)
    acyclic = given.acyclic
    edges = _without_cycles(acyclic, [pair for pair in sorted(set(needed)) if not given.before(*pair)])
    directed = Graph(extended(acyclic, edges)) if edges else given
    turned = {pair: pair[::-1] if directed.before(*pair) else pair for pair in sorted(set(either_way))}
    edges = _without_cycles(acyclic, list(dict.fromkeys([*edges, *turned.values()])))
    whole = Graph(extended(acyclic, edges))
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
    """From each cycle, leave out the new edge that comes last."""
    kept = {pair: number for number, pair in enumerate(edges) if pair[0] != pair[1]}
    while kept:
        try:
            TopologicalSorter(dict(enumerate(extended(after, kept)))).prepare()
            break
        except CycleError as error:
            cycle = [(node, other) for other, node in pairwise(error.args[1])]
            del kept[max(filter(kept.__contains__, cycle), key=kept.__getitem__)]
    if left_out := [pair for pair in edges if pair not in kept and pair[0] != pair[1]]:
        # An edge that was left out later may have opened the cycle of an earlier one.
        graph = Graph(extended(after, kept))
        if harmless := [pair for pair in left_out if not graph.before(*pair)]:
            return _without_cycles(after, [*kept, *harmless])
    return list(kept)


def _cure(whole: Graph, given: Sequence[Sequence[int]], pair: Pair) -> Pair | None:
    """The first new edge on a path of the transitive reduction. None if the given edges already make such a path."""
    node, goal = pair
    while node != goal:
        # Of the ways towards the goal, the latest is implied by no other.
        ways = [other for other in whole.after[node] if other == goal or whole.before(goal, other)]
        step = max(ways, key=whole.rank.__getitem__)
        if step not in given[node]:
            return node, step
        node = step
    return None
