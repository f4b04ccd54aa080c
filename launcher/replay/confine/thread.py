"""A thread that is confined for good, and from which commands are started so that they inherit its limits."""

import struct
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from launcher.replay.confine import landlock, seccomp
from launcher.replay.confine.supervisor import FILE_CHANGES, Supervisor

Value = TypeVar("Value")

_CAPABILITIES_VERSION = 0x20080522
_FILE_CAPABILITIES = 0x1F  # all that root keeps: to read any file, and to own any in the scratch directory


class CannotConfine(Exception):
    """Commands cannot be confined here. The message says what this machine lacks."""


class ConfinedThread:
    """Runs functions in a confined thread. With `sandboxed`, they must start commands under bubblewrap."""

    def __init__(self, scratch: str, sandboxed: bool) -> None:
        if not seccomp.ARCH:
            raise CannotConfine("inkdry does not know this processor's system calls")
        if not sandboxed and landlock.version() < landlock.MOVES_FILES:
            raise CannotConfine("neither bubblewrap nor Landlock (from Linux 5.19) works here")
        self._thread = ThreadPoolExecutor(1)
        try:
            listener = self.call(lambda: _confine(scratch, sandboxed))
        except OSError as error:
            self._thread.shutdown()
            raise CannotConfine(f"the kernel refuses seccomp or Landlock: {error.strerror}") from error
        self._supervisor = None if listener is None else Supervisor(listener, scratch, sandboxed)
        # Whether every refusal is noted. Those of Landlock are not, nor those of a filter with no supervisor.
        self.notes_all = sandboxed and listener is not None

    def call(self, function: Callable[[], Value]) -> Value:
        return self._thread.submit(function).result()

    def begin(self, tree: str) -> None:
        """Start noting the blocked attempts of an action that runs in this tree."""
        if self._supervisor:
            self._supervisor.tree, self._supervisor.blocked = tree, []

    @property
    def blocked(self) -> str | None:
        """The first thing that the action tried and was not allowed to do."""
        return next(iter(self._supervisor.blocked), None) if self._supervisor else None

    def close(self) -> None:
        if self._supervisor:
            self._supervisor.close()
        self._thread.shutdown()


def _confine(scratch: str, sandboxed: bool) -> int | None:
    if sandboxed:
        return seccomp.confine_thread(True, ["connect"])
    signals = [] if landlock.version() >= landlock.SCOPES_SIGNALS else ["kill"]
    listener = seccomp.confine_thread(False, ["connect", *FILE_CHANGES, *signals])
    landlock.restrict(scratch)
    _drop_capabilities()
    return listener


def _drop_capabilities() -> None:
    """Drop root's powers, with which a command could set the clock, load a module or mount over a directory."""
    with open("/proc/thread-self/status") as status:
        kept = next(int(line.split()[1], 16) for line in status if line.startswith("CapPrm:")) & _FILE_CAPABILITIES
    header, sets = struct.pack("Ii", _CAPABILITIES_VERSION, 0), struct.pack("6I", kept, kept, 0, 0, 0, 0)
    seccomp.syscall(seccomp.NUMBERS["capset"], header, sets)
