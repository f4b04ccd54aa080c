"""Starts processes, each in a group of its own, and ends them all when the replay is interrupted."""

import ctypes
import os
import signal
import socket
import subprocess
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import NamedTuple

from launcher.replay.confine.thread import ConfinedThread
from launcher.syscalls import memfd_create

_ADDR_NO_RANDOMIZE, _QUERY = 0x0040000, 0xFFFFFFFF
_libc = ctypes.CDLL(None)


class Streams(NamedTuple):
    """The descriptors of standard input, output and error."""

    stdin: int
    stdout: int
    stderr: int


class ProcessSpec(NamedTuple):
    argv: list[str]
    env: dict[str, str]
    cwd: str = "/"
    umask: int = 0o022
    fixed_addresses: bool = False
    sandbox: tuple[str, ...] = ()  # bubblewrap and its arguments
    timeout: float | None = None

    def check(self) -> None:
        """Refuse a null byte, which in a foreign log's word would split it on its way into the sandbox."""
        if "\0" in "".join([*self.argv, *self.env, *self.env.values(), self.cwd, *self.sandbox]):
            raise ValueError("embedded null byte")

    @contextmanager
    def outermost(self) -> Iterator[tuple["ProcessSpec", list[int]]]:
        """Yield the process to start, which is bubblewrap if there is a sandbox, and the descriptors to pass it.

        Bubblewrap starts outside the sandbox, so the recorded environment must not be its own. It reads that from a
        descriptor, where other users cannot see it.
        """
        if not self.sandbox:
            yield self, []
            return
        program, *options = self.sandbox
        settings = [word for name, value in self.env.items() for word in ("--setenv", name, value)]
        with in_memory(os.fsencode("\0".join([*options, "--chdir", self.cwd, *settings, ""]))) as words:
            argv = [program, "--args", str(words), "--", *self.argv]
            yield self._replace(argv=argv, env={}, cwd="/", sandbox=()), [words]


@contextmanager
def in_memory(content: bytes) -> Iterator[int]:
    with open(memfd_create("inkdry"), "w+b") as file:
        file.write(content)
        file.seek(0)
        yield file.fileno()


def fix_addresses(fixed: bool) -> bool:
    """Turn address randomization off or on for what this thread starts. False where that is forbidden, as in Docker."""
    present = _libc.personality(ctypes.c_ulong(_QUERY))
    wanted = present | _ADDR_NO_RANDOMIZE if fixed else present & ~_ADDR_NO_RANDOMIZE
    return bool(present != -1 and (wanted == present or _libc.personality(ctypes.c_ulong(wanted)) != -1))


Popen = subprocess.Popen[bytes]


class Interrupted(Exception):
    pass


class Processes:
    """The processes of one worker. They are started from `confined`, if there is one."""

    def __init__(self, confined: ConfinedThread | None = None) -> None:
        self._confined = confined
        self._running: set[int] = set()
        self._stopped = False

    def run(self, spec: ProcessSpec, streams: Streams) -> int:
        """Run a command, and return its status as a shell gives it. Raises TimeoutError."""
        process = self.start(spec, streams)
        try:
            with time_limit(process, spec.timeout):
                os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        finally:
            status = self.end(process)
        return status

    def start(self, spec: ProcessSpec, streams: Streams) -> Popen:
        start = partial(self._start, spec, streams)
        return self._confined.call(start) if self._confined else start()

    def _start(self, spec: ProcessSpec, streams: Streams) -> Popen:
        fix_addresses(spec.fixed_addresses)
        with spec.outermost() as (outer, descriptors):
            # Not plumbum: it can only add to the replayer's environment, and would resolve argv[0] on the wrong PATH.
            process = subprocess.Popen(
                outer.argv,
                env=outer.env,
                cwd=outer.cwd,
                umask=outer.umask,
                stdin=streams.stdin,
                stdout=streams.stdout,
                stderr=streams.stderr,
                pass_fds=descriptors,
                start_new_session=True,
            )
        self._running.add(process.pid)
        if self._stopped:
            _kill(process.pid)
        return process

    def end(self, process: Popen) -> int:
        """Kill a process's group, and only then reap it, so that the id cannot have been reused."""
        self._running.discard(process.pid)
        _kill(process.pid)
        status = process.wait()
        if self._stopped:
            raise Interrupted
        return 128 - status if status < 0 else status

    def stop(self) -> None:
        self._stopped = True
        for group in list(self._running):
            _kill(group)


class ServerProcess:
    """A process that serves one thread for many commands, over a socket that is its standard input and output."""

    def __init__(self, processes: Processes, spec: ProcessSpec, stderr: int) -> None:
        self._processes = processes
        self._socket, theirs = socket.socketpair()
        with theirs:
            self.process = processes.start(spec, Streams(theirs.fileno(), theirs.fileno(), stderr))

    def ask(self, request: bytes, descriptors: Sequence[int] = ()) -> bytes:
        """Send a request, and return the short answer, which is empty if the server has ended."""
        with suppress(ConnectionError):
            if descriptors:
                socket.send_fds(self._socket, [request], descriptors)
            else:
                self._socket.sendall(request)
            return self._socket.recv(64)
        return b""

    def end(self) -> int:
        self._socket.close()
        return self._processes.end(self.process)


@contextmanager
def time_limit(process: Popen, seconds: float | None) -> Iterator[None]:
    """Kill a process that is waited for too long, and raise TimeoutError."""
    expired = threading.Event()

    def expire() -> None:
        expired.set()
        _kill(process.pid)

    timer = threading.Timer(seconds or 0, expire)
    if seconds:
        timer.start()
    try:
        yield
    finally:
        timer.cancel()
    if expired.is_set():
        raise TimeoutError(f"it did not end within {seconds:.0f} s")


def _kill(group: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGKILL)
