"""Keeps track of the files that a failed or killed action left unfinished, in a journal that outlives a killed build.

Each coordinator appends to a journal of its own, one JSON array a line, and takes over those of dead coordinators:

  ["begin", TOKEN, PID, WORK, PRODUCER]     before an action's first write
  ["write", TOKEN, PATH, STATE]             before each file's; STATE is [size, mtime] then, or null
  ["dry", TOKEN]                            it succeeded
  ["failed", TOKEN, {PATH: STATE}, PATHS]   it did not, and left these; it created PATHS
  ["failing", TOKEN]                        the same from its launcher, which had lost the coordinator
  ["forget", PATH]                          its rule has since succeeded

Where no line gives the state at the end, the journal's own modification time stands for the moment of death: whoever
is left alive keeps touching it. There is no fsync, as the build's own outputs have none either.
"""

import fcntl
import os
import signal
import time
from collections.abc import Collection, Iterable, Mapping, Set
from contextlib import suppress
from typing import Any, NamedTuple

from launcher.errors import REFUSED
from launcher.live.actions import procfs
from launcher.live.actions.action import LiveAction
from launcher.live.ipc.access_buffer import Stamp, stamp_of
from launcher.log.format.frames import from_line, to_line
from launcher.log.history.log_dir import in_progress
from launcher.log.roots import Roots
from launcher.plan.match_job import is_launcher

HEARTBEAT = 0.4
_LOOK_FOR_OTHERS_SECONDS = 0.05  # less than another coordinator takes to start
_SLACK_NS = 1_000_000_000


class Failure(NamedTuple):
    """A file as a failed or killed action left it."""

    work: str
    producer: str  # for the explanation
    state: list[int] | None
    is_new: bool  # the action created the file, so deleting it loses nothing


def can_spoil(action: LiveAction, path: str) -> bool:
    """Whether a file may be unfit to read if the action is killed. A log and a depfile are of use even then."""
    is_log = action.written.get(path) and path not in action.declared
    return not is_log and path != action.depfile and not (action.rule and action.rule.tolerant)


def spoiled_by(action: LiveAction) -> dict[str, Stamp]:
    """What a failed action has left unfinished: its declared outputs, and if it was killed all that it was writing.

    A formatter that mends a source and exits with 1 has finished it. One that is killed had finished all but the last,
    unless they are empty. A command with no build tool has no rule to declare its outputs, so those are the files that
    it created.
    """
    was_killed = action.exit == REFUSED or action.exit - 128 in signal.valid_signals()
    is_phony = action.rule is not None and not action.rule.outputs
    last = next(reversed(action.before), None)
    return {
        path: stamp
        for path, before in action.before.items()
        if (stamp := action.after.get(path)) and _state(stamp) != _state(before) and can_spoil(action, path)
        if path in action.declared
        or (was_killed and not _was_renamed_over(action, path, stamp))
        or not (action.run or before)
        if not (is_phony and before and stamp.size and path != last)
    }


def left_unfinished(state: str, roots: Roots) -> Collection[str]:
    """The files that failed or killed actions have left, and that have not changed since. It changes nothing."""
    journal = Journal(roots)
    journal.path = os.path.join(state, "journals", "")
    journal.written_elsewhere()
    return [path for path in journal.failures if journal.failure_of(path)]


def _state(stamp: Stamp | None) -> list[int] | None:
    return [stamp.size, stamp.mtime_ns] if stamp else None


def _was_renamed_over(action: LiveAction, path: str, stamp: Stamp) -> bool:
    """Whether a file replaced an old one by a rename, and so was whole by then."""
    before = action.before[path]
    return before is not None and before.inode != stamp.inode and path not in action.removed


