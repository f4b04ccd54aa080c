"""Tells which rules a make or ninja that is about to build wants."""

import os
from functools import cached_property

from launcher.incremental.stale.history import RuleHistory
from launcher.log.records import Action, Plan, PlanUse
from launcher.plan.api import Invocation
from launcher.plan.base import StoredPlan
from launcher.plan.rule import PlanRule
from launcher.plan.tool_args import of_make


class Goals:
    """`live` is None for a general makefile. Reading that would run commands, so its last plan in the logs serves."""

    def __init__(self, history: RuleHistory, invocation: Invocation, live: StoredPlan | None) -> None:
        self._history, self._invocation, self.live = history, invocation, live

    def want(self, action: Action) -> bool:
        if self.live and action.plan == self.live.id:
            return any(map(self.live.is_wanted, self._indices(action)))
        return (action.rule or "") in self._logged

    def may_want(self, action: Action) -> bool:
        """The logs do not tell what a makefile's goals need until they have been built."""
        return self.want(action) or not (self.live or self._were_asked_before)

    @cached_property
    def _were_asked_before(self) -> bool:
        goals = of_make(self._invocation.argv, self._invocation.env).goals or [""]
        asked = {(use.plan, goal) for use in self._history.log.uses for goal in use.goals}
        return all(any((it.id, at) in asked for it in self._plans for at in _rules_for(it, goal)) for goal in goals)

    def is_due(self, action: Action) -> bool:
        """False only if Ninja's own log shows that a rule is up to date."""
        if not self.live or "ninja" not in self.live.system or not (indices := self._indices(action)):
            return True
        return self.live.may_run(indices[0], ())

    def copies(self, action: Action) -> list[PlanRule]:
        """The copies of an action's rule in the live plan."""
        return list(map(self.live.rule_at, self._indices(action))) if self.live else []

    def _indices(self, action: Action) -> list[int]:
        rule = self._history.rule(action)
        if not self.live or not rule or action.plan != self.live.id:
            return []
        if rule.outputs:
            return self.live.find("output", self._history.roots.expand(rule.outputs[0]))
        return self.live.find("id", rule.id)

    @cached_property
    def _logged(self) -> set[str | None]:
        history, found = self._history, set[str | None]()
        if self.live:
            steps = {action.parent for action in history.log.actions}
            for step in (history.by_id[name] for name in steps if name in history.by_id):
                if step.plan == self.live.id and self.want(step):
                    index = [rule.id for rule in history.plan(step).rules].index(step.rule or "")
                    found.update(place.rule for place in history.needed(self.live.id, [index]))
            return found
        for goal in of_make(self._invocation.argv, self._invocation.env).goals or [""]:
            for plan in self._plans:
                if starts := _rules_for(plan, goal):
                    found.update(place.rule for place in history.needed(plan.id, starts))
                    break
        return found

    @cached_property
    def _plans(self) -> list[Plan]:
        """Those of this directory: the ones for the same goals first, and then the newest."""
        history, goals = self._history, of_make(self._invocation.argv, self._invocation.env).goals
        here = history.roots.path(os.path.realpath(self._invocation.cwd))
        ends = {action.plan: action.end for action in history.log.actions if action.parent not in history.by_id}
        plans = [plan for plan in history.log.plans.values() if plan.directory == here and plan.id in ends]
        asked = {use.plan for use in history.log.uses if use.plan in ends and _names(history, use) == set(goals)}
        return sorted(plans, key=lambda plan: (plan.id in asked, ends[plan.id]), reverse=True)


def producers(plan: StoredPlan, path: str) -> list[PlanRule]:
    return list(map(plan.rule_at, plan.find("output", path)))


def _names(history: RuleHistory, use: PlanUse) -> set[str | None]:
    return {history.log.plans[use.plan].rules[goal].goal for goal in use.goals} - {None}


def _rules_for(plan: Plan, goal: str) -> list[int]:
    return [index for index, rule in enumerate(plan.rules) if (rule.goal == goal if goal else rule.in_all)]
