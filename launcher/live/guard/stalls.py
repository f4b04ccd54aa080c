"""Ends stalls: when the build tool will not start the rule that a reader waits for, it is run in the reader's slot.

That is known at once if all the tool's slots are taken, or if the rule is outside the goals. Any other stall shows in
the processes, after STALL_SECONDS. A hold that no early run can end is refused, unless it may do without the file.
"""

import time
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import cast

from msgspec import Struct, field

from launcher.live.actions.action import Launch, LiveAction, Question, Run, live
from launcher.live.actions.job_monitor import Jobs
from launcher.live.early.runs import EarlyRuns
from launcher.live.guard.decide import Actor, Decision, Guard, Obstacle, Request
from launcher.live.guard.jobserver import TokenLoans
from launcher.live.guard.planned_producers import Planned, Progress, is_outside_goals
from launcher.live.guard.polling import SAMPLE_SECONDS, Pollers
from launcher.plan.api import LivePlan, Step

STALL_SECONDS = 0.6  # the build must look stalled for this long


class _Slots(Struct, eq=False):
    """What is known of one build tool's jobs."""

    plan: LivePlan
    jobs: set[LiveAction] = field(default_factory=set)  # those that the tool itself has started
    running: dict[int, LiveAction] = field(default_factory=dict)  # by rule, with the early runs
    begun: set[int] = field(default_factory=set)
    readers: dict[Question, None] = field(default_factory=dict)  # held for rules that the tool may yet start
    awaiting: dict[int, dict[Question, None]] = field(default_factory=dict)  # held until a rule that has begun ends
    is_stopping: bool = False  # a job has failed, and the tool has started none since


