"""Starts commands, directly or under the tracer, and ends them all when the replay is interrupted."""

import marshal
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from typing import IO

from launcher.replay import kernel

_TRACER = os.path.join(os.path.dirname(__file__), "tracer.py")


@dataclass
class Launch:
    argv: Sequence[str]
    env: dict[str, str]
    cwd: str = "/"
    umask: int = 0o022
    fixed_addresses: bool = False
    sandbox: Sequence[str] = ()  # bubblewrap and its arguments
    tracing: dict[str, int] = field(default_factory=dict)
    timeout: float | None = None


class Interrupted(Exception):
    pass


class Processes:
    def __init__(self) -> None:
        self._running: set[int] = set()
        self._stopped = False

    def run(self, launch: Launch, stdin: IO[bytes] | None, stdout: IO[bytes], stderr: IO[bytes]) -> int:
        """The status as a shell gives it. Raises TimeoutError."""
        with ExitStack() as stack:
            argv, env, descriptors = _wrapped(launch, stack)
            kernel.fix_addresses(launch.fixed_addresses)
            # Not plumbum: it can only add to the replayer's environment, and would resolve argv[0] on the wrong PATH.
            process = subprocess.Popen(
                argv,
                env=env,
                cwd="/" if launch.sandbox else launch.cwd,
                umask=launch.umask,
                stdin=stdin or subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                pass_fds=descriptors,
                start_new_session=True,
            )
        status = self._wait(process, launch.timeout)
        return 128 - status if status < 0 else status

    def stop(self) -> None:
        self._stopped = True
        for group in list(self._running):
            _kill(group)

    def _wait(self, process: "subprocess.Popen[bytes]", timeout: float | None) -> int:
        """The process is reaped only once its group has been killed, so that the id is still its own."""
        self._running.add(process.pid)
        timer = threading.Timer(timeout or 0, _kill, [process.pid])
        if timeout:
            timer.start()
        if not self._stopped:
            os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        expired = timer.finished.is_set()
        timer.cancel()
        self._running.discard(process.pid)
        _kill(process.pid)
        status = process.wait()
        if self._stopped:
            raise Interrupted
        if expired:
            raise TimeoutError(f"it did not end within {timeout:.0f} s")
        return status


def _wrapped(launch: Launch, stack: ExitStack) -> tuple[list[str], dict[str, str], list[int]]:
    """Bubblewrap and the tracer run outside the sandbox, so the recorded environment must not be theirs. They read it
    from a descriptor, where other users cannot see it."""
    argv, env, descriptors = list(launch.argv), launch.env, []
    if launch.sandbox:
        settings = [word for name, value in env.items() for word in ("--setenv", name, value)]
        if any("\0" in word for word in (*settings, *launch.sandbox)):
            raise ValueError("embedded null byte")
        words = b"".join(os.fsencode(word) + b"\0" for word in (*launch.sandbox[1:], *settings))
        descriptors.append(stack.enter_context(_in_memory(words)))
        argv, env = [launch.sandbox[0], "--args", str(descriptors[-1]), "--", *argv], {}
    if launch.tracing:
        descriptors.append(stack.enter_context(_in_memory(marshal.dumps((argv, env, launch.tracing)))))
        argv, env = [sys.executable, "-I", "-S", "-X", "utf8", _TRACER, str(descriptors[-1])], {}
    return argv, env, descriptors


@contextmanager
def _in_memory(content: bytes) -> Iterator[int]:
    with open(os.memfd_create("inkdry"), "w+b") as file:
        file.write(content)
        file.seek(0)
        yield file.fileno()


def _kill(group: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGKILL)
