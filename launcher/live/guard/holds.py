"""Carries out the guard's decisions: answers launchers, lends tokens, keeps the record of holds, and ends stalls."""

import os
import stat
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import cast

from launcher.errors import REFUSED
from launcher.live.actions.action import Launch, LiveAction, Question, live
from launcher.live.context import Build
from launcher.live.guard.decide import Decision, Verdict
from launcher.live.guard.jobserver import Jobserver, jobserver_path
from launcher.live.guard.producers import Planned
from launcher.live.ipc.access_buffer import stamp_of
from launcher.log.records import Hold, Outcome

LASTING_SECONDS = 3.0  # a hold this long is announced
STALL_SECONDS = 0.6  # the build must look stalled for this long


class Holds:
    def __init__(self, build: Build, begin: Callable[[Launch], None]) -> None:
        """`begin` starts a command whose last question before its start has been granted."""
        self._build, self._begin = build, begin
        self._jobservers: dict[tuple[int, int], Jobserver] = {}
        self._lent_to: dict[LiveAction, Jobserver] = {}
        self._pending: deque[Decision] = deque()
        self._stalled_since: float | None = None
        self._refused_at_stall = False

    @property
    def need_watching(self) -> bool:
        return bool(self._build.guard.holds) or any(jobserver.is_owed for jobserver in self._jobservers.values())

    def ask(self, question: Question) -> None:
        self.apply(self._put(question))

    def apply(self, decisions: Iterable[Decision]) -> None:
        """One answer may lead to the next question, so they queue here and do not nest."""
        busy = bool(self._pending)
        self._pending.extend(decisions)
        while self._pending and not busy:
            request, verdict = self._pending[0]
            try:
                self._carry_out(cast(Question, request), verdict)
            finally:
                self._pending.popleft()

    def withdraw(self, question: Question) -> None:
        self._build.guard.withdraw(question)
        question.launch.questions.pop(question.number, None)
        if question.held_since:
            self._record(question, "released")
            self._take_token_back(live(question.actor), None)

    def started(self, action: LiveAction) -> None:
        """A command of an action has been admitted, and the state directory is open."""
        self.progress()

    def lock(self, action: LiveAction, path: str) -> None:
        self.apply(self._build.guard.lock(action, path))

    def ending(self, launch: Launch, status: int) -> None:
        """A command has ended. This is the last chance to refuse it."""

    def dismiss(self, launch: Launch, dismiss: Callable[[], None]) -> None:
        """Calls `dismiss` as soon as the launcher may exit."""
        self.collect_tokens()
        dismiss()

    def ended(self, action: LiveAction) -> None:
        """Notes what a failed action has left, and releases those that waited for the action."""
        build = self._build
        if action.exit and not (action.step and action.step.tolerant):
            left = {
                path: stamp
                for path, before in action.before.items()
                if (stamp := action.after.get(path)) and stamp != before and action.can_spoil(path)
            }
            for path in left:
                build.table.mark(path)
            build.journal.failed(action.token, action.work, build.explainer.producer(action), left)
            if action.parent:
                live(action.parent).forgiven.extend(left)
        else:
            build.journal.succeeded(action.token, action.work, (*action.declared, *action.forgiven))
        decisions = build.guard.end(action)
        for path in action.marked:
            build.table.unmark(path)
        self.apply(decisions)

    def close(self) -> None:
        self.collect_tokens()

    def progress(self) -> None:
        """An action has begun."""
        self._stalled_since, self._refused_at_stall = None, False

    def watch(self) -> None:
        """Called often while anything is held."""
        guard, now = self._build.guard, time.time()
        self.apply(guard.look_again())
        self.collect_tokens()
        for question in cast(Iterable[Question], guard.holds):
            if not question.announced and now - (question.held_since or now) > LASTING_SECONDS:
                question.announced = True
                question.launch.connection.send("P", self._build.explainer.waiting(question))

        resuming = [job for jobserver in self._jobservers.values() for job, _ in jobserver.resuming]
        held = {hold.actor for hold in guard.holds if hold.obstacle and hold.obstacle.reason != "outside"}
        if not (held or resuming) or not self._build.jobs.is_stalled(self._build.top, {*held, *resuming}):
            self._stalled_since = None
        elif self._stalled_since is None:
            self._stalled_since = now
        elif now - self._stalled_since > STALL_SECONDS:
            self._stalled_since = None
            self._end_stall(bool(resuming))

    def _end_stall(self, for_tokens: bool) -> None:
        if for_tokens:
            self.collect_tokens(force=True)
            return
        decisions = self._build.guard.stall(hopeless=self._refused_at_stall)
        self._refused_at_stall |= any(verdict is Verdict.REFUSE for _, verdict in decisions)
        self.apply(decisions)

    def _put(self, question: Question) -> list[Decision]:
        """A writer marks the table before the guard looks at the readers."""
        action = live(question.actor)
        question.launch.questions[question.number] = question
        claims = {"start": action.declared, "write": (question.path,)}
        for path in claims.get(question.access, ()):
            if path not in action.marked:
                action.marked.add(path)
                self._build.table.mark(path)
        return self._build.guard.ask(question)

    def _carry_out(self, question: Question, verdict: Verdict) -> None:
        action, launch, explainer = live(question.actor), question.launch, self._build.explainer
        if verdict is Verdict.HOLD:
            question.held_since = time.time()
            self._lend_token(launch)
            return
        launch.questions.pop(question.number, None)
        if verdict is Verdict.REFUSE:
            self._record(question, "refused", message := explainer.complaint(question, "refused"))
            self.refuse(action, message)
            return
        if verdict is Verdict.WARN:
            self._record(question, "warned", message := explainer.complaint(question, "warning"))
            if self._build.is_first(message):
                launch.connection.send("P", message)
        elif verdict is Verdict.REPORT:
            self._record(question, "reported")
            if action.mode != "report" and question.obstacle and question.obstacle.reason == "unordered":
                action.explanations.append(explainer.complaint(question, "note"))
        elif _was_needed(question) and question.path not in self._build.guard.locked:
            self._record(question, "released")
            if not question.is_tentative and self._build.is_first("held"):
                launch.connection.send("P", explainer.released(question, time.time() - (question.held_since or 0)))
        if question.access == "write":
            self.prepare_write(launch, question.path)
        self._take_token_back(action, lambda: self._go_on(question))

    def refuse(self, action: LiveAction, message: str) -> None:
        """Ends every command of the action."""
        if not action.refused:
            action.refused = True
            self._take_token_back(action, None)
            for launch in action.active:
                launch.connection.send("X", message, str(REFUSED))

    def prepare_write(self, launch: Launch, path: str) -> None:
        """Hash the version that is about to go, if a record needs it, and put the intent in the journal."""
        build, action = self._build, launch.action
        if path in action.before:
            return
        action.before[path] = stamp = stamp_of(path)
        if stamp and stat.S_ISREG(stamp.mode):
            users = (*build.actions.values(), *tuple(build.recorder.unhashed))
            if any(user.after.get(path) == stamp or user.read_stamp(path) for user in users):
                build.digests.version(path, stamp)
        if action.can_spoil(path) and not build.world.is_shared(path):
            build.write_journal(launch, path)

    def _go_on(self, question: Question) -> None:
        if question.launch.exit is not None or live(question.actor).refused:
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
        step = obstacle.cause.step if isinstance(obstacle.cause, Planned) else other and other.step
        path = self._build.roots.path(obstacle.path)
        if outcome == "reported" and any(hold.path == path for hold, _ in action.holds):
            return
        hold = Hold(
            path=path,
            access=question.access,
            reason=obstacle.reason,
            start=question.held_since or now,
            end=now,
            outcome=outcome,
            rule=step.id if step else None,
            message=self._build.roots.normalize(message),
        )
        action.holds.append((hold, other))

    # Tokens

    def collect_tokens(self, force: bool = False) -> None:
        for jobserver in list(self._jobservers.values()):
            jobserver.collect(force)

    def _lend_token(self, launch: Launch) -> None:
        run, start = launch.action.run, launch.start
        if not run or run.invocation.tool != "make" or not (path := jobserver_path(start.env, start.tool)):
            return
        with suppress(OSError):
            status = os.stat(path)
            if stat.S_ISFIFO(status.st_mode):
                if (key := (status.st_dev, status.st_ino)) not in self._jobservers:
                    self._jobservers[key] = Jobserver(path)
                self._lent_to[launch.action] = self._jobservers[key]
                self._jobservers[key].lend(launch.action)

    def _take_token_back(self, action: LiveAction, resume: Callable[[], None] | None) -> None:
        if jobserver := self._lent_to.pop(action, None):
            jobserver.take_back(action, resume)
        elif resume:
            resume()


def _was_needed(question: Question) -> bool:
    """A hold says nothing about the build if its rule was over already, or made a file where a directory was sought."""
    if not question.held_since or not question.obstacle or (question.as_directory and os.path.isfile(question.path)):
        return False
    others = list(map(live, question.obstacle.blockers))
    return not others or any(other.active or other.end > question.held_since for other in others)
