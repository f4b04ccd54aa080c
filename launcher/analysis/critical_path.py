"""The critical path: the chain of actions that would set the length of a build if it had a core for every action.

It comes from the durations and the order, not from the times of day, so it also serves the state of a build directory,
whose actions ran in several builds. Order is the plan's, and what the guard added by its holds. The time that an
action was held for another is not its own. An action with no plan comes after those whose outputs it read.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct

from launcher.analysis.races.order import Order
from launcher.log.records import Action, Hold
from launcher.plan.reachability import Graph

_Waits = list[tuple[int, Hold]]  # each with the node that it waited for, or with its own if that gives no order


class CriticalPath(Struct, frozen=True):
    actions: tuple[Action, ...]  # a step that runs a nested build is followed by the critical path of that build
    seconds: float


class Awaited:
    """Whom each hold waited for. One that began before its producer had started names only the rule."""

    def __init__(self, actions: Iterable[Action]) -> None:
        self._by_rule = {(action.parent, action.rule): action.id for action in actions if action.rule}

    def of(self, action: Action, hold: Hold) -> str:
        """The id of an action, or "" if that is not known."""
        return hold.action or self._by_rule.get((action.parent, hold.rule or ""), "")


def critical_path(order: Order) -> CriticalPath:
    nodes, awaited = {action.id: node for node, action in order.actions.items()}, Awaited(order.actions.values())
    waits = {node: _waits(order, nodes, awaited, node) for node, action in order.actions.items() if action.holds}
    after = list(order.graph.after)
    for node, producers in _planless_producers(order):
        after[node] = producers
    declared = list(after)
    for node, own in waits.items():
        after[node] = [*after[node], *(other for other, _ in own)]

    finish: dict[int, float] = {}
    previous: dict[int, int | None] = {}
    last: dict[int | None, int] = {}  # of the actions of each parent
    for node in Graph(after).sorted:
        before = max(filter(finish.__contains__, declared[node]), key=finish.__getitem__, default=None)
        finish[node], previous[node] = _run(order.actions.get(node), before, waits.get(node, []), finish)
        parent = order.build_of[node].parent
        if node in order.actions and finish[node] >= finish[last.get(parent, node)]:
            last[parent] = node
    seconds = finish[last[None]] if None in last else 0.0
    return CriticalPath(tuple(_chain(order, previous, last)), seconds)


def _waits(order: Order, nodes: dict[str, int], awaited: Awaited, node: int) -> _Waits:
    """The holds of an action for others of its own build. One that ended the sooner was let go, to break a cycle."""
    action, parent = order.actions[node], order.build_of[node].parent
    holds = sorted(action.holds, key=lambda hold: hold.start)
    found = [(nodes.get(awaited.of(action, hold)), hold) for hold in holds if hold.outcome == "released"]
    return [
        (other if order.actions[other].end <= action.end else node, hold)
        for other, hold in found
        if other is not None and order.build_of[other].parent == parent
    ]


def _planless_producers(order: Order) -> Iterator[tuple[int, Sequence[int]]]:
    made: dict[tuple[int | None, str], list[int]] = defaultdict(list)
    for node, action in order.actions.items() if order.planless else ():
        for output in action.outputs:
            made[order.build_of[node].parent, output.path].append(node)
    for node in order.planless:
        action, parent = order.actions[node], order.build_of[node].parent
        writers = {other for version in action.inputs for other in made.get((parent, version.path), ())}
        yield node, [other for other in sorted(writers) if order.actions[other].end <= action.start]


def _run(
    action: Action | None, before: int | None, waits: Iterable[tuple[int, Hold]], finish: dict[int, float]
) -> tuple[float, int | None]:
    """When an action would end, and what it would last have waited for."""
    now = 0.0 if before is None else finish[before]
    if action is None:
        return now, before
    resumed = action.start
    for other, hold in waits:
        now += max(0.0, hold.start - resumed)
        resumed = max(resumed, hold.end)
        if finish.get(other, 0.0) > now:
            now, before = finish[other], other
    return now + max(0.0, action.end - resumed), before


def _chain(order: Order, previous: dict[int, int | None], last: dict[int | None, int]) -> Iterator[Action]:
    def backwards(node: int | None) -> Iterator[int]:
        while node is not None:
            yield node
            node = previous[node]

    pending = list(backwards(last.get(None)))
    while pending:
        node = pending.pop()
        if node in order.actions:
            yield order.actions[node]
            pending += backwards(last.get(node))
