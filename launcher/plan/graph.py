"""The graph of rules that every reader of build files fills in."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from msgspec import Struct, field

from launcher.log.records import Plan, System, Target
from launcher.log.roots import Roots
from launcher.plan.rule import PlanRule

Item = TypeVar("Item")


class RuleGraph(Struct):
    system: System
    rules: list[PlanRule] = field(default_factory=list)
    targets: list[Target] = field(default_factory=list)
    defaults: list[int] = field(default_factory=list)  # what is built when no goal is given
    validations: list[tuple[int, int]] = field(default_factory=list)  # wanting the first rule wants the second
    settings: dict[str, str] = field(default_factory=dict)
    pools: dict[str, int] = field(default_factory=dict)  # the depth of each
    secrets: dict[str, str] = field(default_factory=dict)  # the variables that have the names of secrets

    def add(self, rule: PlanRule) -> int:
        self.rules.append(rule)
        return len(self.rules) - 1

    def mark_all(self, goals: Iterable[int]) -> None:
        """Set `in_all` on these rules and on all that they need."""
        validations: dict[int, list[int]] = {}
        for index, validation in self.validations:
            validations.setdefault(index, []).append(validation)
        for index in reach(goals, lambda index: (*self.rules[index].after, *validations.get(index, ()))):
            self.rules[index].in_all = True

    def distinguish_ids(self) -> None:
        """Number the rules whose names lead to one path."""
        taken: dict[str, int] = {}
        for rule in self.rules:
            while count := taken.get(rule.id):
                taken[rule.id] += 1
                rule.id = f"{rule.id}#{count + 1}"
            taken[rule.id] = 1

    def plan(self, plan_id: str, directory: str, roots: Roots) -> Plan:
        rules = tuple(rule.logged(roots) for rule in self.rules)
        return Plan(plan_id, self.system, roots.path(directory), rules, tuple(self.targets))


def distinct(items: Iterable[Item]) -> tuple[Item, ...]:
    return tuple(dict.fromkeys(items))


def reach(starts: Iterable[Item], onward: Callable[[Item], Iterable[Item]]) -> list[Item]:
    """These items and all that they lead to, each once, depth first."""
    seen: dict[Item, None] = {}
    pending = list(starts)[::-1]
    while pending:
        if (item := pending.pop()) not in seen:
            seen[item] = None
            pending += list(onward(item))[::-1]
    return list(seen)
