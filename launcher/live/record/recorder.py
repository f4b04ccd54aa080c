"""Feeds ended actions, in batches, to a child process that hashes their files and writes the log.

In a thread, that work would share the interpreter's lock with the answers that jobs wait for. The thread here only
sends a batch and waits for its receipt.
"""

import fcntl
import gc
import os
import socket
import threading
import time
from collections import deque
from collections.abc import Callable, Set
from contextlib import ExitStack, suppress
from typing import Any

from launcher.live.actions.action import LiveAction, Run
from launcher.live.record.channel import Channel
from launcher.live.record.ended import ended
from launcher.live.record.hashing import EarlyDigests
from launcher.live.record.plan_excerpt import PlanLogger
from launcher.log.history.log_dir import new_log
from launcher.log.history.state_location import private
from launcher.log.records import Header, PlanUse
from launcher.log.roots import Roots

_LONG_BUILD = 200  # actions
_BATCH_SECONDS = 0.5  # each batch finds the processor's caches cold
_BATCH_BYTES = 4 << 20  # of notes
_MAX_BACKLOG_BYTES = 64 << 20  # only past this does the build wait for its record
# A short build may return before the child has opened these. They are created and locked here, so that the child adds
# nothing to a directory that is being removed, and the next build waits for the list of used files.
_CHILDS_FILES = ("evidence", "watch")


class Recorder:
    """Make it before any thread, since it forks."""

    def __init__(self, roots: Roots, new_directories: Set[str], digest_cache: str) -> None:
        self.digests = EarlyDigests(roots)
        self.unhashed: deque[LiveAction] = deque()  # ended actions whose inputs must not be overwritten yet
        self.problem: str | None = None
        self.path: str | None = None
        self._roots, self._new_directories, self._digest_cache = roots, new_directories, digest_cache
        self._sent_directories: set[str] = set()
        self._channel = _fork_child()
        self._queue: deque[LiveAction | tuple[Any, ...] | Callable[[], None]] = deque()
        self._count = self._queued_bytes = self._recorded_bytes = 0
        self._has_work, self._hurry = threading.Event(), threading.Event()
        self._files = ExitStack()
        self._plans: PlanLogger | None = None

    def open(self, state: str, header: Header) -> None:
        # This process holds the lock, so that the log reads as cut from the moment that it dies.
        self.path, log = new_log(state)
        self._files.enter_context(log)
        for name in _CHILDS_FILES:
            with suppress(OSError):
                file = self._files.enter_context(open(os.path.join(state, name), "ab", opener=private))  # noqa: SIM115
                fcntl.flock(file, fcntl.LOCK_SH)
        self._plans = PlanLogger(self._call, self.path, self._roots)
        self._call("open", state, self.path, header, self._digest_cache)
        threading.Thread(target=self._feed, daemon=True).start()

    def action(self, action: LiveAction) -> None:
        if self._plans:
            while self._queued_bytes - self._recorded_bytes > _MAX_BACKLOG_BYTES:
                self._hurry.set()
                time.sleep(0.02)
            self._plans.action(action)
            self._queued_bytes += _size(action)
            self.unhashed.append(action)
            self._put(action)
            if self.digests.is_filling_up:
                self._hurry.set()
            self._count += 1
            if self._count == _LONG_BUILD:
                self._put(_release_memory)

    def plan(self, run: Run) -> None:
        """Log a run's plan, if it has one."""
        if self._plans:
            self._call("learn_secrets", run.invocation.env)
            self._call("learn_secrets", dict(word.split("=", 1) for word in run.invocation.argv if "=" in word))
            if run.plan:
                self._call("learn_secrets", dict(run.plan.secrets))
                self._plans.plan(run.plan)

    def use(self, use: PlanUse) -> None:
        if self._plans:
            self._plans.use(use)

    def gap(self, text: str) -> None:
        if self._plans:
            self._call("gap", text)

    def flush(self, then: Callable[[], None]) -> None:
        """Have all that has ended written, and then call a function from another thread."""
        if not self._plans:
            return then()
        self._plans.write_whole()
        return self._finish("flush", then)

    def close(self) -> None:
        if self._plans:
            self._plans.close()
            self._finish("close", (closed := threading.Event()).set)
            closed.wait()
            self._files.close()

    def _call(self, method: str, *arguments: Any) -> None:
        """Have the child call a method of its `LogProcess`."""
        self._put((method, *arguments))

    def _finish(self, method: str, then: Callable[[], None]) -> None:
        self._call(method)
        self._put(then)
        self._hurry.set()

    def _put(self, entry: LiveAction | tuple[Any, ...] | Callable[[], None]) -> None:
        self._queue.append(entry)
        if not self._has_work.is_set():
            self._has_work.set()

    def _feed(self) -> None:
        while self._has_work.wait():
            self._has_work.clear()
            self._hurry.clear()
            while self._queue:
                self._send_batch()
            self._hurry.wait(_BATCH_SECONDS)

    def _send_batch(self) -> None:
        batch, size = [], 0
        while self._queue and size < _BATCH_BYTES:
            batch.append(entry := self._queue.popleft())
            size += _size(entry) if isinstance(entry, LiveAction) else 0
        try:
            self._exchange([entry for entry in batch if not callable(entry)])
        except Exception:  # the build goes on, and its log has no end
            self.problem = self.problem or "the process that writes the log was lost"
            self._channel.close()
        self._recorded_bytes += size
        for entry in batch:
            if isinstance(entry, LiveAction):
                self.unhashed.popleft().forget_files()
            elif callable(entry):
                entry()

    def _exchange(self, batch: list[LiveAction | tuple[Any, ...]]) -> None:
        calls = [("action", ended(entry)) if isinstance(entry, LiveAction) else entry for entry in batch]
        first = next((place for place, call in enumerate(calls) if call[0] == "action"), len(calls))
        if len(self._new_directories) > len(self._sent_directories):
            self._sent_directories |= (new := set(self._new_directories) - self._sent_directories)
            calls.insert(first, ("add_new_directories", new))
        with self.digests.take_kept() as kept:
            calls.insert(first, ("add_digests", self.digests.take_found(), kept))
            self._channel.send(calls)
            while (receipt := self._channel.receive()) == "digests?":
                self._channel.send(self.digests.take_found())
        self.problem = self.problem or receipt


def _size(action: LiveAction) -> int:
    return sum(launch.notes.size + 10_000 for launch in action.launches)


def _release_memory() -> None:
    """Give back what reading a large plan took, which is ten times what the plan needs afterwards."""
    import ctypes  # a short build does without

    gc.collect()
    with suppress(AttributeError):  # only glibc has it
        ctypes.CDLL(None).malloc_trim(0)


def _fork_child() -> Channel:
    ours, theirs = socket.socketpair()
    with theirs, suppress(OSError):  # with no child, the first batch finds the socket closed
        if not os.fork():
            try:
                os.closerange(3, theirs.fileno())
                os.closerange(theirs.fileno() + 1, max(map(int, os.listdir("/proc/self/fd"))) + 1)
                from launcher.live.record.log_process import serve  # the first job need not wait for these imports

                serve(Channel(theirs))
            finally:
                os._exit(0)
    return Channel(ours)
