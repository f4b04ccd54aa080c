"""Hashes files and writes the log, in a thread of its own, so that neither is on the build's critical path."""

import os
import queue
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable
from typing import BinaryIO

from launcher.live.actions.action import LiveAction, Run
from launcher.live.record.action_record import Records
from launcher.live.record.ended import ended
from launcher.live.record.toolchain_facts import Evidence
from launcher.log.history.log_dir import new_log
from launcher.log.records import Header, PlanUse
from launcher.log.roots import BUILD, Roots
from launcher.log.secrets import Secrets, secrets_of_cmake
from launcher.log.writer import LogWriter

_FLUSH_SECONDS = 1.0  # a frame costs some 300 bytes, and a killed coordinator loses the unfinished one
_MAX_BACKLOG = 500  # actions, each with its notes; past it the build waits
# The two threads share one interpreter lock, and each change of hands costs more than a small action's record. So
# while a build tool's actions end in quick succession, they are recorded in batches.
_QUICK_SECONDS, _BATCH_SECONDS = 0.03, 0.25

Task = Callable[[LogWriter], None]


class Recorder:
    def __init__(self, records: Records) -> None:
        self._records = records
        self._tasks: queue.SimpleQueue[tuple[Task | None, Callable[[], None] | None]] = queue.SimpleQueue()
        self._thread: threading.Thread | None = None
        self._hurry = threading.Event()
        self._last_end = 0.0
        self._batches = False
        self.answering = threading.Lock()  # held by the other thread while launchers wait for it
        self.unhashed: deque[LiveAction] = deque()  # ended actions whose inputs must not be overwritten yet
        self.problem: str | None = None
        self.path: str | None = None

    def open(self, state: str, header: Header) -> None:
        self.path, file = new_log(state)
        writer = LogWriter(file, header, Secrets({**secrets_of_cmake(header.roots[BUILD]), **os.environ}))
        self._evidence = Evidence(Roots(header.roots, header.aliases), state)
        self._thread = threading.Thread(target=self._work, args=(writer, file), daemon=True)
        self._thread.start()

    def action(self, action: LiveAction) -> None:
        if self._thread:
            while len(self.unhashed) >= _MAX_BACKLOG:
                self._hurry.set()
                time.sleep(0.02)
            self._batches = action.run is not None and action.end - self._last_end < _QUICK_SECONDS
            self._last_end = action.end
            self.unhashed.append(action)
            self.submit(lambda writer: self._write_action(writer, action))

    def plan(self, run: Run) -> None:
        """Log a run's plan, if it has one."""
        plan, invocation = run.plan, run.invocation

        def write(writer: LogWriter) -> None:
            writer.secrets.learn(invocation.env)
            writer.secrets.learn(dict(word.split("=", 1) for word in invocation.argv if "=" in word))
            if plan:
                writer.secrets.learn(getattr(plan, "secrets", {}))
                writer.plan(plan.frame())

        self.submit(write)

    def use(self, use: PlanUse) -> None:
        self.submit(lambda writer: writer.use(use))

    def gap(self, text: str) -> None:
        self.submit(lambda writer: writer.gap(text))

    def submit(self, task: Task) -> None:
        if self._thread:
            self._tasks.put((task, None))

    def flush(self, then: Callable[[], None]) -> None:
        if self._thread:
            self.submit(self._evidence.settle)
            self._tasks.put((LogWriter.flush, then))
            self._hurry.set()
        else:
            then()

    def close(self) -> None:
        if self._thread:
            self.submit(self._evidence.settle)
            self._tasks.put((None, None))
            self._hurry.set()
            self._thread.join()

    def _write_action(self, writer: LogWriter, action: LiveAction) -> None:
        try:
            for launch in action.launches:
                writer.secrets.learn(launch.start.env)
            writer.action(record := self._records.of(ended(action)))
        finally:
            self.unhashed.popleft()
            action.forget_files()
        self._evidence.note(record, writer)

    def _work(self, writer: LogWriter, file: BinaryIO) -> None:
        due: float | None = None
        while True:
            if self._batches and self._tasks.empty():
                self._batches = False
                self._hurry.wait(_BATCH_SECONDS)
                self._hurry.clear()
            try:
                task, then = self._tasks.get(timeout=due and max(due - time.monotonic(), 0))
            except queue.Empty:
                task, then = LogWriter.flush, None
            if not self._hurry.is_set() and self.answering.acquire(timeout=_QUICK_SECONDS):
                self.answering.release()
            self._attempt(task or LogWriter.close, writer)
            if task is None:
                self._attempt(lambda _: file.close(), writer)
                return
            if then:
                then()
            if task is LogWriter.flush:
                due = None
            elif due is None:
                due = time.monotonic() + _FLUSH_SECONDS
            elif due < time.monotonic():
                self._attempt(LogWriter.flush, writer)
                due = None

    def _attempt(self, task: Task, writer: LogWriter) -> None:
        try:
            task(writer)
        except OSError as error:
            self.problem = self.problem or f"the log cannot be written ({error.strerror})"
        except Exception:
            self.problem = self.problem or "an action could not be recorded, through a bug in inkdry"
            self._attempt_gap(writer, traceback.format_exc())

    def _attempt_gap(self, writer: LogWriter, details: str) -> None:
        self._attempt(lambda _: writer.gap(f"a record was lost to a bug in inkdry: {details}"), writer)
