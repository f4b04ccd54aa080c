"""Carries out the guard's decisions: answers launchers, tells the user, and keeps the record of holds."""

import os
import stat
import time
from collections import deque
from collections.abc import Callable, Iterable
from typing import cast

from launcher.errors import REFUSED
from launcher.live.actions.action import ActionState, Launch, LiveAction, Question, live
from launcher.live.actions.job_monitor import JobMonitor
from launcher.live.early.runs import EarlyRuns
from launcher.live.guard.decide import Decision, Guard, Ruling
from launcher.live.guard.external_writers import is_overdue
from launcher.live.guard.failed_writes import Journal, spoiled_by
from launcher.live.guard.jobserver import TokenLoans
from launcher.live.guard.messages import Explainer
from launcher.live.guard.obstacles import Obstacles
from launcher.live.guard.planned_producers import PlannedProducer
from launcher.live.guard.polling import Pollers
from launcher.live.guard.stalls import Stalls
from launcher.live.ipc.access_buffer import Stamp, stamp_of
from launcher.live.ipc.wet_table import WetTable
from launcher.log.records import Hold, Outcome
from launcher.log.roots import Roots

LASTING_SECONDS = 3.0  # a hold this long is announced
_WATCH_SECONDS = 0.025
_LONGEST_PAUSE_SECONDS = 0.5  # between two looks at a hold that no action's end will release