class Journal:
    """Writes this build's journal, and reads those of earlier and simultaneous builds."""

    def __init__(self, roots: Roots) -> None:
        self._roots = roots
        self._descriptor: int | None = None
        self._begun: set[str] = set()
        self._other_journals: dict[str, _OtherJournal] = {}
        self._alone_until = 0.0
        self.state = ""  # the state directory, once the journal is open
        self.path = ""
        self.problem: str | None = None
        self.failures: dict[str, Failure] = {}

    def open(self, state: str) -> None:
        directory = os.path.join(state, "journals")
        os.makedirs(directory, 0o700, exist_ok=True)
        path = os.path.join(directory, f"{time.time_ns()}-{os.getpid()}")
        draft = os.path.join(state, f"journal-{os.getpid()}")  # unlocked, it would pass for a dead one's
        self._descriptor = os.open(draft, os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_TRUNC, 0o600)
        with suppress(OSError):  # a file system without locks
            fcntl.flock(self._descriptor, fcntl.LOCK_EX)
        os.rename(draft, path)
        self.state, self.path = state, path
        taken = [other.path for other in self._others() if other.is_finished]
        self._append(*self._summary())
        for other in taken if not self.problem else ():
            with suppress(FileNotFoundError):
                os.unlink(other)

    def written_elsewhere(self) -> dict[str, str]:
        """The files that another build in this directory is writing, with their producers."""
        if time.monotonic() < self._alone_until and all(other.is_finished for other in self._other_journals.values()):
            return {}
        self._alone_until = time.monotonic() + _LOOK_FOR_OTHERS_SECONDS
        intents = (intent for other in self._others() for intent in other.running.values())
        return {path: intent.producer for intent in intents for path in intent.writes}

    def intend(self, token: str, pid: int, work: str, producer: str, path: str, before: Stamp | None) -> None:
        begin = [] if token in self._begun else [["begin", token, pid, work, producer]]
        self._begun.add(token)
        self._append(*begin, ["write", token, self._roots.path(path), _state(before)])

    def succeeded(self, token: str, work: str, declared: Iterable[str]) -> None:
        """Notes a rule's success, which also clears the failures of its earlier runs."""
        if self.failures:
            dried = {path for path, failure in self.failures.items() if failure.work == work}
            dried.update(filter(self.failures.__contains__, declared))
            for path in dried:
                del self.failures[path]
            self._append(*(["forget", self._roots.path(path)] for path in dried))
        if token in self._begun:
            self._begun.remove(token)
            self._append(["dry", token])

    def failed(self, token: str, work: str, producer: str, left: Mapping[str, Stamp], created: Set[str]) -> None:
        self.failures |= {path: Failure(work, producer, _state(stamp), path in created) for path, stamp in left.items()}
        if token in self._begun:
            self._begun.remove(token)
            states = {self._roots.path(path): _state(stamp) for path, stamp in left.items()}
            self._append(["failed", token, states, list(map(self._roots.path, created))])

    def failure_of(self, path: str) -> Failure | None:
        failure = self.failures.get(path)
        return failure if failure and failure.state == _state(stamp_of(path)) else None

    def beat(self) -> None:
        if self._descriptor is not None and self._begun:
            with suppress(OSError):
                os.utime(self._descriptor)

    def close(self) -> None:
        """Closes the journal, empty unless a failure stands. It creates no file: the directory may be being removed."""
        if self._descriptor is None:
            return
        if not self._summary():
            with suppress(OSError):
                os.ftruncate(self._descriptor, 0)
        os.close(self._descriptor)

    def _summary(self) -> list[list[Any]]:
        lines: list[list[Any]] = []
        for number, path in enumerate(self.failures):
            if failure := self.failure_of(path):
                lines.append(["begin", f"old{number}", 0, failure.work, failure.producer])
                name = self._roots.path(path)
                lines.append(["failed", f"old{number}", {name: failure.state}, [name] * failure.is_new])
        return lines

    def _append(self, *lines: list[Any]) -> None:
        if lines and self._descriptor is not None:
            try:
                os.write(self._descriptor, b"".join(map(to_line, lines)))
            except OSError as error:
                self.problem = f"the journal cannot be written ({error.strerror})"

    def _others(self) -> "list[_OtherJournal]":
        directory, own = os.path.split(self.path)
        try:
            names = sorted(name for name in os.listdir(directory) if name != own)
        except OSError:
            return []
        known = self._other_journals
        self._other_journals = {
            name: known.get(name) or _OtherJournal(os.path.join(directory, name), self._roots, self.failures)
            for name in names
        }
        for other in self._other_journals.values():
            other.catch_up()
        return list(self._other_journals.values())


class _Intent(NamedTuple):
    pid: int
    work: str
    producer: str
    writes: dict[str, list[int] | None]

    def has_launcher(self) -> bool:
        launcher = procfs.process(self.pid)
        return launcher is not None and is_launcher(launcher.name) and launcher.state != "Z"


class _OtherJournal:
    """The journal of an earlier build, or of one that runs beside this one."""

    def __init__(self, path: str, roots: Roots, failures: dict[str, Failure]) -> None:
        self.path = path
        self.is_finished = False  # nobody is left to add to it
        self.running: dict[str, _Intent] = {}
        self._roots, self._failures = roots, failures
        self._offset = 0

    def catch_up(self) -> None:
        with suppress(OSError), open(self.path, "rb") as file:
            has_coordinator = in_progress(file)
            if os.fstat(file.fileno()).st_size < self._offset:  # emptied, as its build ended well
                self.running.clear()
            gone = set() if has_coordinator else {t for t, one in self.running.items() if not one.has_launcher()}
            file.seek(self._offset)
            lines = [line for line in file if line.endswith(b"\n")]
            self._offset += sum(map(len, lines))
            for line in lines:
                with suppress(ValueError, TypeError, KeyError, AttributeError):  # a line that was cut short
                    self._replay(from_line(line))
            if not has_coordinator and lines:
                self.catch_up()  # a launcher says its last before it goes, so that is the order in which to look
                return
            for token in gone:
                self._bury(self.running.pop(token), os.fstat(file.fileno()).st_mtime_ns)
            self.is_finished = not has_coordinator and not self.running

    def _bury(self, intent: _Intent, died_ns: int) -> None:
        for path, before in intent.writes.items():
            stamp = stamp_of(path)
            if stamp and _state(stamp) != before and stamp.ctime_ns <= died_ns + _SLACK_NS:
                self._failures[path] = Failure(intent.work, intent.producer, _state(stamp), is_new=before is None)

    def _replay(self, line: Any) -> None:
        expand = self._roots.expand
        match line:
            case ["begin", str(token), int(pid), str(work), str(producer)]:
                self.running[token] = _Intent(pid, work, producer, {})
            case ["write", token, path, before]:
                self.running[token].writes[expand(path)] = before
            case ["dry", token]:
                del self.running[token]
            case ["failing", token]:
                self.running[token] = self.running[token]._replace(pid=0)
            case ["failed", token, left, *rest]:
                _, work, producer, _ = self.running.pop(token)
                created: set[str] = set(*rest)
                for path, state in left.items():
                    self._failures[expand(path)] = Failure(work, producer, state, path in created)
            case ["forget", path]:
                del self._failures[expand(path)]
