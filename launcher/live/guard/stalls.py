"""Ends stalls: when the build tool will not start the rule that a reader waits for, it is run in the reader's slot.

That is known at once if all the tool's slots are taken, or if the rule is outside the goals. Any other stall shows in
the processes, after STALL_SECONDS. A hold that no early run can end is refused, unless it may do without the file.
"""

import time
from collections.abc import Collection, Iterator
from itertools import takewhile
from typing import cast

from msgspec import Struct, field
from msgspec.structs import replace

from launcher.live.actions.action import LiveAction, Question, Run, live
from launcher.live.actions.job_monitor import JobMonitor
from launcher.live.early.runs import EarlyRuns
from launcher.live.guard.decide import Actor, Call, Decision, Guard, Obstacle
from launcher.live.guard.jobserver import TokenLoans
from launcher.live.guard.planned_producers import PlannedProducer, Progress, is_outside_goals
from launcher.live.guard.polling import SAMPLE_SECONDS, Pollers
from launcher.plan.api import LivePlan
from launcher.plan.rule import PlanRule

STALL_SECONDS = 0.6  # the build must look stalled for this long

_Holds = dict[Question, None]  # an ordered set


class _Slots(Struct, eq=False):
    """What is known of one build tool's jobs. Rules are given by their index in the plan."""

    run: Run
    plan: LivePlan
    jobs: set[LiveAction] = field(default_factory=set)  # those that the tool itself has started
    running: dict[int, LiveAction] = field(default_factory=dict)  # with the early runs
    busy: set[int] = field(default_factory=set)  # running, about to be run early, or failed
    awaiting: dict[int, _Holds] = field(default_factory=dict)  # by the rule that must run or end next
    left_to_tool: _Holds = field(default_factory=dict)  # the tool has a free slot, and may yet start their rule
    is_stopping: bool = False  # a job has failed, and the tool has started none since
    has_stalled: bool = False  # with slots to spare: a pool, a load limit or a jobserver holds the tool back