class HoldManager:
    """Passes each action's events to the guard, and acts on its decisions."""

    def __init__(
        self,
        *,
        guard: Guard,
        obstacles: Obstacles,
        journal: Journal,
        table: WetTable,
        roots: Roots,
        early: EarlyRuns,
        jobs: JobMonitor,
        loans: TokenLoans,
        top: int,
        keep_version: Callable[[str, Stamp], None],
        begin: Callable[[Launch], None],
    ) -> None:
        """`keep_version` is called before a file is overwritten, and `begin` when a command may start."""
        self._guard, self._obstacles, self._journal, self._table, self._roots = guard, obstacles, journal, table, roots
        self._keep_version, self._begin = keep_version, begin
        self._explainer = Explainer(roots)
        self._loans = loans
        self._pollers = Pollers(roots, jobs)
        self._stalls = Stalls(guard, early, jobs, self._loans, self._pollers, top)
        self._warned: set[str] = set()
        self._has_told_of_hold = False
        self._pending: deque[Decision] = deque()
        self._is_applying = False
        self._next_look: dict[Question, float] = {}
        self._next_watch = 0.0
        self._released: dict[LiveAction, list[tuple[Question, float]]] = {}  # holds to tell of, and their seconds
        self._to_judge: dict[LiveAction, list[Question]] = {}  # reads of missing files whose rules come later

    @property
    def need_watching(self) -> bool:
        return bool(self._guard.holds) or self._loans.is_owed

    # An action's events, in their order

    def started(self, action: LiveAction) -> None:
        """Notes that a command of an action has been admitted."""
        if self._journal.state:
            self._obstacles.earlier.load(self._journal.state)
        self._obstacles.earlier.started(action)
        self._stalls.started(action)

    def ask(self, question: Question) -> None:
        self.apply(self._put(question))

    def lock(self, action: LiveAction, path: str) -> None:
        self.apply(self._guard.lock(action, path))

    def making_directory(self, action: LiveAction, path: str) -> None:
        self._obstacles.new_directories.add(path)
        self._pollers.making_directory(action, path)

    def withdraw(self, question: Question) -> None:
        self._guard.withdraw(question)
        self._forget(question)
        if question.held_since:
            self._record(question, "released")

    def refuse(self, action: LiveAction, message: str) -> None:
        """Ends every command of the action."""
        if not action.refused:
            action.enter(ActionState.REFUSING)
            for launch in action.active:
                launch.connection.send("X", message, str(REFUSED))

    def ending(self, launch: Launch, status: int) -> None:
        """Makes the last checks on a command that has ended. They may still refuse it."""
        action = launch.action
        if not status and action.partners and (misled := self._pollers.misled_reader(action)):
            self.refuse(action, self._explainer.misled(action, *misled))
        elif action.partners:  # in the record, a lock in common says that the two order themselves
            action.locks.update(*action.partners.values())
        if action in self._to_judge and _is_last_command(action, status):
            self._judge(launch, self._to_judge.pop(action))
        for question, seconds in self._released.pop(action, ()):
            if not (self._has_told_of_hold or action.partners or action.refused) and _has_healed(question):
                self._has_told_of_hold = True
                launch.connection.send("P", self._explainer.released(question, seconds))

    def dismiss(self, launch: Launch, dismiss: Callable[[], None]) -> None:
        """Calls `dismiss` as soon as the launcher may exit."""
        self._loans.resume(launch, dismiss, to_exit=True)

    def ended(self, action: LiveAction) -> None:
        """Notes what a failed action has left, and releases those that waited for the action."""
        if action.has_failed:
            spoiled = spoiled_by(action).items()
            left = {path: stamp for path, stamp in spoiled if self._obstacles.is_distrusted_if_left(action, path)}
            for path in left:
                self._table.mark(path)
            created = {path for path in left if not action.before[path]}
            self._journal.failed(action.token, action.work, self._explainer.name(action), left, created)
            if action.parent:
                live(action.parent).forgiven.extend(left)
        else:  # a step that succeeds although a job of its nested build failed has taken that failure into account
            self._journal.succeeded(action.token, action.work, (*action.declared, *action.forgiven))
        self._obstacles.earlier.ended(action)
        self._pollers.ended(action)
        self._released.pop(action, None)
        self._to_judge.pop(action, None)
        decisions = self._guard.end(action) + self._stalls.ended(action)
        for path in action.marked:
            self._table.unmark(path)
        self._loans.ended(action)
        self.apply(decisions)

    def close(self) -> None:
        self._loans.collect()

    def watch(self) -> None:
        """Looks again at lasting holds, and ends stalls. It is called often while anything is held."""
        now = time.time()
        if now >= self._next_watch:
            self._loans.collect()
            for question in [question for question, due in self._next_look.items() if due <= now]:
                self._look_again(question, now)
            self.apply(self._stalls.watch())
            self._next_watch = time.time() + max(_WATCH_SECONDS, 4 * (time.time() - now))
        self.apply(self._stalls.run_early(again=True))

    # Carrying out

    def apply(self, decisions: Iterable[Decision]) -> None:
        """Carries out decisions. One answer may lead to the next question, so they queue here and do not nest."""
        self._pending.extend(decisions)
        if self._is_applying:
            return
        self._is_applying = True
        try:
            while True:
                while self._pending:
                    call, ruling = self._pending.popleft()
                    self._carry_out(cast(Question, call), ruling)
                self._pending.extend(self._stalls.run_early())
                if not self._pending:
                    return
        finally:
            self._is_applying = False

    def _put(self, question: Question) -> list[Decision]:
        """Puts a question to the guard. A write is marked in the table first, so that no new reader slips by."""
        action = live(question.actor)
        question.launch.questions[question.number] = question
        # A compiler tries `foo/foo.h` in each include directory, also in one where `foo` is about to be linked.
        if question.as_directory and self._obstacles.planned.is_linked(question.path):
            return [(question, Ruling.GRANT)]
        claims = action.declared if question.access == "start" else (question.path,) * (question.access == "write")
        for path in claims:
            if path not in action.marked:
                action.marked.add(path)
                self._table.mark(path)
        if question.access in ("read", "exec", "write") and not question.removes:
            question.aliases = self._obstacles.hard_links.note(question.path)
        return self._guard.ask(question)

    def _look_again(self, question: Question, now: float) -> None:
        if question not in self._guard.holds or not question.obstacle:
            return
        since = question.held_since or now
        self._next_look[question] = now + min((now - since) / 4, _LONGEST_PAUSE_SECONDS)
        if not question.announced and now - since > LASTING_SECONDS:
            question.announced = True
            question.launch.connection.send("P", self._explainer.waiting(question))
        if not question.blockers:
            self._stalls.held(question)
            self.apply(self._guard.review([question]))
        if question in self._guard.holds and is_overdue(question.obstacle, since):
            self.apply(self._guard.give_up(question))

    def _carry_out(self, question: Question, ruling: Ruling) -> None:
        action, launch = live(question.actor), question.launch
        if ruling is Ruling.HOLD:
            self._hold(question)
            return
        self._forget(question)
        if ruling is Ruling.REFUSE:
            self._refuse_for(question)
            return
        if ruling is Ruling.WARN:
            self._warn(launch, question)
        elif ruling is Ruling.JUDGE_LATER:
            self._to_judge.setdefault(action, []).append(question)
        elif ruling is Ruling.REPORT:
            self._record(question, "reported")
            if action.mode != "report" and question.obstacle and isinstance(question.obstacle.cause, PlannedProducer):
                action.explanations.append(self._explainer.complaint(question, "note"))
        elif _was_needed(question) and question.path not in self._guard.locked:
            self._record(question, "released")
            if not question.is_tentative:
                self._released.setdefault(action, []).append((question, time.time() - (question.held_since or 0)))
        if question.access == "write":
            self._prepare_write(question)
        self._obstacles.let_through(question)
        self._pollers.let_through(question, self._guard.claimants(question.path))
        if question.access == "start":
            self._loans.start(launch, lambda: self._go_on(question))
        else:
            self._loans.resume(launch, lambda: self._go_on(question))

    def _judge(self, launch: Launch, questions: Iterable[Question]) -> None:
        """A stamp's rule often compares a file with what it should hold, and then writes it. That is no fault."""
        action = launch.action
        for question in {one.path: one for one in questions if one.path not in action.written}.values():
            if action.mode == "refuse":
                self._refuse_for(question)
            else:
                self._warn(launch, question)

    def _warn(self, launch: Launch, question: Question) -> None:
        self._record(question, "warned", message := self._explainer.complaint(question, "warning"))
        if message not in self._warned:
            self._warned.add(message)
            launch.connection.send("P", message)

    def _refuse_for(self, question: Question) -> None:
        self._record(question, "refused", message := self._explainer.complaint(question, "refused"))
        self.refuse(live(question.actor), message)

    def _hold(self, question: Question) -> None:
        question.held_since = question.held_since or time.time()
        if question in self._guard.holds and question.obstacle:
            self._next_look[question] = time.time() + _WATCH_SECONDS
            self._stalls.held(question)

    def _forget(self, question: Question) -> None:
        question.launch.questions.pop(question.number, None)
        if question.held_since:
            self._next_look.pop(question, None)
            self._stalls.released(question)

    def _prepare_write(self, question: Question) -> None:
        """Hashes the version that is about to go, if a record needs it, and puts the intent in the journal."""
        launch, action, path = question.launch, live(question.actor), question.path
        if any(path in other.overwritten for other in self._guard.claimants(path)):
            self._table.revoke_ownership()  # a launcher does not ask again about its own files
        if path in action.before:
            return
        action.before[path] = stamp = stamp_of(path)
        if stamp and stat.S_ISREG(stamp.mode):
            self._keep_version(path, stamp)
        if self._obstacles.is_distrusted_if_left(action, path):
            producer = self._explainer.name(action)
            self._journal.intend(action.token, launch.start.pid, action.work, producer, path, stamp)

    def _go_on(self, question: Question) -> None:
        action = live(question.actor)
        if question.launch.exit is not None or action.refused:
            return
        if question.rest is None:
            question.launch.connection.send("G", str(question.number))
        elif following := next(question.rest, None):
            following.rest = question.rest
            self.apply(self._put(following))
        else:
            self._begin(question.launch)

    def _record(self, question: Question, outcome: Outcome, message: str = "") -> None:
        action, obstacle, now = live(question.actor), question.obstacle, time.time()
        assert obstacle
        other = live(obstacle.blockers[0]) if obstacle.blockers else None
        rule = obstacle.cause.rule if isinstance(obstacle.cause, PlannedProducer) else other and other.rule
        path = self._roots.path(obstacle.path)
        if outcome == "reported" and any(hold.path == path for hold, _ in action.holds):
            return
        hold = Hold(
            path=path,
            access=question.access,
            reason=obstacle.reason,
            start=question.held_since or now,
            end=now,
            outcome=outcome,
            rule=rule.id if rule else None,
            message=self._roots.normalize(message),
        )
        action.holds.append((hold, other))


