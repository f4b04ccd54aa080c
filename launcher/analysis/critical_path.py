"""Finds the critical path: the chain of actions that would set the length of a build with a core for every action.

It comes from the durations and the order, not from the times of day, so it also serves the state of a build directory,
whose actions ran in several builds. Order is the plan's, and what the guard added by its holds. The time that an
action was held is not its own. An action with no plan comes after those whose outputs it read.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec import Struct

from launcher.analysis.races.order import RuleOrder
from launcher.log.records import Action, Hold
from launcher.plan.reachability import Dependencies

_Waits = list[tuple[int, Hold]]  # each with the node that it waited for, or with its own if that gives no order


class CriticalStep(Struct, frozen=True):
    action: Action
    seconds: float  # what it adds to the path: neither its holds nor its nested build
    since: float  # when it joined the path: its start, or the end of its hold for the step before


class CriticalPath(Struct, frozen=True):
    steps: tuple[CriticalStep, ...]  # one that runs a nested build is followed by the critical path of that build

    @property
    def seconds(self) -> float:
        return sum(step.seconds for step in self.steps)


class HoldProducers:
    """Finds the action that a hold waited for. One that began before its producer had started names only the rule."""

    def __init__(self, actions: Iterable[Action]) -> None:
        self._by_rule = {(action.parent, action.rule): action.id for action in actions if action.rule}

    def of(self, action: Action, hold: Hold) -> str:
        """The id of an action, or "" if that is not known."""
        return hold.action or self._by_rule.get((action.parent, hold.rule or ""), "")


def covered_seconds(action: Action, spans: Iterable[Hold | Action]) -> float:
    """How much of an action's time some holds or nested jobs cover. Where they overlap, the time counts once."""
    total, reached = 0.0, action.start
    for start, end in sorted((span.start, min(span.end, action.end)) for span in spans):
        total += max(0.0, end - max(start, reached))
        reached = max(reached, end)
    return total


def work_seconds(action: Action) -> float:
    """How long an action ran, without the time that it was held."""
    return max(0.0, action.end - action.start - (covered_seconds(action, action.holds) if action.holds else 0.0))


def critical_path(order: RuleOrder, changed: Mapping[int, Sequence[int]] | None = None) -> CriticalPath:
    """`changed` has what some nodes would wait for in place of what the plan says."""
    return _Search(order, changed or {}).path()


class _Search:
    def __init__(self, order: RuleOrder, changed: Mapping[int, Sequence[int]]) -> None:
        self._order = order
        self._waits = _waits(order)
        self._declared = list(order.graph.after)
        for node, earlier in (*_planless_producers(order), *changed.items()):
            self._declared[node] = earlier
        self._finish: dict[int, float] = {}
        self._previous: dict[int, int | None] = {}
        self._since: dict[int, float] = {}
        self._jobs: dict[int | None, list[int]] = {}  # by parent, the nodes that have an action
        self._paths: dict[int | None, CriticalPath] = {}  # of those

    def path(self) -> CriticalPath:
        order, after = self._order, list(self._declared)
        for node, own in self._waits.items():
            after[node] = [*after[node], *(other for other, _ in own)]
        nodes: dict[int | None, list[int]] = defaultdict(list)
        for node in Dependencies(after).sorted:
            nodes[order.build_of[node].parent].append(node)
        for parent in sorted(nodes, key=lambda parent: 0 if parent is None else -len(order.with_parents(parent))):
            for node in nodes[parent]:
                self._time(node)
            jobs = self._jobs[parent] = [node for node in nodes[parent] if node in order.actions]
            groups = [jobs] if parent is None else self._one_after_another(jobs)
            self._paths[parent] = self._chain(
                max(group[::-1], key=self._finish.__getitem__) for group in groups if group
            )
        return self._paths.get(None, CriticalPath(()))

    def _time(self, node: int) -> None:
        """Work out when a node would end, and what it would last have waited for."""
        finish, actions = self._finish, self._order.actions
        before = max(filter(finish.__contains__, self._declared[node]), key=finish.__getitem__, default=None)
        now = 0.0 if before is None else finish[before]
        if action := actions.get(node):
            resumed = self._since[node] = action.start
            for other, hold in self._waits.get(node, ()):
                now += max(0.0, min(hold.start, action.end) - resumed)
                resumed = max(resumed, hold.end)
                if finish.get(other, 0.0) > now:
                    now, before, self._since[node] = finish[other], other, resumed
            now += max(0.0, action.end - resumed)
            if node in self._paths:
                own = now - covered_seconds(action, map(actions.__getitem__, self._jobs[node]))
                now = max(own, 0.0 if before is None else finish[before]) + self._paths[node].seconds
        finish[node], self._previous[node] = now, before

    def _one_after_another(self, jobs: list[int]) -> list[list[int]]:
        """Split a rule's jobs where one nested build had ended before the next began, as in a loop of sub-makes."""
        order, actions = self._order, self._order.actions
        builds: dict[object, list[int]] = defaultdict(list)
        for node in jobs:
            builds[None if node in order.planless else order.build_of[node]].append(node)
        groups: list[list[int]] = []
        ended = float("-inf")
        for start, nodes in sorted((min(actions[node].start for node in nodes), nodes) for nodes in builds.values()):
            if start >= ended:
                groups.append([])
            groups[-1] += nodes
            ended = max(ended, *(actions[node].end for node in nodes))
        return groups

    def _chain(self, ends: Iterable[int]) -> CriticalPath:
        nodes: dict[int, None] = {}
        for end in ends:
            backwards = [end]
            while (before := self._previous[backwards[-1]]) is not None and before not in nodes:
                backwards.append(before)
            nodes |= dict.fromkeys(reversed(backwards))
        steps: list[CriticalStep] = []
        for node in filter(self._order.actions.__contains__, nodes):
            before, nested = self._previous[node], self._paths.get(node, CriticalPath(()))
            added = self._finish[node] - (0.0 if before is None else self._finish[before]) - nested.seconds
            steps += [CriticalStep(self._order.actions[node], max(0.0, added), self._since[node]), *nested.steps]
        return CriticalPath(tuple(steps))


def _waits(order: RuleOrder) -> dict[int, _Waits]:
    """The holds of each action, in order of time."""
    nodes, awaited = {action.id: node for node, action in order.actions.items()}, HoldProducers(order.actions.values())

    def waited_for(node: int, hold: Hold) -> int:
        """Only an action of the same build gives order. If the held one ended first, it was let go to break a cycle."""
        action = order.actions[node]
        other = nodes.get(awaited.of(action, hold), node)
        is_sibling = order.build_of[other].parent == order.build_of[node].parent
        return other if hold.outcome == "released" and is_sibling and order.actions[other].end <= action.end else node

    return {
        node: [(waited_for(node, hold), hold) for hold in sorted(action.holds, key=lambda hold: hold.start)]
        for node, action in order.actions.items()
        if action.holds
    }


def _planless_producers(order: RuleOrder) -> Iterator[tuple[int, Sequence[int]]]:
    made: dict[tuple[int | None, str], list[int]] = defaultdict(list)
    for node, action in order.actions.items() if order.planless else ():
        for output in action.outputs:
            made[order.build_of[node].parent, output.path].append(node)
    for node in order.planless:
        action, parent = order.actions[node], order.build_of[node].parent
        writers = {other for version in action.inputs for other in made.get((parent, version.path), ())}
        yield node, [other for other in sorted(writers) if order.actions[other].end <= action.start]
