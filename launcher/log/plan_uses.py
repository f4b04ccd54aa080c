"""Keeps plans and their uses consistent. Both name rules by index, which holds for one version of a plan only."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence

from msgspec.structs import replace

from launcher.log.records import Log, Plan, PlanUse, Rule

_INDEX_FIELDS = ("after", "order_only", "gates", "incidental")


def joined(uses: Iterable[PlanUse]) -> list[PlanUse]:
    """One use for each plan and parent in each build."""
    return _joined_by(uses, lambda use: use.run)


def distinct(uses: Iterable[PlanUse]) -> list[PlanUse]:
    """The uses of several builds. They stay apart unless they asked for the same goals."""
    return [replace(use, run=run) for run, use in enumerate(_joined_by(uses, lambda use: frozenset(use.goals)))]


def completed(log: Log) -> Log:
    """The log with what its uses learned put into their plans."""
    learned: dict[str, dict[int, Rule]] = {}
    for use in log.uses:
        learned.setdefault(use.plan, {}).update(use.learned)
    return replace(log, plans={name: _with_rules(plan, learned.get(name)) for name, plan in log.plans.items()})


def renumbered(uses: Sequence[PlanUse], old: Plan, new: Plan) -> list[PlanUse]:
    """Carry the uses of a plan over to its next version, without the rules that have left it."""
    if old is new:
        return list(uses)
    indices = {rule.id: index for index, rule in enumerate(new.rules)}
    moved = {index: indices[rule.id] for index, rule in enumerate(old.rules) if rule.id in indices}

    def carry(numbers: Iterable[int]) -> tuple[int, ...]:
        return tuple(moved[number] for number in numbers if number in moved)

    def relearn(index: int, rule: Rule) -> tuple[int, Rule]:
        # The old rule's own edges may be gone for a reason. Only what a dyndep file added is kept.
        before, now = old.rules[index], new.rules[moved[index]]
        return moved[index], replace(
            now,
            outputs=_extended(now.outputs, set(rule.outputs) - set(before.outputs)),
            inputs=_extended(now.inputs, set(rule.inputs) - set(before.inputs)),
            after=tuple(dict.fromkeys(now.after + carry(sorted(set(rule.after) - set(before.after))))),
        )

    return [
        replace(use, goals=carry(use.goals), learned=tuple(relearn(*item) for item in use.learned if item[0] in moved))
        if use.plan == new.id
        else use
        for use in uses
    ]


def with_indices(rule: Rule, numbers: Mapping[int, int]) -> Rule:
    """A rule for a plan that numbers its rules otherwise, and may lack some. It must be no copy."""
    fields = {name: tuple(numbers[one] for one in getattr(rule, name) if one in numbers) for name in _INDEX_FIELDS}
    return replace(rule, **fields)


def united(old: Plan, new: Plan) -> Plan:
    """Two excerpts of one plan as one."""
    numbers = {name: number for number, name in enumerate(dict.fromkeys(one.id for one in old.rules + new.rules))}
    rules: dict[str, Rule] = {}
    for plan in (old, new):
        moved = {index: numbers[rule.id] for index, rule in enumerate(plan.rules)}
        for rule in (with_indices(one, moved) for one in plan.rules):
            known = rules.get(rule.id, rule)
            names = (*_INDEX_FIELDS, "inputs")
            rules[rule.id] = replace(
                rule, **{name: tuple(dict.fromkeys(getattr(known, name) + getattr(rule, name))) for name in names}
            )
    return replace(new, rules=tuple(rules.values()))


def check_plan(plan: Plan) -> None:
    """Raise ValueError if a plan names a rule that it lacks."""
    by_targets = [index for target in plan.targets for index in (*target.first, target.last) if index is not None]
    _check(plan, _named_by(plan.rules) + by_targets)


def check_uses(log: Log) -> None:
    """Raise ValueError if a use names a rule that its plan lacks."""
    for use in log.uses:
        if plan := log.plans.get(use.plan):
            _check(plan, [*use.goals, *dict(use.learned), *_named_by(rule for _, rule in use.learned)])


def _joined_by(uses: Iterable[PlanUse], key: Callable[[PlanUse], Hashable]) -> list[PlanUse]:
    """Each group, in the place of its last use, with all its goals and the last that was learned of each rule."""
    groups: dict[Hashable, list[PlanUse]] = {}
    for use in uses:
        name = use.plan, use.parent, key(use)
        groups[name] = groups.pop(name, [])
        groups[name].append(use)
    return [
        replace(
            group[-1],
            goals=tuple(dict.fromkeys(goal for use in group for goal in use.goals)),
            learned=tuple(dict(entry for use in group for entry in use.learned).items()),
        )
        for group in groups.values()
    ]


def _named_by(rules: Iterable[Rule]) -> list[int]:
    return [
        index
        for rule in rules
        for index in (*rule.after, *rule.order_only, *rule.gates, *rule.incidental, rule.copy_of)
        if index is not None
    ]


def _check(plan: Plan, indices: Sequence[int]) -> None:
    if indices and not 0 <= min(indices) <= max(indices) < len(plan.rules):
        raise ValueError("a plan lacks a rule that is named")


def _with_rules(plan: Plan, rules: Mapping[int, Rule] | None) -> Plan:
    if not rules:
        return plan
    return replace(plan, rules=tuple(rules.get(index, rule) for index, rule in enumerate(plan.rules)))


def _extended(paths: tuple[str, ...], more: set[str]) -> tuple[str, ...]:
    return (*paths, *sorted(more.difference(paths)))
