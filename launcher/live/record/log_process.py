"""Makes the records of ended actions and writes the log. It runs in the coordinator's child process."""

import gc
import os
import time
import traceback
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from launcher.incremental.watch_list import WatchListWriter
from launcher.live.ipc.access_buffer import Stamp
from launcher.live.record.action_record import RecordBuilder
from launcher.live.record.channel import Channel
from launcher.live.record.ended import EndedAction
from launcher.live.record.hashing import LateDigests, Secured
from launcher.live.record.toolchain_facts import ToolchainFacts
from launcher.log.records import Header, Plan, PlanUse
from launcher.log.roots import BUILD, Roots
from launcher.log.secrets import Secrets, secrets_of_cmake
from launcher.log.writer import LogWriter
from launcher.tools.shared_files import SharedFiles

_NAME = b"inkdry-recorder"
_FLUSH_SECONDS = 1.0  # a frame costs some 300 bytes


def serve(channel: Channel) -> None:
    """Each batch is answered with why the log cannot be written, or None."""
    _rename()
    gc.freeze()
    gc.set_threshold(20_000, 20, 100)
    gc.enable()
    log = LogProcess(channel)
    flush_time: float | None = None
    with suppress(OSError, EOFError):
        while True:
            if channel.has_message(flush_time and max(flush_time - time.monotonic(), 0)):
                for call in channel.receive():
                    log.attempt(*call)
                log.attempt("end_batch")
                channel.send(log.problem)
                flush_time = flush_time or time.monotonic() + _FLUSH_SECONDS
            if flush_time and flush_time <= time.monotonic():
                log.attempt("end_frame")
                flush_time = None
    log.attempt("end_frame")


class LogProcess:
    """The coordinator's `Recorder` calls its methods by name, `open` first."""

    def __init__(self, channel: Channel) -> None:
        self.problem: str | None = None
        self._channel = channel
        self._new_directories: set[str] = set()
        self._is_open = False

    def attempt(self, method: str, *arguments: Any) -> None:
        try:
            if self._is_open or method == "open":
                getattr(self, method)(*arguments)
        except OSError as error:
            self.problem = self.problem or f"the log cannot be written ({error.strerror})"
        except Exception:
            self.problem = self.problem or "an action could not be recorded, through a bug in inkdry"
            if method != "gap":
                self.attempt("gap", f"a record was lost to a bug in inkdry: {traceback.format_exc()}")

    def open(self, state: str, path: str, header: Header, digest_cache: str) -> None:
        roots = Roots(header.roots, header.aliases)
        self._sharing = SharedFiles(header.shared)
        self._digests = LateDigests(roots, self._ask_for_digests, digest_cache)
        self._records = RecordBuilder(roots, self._sharing, self._digests, self._new_directories)
        self._evidence = ToolchainFacts(roots, state)
        self._secrets = Secrets({**secrets_of_cmake(header.roots[BUILD]), **os.environ})
        self._writer = LogWriter(open(path, "r+b"), header, self._secrets)  # noqa: SIM115
        self._watch = WatchListWriter(state, header)
        self._is_open = True

    def add_new_directories(self, paths: Iterable[str]) -> None:
        self._new_directories.update(paths)

    def learn_secrets(self, variables: Mapping[str, str]) -> None:
        self._secrets.learn(variables)

    def add_digests(self, secured: Secured, kept: dict[tuple[str, Stamp], int]) -> None:
        """`kept` has the coordinator's descriptors of files that it has not hashed."""
        self._digests.learn(secured)
        for (path, stamp), descriptor in kept.items():
            if path not in self._sharing:
                self._digests.version(path, stamp, through=f"/proc/{os.getppid()}/fd/{descriptor}")

    def action(self, action: EndedAction) -> None:
        for command in action.commands:
            self._secrets.learn(command.env)
        self._writer.action(record := self._records.of(action))
        self._watch.note(record, action.rule)
        self._evidence.note(record)

    def plan(self, frame: bytes) -> None:
        self._writer.plan(frame)

    def excerpt(self, plan: Plan, uses: list[PlanUse]) -> None:
        self._writer.excerpt(plan, uses)

    def use(self, use: PlanUse) -> None:
        self._writer.use(use)

    def gap(self, text: str) -> None:
        self._writer.gap(text)

    def end_batch(self) -> None:
        self._evidence.catch_up(self._writer)

    def end_frame(self) -> None:
        self._writer.flush()

    def flush(self) -> None:
        self._evidence.settle(self._writer)
        self._writer.flush()

    def close(self) -> None:
        self._watch.close()
        self._evidence.settle(self._writer)
        self._writer.close()

    def _ask_for_digests(self) -> Any:
        with suppress(OSError, EOFError):
            self._channel.send("digests?")
            return self._channel.receive()
        return {}


def _rename() -> None:
    """Overwrite the command line, so that `ps` does not show two coordinators."""
    with suppress(OSError), open("/proc/self/stat", "rb") as status, open("/proc/self/mem", "wb") as memory:
        start, end = map(int, status.read().rpartition(b")")[2].split()[45:47])
        memory.seek(start)
        memory.write(_NAME.ljust(end - start, b"\0")[: end - start])
    with suppress(OSError), open("/proc/self/comm", "wb") as name:
        name.write(_NAME)
