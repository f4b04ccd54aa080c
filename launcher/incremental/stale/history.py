"""What a build directory's logs say of its rules: who made each file, what is ordered, and what some goals need."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property
from typing import NamedTuple

from launcher.log.records import Action, Log, Plan, PlanUse, Rule, Version
from launcher.plan.graph import reach
from launcher.plan.reachability import Dependencies


class RuleKey(NamedTuple):
    """A rule, in the build that a given action runs."""

    plan: str | None
    rule: str | None
    parent: str | None

    @classmethod
    def of(cls, action: Action) -> "RuleKey":
        return cls(action.plan, action.rule, action.parent)


class RuleHistory:
    def __init__(self, log: Log) -> None:
        self.log, self.roots = log, log.roots
        self.by_id = {action.id: action for action in log.actions}
        self._indices = cache(lambda plan: {rule.id: index for index, rule in enumerate(log.plans[plan].rules)})
        self._graph = cache(lambda plan: Dependencies([rule.after for rule in log.plans[plan].rules]))
        self.written: dict[str, tuple[Action, Version]] = {}  # by the last action to have it among its outputs
        self.bookkeeping = {action.depfile for action in log.actions}  # and the logs that rules append to
        latest: dict[str, Action] = {}
        for action in log.actions:
            self.written |= {output.path: (action, output) for output in action.outputs}
            if rule := self.rule(action):
                self.bookkeeping.update(path for path in action.appended if path not in rule.outputs)
                latest[rule.outputs[0] if rule.outputs else action.id] = action
        # A rule has several actions if it has copies, or has run in several nested builds.
        self.current = list(latest.values())

    def rule(self, where: Action | RuleKey) -> Rule | None:
        index = self._index(where.plan, where.rule)
        return None if index is None else self.plan(where).rules[index]

    def plan(self, where: Action | RuleKey) -> Plan:
        return self.log.plans[where.plan or ""]

    def targets(self, action: Action) -> tuple[str, ...]:
        """The declared outputs of a rule that runs only when it is out of date. None for any other, nor for the one
        that writes Ninja's manifest: a configure step looks at much that it means to look at only once."""
        rule = self.rule(action)
        if not rule or rule.always or not rule.outputs or any(path.endswith(".ninja") for path in rule.outputs):
            return ()
        is_file = bool(action.exit) or any(output.path in rule.outputs for output in action.outputs)
        # The rule of a directory that has no inputs was written to run once.
        is_file |= bool(rule.inputs and action.outputs and rule.outputs[0] in action.made_directories)
        return rule.outputs if is_file or not action.made_links.keys().isdisjoint(rule.outputs) else ()

    def declared_inputs(self, action: Action) -> set[str]:
        """With the files behind those that are symlinks, but without what only a depfile lists."""
        rule = self.rule(action)
        declared = set(rule.inputs if rule else ())
        for path in declared.intersection(action.links):
            declared.add(self.roots.path(os.path.realpath(self.roots.expand(path))))
        return declared

    def known_inputs(self, action: Action) -> set[str]:
        """Those whose times the build tool compares."""
        return self.declared_inputs(action).union(action.depends if self.heeds_depfile(action) else ())

    def is_serial(self, action: Action) -> bool:
        """Whether its hand-written makefile last ran one job at a time, and so in its author's order."""
        return self._serial.get(action.plan or "", False)

    @cached_property
    def _serial(self) -> dict[str, bool]:
        return {use.plan: use.serial for use in self.log.uses}

    def heeds_depfile(self, action: Action) -> bool:
        """A general makefile's plan has what its depfiles list among the inputs, once it includes them."""
        rule = self.rule(action)
        return bool(rule and rule.uses_depfile) and self.plan(action).system != "make"

    def writer(self, path: str) -> Action | None:
        return self.written[path][0] if path in self.written else None

    @cached_property
    def declared(self) -> set[str]:
        return {path for plan in self.log.plans.values() for rule in plan.rules for path in rule.outputs}

    @cached_property
    def generated(self) -> set[str]:
        """Every file, link and directory that a rule declares, or that an action has made or had for a while."""
        made = set(self.declared)
        for action in self.log.actions:
            made.update(action.made_links, action.new_directories, action.removed, filter(None, [action.depfile]))
            made.update(*(command.responses for command in action.commands))
        return made.union(self.written)

    @cached_property
    def parents(self) -> set[str]:
        """The actions that have run builds."""
        return {one.parent for one in self.log.actions if one.parent}.union(self._nested)

    # Order

    def ancestors(self, where: Action | RuleKey) -> list[Action]:
        """The actions whose nested builds led to one, from the inside out."""
        found: dict[str, Action] = {}
        while (parent := self.by_id.get(where.parent or "")) and parent.id not in found:
            found[parent.id] = where = parent
        return list(found.values())

    def is_family(self, one: Action, other: Action) -> bool:
        """Whether one runs the other, or one recipe runs the builds of both, which it is for that recipe to order."""
        lines = [one, *self.ancestors(one)], [other, *self.ancestors(other)]
        shared = {action.id for action in lines[0]} & {action.id for action in lines[1]}
        apart = [[action for action in line if action.id not in shared] for line in lines]
        return bool(shared) and not (apart[0] and apart[1] and apart[0][-1].plan == apart[1][-1].plan)

    def is_before(self, first: Action | RuleKey, then: Action | RuleKey) -> bool:
        """Whether a plan has the build tool finish one before it starts the other."""
        for one in (first, *self.ancestors(first)):
            for other in (then, *self.ancestors(then)):
                for plan in {one.plan, other.plan} if one.parent == other.parent else ():
                    earlier, later = self._index(plan, one.rule), self._index(plan, other.rule)
                    if earlier is not None and later is not None and self._precedes(plan or "", earlier, later):
                        return True
        return False

    def _precedes(self, plan: str, earlier: int, later: int) -> bool:
        """Any copy of a rule stands for it."""
        return any(self._graph(plan).before(copy, later) for copy in self._copies(plan, earlier))

    def _copies(self, plan: str, index: int) -> list[int]:
        rules = self.log.plans[plan].rules
        if (first := rules[index].copy_of) is None:
            return [index]
        return [at for at in range(first, len(rules)) if rules[at].copy_of == first]

    def _index(self, plan: str | None, rule: str | None) -> int | None:
        return self._indices(plan).get(rule or "") if plan in self.log.plans else None

    # Goals

    def needed(
        self, plan: str, goals: Iterable[int], through: Callable[[Rule], bool] | None = None
    ) -> Iterator[RuleKey]:
        """The rules that a top build's goals need, with those of the builds that they ran when last seen.

        With `through`, only what is reached through the rules that it accepts."""
        pending: list[tuple[str, Iterable[int], str | None]] = [(plan, goals, None)]
        entered: set[str] = set()
        for name, starts, parent in pending:
            rules = self.log.plans[name].rules
            for rule in _rules_behind(rules, starts, through):
                yield RuleKey(name, rule.id, parent)
                for step in self._steps.get((rule.id, parent), ()) if not through or through(rule) else ():
                    if step not in entered:
                        entered.add(step)
                        pending += [(use.plan, use.goals, step) for use in self._nested[step]]

    @cached_property
    def _nested(self) -> dict[str, list[PlanUse]]:
        """The builds that each action has run. Of those in one directory with the same goals, only the last."""
        uses: dict[str, dict[object, PlanUse]] = defaultdict(dict)
        for use in self.log.uses:
            if use.parent in self.by_id and (plan := self.log.plans.get(use.plan)):
                uses[use.parent][plan.directory, tuple(plan.rules[goal].id for goal in use.goals)] = use
        return {parent: list(found.values()) for parent, found in uses.items()}

    @cached_property
    def _steps(self) -> dict[tuple[str | None, str | None], list[str]]:
        """The actions that have run builds, by rule and parent."""
        steps = defaultdict(list)
        for step in map(self.by_id.__getitem__, self._nested):
            steps[step.rule, step.parent if step.parent in self.by_id else None].append(step.id)
        return steps


def _rules_behind(rules: tuple[Rule, ...], starts: Iterable[int], through: Callable[[Rule], bool] | None) -> list[Rule]:
    return [rules[at] for at in reach(starts, lambda at: rules[at].after if not through or through(rules[at]) else ())]
