"""Has files examined for their facts, where that delays no build.

A thread talks to a niced child, which may starve: once somebody waits for the log, a child that is behind gives way to
one that is not. A short build is not worth a second interpreter's start, so its files are examined here, at its end.
"""

import os
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar

import msgspec

from launcher.abi.facts import Fact, Request

_NICENESS = 10
_SHORT_BUILD_SECONDS = 5.0
_BATCH_SECONDS = 0.5
_PATIENCE_SECONDS = 0.2  # with the niced child
_LONGEST_SECONDS = 25  # a reader of the log waits for 30

Argument = TypeVar("Argument")


class Gatherer:
    def __init__(self, cache: str) -> None:
        self.answers: deque[dict[str, Fact]] = deque()
        # Now, and from here on by descriptor: once the build has returned, its directory may be being removed.
        self._descriptors: tuple[int, ...] = ()
        self._cache = os.devnull
        with suppress(OSError):
            self._descriptors = (os.open(cache, os.O_RDONLY | os.O_CREAT, 0o666),)
            self._cache = f"/proc/self/fd/{self._descriptors[0]}"
        self._began = time.monotonic()
        self._requests: deque[Request] = deque()
        self._hurry = threading.Event()
        self._finishing = False
        self._thread: threading.Thread | None = None
        self._child: subprocess.Popen[bytes] | None = None

    def ask(self, request: Request, at_once: bool) -> None:
        self._requests.append(request)
        if at_once:
            self._hurry.set()
        if not self._thread and time.monotonic() - self._began > _SHORT_BUILD_SECONDS:
            self._start(_NICENESS)

    def finish(self) -> None:
        self._finishing = True
        if self._child:
            self._stop(_PATIENCE_SECONDS)
            if self._requests:
                self._start(0)
                self._stop(_LONGEST_SECONDS)
        elif self._requests:
            _in_thread(self._examine_here, _joined(self._requests)).join(_LONGEST_SECONDS)
        self._requests.clear()
        self._finishing = False

    def _examine_here(self, request: Request) -> None:
        from launcher.abi.collect import Cache, answer

        self.answers.append(answer(request, Cache(self._cache)))

    def _start(self, niceness: int) -> None:
        argv = (sys.executable, "-I", "-m", "launcher.abi.collect", self._cache, str(niceness))
        with suppress(OSError):
            pipe = subprocess.PIPE
            self._child = subprocess.Popen(
                argv, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, cwd="/", pass_fds=self._descriptors
            )
            self._thread = _in_thread(self._converse, self._child)

    def _stop(self, seconds: float) -> None:
        if self._thread and self._child:
            self._hurry.set()
            self._thread.join(seconds)
            self._child.kill()
            self._thread.join()
            self._child.wait()
        self._thread = self._child = None

    def _converse(self, child: "subprocess.Popen[bytes]") -> None:
        """A request stays in the queue until it has its answer."""
        assert child.stdin and child.stdout
        with suppress(OSError, msgspec.DecodeError), child.stdin, child.stdout:
            while not self._finishing or self._requests:
                if batch := self._requests.copy():
                    child.stdin.write(msgspec.json.encode(_joined(batch)) + b"\n")
                    child.stdin.flush()
                    self.answers.append(msgspec.json.decode(child.stdout.readline(), type=dict[str, Fact]))
                    for _ in batch:
                        self._requests.popleft()
                if not self._finishing and self._hurry.wait(_BATCH_SECONDS):
                    self._hurry.clear()


def _in_thread(work: Callable[[Argument], None], argument: Argument) -> threading.Thread:
    (thread := threading.Thread(target=work, args=(argument,), daemon=True)).start()
    return thread


def _joined(batch: Sequence[Request]) -> Request:
    subjects = [subject for request in batch for subject in request.subjects]
    failed = [inputs for request in batch for inputs in request.failed_links]
    return Request(batch[0].extra_settings, subjects, failed)
