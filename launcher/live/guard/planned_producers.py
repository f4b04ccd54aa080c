"""Asks the build tools' plans which rule makes a file, and whether a reader must wait for that rule."""

import os
from collections.abc import Iterator, Sequence
from enum import Enum
from typing import NamedTuple

from launcher.live.actions.action import LiveAction, Run, live
from launcher.live.actions.job_monitor import JobMonitor
from launcher.live.actions.tool_runs import ToolRuns
from launcher.live.guard.decide import Call, Obstacle
from launcher.plan.api import OBJECTS
from launcher.plan.rule import PlanRule


class Progress(Enum):
    """Where a rule stands, in the words that users are told."""

    NOT_STARTED = "not started"
    MAYBE_STARTED = "not started, unless the reader is a part of it"
    RUNNING = "running"
    FAILED = "which has failed in this build"
    OUTSIDE_GOALS = "not among this build's goals"
    AFTER_READER = "which itself waits for the reader"
    WROTE_MEANWHILE = "which wrote it meanwhile"


class PlannedProducer(NamedTuple):
    """The rule that a reader waits for, or has gone ahead of."""

    run: Run
    rule: PlanRule
    progress: Progress


class PlannedProducers:
    """Answers for all the build tools that are running, nested ones too."""

    def __init__(self, runs: ToolRuns, jobs: JobMonitor) -> None:
        self._runs, self._jobs = runs, jobs

    @property
    def runs(self) -> Sequence[Run]:
        return self._runs.planned

    def rules(self, path: str) -> Iterator[PlanRule]:
        """The rules that declare a file, in all running build tools."""
        return (rule for run in self._runs.planned if run.plan for rule in run.plan.producers(path))

    def is_declared(self, path: str) -> bool:
        return any(self.rules(path))

    def is_linked(self, path: str) -> bool:
        """Whether a file is made from objects, or is a program made from the source of its name."""
        endings = (*OBJECTS, *(f"/{os.path.basename(path)}.{suffix}" for suffix in ("c", "cc", "cpp", "cxx")))
        return any(name.endswith(endings) for rule in self.rules(path) for name in rule.inputs)

    def runs_for(self, action: LiveAction) -> Iterator[tuple[Run, LiveAction | None]]:
        """Each run whose rules the action may have to wait for, and the action's own place in that run."""
        places = {member.run: member for member in action.chain()}
        for run in self._runs.planned:
            if run in places:
                yield run, places[run]
            elif run.parent and action not in run.parent.chain():
                yield run, None

    def obstacle(self, call: Call, path: str) -> Obstacle | None:
        """Returns the rule that stands in a reader's way.

        One that can be waited for comes first: a rule may be outside one run's goals, and due in another.
        """
        runs = ((run, member) for run, member in self.runs_for(live(call.actor)) if path not in run.settled)
        found = [obstacle for run, member in runs if (obstacle := self.obstacle_in(run, member, call, path))]
        return min(found, key=_rank, default=None)

    def obstacle_in(self, run: Run, member: LiveAction | None, call: Call, path: str) -> Obstacle | None:
        assert run.plan
        plan, own = run.plan, member.place if member else None
        producers = plan.producers(path)
        if not producers or (own and any(rule.index == own.index for rule in producers)):
            return None
        if own and any(plan.ordered(rule.index, own.index) for rule in producers):
            return self._unwrapped(run, producers[1:] and producers, path)
        if outside := self._unwrapped(run, producers, path):
            return outside

        ahead = [rule for rule in producers if not (own and plan.ordered(own.index, rule.index))]
        if failed := next((rule for rule in ahead if rule.index in run.failed), None):
            was_tried_for_reader = not plan.wanted(failed) and not os.path.lexists(path)
            return Obstacle(
                "failed", path, cause=PlannedProducer(run, failed, Progress.FAILED), doubtful=was_tried_for_reader
            )
        due = next((rule for rule in ahead if plan.due(rule, run.finished)), None)
        if due and run.is_alive():
            if keeps_authors_order(run, call):
                return None
            if member and not own:  # a job that the plan does not know
                return Obstacle("due", path, cause=PlannedProducer(run, due, Progress.MAYBE_STARTED), doubtful=True)
            return Obstacle("due", path, cause=PlannedProducer(run, due, Progress.NOT_STARTED))
        has_had_its_turn = any(rule.index in run.finished or plan.wanted(rule) for rule in ahead)
        if has_had_its_turn or os.path.lexists(path):
            return None
        return _never_made(run, own, ahead[0] if ahead else producers[0], bool(ahead), call, path)

    def settle(self, action: LiveAction, path: str) -> None:
        """Takes a declared output out of the table once no reader can have to wait for its rule."""
        for run, member in self.runs_for(action):
            if path in run.settled or not run.plan:
                continue
            plan, own, producers = run.plan, member and member.place, run.plan.producers(path)
            if not producers or not all(map(run.wraps, producers[1:])):
                continue
            is_over = own and any(plan.ordered(rule.index, own.index) for rule in producers)
            pending = (rule.index in run.failed or plan.due(rule, run.finished) for rule in producers)
            if is_over or (os.path.lexists(path) and not any(pending) and not self._unwrapped(run, producers, path)):
                self._runs.settle(run, path)

    def _unwrapped(self, run: Run, producers: Sequence[PlanRule], path: str) -> Obstacle | None:
        for rule in producers:
            if not run.wraps(rule) and self._jobs.runs_unwrapped(run, rule):
                return Obstacle("outside", path, cause=PlannedProducer(run, rule, Progress.RUNNING))
        return None


def keeps_authors_order(run: Run, call: Call) -> bool:
    """Whether a call goes on as it would plainly, because a hand-written makefile is run serially.

    `make clean all` and `if [ -f app ]` rely on that order. Only a rule that makes a file has its opens healed.
    """
    if not run.plan or not run.plan.is_serial_makefile:
        return False
    action = live(call.actor)
    if all(member.run is not run for member in action.chain()):  # it runs beside that make, in no order
        return False
    return call.access not in ("read", "exec") or call.by_tool or is_phony(action)


def is_phony(action: LiveAction) -> bool:
    return action.rule is not None and not action.rule.outputs


def _never_made(run: Run, own: PlanRule | None, rule: PlanRule, is_ahead: bool, call: Call, path: str) -> Obstacle:
    """Returns the obstacle for a missing file that the build tool will not make before the reader has ended."""
    opens = call.access in ("read", "exec") and not call.by_tool
    if not is_ahead:
        # A forced stamp compares the old file with what it should hold, to have it remade only on a change.
        decides = own and own.always and not set(own.outputs).isdisjoint(rule.inputs)
        is_fault = opens and rule.in_all and not decides
        return Obstacle(
            "unordered", path, cause=PlannedProducer(run, rule, Progress.AFTER_READER), doubtful=not is_fault
        )
    # Clang and lld look at their inputs before they open them.
    needs = opens or (call.access == "lookup" and not call.by_tool and live(call.actor).kind != "custom")
    cause = PlannedProducer(run, rule, Progress.OUTSIDE_GOALS)
    if needs and own and rule.in_all and not keeps_authors_order(run, call):
        return Obstacle("due", path, cause=cause, doubtful=True)  # the plain build may do without the file
    return Obstacle("unordered", path, cause=cause, doubtful=True)


def is_outside_goals(obstacle: Obstacle) -> bool:
    return isinstance(obstacle.cause, PlannedProducer) and obstacle.cause.progress is Progress.OUTSIDE_GOALS


def _rank(obstacle: Obstacle) -> tuple[bool, bool]:
    return obstacle.reason == "unordered", is_outside_goals(obstacle)
