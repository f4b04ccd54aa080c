"""Groups the rules of a plan into the units that users give dependencies to: CMake's targets, or else single rules."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import zip_longest

from launcher.analysis.races.order import PlanInstance, RuleOrder
from launcher.log.records import Target


@dataclass(slots=True)
class Unit:
    name: str
    nodes: Sequence[int]  # its rules
    first: Sequence[int]  # those of them that a new dependency would delay
    last: int | None  # the one that its dependants wait for
    kind: str = ""  # CMake's type of target
    depends: list[int] = field(default_factory=list)  # other units, by index
    written_at: dict[int, str] = field(default_factory=dict)  # `file:line` of the dependencies that users could delete

    @property
    def is_binary(self) -> bool:
        """Whether it is a library or a program of CMake's."""
        return self.kind not in ("", "UTILITY")


def units_of(order: RuleOrder, build: PlanInstance) -> list[Unit]:
    if build.is_meson:
        return []  # its manifest is no place for a fix, and does not tell where a dependency comes from
    if not build.is_cmake:
        return [_of_rule(order, build, node) for node in build.nodes]
    nodes = defaultdict(list)
    for node in build.nodes:
        nodes[order.rules[node].target].append(node)
    numbers = {target.name: number for number, target in enumerate(build.plan.targets)}
    return [_of_target(target, nodes[target.name], build.offset, numbers) for target in build.plan.targets]


def _of_target(target: Target, nodes: list[int], offset: int, numbers: dict[str, int]) -> Unit:
    first = [offset + index for index in target.first]
    last = None if target.last is None else offset + target.last
    unit = Unit(target.name, list(dict.fromkeys(nodes + first)), first, last, target.type)
    for name, places in zip_longest(target.depends, target.depends_at):
        if name in numbers:
            unit.depends.append(numbers[name])
            if places:
                unit.written_at[numbers[name]] = places[0]
    return unit


def _of_rule(order: RuleOrder, build: PlanInstance, node: int) -> Unit:
    """A rule that makes no file is a goal: to build its prerequisites is what it is for."""
    rule = order.rules[node]
    unit = Unit(
        rule.goal or rule.id, (node,), (node,), node, depends=[at - build.offset for at in order.graph.acyclic[node]]
    )
    if rule.location and rule.outputs and not rule.phony:
        removable = set(unit.depends).difference(rule.incidental, _in_command(order, build, node))
        unit.written_at = dict.fromkeys(removable, rule.location)
    return unit


def _in_command(order: RuleOrder, build: PlanInstance, node: int) -> list[int]:
    """Return the prerequisites that `$^`, `$<` or `$in` may have put into a command, and that it depends on."""
    rule, action = order.rules[node], order.actions.get(node)
    text = action.text if action else ""
    return [
        index
        for index in set(rule.after).difference(rule.order_only)
        if rule.passes_inputs or any(path.rpartition("/")[2] in text for path in build.plan.rules[index].outputs)
    ]
