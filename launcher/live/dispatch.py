"""Answers each launcher's messages."""

import os
import time
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from launcher.errors import BAD_INPUT, REFUSED, UserError
from launcher.live.actions.action import ActionState, Launch, Question
from launcher.live.actions.finish import Endings
from launcher.live.actions.start import Admission
from launcher.live.context import Build
from launcher.live.guard.failed_writes import HEARTBEAT
from launcher.live.guard.holds import Holds
from launcher.live.ipc.access_buffer import stamp_of
from launcher.live.ipc.protocol import Connection, ProtocolError, Start, counted, parse_start
from launcher.live.record.cache_launchers import shelters_server, unwatchable
from launcher.live.untraced.verify_depfile import review
from launcher.log.records import Access
from launcher.plan.paths import in_real_directory
from launcher.tools.cache_files import is_slot

if TYPE_CHECKING:
    from launcher.live.untraced.predict_reads import Foresight

_ACCESSES: dict[str, Access] = {"r": "read", "b": "read", "x": "exec", "p": "lookup", "t": "lookup", "l": "list"}
_ACCESSES |= dict.fromkeys("wcauM", "write")
_ON_THE_WAY: dict[str, Access] = {"R": "read", "X": "exec", "P": "lookup"}  # the path is wanted as a directory
_ACCESSES |= _ON_THE_WAY


