"""Answers each message of a launcher, by passing it to the part that deals with it."""

import os
import time
from collections.abc import Callable, Iterator
from itertools import chain

from launcher.errors import BAD_INPUT, REFUSED, UserError
from launcher.live.actions.action import ActionState, Launch, Question
from launcher.live.actions.admission import Admission
from launcher.live.actions.finish import ActionFinisher
from launcher.live.actions.job_monitor import JobMonitor
from launcher.live.actions.run_reply import RunReplies
from launcher.live.build_records import BuildRecords
from launcher.live.early.runs import EarlyRuns
from launcher.live.guard.failed_writes import HEARTBEAT
from launcher.live.guard.holds import HoldManager
from launcher.live.ipc.access_buffer import stamp_of
from launcher.live.ipc.protocol import Connection, ProtocolError, Start, counted, parse_start
from launcher.live.ipc.wet_table import WetTable
from launcher.live.record.cache_launchers import shelters_server, unwatchable
from launcher.live.untraced.verify_depfile import DepfileVerifier
from launcher.log.records import Access
from launcher.tools.cache_files import is_slot

_ON_THE_WAY: dict[str, Access] = {"R": "read", "X": "exec", "P": "lookup"}  # the path is wanted as a directory
_ACCESSES: dict[str, Access] = {"r": "read", "b": "read", "x": "exec", "p": "lookup", "t": "lookup", "l": "list"}
_ACCESSES |= dict.fromkeys("wcauM", "write")
_ACCESSES |= _ON_THE_WAY


