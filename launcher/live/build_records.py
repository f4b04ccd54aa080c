"""Opens a build's state directory, journal and log when there is first something to record, and feeds the log."""

import os
from collections.abc import Collection, Mapping

from msgspec.structs import replace

from launcher.live.actions import procfs
from launcher.live.actions.action import LiveAction, Run
from launcher.live.guard.failed_writes import Journal
from launcher.live.ipc.access_buffer import Stamp
from launcher.live.ipc.wet_table import WetTable
from launcher.live.record.recorder import Recorder
from launcher.live.state_dir import StateDirectory
from launcher.normalize.recorded_variables import without_secrets


class BuildRecords:
    def __init__(
        self,
        *,
        state: StateDirectory,
        journal: Journal,
        recorder: Recorder,
        table: WetTable,
        actions: Collection[LiveAction],
        top: int,
        caller: Mapping[str, str],
        shared: tuple[str, ...],
        warned_marker: str,
    ) -> None:
        """`top` is the topmost build tool, and `caller` its environment. A launcher that has lost its coordinator
        creates the file `warned_marker`."""
        self.state, self.journal, self.recorder = state, journal, recorder
        self._table, self._actions, self._top, self._caller = table, actions, top, caller
        self._shared, self._warned_marker = shared, warned_marker
        self._gaps: set[str] = set()

    @property
    def problem(self) -> str | None:
        """Why this build's actions are not being recorded."""
        return self.state.problem or self.journal.problem or self.recorder.problem

    def open(self) -> None:
        if self.state.is_open:
            return
        argv = without_secrets(procfs.argv_of(self._top), self._caller)
        self.state.open(self.journal, self.recorder, tuple(argv), self._shared)
        for path in [*self.journal.written_elsewhere(), *self.journal.failures]:
            self._table.mark(path)
        if os.path.exists(self._warned_marker):
            self.gap("a coordinator was lost, and with it the actions that were running")

    def close(self) -> None:
        self.journal.close()
        self.recorder.close()
        self.state.close()

    def gap(self, text: str) -> None:
        """Notes in the log, once, that something is missing from it."""
        if text not in self._gaps:
            self._gaps.add(text)
            self.open()
            self.recorder.gap(text)

    def add(self, action: LiveAction) -> None:
        """Logs an action that has ended, after whatever is new about its plan."""
        self.open()
        if action.run:
            self._log_plan(action.run)
        self.recorder.action(action)

    def keep_version(self, path: str, stamp: Stamp) -> None:
        """Hashes a file that is about to be overwritten, if the record of some action will need that version."""
        users = (*self._actions, *tuple(self.recorder.unhashed))
        if any(user.after.get(path) == stamp or user.read_stamp(path) for user in users):
            self.recorder.digests.version(path, stamp)

    def _log_plan(self, run: Run) -> None:
        if is_new := not run.logged:
            run.logged, run.learned = True, 0
            self.recorder.plan(run)
        if run.plan and (is_new or run.plan.count_learned() != run.learned):
            use = run.plan.use(run.parent.id if run.parent else None, since=run.learned)
            run.learned = run.plan.count_learned()
            self.recorder.use(replace(use, compiles_only=run.has_only_compiler_launcher))
        elif not run.plan and run.problem:
            self.gap(f"the plan could not be read: {run.problem}")