class Stalls:
    """Decides when a due rule runs early, and in which held reader's slot."""

    def __init__(
        self, guard: Guard, early: EarlyRuns, jobs: JobMonitor, loans: TokenLoans, pollers: Pollers, top: int
    ) -> None:
        """`top` is the topmost build tool's process."""
        self._guard, self._early, self._jobs, self._loans, self._pollers = guard, early, jobs, loans, pollers
        self._top = top
        self._slots: dict[Run, _Slots] = {}
        self._undecided: dict[_Slots, None] = {}  # those with holds that are left to the tool
        self._stalled: set[Question] = set()  # the holds whose rules are run early from now on
        self._ready: _Holds = {}  # to be looked at next
        self._blocked: _Holds = {}  # their next rule could not be started
        self._unplaced: set[Actor] = set()  # jobs that the plan does not know, and that have stalled the build once
        self._stalled_since: float | None = None
        self._next_sample = 0.0

    # Events

    def started(self, action: LiveAction) -> None:
        self._stalled_since = None
        if slots := self._slots_of(action.run):
            if not action.early:
                slots.jobs.add(action)
                slots.is_stopping = False
            if action.place and slots.running.get(index := action.place.index) is not action:
                slots.running[index] = action
                slots.busy.add(index)
                self._ready |= slots.awaiting.get(index, {})

    def ended(self, action: LiveAction) -> list[Decision]:
        self._stalled_since = None
        self._unplaced.discard(action)
        if action.has_nested:
            self._slots = {run: slots for run, slots in self._slots.items() if run.parent is not action}
            self._undecided = {slots: None for slots in self._undecided if slots.run in self._slots}
        if not action.run or not (slots := self._slots.get(action.run)):
            return []
        slots.jobs.discard(action)
        slots.is_stopping |= action.has_failed and not action.early
        if not action.place or slots.running.get(index := action.place.index) is not action:
            return []
        del slots.running[index]
        if not action.has_failed:
            slots.busy.discard(index)
        woken = slots.awaiting.pop(index, {})
        self._ready |= woken
        return self._guard.review([hold for hold in woken if not hold.blockers])

    def held(self, hold: Question) -> None:
        """Has a new or lasting hold looked at by the next `run_early`."""
        self._ready[hold] = None

    def released(self, hold: Question) -> None:
        self._stalled.discard(hold)
        for slots in self._undecided:
            slots.left_to_tool.pop(hold, None)

    # Running rules early

    def run_early(self, again: bool = False) -> list[Decision]:
        """Starts a rule for each stalled reader whose slot is free. `again` also tries those that had to wait."""
        if not self._guard.holds:
            return []
        for slots in [slots for slots in self._undecided if self._is_full(slots)]:
            del self._undecided[slots]
            self._ready, slots.left_to_tool = slots.left_to_tool | self._ready, {}
        if again:
            self._ready, self._blocked = self._blocked | self._ready, {}
        ready, self._ready = self._ready, {}
        decisions = [decision for hold in ready for decision in self._advance_or_lend(hold)]
        if self._loans.has_new_idle_token:
            self._loans.has_new_idle_token = False
            unstarted = [*self._blocked, *(hold for slots in self._undecided for hold in slots.left_to_tool)]
            for hold in takewhile(lambda _: self._loans.has_idle_token, unstarted):
                decisions += self._advance(hold)
        return decisions

    def _advance_or_lend(self, hold: Question) -> list[Decision]:
        decisions = self._advance(hold)
        # Make has no use for the token if the rule is outside its goals, and an early run is using it already.
        obstacle = hold.obstacle if hold in self._guard.holds else None
        if obstacle and not is_outside_goals(obstacle) and not self._early.hosts(hold.launch):
            self._loans.lend(hold.launch)
        return decisions

    def _advance(self, hold: Question, as_last_resort: bool = False) -> list[Decision]:
        """Finds the rule that must run next for a hold to end, and starts it if the build tool will not."""
        if not (producer := self._due_producer(hold)) or not (slots := self._slots_of(run := producer.run)):
            return self._guard.give_up(hold) if hold.actor in self._unplaced and self._is_unplaced(hold) else []
        slots.left_to_tool.pop(hold, None)
        self._blocked.pop(hold, None)
        if not (rule := self._next_rule(producer.rule, slots)) or rule.index in run.finished:
            return self._guard.review([hold])
        if rule.index in run.failed:
            hold.obstacle = replace(cast(Obstacle, hold.obstacle), cause=PlannedProducer(run, rule, Progress.FAILED))
            return self._guard.give_up(hold)
        slots.awaiting.setdefault(rule.index, {})[hold] = None
        if runners := self._runners(slots, rule):
            return self._guard.wait_behind(hold, runners)
        hold.behind = ()
        if self._early.is_running(run, rule):
            return []
        if not self._is_stalled(hold, slots):
            slots.left_to_tool[hold] = self._undecided[slots] = None
        elif self._start(hold, slots, rule, as_last_resort):
            slots.busy.add(rule.index)
            self._stalled_since = None
        else:
            self._blocked[hold] = None
        return []

    def _is_stalled(self, hold: Question, slots: _Slots) -> bool:
        action = live(hold.actor)
        if hold in self._stalled or is_outside_goals(cast(Obstacle, hold.obstacle)):
            return True
        # A serial makefile that the reader is no part of will come to the rule by itself, in its author's order.
        if slots.plan.is_serial_makefile and all(member.run is not slots.run for member in action.chain()):
            return False
        is_early = action.early is not None and action.run is slots.run
        return is_early or slots.has_stalled or self._is_full(slots) or self._loans.is_exhausted_for(hold.launch)

    def _is_full(self, slots: _Slots) -> bool:
        """Whether a build tool has no free slot. Under a jobserver a held job lends its token instead."""
        limit = slots.plan.job_limit
        if not limit or slots.is_stopping or (slots.run.invocation.tool == "make" and limit > 1):
            return False
        return len(slots.jobs) >= limit or len(slots.jobs) + len(self._early.waiting_pids) >= limit

    def _start(self, hold: Question, slots: _Slots, rule: PlanRule, as_last_resort: bool) -> bool:
        """Tries to run a rule early, and returns whether it has begun.

        The last resort allows any held command's slot, and a rule that is not wrapped, which Ninja will run again.
        """
        run, early = slots.run, self._early
        if slots.is_stopping:
            return False
        is_unwrapped = not run.wraps(rule) and slots.plan.wanted(rule)
        if is_unwrapped and (not as_last_resort or self._jobs.runs_unwrapped(run, rule)):
            return False
        if not as_last_resort:
            has_slot = not early.hosts(hold.launch) and self._loans.reclaim(hold.launch)
            return has_slot and early.start(hold.launch, run, rule)
        hosts = (hold, *cast(Collection[Question], self._guard.holds)) if early.can_run(run, rule) else ()
        return any(early.start(host.launch, run, rule) for host in hosts)

    def _due_producer(self, hold: Call) -> PlannedProducer | None:
        obstacle = hold.obstacle
        if hold not in self._guard.holds or not obstacle or obstacle.reason != "due":
            return None
        cause = obstacle.cause
        return cause if isinstance(cause, PlannedProducer) and cause.progress is not Progress.MAYBE_STARTED else None

    def _is_unplaced(self, hold: Call) -> bool:
        """Whether a call is held for a rule that may be its own, because the plan does not know its job."""
        cause = hold.obstacle and hold.obstacle.cause
        return (
            hold in self._guard.holds
            and isinstance(cause, PlannedProducer)
            and cause.progress is Progress.MAYBE_STARTED
        )

    def _next_rule(self, producer: PlanRule, slots: _Slots) -> PlanRule | None:
        run = slots.run
        while producer.index not in slots.running:
            rule = slots.plan.next_to_run(producer, run.finished, slots.busy)
            if not rule or rule.index not in slots.busy or rule.index in slots.running or rule.index in run.failed:
                return rule
            if self._early.is_running(run, rule):
                return rule
            slots.busy.remove(rule.index)  # it was run early, but as no action
        return producer

    def _runners(self, slots: _Slots, rule: PlanRule) -> list[Actor]:
        """The action that is running a rule, or those that are running its copies."""
        if action := slots.running.get(rule.index):
            return [action]
        claimants = self._guard.claimants(rule.outputs[0]) if rule.outputs else ()
        return [other for other in claimants if live(other).run is slots.run and rule.outputs[0] in other.declared]

    def _slots_of(self, run: Run | None) -> _Slots | None:
        if not run or not run.plan:
            return None
        if run not in self._slots or self._slots[run].plan is not run.plan:  # a new plan numbers its rules anew
            self._slots[run] = _Slots(run, run.plan)
        return self._slots[run]

    # Stalls that only the processes show

    def watch(self) -> list[Decision]:
        """Looks at the build's processes, and ends a stall that has lasted. Called often while anything is held."""
        now, guard = time.time(), self._guard
        holds = cast(Collection[Question], guard.holds)
        held = {live(hold.actor) for hold in holds if hold.obstacle and hold.obstacle.reason != "outside"}
        queued, has_queue = self._loans.queued, self._loans.has_queue
        oldest = next(iter(holds), None)
        is_sampling = has_queue or (oldest is not None and now - (oldest.held_since or now) > SAMPLE_SECONDS)
        is_sample_due = is_sampling and now >= self._next_sample
        if not is_sampling:
            self._pollers.forget()
        elif is_sample_due:
            self._next_sample = now + SAMPLE_SECONDS
            self._pollers.sample(action for action in map(live, guard.running) if action not in queued)

        waiting = self._pollers.waiting if is_sampling else ()
        idle_pids = self._early.waiting_pids.union(*(job.launches[-1].pids for job in queued))
        is_stalled = bool(held or has_queue) and not self._early.is_starting
        is_stalled = is_stalled and self._jobs.is_stalled(self._top, {*held, *queued, *waiting}, idle_pids)
        self._stalled_since = (self._stalled_since or now) if is_stalled else None
        if is_sample_due and waiting and (decisions := list(self._let_talk(is_stalled))):
            return decisions
        if not self._stalled_since or now - self._stalled_since < STALL_SECONDS:
            return []
        self._stalled_since = None
        return self._end_stall(is_certain=not waiting or self._pollers.is_hopeless)

    def _let_talk(self, is_stalled: bool) -> Iterator[Decision]:
        for hold in cast(list[Question], list(self._guard.holds)):
            for other in self._running_producers(hold):
                if hold in self._guard.holds and self._pollers.waits_for(hold, live(other), is_stalled):
                    self._pollers.begin_talk(live(other))
                    yield from self._guard.let_talk(hold, other)

    def _end_stall(self, is_certain: bool) -> list[Decision]:
        """Tries the remedies in turn, the mildest first. It is not certain while some action may wake by itself."""
        guard = self._guard
        if self._loans.has_queue:
            if is_certain or self._pollers.is_patience_over:
                self._loans.overdraw()
            return []
        if decisions := guard.review([hold for hold in guard.holds if not hold.blockers]):
            return decisions
        holds = cast(list[Question], list(guard.holds))
        due = [hold for hold in holds if hold.obstacle and hold.obstacle.reason == "due"]
        self._stalled.update(due)
        for producer in filter(None, map(self._due_producer, due)):
            if slots := self._slots_of(producer.run):
                slots.has_stalled = True
        if (decisions := [decision for hold in due for decision in self._advance(hold)]) or self._early.is_starting:
            return decisions
        for hold in due:
            if (decisions := self._advance(hold, as_last_resort=True)) or self._early.is_starting:
                return decisions

        if hopeless := [hold for hold in due if not hold.awaited]:
            chosen = [hold for hold in hopeless if hold.is_tentative] or hopeless * is_certain
            self._unplaced.update(hold.actor for hold in chosen if self._is_unplaced(hold))
            return [decision for hold in chosen if hold in guard.holds for decision in guard.give_up(hold)]
        in_cycle = [hold for hold in holds if hold.awaited]  # one that runs through a lock
        return guard.give_way(in_cycle) if in_cycle and is_certain else []

    def _running_producers(self, hold: Question) -> list[Actor]:
        """The running actions that write a hold's file, or will."""
        if not (producer := self._due_producer(hold)) or not (slots := self._slots_of(producer.run)):
            return list(hold.blockers)
        return self._runners(slots, producer.rule)