class Coordinator:
    def __init__(
        self,
        *,
        admission: Admission,
        orders: RunReplies,
        holds: HoldManager,
        endings: ActionFinisher,
        early: EarlyRuns,
        jobs: JobMonitor,
        table: WetTable,
        recording: BuildRecords,
        predict_reads: Callable[[Launch], Iterator[Question]],
        verifier: DepfileVerifier,
    ) -> None:
        """The last two guard a command whose calls cannot be watched, before and after it runs."""
        self._admission, self._orders, self._holds, self._endings = admission, orders, holds, endings
        self._early, self._jobs, self._table, self._recording = early, jobs, table, recording
        self._predict_reads, self._verifier = predict_reads, verifier
        self._launches: dict[Connection, Launch] = {}
        self._warned: set[str] = set()
        self._last_beat = 0.0

    def hear(self, connection: Connection, kind: str, fields: list[str]) -> None:
        self._jobs.forget()
        launch = self._launches.get(connection)
        match kind, fields:
            case "A", [number, question, path] if launch and number.isdecimal():
                self._ask(launch, int(number), question, path)
            case "S", _ if not launch:
                (self._turn_away if connection.is_surplus else self._start)(connection, parse_start(fields))
            case "E", [status, unwatched, nested] if launch and status.isdecimal():
                self._end(launch, int(status), unwatched, nested != "0")
            case "W", [number] if launch and number.isdecimal():
                if withdrawn := launch.questions.get(int(number)):
                    self._holds.withdraw(withdrawn)
            case "B", [reason] if launch:
                self._go_blind(launch, reason)
            case "U", [] if launch:
                launch.action.unchecked = "its launcher could not watch it"
                self._endings.command_ended(self._launches.pop(connection), 0)
            case "O", _ if early := self._early.of_runner(connection):
                early.text.append("\0".join(fields))
            case "E", [status] if self._early.of_runner(connection) and status.isdecimal():
                self._endings.early_run_ended(connection, int(status))
            case _:
                raise ProtocolError

    def lose(self, connection: Connection) -> None:
        if launch := self._launches.pop(connection, None):
            self._endings.launcher_lost(launch)
        elif self._early.of_runner(connection):
            self._endings.early_run_ended(connection, None)

    def pause(self) -> float | None:
        """How long to wait for messages before the next `tick`."""
        if self._endings.ninja_logs.is_behind:
            return 0.005
        if self._holds.need_watching:
            return 0.03
        return HEARTBEAT if self._admission.actions else None

    def tick(self) -> None:
        """Looks at what sends no message: processes, Ninja's log, and holds that no action's end will release."""
        self._endings.ninja_logs.catch_up()
        self._jobs.forget()
        self._endings.settle()
        if self._holds.need_watching:
            self._early.dismiss_hosts_of_held_runs()
            self._holds.watch()
        if time.monotonic() - self._last_beat > HEARTBEAT / 2:
            self._last_beat = time.monotonic()
            self._recording.journal.beat()

    def finish(self) -> None:
        self._endings.ninja_logs.catch_up()
        for action in list(self._endings.lingering):
            self._endings.finish(action)
        self._holds.close()

    # Starting

    def _start(self, connection: Connection, start: Start) -> None:
        if connection.is_closed:
            return
        try:
            launch = self._admission.admit(connection, start, lambda: self._start(connection, start))
        except UserError as error:
            connection.send("X", f"inkdry-launch: {error}", str(BAD_INPUT))
            return
        if not launch:
            self._holds.apply(())  # a job that waits for an early run may have freed a token
            return
        action = launch.action
        self._launches[connection] = launch
        self._endings.lingering.pop(action, None)
        if start.way != "wrapper":
            self._recording.open()
        self._holds.started(action)
        if action.run and action.run.problem:
            self._warn_once(connection, "plan", f"rules that have not started are not guarded: {action.run.problem}")
        if (problem := self._recording.problem) and self._cannot_check(launch, problem):
            return
        for path in map(os.path.realpath, launch.responses):  # Ninja deletes them as soon as the command is over
            if stamp := stamp_of(path):
                self._recording.recorder.digests.version(path, stamp)
        self._endings.settle_before(action, None)
        launch.blind = unwatchable(launch)
        unseen = self._predict_reads(launch) if launch.blind else _certain_writes(launch)
        self._ask_first(launch, chain(_first_questions(launch), unseen))

    def _ask_first(self, launch: Launch, questions: Iterator[Question]) -> None:
        """Orders the command to run once each question has been granted in turn."""
        if first := next(questions, None):
            first.rest = questions
            self._holds.ask(first)
        else:
            self._orders.run(launch)

    def _turn_away(self, connection: Connection, start: Start) -> None:
        """Runs a command unchecked. Making it wait could hang the build, as those before it may be held for it."""
        reason = "more commands run at once than the limit on open files allows"
        self._recording.gap(reason)
        if start.env.get("INKDRY_GUARD") == "refuse":
            connection.send("X", f"inkdry: refused: {reason}; raise `ulimit -n`", str(REFUSED))
        else:
            self._warn_once(connection, "unchecked", f"{reason}, so some run unchecked; raise `ulimit -n`")
            connection.send("U", *counted(start.argv), "0")

    def _go_blind(self, launch: Launch, reason: str) -> None:
        launch.blind = launch.action.unchecked = f"its calls could not be watched: {reason}"
        if not self._cannot_check(launch, reason):
            self._ask_first(launch, self._predict_reads(launch))

    def _cannot_check(self, launch: Launch, reason: str) -> bool:
        """Warns, or under INKDRY_GUARD=refuse refuses the action and returns True."""
        if launch.action.mode != "refuse":
            self._warn_unchecked(launch, reason)
            return False
        self._holds.refuse(launch.action, f"inkdry: refused: {reason}, and INKDRY_GUARD=refuse runs nothing unchecked")
        return True

    def _warn_unchecked(self, launch: Launch, reason: str) -> None:
        self._warn_once(launch.connection, "unchecked", f"{reason}, so commands run unchecked; see `inkdry doctor`")

    def _warn_once(self, connection: Connection, topic: str, text: str) -> None:
        if topic not in self._warned:
            self._warned.add(topic)
            connection.send("P", f"inkdry: warning: {text}")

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
        elif action.refused:
            return
        elif not ((launch.blind or self._table.is_marked(path)) and shelters_server(launch)):
            self._endings.settle_before(action, path)
            asked = Question(action, _ACCESSES[question], path, launch=launch, number=number)
            asked.appends, asked.busy, asked.by_tool = question == "a", question == "b", question == "t"
            asked.removes, asked.mode_only = question == "u", question == "M"
            asked.as_directory = question in _ON_THE_WAY
            self._holds.ask(asked)
            return
        launch.connection.send("G", str(number))

    def _end(self, launch: Launch, status: int, unwatched: str, ran_builds: bool) -> None:
        def dismiss() -> None:
            if (problem := self._recording.problem) and status != REFUSED:
                self._warn_unchecked(launch, problem)
            launch.connection.dismiss()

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
            self._recording.open()  # a wrapper's has waited until now
            if refusals := self._verifier.verify(launch, status):
                self._holds.apply(refusals)
            self._holds.ending(launch, status)
            self._endings.command_ended(launch, status, dismiss)


def _first_questions(launch: Launch) -> Iterator[Question]:
    """The claim on an action's outputs, and the use of files that its shell has opened for it."""
    action = launch.action
    if len(action.launches) == 1:
        yield Question(action, "start", launch=launch)
    if launch.stdin:
        yield Question(action, "read", launch.stdin, busy=True, launch=launch)
    if launch.stdout:
        yield Question(action, "write", launch.stdout, launch=launch)
        action.before[launch.stdout] = None


def _certain_writes(launch: Launch) -> Iterator[Question]:
    """The files that a compiler is about to create. Granting them now saves a round trip for each.

    A file that exists may have readers, who need not be waited for until the compiler has done its work.
    """
    action = launch.action
    if launch.is_only_compiler and len(action.declared) == 1:
        for path in filter(None, (*action.declared, action.depfile)):
            if not os.access(path, os.F_OK, follow_symlinks=False) and os.access(path.rpartition("/")[0], os.F_OK):
                yield Question(action, "write", path, launch=launch)
                launch.granted.append(path)
