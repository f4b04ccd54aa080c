"""Holds what one thread reuses between commands: its sandbox, its tracer and its streams."""

import os
import resource
import tempfile
from contextlib import suppress

from launcher.log.roots import Roots
from launcher.replay.confine.thread import ConfinedThread
from launcher.replay.execute.processes import Interrupted, Processes
from launcher.replay.execute.reused_sandbox import ReusedSandbox
from launcher.replay.tree.layout import Layout
from launcher.replay.tree.remove import remove_tree
from launcher.replay.vary.ptrace.client import Tracer

_PRINTED_BYTES = 4000
_DESCRIPTORS = 24  # that one worker may have open at once


def raise_open_file_limit(workers: int) -> None:
    """Raise the limit on open files, since 1,024 is too low for a machine with hundreds of cores."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _DESCRIPTORS * (workers + 1))), hard))


class Worker:
    def __init__(self, confined: ConfinedThread | None, scratch: str, roots: Roots) -> None:
        self.confined = confined
        self.processes = processes = Processes(confined)
        self._directory = tempfile.mkdtemp(prefix="worker-", dir=scratch)
        self.devnull = os.open(os.devnull, os.O_RDONLY)
        self.printed = os.open(f"{self._directory}/printed", os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)
        self.reused = ReusedSandbox(processes, Layout(roots, f"{self._directory}/tree", True), self.printed)
        self.tracer = Tracer(processes)

    def take_printed(self) -> str:
        """The end of what commands have printed since the last time."""
        if not (size := os.fstat(self.printed).st_size):
            return ""
        end = os.pread(self.printed, _PRINTED_BYTES, max(0, size - _PRINTED_BYTES))
        os.ftruncate(self.printed, 0)
        return os.fsdecode(end)

    def close(self) -> None:
        for helper in (self.reused, self.tracer):
            with suppress(Interrupted):
                helper.close()
        self.processes.stop()
        if self.confined:
            self.confined.close()
        os.close(self.devnull)
        os.close(self.printed)
        remove_tree(self._directory)
