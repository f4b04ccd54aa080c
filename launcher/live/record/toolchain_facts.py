"""Puts into the log what tools, link inputs and headers say of themselves, for the versions that are new to a build."""

import os
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import filterfalse
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from launcher.abi import settings
from launcher.abi.facts import Fact, Request, Role, Subject
from launcher.abi.file_kinds import is_compiler, is_own_text, is_source, link_inputs, tool_name
from launcher.errors import UserError
from launcher.log.records import Action, Version
from launcher.log.roots import Roots
from launcher.log.writer import LogWriter
from launcher.tools.programs import family_of

# Has files examined for their facts, where that delays no build.
#
# A thread talks to a niced child, which may starve: once somebody waits for the log, a child that is behind gives way
# to one that is not. A short build is not worth a second interpreter's start, so its files are examined at its end.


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
            self._descriptors = (os.open(cache, os.O_RDONLY | os.O_CREAT, 0o600),)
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


CACHE_NAME = "evidence"


class Evidence:
    """Used from the recorder's thread."""

    def __init__(self, roots: Roots, state: str) -> None:
        self._roots = roots
        self._extra = os.environ.get(settings.VARIABLE, "")
        try:
            self._table = settings.table(self._extra)
        except UserError:  # for which every command is refused
            self._table, self._extra = settings.TABLE, ""
        self._gatherer = Gatherer(os.path.join(state, CACHE_NAME))
        self._read: set[Version] = set()
        self._asked: set[str | None] = {None}
        self._compilers: set[tuple[str, str]] = set()
        self._active: set[str] = set()  # the settings that some compile may have changed from their defaults
        self._unneeded: dict[str, Fact] = {}  # of the many headers that only depend on other settings
        self._logged: dict[str, Fact] = {}

    def note(self, action: Action, writer: LogWriter) -> None:
        request = Request(self._extra)
        if action.kind != "custom" or any(map(is_compiler, action.executed)):
            self._note_reads(action, request)
        if action.kind in ("link", "archive"):
            inputs = list(link_inputs(action))
            request.subjects += self._new("binary", inputs)
            if action.kind == "link" and action.exit:
                request.failed_links.append([self._subject("binary", one) for one in inputs if one.sha256])
        if action.kind == "compile" and action.outputs and (name := tool_name(action)) not in self._compilers:
            self._compilers.add(name)
            request.subjects += self._new(
                "sample", () if any(map(is_compiler, action.executed)) else action.outputs[:1]
            )
        if action.kind in ("compile", "archive", "link"):
            request.subjects += self._new("made", (one for one in action.outputs if one.path != action.depfile))
        if request.subjects or request.failed_links:
            self._gatherer.ask(request, at_once=action.kind == "link")
        self._write(writer)

    def settle(self, writer: LogWriter) -> None:
        """Wait for the facts of every action so far."""
        self._gatherer.finish()
        self._write(writer)

    def _note_reads(self, action: Action, request: Request) -> None:
        fresh = list(filterfalse(self._read.__contains__, action.inputs))
        tools = (one for one in fresh if one.path in action.executed and _may_be_asked(one.path))
        request.subjects += self._new("tool", tools)
        if action.kind == "compile" or (action.kind == "link" and any(is_source(one.path) for one in action.inputs)):
            self._activate(setting.name for setting in settings.mentioned(self._table, action.text))
            self._read.update(fresh)
            texts = (one for one in fresh if one.path not in action.executed and _may_set(one.path))
            request.subjects += self._new("text", texts)

    def _new(self, role: Role, versions: Iterable[Version]) -> list[Subject]:
        new = {version.sha256: version for version in versions if version.sha256 not in self._asked}
        self._asked.update(new)
        return [self._subject(role, version) for version in new.values()]

    def _subject(self, role: Role, version: Version) -> Subject:
        path = os.fsencode(self._roots.expand(version.path))
        return Subject(role, path, version.sha256 or "", version.size, version.mtime_ns)

    def _activate(self, names: Iterable[str]) -> None:
        if new := set(names) - self._active:
            self._active |= new
            self._gatherer.answers.append(self._unneeded)
            self._unneeded = {}

    def _write(self, writer: LogWriter) -> None:
        while self._gatherer.answers:
            for digest, fact in self._gatherer.answers.popleft().items():
                values = fact.defines | fact.defaults
                self._activate(one.name for one in self._table if values.get(one.name, one.default) != one.default)
                self._activate(fact.conditional)
                if fact == Fact(uses=fact.uses) and self._active.isdisjoint(fact.uses):
                    self._unneeded[digest] = fact
                    continue
                earlier = self._logged.get(digest, fact)
                self._logged[digest] = replace(fact, twins=tuple(dict.fromkeys(earlier.twins + fact.twins)))
                writer.fact(digest, msgspec.to_builtins(self._logged[digest]))


def _may_be_asked(path: str) -> bool:
    """A generator under a root is likely the build's own, and could not be relinked while it runs."""
    return is_compiler(path) or (path[0] == "/" and family_of(path) not in (None, "gcc"))


def _may_set(path: str) -> bool:
    return path.endswith(settings.LIBSTDCXX) or (is_own_text(path) and not path.endswith((".a", ".o")))