class Stalls:
    def __init__(
        self, guard: Guard, early: EarlyRuns, jobs: Jobs, loans: TokenLoans, pollers: Pollers, top: int
    ) -> None:
        """`top` is the topmost build tool's process."""
        self._guard, self._early, self._jobs, self._loans, self._pollers = guard, early, jobs, loans, pollers
        self._top = top
        self._slots: dict[Run, _Slots] = {}
        self._with_readers: dict[Run, _Slots] = {}
        self._stalled: set[Question] = set()  # the holds whose rules are run early from now on
        self._ready: dict[Question, None] = {}  # those of them to be looked at next
        self._blocked: dict[Question, None] = {}  # those whose next rule could not be started
        self._stalled_since: float | None = None
        self._next_sample = 0.0

    # Events

    def started(self, action: LiveAction) -> None:
        self._stalled_since = None
        if slots := self._slots_of(action.run):
            if not action.early:
                slots.jobs.add(action)
                slots.is_stopping = False
            if action.place:
                slots.running[action.place.index] = action
                slots.begun.add(action.place.index)

    def ended(self, action: LiveAction) -> list[Decision]:
        self._stalled_since = None
        if action.has_nested:
            self._slots = {run: slots for run, slots in self._slots.items() if run.parent is not action}
        if not action.run or not (slots := self._slots.get(action.run)):
            return []
        slots.jobs.discard(action)
        slots.is_stopping |= action.has_failed and not action.early
        if not action.place or slots.running.get(action.place.index) is not action:
            return []
        del slots.running[action.place.index]
        woken = list(slots.awaiting.pop(action.place.index, ()))
        decisions = self._guard.review(woken)
        for hold in woken:
            self.held(hold)
        return decisions

    def held(self, hold: Question) -> None:
        """A call has been held, or is held still and perhaps for another reason."""
        if not (producer := self._due_producer(hold)) or not (slots := self._slots_of(producer.run)):
            return
        action = live(hold.actor)
        is_certain = is_outside_goals(cast(Obstacle, hold.obstacle)) or self._loans.is_exhausted_for(action)
        if is_certain or (action.early and action.run is producer.run) or hold in self._stalled:
            self._stalled.add(hold)
            self._ready[hold] = None
        else:
            slots.readers[hold] = None
            self._with_readers[producer.run] = slots

    def released(self, hold: Question) -> None:
        self._stalled.discard(hold)

    # Running rules early

    def run_early(self, again: bool = False) -> list[Decision]:
        """Starts a rule for each stalled reader whose slot is free. `again` also tries those that had to wait."""
        for run, slots in list(self._with_readers.items()):
            if self._has_no_free_slot(run, slots):
                self._stalled.update(hold for hold in slots.readers if hold in self._guard.holds)
                self._ready |= self._with_readers.pop(run).readers
                slots.readers = {}
        if again:
            self._ready, self._blocked = self._blocked | self._ready, {}
        ready, self._ready = self._ready, {}
        return [decision for hold in ready for decision in self._run_next(hold, self._has_own_slot)]

    def _has_no_free_slot(self, run: Run, slots: _Slots) -> bool:
        """Under a jobserver a held job lends its token instead."""
        limit = slots.plan.job_limit
        if not limit or slots.is_stopping or (run.invocation.tool == "make" and limit > 1):
            return False
        return len(slots.jobs) + len(self._early.waiting_pids) >= limit

    def _has_own_slot(self, hold: Question, run: Run, step: Step) -> Iterable[Launch]:
        """A rule that is not wrapped would be run again by the tool, so that is left until nothing else helps."""
        may_start = run.wraps(step) or not run.plan or not run.plan.wanted(step)
        return [hold.launch] if may_start and self._loans.reclaim(live(hold.actor)) else []

    def _run_next(self, hold: Question, hosts: Callable[[Question, Run, Step], Iterable[Launch]]) -> list[Decision]:
        if not (producer := self._due_producer(hold)) or not (slots := self._slots_of(run := producer.run)):
            return []
        if not (step := self._next_rule(producer, slots)) or step.index in run.finished:
            return self._guard.review([hold])
        if step.index in run.failed:
            hold.obstacle = _with_cause(hold, Planned(run, step, Progress.FAILED))
            return self._guard.give_up(hold)
        if not self._runners(run, slots, step) and not self._early.is_running(run, step):
            may_start = not slots.is_stopping and (run.wraps(step) or not self._jobs.runs_unwrapped(run, step))
            if not may_start or not any(self._early.start(host, run, step) for host in hosts(hold, run, step)):
                self._blocked[hold] = None
                return []
            slots.begun.add(step.index)
            self._stalled_since = None
        slots.awaiting.setdefault(step.index, {})[hold] = None
        return []

    def _due_producer(self, hold: Request) -> Planned | None:
        obstacle = hold.obstacle
        if hold not in self._guard.holds or not obstacle or obstacle.reason != "due":
            return None
        cause = obstacle.cause
        return cause if isinstance(cause, Planned) and cause.progress is not Progress.MAYBE_STARTED else None

    def _next_rule(self, producer: Planned, slots: _Slots) -> Step | None:
        if producer.step.index in slots.running:
            return producer.step
        return slots.plan.next_to_run(producer.step, producer.run.finished, slots.begun)

    def _runners(self, run: Run, slots: _Slots, step: Step) -> list[Actor]:
        """The action that is running a rule, or those that are running its copies."""
        if action := slots.running.get(step.index):
            return [action]
        claimants = self._guard.claimants(step.outputs[0]) if step.outputs else ()
        return [other for other in claimants if live(other).run is run and step.outputs[0] in other.declared]

    def _slots_of(self, run: Run | None) -> _Slots | None:
        if not run or not run.plan:
            return None
        if run not in self._slots or self._slots[run].plan is not run.plan:  # a new plan numbers its rules anew
            self._slots[run] = _Slots(run.plan)
        return self._slots[run]

    # Stalls that only the processes show

    def watch(self) -> list[Decision]:
        """Called often while anything is held."""
        now, guard = time.time(), self._guard
        holds = cast(Collection[Question], guard.holds)
        held = {live(hold.actor) for hold in holds if hold.obstacle and hold.obstacle.reason != "outside"}
        queued = self._loans.queued
        oldest = next(iter(holds), None)
        is_sampling = bool(queued) or (oldest is not None and now - (oldest.held_since or now) > SAMPLE_SECONDS)
        is_sample_due = is_sampling and now >= self._next_sample
        if not is_sampling:
            self._pollers.forget()
        elif is_sample_due:
            self._next_sample = now + SAMPLE_SECONDS
            self._pollers.sample(action for action in map(live, guard.running) if action not in queued)

        waiting = self._pollers.waiting if is_sampling else ()
        idle_pids = self._early.waiting_pids.union(*(job.launches[-1].pids for job in queued))
        is_stalled = bool(held or queued) and not self._early.is_starting
        is_stalled = is_stalled and self._jobs.is_stalled(self._top, {*held, *queued, *waiting}, idle_pids)
        self._stalled_since = (self._stalled_since or now) if is_stalled else None
        if is_sample_due and waiting and (decisions := list(self._let_talk(is_stalled))):
            return decisions
        if not self._stalled_since or now - self._stalled_since < STALL_SECONDS:
            return []
        self._stalled_since = None
        return self._end_stall(is_certain=not waiting)

    def _let_talk(self, is_stalled: bool) -> Iterator[Decision]:
        for hold in cast(list[Question], list(self._guard.holds)):
            for other in self._awaited(hold, through_plan=False):
                if hold in self._guard.holds and self._pollers.waits_for(hold, live(other), is_stalled):
                    self._pollers.begin_talk(live(other))
                    yield from self._guard.let_talk(hold, other)

    def _end_stall(self, is_certain: bool) -> list[Decision]:
        """Tries the remedies in turn, the mildest first. It is not certain while some action may wake by itself."""
        guard = self._guard
        if self._loans.queued:
            if is_certain or self._pollers.is_patience_over:
                self._loans.overdraw()
            return []
        if decisions := guard.review([hold for hold in guard.holds if not hold.blockers]):
            return decisions
        holds = cast(list[Question], list(guard.holds))
        due = [hold for hold in holds if hold.obstacle and hold.obstacle.reason == "due"]
        self._stalled.update(due)
        for hosts in (self._has_own_slot, self._any_slot):
            decisions = [decision for hold in due for decision in self._run_next(hold, hosts)]
            if decisions or self._early.is_starting:
                return decisions

        awaited: dict[Request, list[Actor]] = {hold: self._awaited(hold, through_plan=True) for hold in due}
        if (ended := guard.break_cycle(awaited)) is not None:
            return ended
        if hopeless := [hold for hold in due if not awaited[hold]]:
            chosen = [hold for hold in hopeless if hold.is_tentative] or hopeless * is_certain
            return [decision for hold in chosen if hold in guard.holds for decision in guard.give_up(hold)]
        in_cycle = [hold for hold in holds if hold.blockers or hold in awaited]  # one that runs through a lock
        return guard.give_way(in_cycle) if in_cycle and is_certain else []

    def _any_slot(self, hold: Question, run: Run, step: Step) -> Iterator[Launch]:
        """One rule is started so, in whichever slot is free."""
        if not self._early.is_starting and self._early.can_run(run, step):
            yield hold.launch
            yield from (other.launch for other in cast(list[Question], list(self._guard.holds)))

    def _awaited(self, hold: Question, through_plan: bool) -> list[Actor]:
        """The running actions that must end before a hold can."""
        if not (producer := self._due_producer(hold)) or not (slots := self._slots_of(producer.run)):
            return list(hold.blockers)
        step = self._next_rule(producer, slots) if through_plan else producer.step
        return self._runners(producer.run, slots, step) if step else []


def _with_cause(hold: Request, cause: Planned) -> Obstacle:
    assert hold.obstacle
    return Obstacle(hold.obstacle.reason, hold.obstacle.path, cause=cause, doubtful=hold.obstacle.doubtful)
