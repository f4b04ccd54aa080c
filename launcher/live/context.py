"""The parts that serve one build, put together."""

import os
import socket
from collections.abc import Callable

from launcher.abi import settings as abi
from launcher.errors import UserError
from launcher.live.actions import procfs
from launcher.live.actions.action import Launch, LiveAction
from launcher.live.actions.job_monitor import Jobs
from launcher.live.actions.tool_runs import Runs
from launcher.live.early.runs import EarlyRuns
from launcher.live.guard.decide import Guard
from launcher.live.guard.failed_writes import Journal
from launcher.live.guard.messages import Explainer
from launcher.live.guard.obstacles import Obstacles
from launcher.live.ipc.protocol import Connection
from launcher.live.ipc.wet_table import Table
from launcher.live.record.recorder import Recorder
from launcher.live.state_dir import State, shared_globs
from launcher.log.roots import BUILD, SOURCE
from launcher.normalize.command import Normalizer
from launcher.normalize.recorded_variables import without_secrets
from launcher.normalize.user_roots import with_user_roots
from launcher.plan.load import roots_of
from launcher.tools.shared_files import Sharing


class Build:
    def __init__(
        self,
        address: str,
        directory: str,
        top: int,
        later: Callable[[Callable[[], None]], None],
        connect: Callable[[socket.socket], Connection],
    ) -> None:
        self.address, self.top = address, top
        self.caller = procfs.environment_of(top) or None
        self.misuse: str | None = None  # a setting that every command is refused for
        self.roots = roots_of(_as_spelled(directory))
        try:
            self.roots = with_user_roots(self.roots, os.environ)
            abi.table(os.environ.get(abi.VARIABLE, ""))
        except UserError as error:
            self.misuse = str(error)
        self._shared = shared_globs(self.roots, os.environ)
        sharing = Sharing(self._shared)

        self.actions: dict[str, LiveAction] = {}  # those that have not ended, by token
        self.state = State(self.roots, address, self.caller or os.environ)
        self.table = Table({self.roots.directories[name].rstrip("/") or "/" for name in (SOURCE, BUILD)})
        self.runs = Runs(self.roots, self.table, self.state.plan_cache, later)
        self.early = EarlyRuns(address, self.actions.values(), connect)
        self.jobs = Jobs(self.actions.values())
        self.journal = Journal(self.roots)
        self.obstacles = self.world = Obstacles(self.roots, sharing, self.table, self.runs, self.jobs, self.journal)
        self.guard = Guard(self.obstacles)
        self.recorder = Recorder(self.roots, self.obstacles.new_directories)
        self.digests = self.recorder.digests
        self.normalizer = Normalizer(self.roots)
        self.explainer = Explainer(self.roots)
        self._said: set[str] = set()

    @property
    def problem(self) -> str | None:
        """Why this build's actions are not being recorded."""
        return self.state.problem or self.journal.problem or self.recorder.problem

    def open_state(self) -> None:
        if not self.state.is_open:
            argv = without_secrets(procfs.argv_of(self.top), self.caller or {})
            self.state.open(self.journal, self.recorder, tuple(argv), self._shared)
            for path in [*self.journal.written_elsewhere(), *self.journal.failures]:
                self.table.mark(path)
            if os.path.exists(f"{self.address}.warned"):  # left by a launcher
                self.gap("a coordinator was lost, and with it the actions that were running")

    def is_first(self, topic: str) -> bool:
        """True once a build for each topic."""
        first = topic not in self._said
        self._said.add(topic)
        return first

    def warn_unchecked(self, launch: Launch, reason: str) -> None:
        if self.is_first("unchecked"):
            launch.connection.send("P", f"inkdry: warning: {reason}, so commands run unchecked; see `inkdry doctor`")

    def gap(self, text: str) -> None:
        if self.is_first(text):
            self.open_state()
            self.recorder.gap(text)


def _as_spelled(directory: str) -> str:
    """The caller's own spelling, through symlinks, is the one that compilers write into objects."""
    spelled = os.environ.get("PWD", "")
    return spelled if spelled.startswith("/") and os.path.realpath(spelled) == directory else directory
