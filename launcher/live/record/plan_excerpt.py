"""Keeps a large plan out of the log of a small rebuild, when an earlier log in the same directory already has it.

Such a log gets an excerpt: the rules that ran, those that make what they touched, the goals, and the order among them.
That is all it takes to judge the rebuild, so the log is whole wherever it is copied. Anything that may need a fix, and
with that the whole graph, brings the whole plan in.
"""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from msgspec.structs import replace

from launcher.live.actions.action import LiveAction
from launcher.log.history.log_dir import plan_marker
from launcher.log.history.state_location import private, state_of_log
from launcher.log.plan_uses import with_indices
from launcher.log.records import PlanUse, Rule
from launcher.log.roots import Roots
from launcher.log.writer import plan_outline
from launcher.plan.api import LivePlan

_SMALL_PLAN = 8 << 10  # bytes
_MOST_ACTIONS = 24
_MOST_GOALS = 100
_MOST_RULES = 600
_MOST_NOTES = 2 << 20  # bytes


class _Touched(NamedTuple):
    rule: int
    notes: list[bytes]
    written: list[str]


class PlanLogger:
    """Writes a log's plans and their uses. It holds back the first plan for as long as an excerpt may do."""

    def __init__(self, send: Callable[..., None], path: str, roots: Roots) -> None:
        """`send` takes the name of a method of `LogWriter`, and its arguments."""
        self._send, self._path, self._roots = send, path, roots
        self._is_first = True
        self._held: LivePlan | None = None
        self._uses: list[PlanUse] = []
        self._actions: list[_Touched] = []

    def plan(self, plan: LivePlan) -> None:
        self.write_whole()
        if self._is_first and len(plan.frame()) > _SMALL_PLAN and self._is_logged(plan):
            self._held = plan
        else:
            self._write(plan)
        self._is_first = False

    def use(self, use: PlanUse) -> None:
        if self._held and not use.learned:
            self._uses.append(use)
        else:
            self.write_whole()
            self._send("use", use)

    def action(self, action: LiveAction) -> None:
        if not self._held:
            return
        is_odd = action.exit or action.holds or action.unchecked or action.early or action.has_nested
        is_small = all(not launch.blind and launch.notes.size < _MOST_NOTES for launch in action.launches)
        if action.plan is self._held and action.rule and is_small and not is_odd and len(self._actions) < _MOST_ACTIONS:
            notes = [note for launch in action.launches for note in launch.notes.records()]
            self._actions.append(_Touched(action.rule.index, notes, list(action.after)))
        else:
            self.write_whole()

    def write_whole(self) -> None:
        if self._held:
            plan, self._held = self._held, None
            self._write(plan)
            for use in self._uses:
                self._send("use", use)

    def close(self) -> None:
        if not (plan := self._held):
            return None
        ran = {action.rule for action in self._actions}
        uses = [replace(use, goals=_goals_for(ran, use.goals, plan)) for use in self._uses]
        if not (rules := self._excerpt(plan, ran, {goal for use in uses for goal in use.goals})):
            return self.write_whole()
        numbers = {index: number for number, index in enumerate(rules)}
        kept = tuple(with_indices(rule, numbers) for rule in rules.values())
        self._send(
            "excerpt",
            replace(plan_outline(plan.frame()), rules=kept, partial=True),
            [replace(use, goals=tuple(map(numbers.__getitem__, use.goals))) for use in uses],
        )
        return None

    def _excerpt(self, plan: LivePlan, ran: set[int], goals: set[int]) -> dict[int, Rule] | None:
        """By their indices in the whole plan. None if there are many, or if one that ran may lack an edge."""
        producers = set()
        producers_of = cache(lambda path: [rule.index for rule in plan.producers(path)])
        for index, notes, written in self._actions:
            paths = _paths_in(notes, plan).union(written)
            found = {producer for path in paths for producer in producers_of(path)} - {index}
            writers = {other.rule for other in self._actions if not paths.isdisjoint(other.written)} - {index}
            if not all(plan.ordered(other, index) for other in found) or not all(
                plan.ordered(other, index) or plan.ordered(index, other) for other in writers
            ):
                return None
            producers |= found
        rules = {index: plan.logged_rule(index) for index in ran}
        # What a rule declares may be an alias for further files.
        pending = [other for rule in rules.values() for other in rule.after if other not in rule.order_only]
        while pending and len(rules) + len(producers) + len(goals) <= _MOST_RULES:
            if (index := pending.pop()) not in rules:
                rules[index] = rule = plan.logged_rule(index)
                pending += [other for other in rule.after if rule.phony and other not in rule.order_only]
        if len(rules) + len(producers) + len(goals) > _MOST_RULES:
            return None
        rules |= {index: replace(plan.logged_rule(index), inputs=()) for index in (producers | goals) - rules.keys()}
        if any(rule.copy_of is not None for rule in rules.values()):
            return None
        for index, rule in rules.items():
            others = rules if index in ran or index in goals else ran
            implied = tuple(one for one in sorted({*others} - {index, *rule.after}) if plan.ordered(one, index))
            rules[index] = replace(rule, after=rule.after + implied, order_only=rule.order_only + implied)
        return rules

    def _write(self, plan: LivePlan) -> None:
        self._send("plan", plan.frame())
        if len(plan.frame()) > _SMALL_PLAN:
            with suppress(OSError), open(self._marker(plan), "w", opener=private) as file:
                file.write(f"{_digest(plan.frame())} {os.path.basename(self._path)}")

    def _is_logged(self, plan: LivePlan) -> bool:
        with suppress(OSError, ValueError), open(self._marker(plan)) as file:
            digest, name = file.read().split()
            return digest == _digest(plan.frame()) and os.path.isfile(os.path.join(os.path.dirname(self._path), name))
        return False

    def _marker(self, plan: LivePlan) -> str:
        name = _digest(os.fsencode(f"{self._roots.directories}{plan.id}"))[:16]
        return plan_marker(state_of_log(self._path), name)


def _goals_for(ran: set[int], goals: tuple[int, ...], plan: LivePlan) -> tuple[int, ...]:
    """Of very many goals, as a manifest with no `default` has, only one that wants each rule that ran."""
    if len(goals) <= _MOST_GOALS:
        return goals
    wanting = (next((goal for goal in goals if plan.ordered(rule, goal)), None) for rule in ran.difference(goals))
    return tuple(sorted(ran.intersection(goals).union(goal for goal in wanting if goal is not None)))


def _paths_in(notes: list[bytes], plan: LivePlan) -> set[str]:
    """With the declared outputs in the directories that were listed."""
    named = {(note[:1], os.fsdecode(note.partition(b":")[2])) for note in notes}
    return {path for _, path in named}.union(*(plan.outputs_in(path) for kind, path in named if kind == b"l"))


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
