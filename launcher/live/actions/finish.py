"""Ends commands and actions: looks at their outputs, has them recorded, and releases those that waited for them."""

import os
import signal
import stat
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from launcher.errors import KILLED, REFUSED
from launcher.live.actions.action import ActionState, Launch, LiveAction, live
from launcher.live.actions.admission import Admission
from launcher.live.actions.job_monitor import JobMonitor, processes_of
from launcher.live.actions.tool_runs import ToolRuns
from launcher.live.actions.undo import undo_late_opens, undo_outputs
from launcher.live.build_records import BuildRecords
from launcher.live.early.ninja_log import NinjaLogs
from launcher.live.early.runs import EarlyRuns
from launcher.live.guard.holds import HoldManager
from launcher.live.ipc.access_buffer import stamp_of
from launcher.live.ipc.protocol import Connection
from launcher.plan.paths import optional_content

_INTERRUPTED = {128 + number for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)}


class ActionFinisher:
    def __init__(
        self,
        *,
        admission: Admission,
        holds: HoldManager,
        runs: ToolRuns,
        early: EarlyRuns,
        jobs: JobMonitor,
        recording: BuildRecords,
    ) -> None:
        self._admission, self._holds, self._runs, self._early = admission, holds, runs, early
        self._jobs, self._recording = jobs, recording
        self.ninja_logs = NinjaLogs()
        self.lingering: dict[LiveAction, None] = {}  # between two recipe lines, or over: only make can tell

    def command_ended(self, launch: Launch, status: int, dismiss: Callable[[], None] | None = None) -> None:
        """Ends a command, and its action if that was the last. `dismiss` lets the launcher exit."""
        action = launch.action
        launch.exit = REFUSED if action.refused else status
        launch.notes.freeze()
        for question in list(launch.questions.values()):
            self._holds.withdraw(question)
        action.end = time.time()
        if action.refused:
            undo_outputs(action)
        elif status in _INTERRUPTED:
            undo_late_opens(action)
        self._note_outputs(action)
        if launch.exit and not action.refused:
            for explanation in dict.fromkeys(action.explanations):
                launch.connection.send("P", explanation)
        if not launch.exit and (action.holds or self._early.last_end > action.start):
            self.ninja_logs.expect(action)
        leave = dismiss or (lambda: None)
        if dismiss and status not in _INTERRUPTED:
            leave = partial(self._early.dismiss_when_free, launch, dismiss)
        self._holds.dismiss(launch, leave)

        if action.lines_left is not None:
            action.lines_left -= 1
        if action.active:
            return
        action.enter(ActionState.BETWEEN_COMMANDS)
        if action.early and action.early.status is None:
            return  # its runner will tell when it is over
        if action.early or action.has_failed or (action.lines_left is not None and action.lines_left <= 0):
            self.finish(action)
        else:
            self.lingering[action] = None

    def early_run_ended(self, runner: Connection, status: int | None) -> None:
        """Ends the action of a rule that ran early. With no status, its runner has been lost."""
        early = self._early.of_runner(runner)
        assert early
        run, action = early.run, early.action
        if action and status is None:
            status = KILLED
        if action and status:  # the build tool does not know of the failure, and would trust the files
            undo_outputs(action)
            self._note_outputs(action)
        self._early.end(runner, status)
        if action and not action.active:
            self.finish(action)
        elif not action and status is not None and run.plan is early.plan:  # it ran untouched
            self._runs.finish(run, early.rule, has_failed=bool(status))
        self._early.wake_waiting()
        self._holds.watch()

    def launcher_lost(self, launch: Launch) -> None:
        """Kills the command's processes. With nobody to serve their calls, they could only write nonsense."""
        if launch.ordered:
            for pid in processes_of(launch.action):
                with suppress(OSError):
                    os.kill(pid, signal.SIGKILL)
        self.command_ended(launch, KILLED)

    def settle_before(self, action: LiveAction, path: str | None) -> None:
        """Ends the lingering rules that are in fact over, so that an action is not held for them.

        `path` is what the action asks about, or None for any of its outputs.
        """
        if not self.lingering:
            return
        involved = [
            other
            for other in self.lingering
            if other is not action and (path is None or path in other.claimed or other.read_stamp(path))
        ]
        places = {member.run: member.place for member in action.chain()}
        unsure = []
        for other in involved:
            own, plan = places.get(other.run), other.run.plan if other.run else None
            if plan and own and other.place and plan.ordered(other.place.index, own.index):
                self.finish(other)
            else:
                unsure.append(other)
        self.settle([other for other in unsure if path is not None or not other.claimed.isdisjoint(action.declared)])

    def settle(self, actions: list[LiveAction] | None = None) -> None:
        candidates = list(self.lingering) if actions is None else actions
        for action in self._jobs.finished_rules(candidates) if candidates else ():
            self.finish(action)

    def finish(self, action: LiveAction, record: bool = True) -> None:
        if action.is_over:
            return
        action.enter(
            ActionState.REFUSED
            if action.refused
            else ActionState.FAILED
            if action.has_failed
            else ActionState.SUCCEEDED
        )
        self.lingering.pop(action, None)
        for child in [live(child) for child in action.children if not live(child).active]:
            self.finish(child)
        if action.has_nested:
            self._runs.drop_children_of(action)
        self._admission.close(action)
        if action.run and action.place:
            self._runs.finish(action.run, action.place, action.has_failed)
        if record:
            self._recording.add(action)
        self._holds.ended(action)
        if action.rule and action.rule.pool:
            self._early.wake_waiting()

    def _note_outputs(self, action: LiveAction) -> None:
        """Notes the state of the action's outputs, before the build tool can touch or delete them."""
        is_last = (action.lines_left or 1) == 1
        # CMake's Makefiles touch a rule's further outputs next, and through its symlinks a shared library itself.
        in_cmakes_make = action.plan is not None and action.plan.system == "cmake-make"
        touched = in_cmakes_make and len(action.declared) > 1 and action.kind != "compile"
        depends = None
        for path in dict.fromkeys((*action.declared, *action.before)):
            action.after[path] = stamp = stamp_of(path)
            if stamp and stat.S_ISDIR(stamp.mode) and path in action.before:  # renamed into place
                inside = (os.path.join(parent, name) for parent, _, names in os.walk(path) for name in names)
                action.after |= {name: stamp_of(name) for name in inside}
            elif stamp and stat.S_ISREG(stamp.mode) and is_last:
                content = self._recording.recorder.digests.secure(path, stamp, at_once=touched)
                depends = content if path == action.depfile else depends
        if action.depfile:
            action.depfile_content = depends or optional_content(action.depfile) or action.depfile_content