class Coordinator:
    def __init__(self, build: Build) -> None:
        self._build = build
        self._admission = Admission(build)
        self._holds = Holds(build, self._begin)
        self._endings = Endings(build, self._admission, self._holds)
        self._launches: dict[Connection, Launch] = {}
        self._last_beat = 0.0

    @cached_property
    def _foresight(self) -> "Foresight":
        from launcher.live.untraced.predict_reads import (
            Foresight,  # few builds need it, and every build waits for the imports
        )

        return Foresight(self._build, self._endings.settle_before)

    def hear(self, connection: Connection, kind: str, fields: list[str]) -> None:
        self._build.jobs.forget()
        launch = self._launches.get(connection)
        match kind, fields:
            case "A", [number, question, path] if launch and number.isdecimal():
                self._ask(launch, int(number), question, path)
            case "S", _ if not launch:
                self._start(connection, parse_start(fields))
            case "E", [status, unwatched, nested] if launch and status.isdecimal():
                self._end(launch, int(status), unwatched, nested != "0")
            case "W", [number] if launch and number.isdecimal():
                if withdrawn := launch.questions.get(int(number)):
                    self._holds.withdraw(withdrawn)
            case "B", _ if launch:
                self._go_blind(launch, "".join(fields))
            case "U", [] if launch:
                launch.action.unchecked = "its launcher could not watch it"
                self._endings.command_ended(self._launches.pop(connection), 0)
            case "O", _ if early := self._build.early.of_runner(connection):
                early.text.append("\0".join(fields))
            case "E", [status] if self._build.early.of_runner(connection) and status.isdecimal():
                self._endings.early_run_ended(connection, int(status))
            case _:
                raise ProtocolError

    def lose(self, connection: Connection) -> None:
        if launch := self._launches.pop(connection, None):
            self._endings.launcher_lost(launch)
        elif self._build.early.of_runner(connection):
            self._endings.early_run_ended(connection, None)

    def pause(self) -> float | None:
        """How long to wait for messages before the next `tick`."""
        if self._holds.need_watching or self._endings.ninja_logs.is_behind:
            return 0.03
        return HEARTBEAT if self._build.actions else None

    def tick(self) -> None:
        self._endings.ninja_logs.catch_up()
        self._build.jobs.forget()
        self._endings.settle()
        if self._holds.need_watching:
            self._holds.watch()
        if time.monotonic() - self._last_beat > HEARTBEAT / 2:
            self._last_beat = time.monotonic()
            self._build.journal.beat()

    def finish(self) -> None:
        self._endings.ninja_logs.catch_up()
        for action in list(self._endings.lingering):
            self._endings.finish(action)
        self._holds.close()

    # Starting

    def _start(self, connection: Connection, start: Start) -> None:
        if connection.is_closed:
            return
        self._endings.ninja_logs.catch_up()
        try:
            launch = self._admission.admit(connection, start, lambda: self._start(connection, start))
        except UserError as error:
            connection.send("X", f"inkdry-launch: {error}", str(BAD_INPUT))
            return
        if not launch:
            return
        action, build = launch.action, self._build
        self._launches[connection] = launch
        self._endings.lingering.pop(action, None)
        if start.way != "wrapper":
            build.open_state()
        self._holds.started(action)
        if action.run and action.run.problem and build.is_first("plan"):
            connection.send("P", f"inkdry: warning: rules that have not started are not guarded: {action.run.problem}")
        if build.problem and self._cannot_check(launch, build.problem):
            return
        if depfile := (action.step and action.step.depfile) or launch.description.depfile:
            action.depfile = os.path.realpath(depfile) if os.path.islink(depfile) else in_real_directory(depfile)
        self._secure_responses(launch)
        self._endings.settle_before(action, None)
        launch.blind = unwatchable(launch)
        self._ask_first(launch, self._before_start(launch))

    def _secure_responses(self, launch: Launch) -> None:
        """Ninja deletes a response file as soon as the command is over."""
        for path in map(os.path.realpath, launch.responses):
            if stamp := stamp_of(path):
                self._build.digests.version(path, stamp)

    def _before_start(self, launch: Launch) -> Iterator[Question]:
        action = launch.action
        if len(action.launches) == 1:
            yield Question(action, "start", launch=launch)
        if launch.stdin:
            yield Question(action, "read", launch.stdin, busy=True, launch=launch)
        if launch.stdout:
            yield Question(action, "write", launch.stdout, launch=launch)
            action.before[launch.stdout] = None
        if launch.blind:
            yield from self._foresight.questions(launch)

    def _ask_first(self, launch: Launch, questions: Iterator[Question]) -> None:
        if first := next(questions, None):
            first.rest = questions
            self._holds.ask(first)
        else:
            self._begin(launch)

    def _begin(self, launch: Launch) -> None:
        launch.began_ns = time.time_ns()
        launch.action.enter(ActionState.RUNNING)
        if launch.ordered:
            launch.connection.send("G", "0")
            return
        launch.ordered = True
        command, build = launch.normalized, self._build
        launch.connection.send(
            "R",
            *counted(command.argv),
            *counted(self._admission.variables(launch)),
            launch.action.token,
            build.journal.path,
            str(int(command.fixed_addresses)),
            launch.description.kind,
            *counted(launch.action.declared),
            descriptor=build.table.descriptor,
        )

    def _go_blind(self, launch: Launch, reason: str) -> None:
        launch.blind = launch.action.unchecked = f"its calls could not be watched: {reason}"
        if not self._cannot_check(launch, reason):
            self._ask_first(launch, self._foresight.questions(launch))

    def _cannot_check(self, launch: Launch, reason: str) -> bool:
        """Returns whether the action is refused for it."""
        if launch.action.mode != "refuse":
            self._build.warn_unchecked(launch, reason)
            return False
        self._holds.refuse(launch.action, f"inkdry: refused: {reason}, and INKDRY_GUARD=refuse runs nothing unchecked")
        return True

    # Running

    def _ask(self, launch: Launch, number: int, question: str, path: str) -> None:
        action = launch.action
        if question == "D":
            self._holds.making_directory(action, path)
        elif question == "L":
            if not is_slot(path):
                self._holds.lock(action, path)
        elif question not in _ACCESSES:
            raise ProtocolError
        elif (launch.blind or self._build.table.is_marked(path)) and shelters_server(launch):
            launch.connection.send("G", str(number))
        elif not action.refused:
            if self._endings.lingering:
                self._endings.settle_before(action, path)
            asked = Question(action, _ACCESSES[question], path, launch=launch, number=number)
            asked.appends, asked.busy, asked.by_tool = question == "a", question == "b", question == "t"
            asked.removes, asked.mode_only = question == "u", question == "M"
            asked.as_directory = question in _ON_THE_WAY
            self._holds.ask(asked)
        if question in "DL":
            launch.connection.send("G", str(number))

    def _end(self, launch: Launch, status: int, unwatched: str, ran_builds: bool) -> None:
        def dismiss() -> None:
            if (problem := self._build.problem) and status != REFUSED:
                self._build.warn_unchecked(launch, problem)
            launch.connection.send("D")

        action = launch.action
        del self._launches[launch.connection]
        launch.notes.freeze()
        action.unchecked = action.unchecked or unwatched or None
        if launch.start.way == "wrapper" and ran_builds:
            launch.exit = status
            action.enter(ActionState.BETWEEN_COMMANDS)
            self._endings.finish(action, record=False)
            dismiss()
        else:
            self._build.open_state()  # a wrapper's has waited until now
            self._holds.apply(review(self._build, launch, status))
            self._holds.ending(launch, status)
            self._endings.command_ended(launch, status, dismiss)