def _is_last_command(action: LiveAction, status: int) -> bool:
    """Whether the command that is ending is the last of its rule. A hand-written recipe's lines are only a guide."""
    if not action.rule or (status and not action.rule.tolerant):
        return True
    return len(action.launches) >= len(action.rule.lines) if action.lines_left is None else action.lines_left <= 1


def _has_healed(question: Question) -> bool:
    """Whether a hold has kept its command from a wet file for certain. Only `inkdry check` can judge a mere look."""
    assert question.obstacle
    if question.access == "lookup" and not question.as_directory:
        return live(question.actor).read_stamp(question.path) is not None
    return os.path.lexists(question.obstacle.path)


def _was_needed(question: Question) -> bool:
    """Whether a released hold belongs in the record.

    It does not if its rule was over already, made a file where a directory was sought, or left alone a file that it
    knows by another name.
    """
    since, obstacle = question.held_since, question.obstacle
    if not since or not obstacle or (question.as_directory and os.path.isfile(question.path)):
        return False
    if obstacle.path in question.aliases and question.access != "write":
        stamp = stamp_of(question.path)
        others = map(live, obstacle.blockers)
        return bool(stamp and stamp.mtime_ns / 1e9 > min([since, *(other.start for other in others)]))
    return not obstacle.blockers or any(other.active or other.end > since for other in map(live, obstacle.blockers))
