"""Which files a failed or killed action left behind, kept so that it outlives a killed build.

Each coordinator appends to a journal of its own, one JSON array a line, and takes over those of dead coordinators:

  ["begin", TOKEN, PID, WORK, PRODUCER]     before an action's first write
  ["write", TOKEN, PATH, STATE]             before each file's; STATE is [size, mtime] then, or null
  ["dry", TOKEN]                            it succeeded
  ["failed", TOKEN, {PATH: STATE}]          it did not, and left these
  ["failing", TOKEN]                        the same from its launcher, which had lost the coordinator
  ["forget", PATH]                          its rule has since succeeded

Where no line gives the state at the end, the journal's own modification time stands for the moment of death: whoever
is left alive keeps touching it. There is no fsync, as the build's own outputs have none either.
"""

import fcntl
import json
import os
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from launcher.live import processes
from launcher.live.notes import Stamp, stamp_of
from launcher.log.roots import Roots

HEARTBEAT = 0.4
_SLACK_NS = 1_000_000_000


class Failure(NamedTuple):
    work: str
    producer: str  # for the explanation
    state: list[int] | None


def _state(stamp: Stamp | None) -> list[int] | None:
    return [stamp.size, stamp.mtime_ns] if stamp else None


class Journal:
    def __init__(self, roots: Roots) -> None:
        self._roots = roots
        self._descriptor: int | None = None
        self._begun: set[str] = set()
        self.path = ""
        self.problem: str | None = None
        self.failures: dict[str, Failure] = {}

    def open(self, state: str) -> None:
        directory = os.path.join(state, "journals")
        os.makedirs(directory, exist_ok=True)
        path = os.path.join(directory, f"{time.time_ns()}-{os.getpid()}")
        self._descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_EXCL, 0o600)
        self.path = path
        with suppress(OSError):  # a file system without locks
            fcntl.flock(self._descriptor, fcntl.LOCK_EX)
        others = (os.path.join(directory, name) for name in sorted(os.listdir(directory)))
        taken = [other for other in others if other != path and self._take_over(other)]
        self._append(*self._summary())
        for other in taken if not self.problem else ():
            os.unlink(other)

    def intend(self, token: str, pid: int, work: str, producer: str, path: str, before: Stamp | None) -> None:
        begin = [] if token in self._begun else [["begin", token, pid, work, producer]]
        self._begun.add(token)
        self._append(*begin, ["write", token, self._roots.path(path), _state(before)])

    def succeeded(self, token: str, work: str, declared: Iterable[str]) -> None:
        """A rule's success also dries what its earlier runs left, changed or not."""
        if self.failures:
            dried = {path for path, failure in self.failures.items() if failure.work == work}
            dried.update(filter(self.failures.__contains__, declared))
            for path in dried:
                del self.failures[path]
            self._append(*(["forget", self._roots.path(path)] for path in dried))
        if token in self._begun:
            self._begun.remove(token)
            self._append(["dry", token])

    def failed(self, token: str, work: str, producer: str, left: Mapping[str, Stamp]) -> None:
        self.failures |= {path: Failure(work, producer, _state(stamp)) for path, stamp in left.items()}
        if token in self._begun:
            self._begun.remove(token)
            self._append(["failed", token, {self._roots.path(path): _state(stamp) for path, stamp in left.items()}])

    def failure_of(self, path: str) -> Failure | None:
        failure = self.failures.get(path)
        return failure if failure and failure.state == _state(stamp_of(path)) else None

    def beat(self) -> None:
        if self._descriptor is not None and self._begun:
            with suppress(OSError):
                os.utime(self._descriptor)

    def close(self) -> None:
        """Keep only the failures that still stand."""
        if self._descriptor is None:
            return
        with suppress(OSError):
            if summary := self._summary():
                os.ftruncate(self._descriptor, 0)
                self._append(*summary)
            else:
                os.unlink(self.path)
        os.close(self._descriptor)

    def _summary(self) -> list[list[Any]]:
        lines: list[list[Any]] = []
        for number, path in enumerate(self.failures):
            if failure := self.failure_of(path):
                lines.append(["begin", f"old{number}", 0, failure.work, failure.producer])
                lines.append(["failed", f"old{number}", {self._roots.path(path): failure.state}])
        return lines

    def _append(self, *lines: list[Any]) -> None:
        if lines and self._descriptor is not None:
            try:
                os.write(self._descriptor, "".join(f"{json.dumps(line)}\n" for line in lines).encode())
            except OSError as error:
                self.problem = f"the journal cannot be written ({error.strerror})"

    def _take_over(self, journal: str) -> bool:
        """A journal is left alone while its coordinator, or a launcher that may yet add to it, is alive."""
        try:
            with open(journal, "rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                died_ns, lines = os.fstat(file.fileno()).st_mtime_ns, file.readlines()
        except OSError:
            return False
        open_ones: dict[str, _Intent] = {}
        for line in lines:
            with suppress(ValueError, TypeError, KeyError, AttributeError):  # a line that was cut short
                self._replay(json.loads(line), open_ones)
        running = [token for token, intent in open_ones.items() if intent.is_running()]
        for token, intent in open_ones.items():
            for path, before in intent.writes.items() if token not in running else ():
                stamp = stamp_of(path)
                if stamp and _state(stamp) != before and stamp.ctime_ns <= died_ns + _SLACK_NS:
                    self.failures[path] = Failure(intent.work, intent.producer, _state(stamp))
        return not running

    def _replay(self, line: Any, open_ones: "dict[str, _Intent]") -> None:
        match line:
            case ["begin", str(token), int(pid), str(work), str(producer)]:
                open_ones[token] = _Intent(pid, work, producer, {})
            case ["write", token, path, before]:
                open_ones[token].writes[self._roots.expand(path)] = before
            case ["dry", token]:
                del open_ones[token]
            case ["failing", token]:
                open_ones[token] = open_ones[token]._replace(pid=0)
            case ["failed", token, left]:
                _, work, producer, _ = open_ones.pop(token)
                self.failures |= {self._roots.expand(path): Failure(work, producer, now) for path, now in left.items()}
            case ["forget", path]:
                del self.failures[self._roots.expand(path)]


class _Intent(NamedTuple):
    pid: int
    work: str
    producer: str
    writes: dict[str, list[int] | None]

    def is_running(self) -> bool:
        launcher = processes.process(self.pid)
        return launcher is not None and launcher.name == "inkdry-launch" and launcher.state != "Z"
