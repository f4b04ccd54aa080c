"""Logs the compiler versions and ABI settings that are found in a build's tools, link inputs and headers."""

import os
import threading
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from itertools import filterfalse
from queue import SimpleQueue

import msgspec
from msgspec.structs import replace

from launcher.abi import settings
from launcher.abi.facts import Fact, FactRequest, FileToExamine, Role
from launcher.abi.file_kinds import is_compiler, is_own_text, is_source, link_inputs, tool_name
from launcher.errors import UserError
from launcher.log.records import Action, Version
from launcher.log.roots import Roots
from launcher.log.writer import LogWriter
from launcher.tools.programs import family_of

CACHE_NAME = "evidence"
_LONGEST_SECONDS = 25  # a reader of the log waits for 30


class Examiner:
    """Answers requests in a thread, so that a slow tool or a large library does not hold up the log."""

    def __init__(self, cache: str) -> None:
        self.answers: deque[dict[str, Fact]] = deque()
        # Now, and from here on by descriptor: once the build has returned, its directory may be being removed.
        self._cache = os.devnull
        with suppress(OSError):
            self._cache = f"/proc/self/fd/{os.open(cache, os.O_RDONLY | os.O_CREAT, 0o600)}"
        self._requests: SimpleQueue[FactRequest | threading.Event] = SimpleQueue()
        self._thread: threading.Thread | None = None

    def ask(self, request: FactRequest) -> None:
        self._requests.put(request)
        if not self._thread:
            self._thread = threading.Thread(target=self._work, daemon=True)
            self._thread.start()

    def finish(self) -> None:
        if self._thread:
            self._requests.put(answered := threading.Event())
            answered.wait(_LONGEST_SECONDS)

    def _work(self) -> None:
        from launcher.abi.collect import FactCache, answer  # a build that compiles nothing does without

        cache = FactCache(self._cache)
        while True:
            if isinstance(request := self._requests.get(), threading.Event):
                request.set()
            else:
                with suppress(Exception):  # its files then count as not examined
                    self.answers.append(answer(request, cache))


class ToolchainFacts:
    def __init__(self, roots: Roots, state: str) -> None:
        self._roots = roots
        self._extra = os.environ.get(settings.VARIABLE, "")
        try:
            self._table = settings.table(self._extra)
        except UserError:  # for which every command is refused
            self._table, self._extra = settings.TABLE, ""
        self._examiner = Examiner(os.path.join(state, CACHE_NAME))
        self._request = FactRequest(self._extra)
        self._read: set[Version] = set()
        self._asked: set[str | None] = {None}
        self._compilers: set[tuple[str, str]] = set()
        self._active: set[str] = set()  # the settings that some compile may have changed from their defaults
        self._unneeded: dict[str, Fact] = {}  # of the many headers that only depend on other settings
        self._logged: dict[str, Fact] = {}

    def note(self, action: Action) -> None:
        request = self._request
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

    def catch_up(self, writer: LogWriter) -> None:
        """Have the files that were noted examined, and log the facts that are ready."""
        if self._request.subjects or self._request.failed_links:
            self._examiner.ask(self._request)
            self._request = FactRequest(self._extra)
        self._write(writer)

    def settle(self, writer: LogWriter) -> None:
        """Wait for the facts of every action so far."""
        self.catch_up(writer)
        self._examiner.finish()
        self._write(writer)

    def _note_reads(self, action: Action, request: FactRequest) -> None:
        fresh = list(filterfalse(self._read.__contains__, action.inputs))
        tools = (one for one in fresh if one.path in action.executed and _may_be_asked(one.path))
        request.subjects += self._new("tool", tools)
        if action.kind == "compile" or (action.kind == "link" and any(is_source(one.path) for one in action.inputs)):
            self._activate(setting.name for setting in settings.mentioned(self._table, action.text))
            self._read.update(fresh)
            texts = (one for one in fresh if one.path not in action.executed and _may_set(one.path))
            request.subjects += self._new("text", texts)

    def _new(self, role: Role, versions: Iterable[Version]) -> list[FileToExamine]:
        new = {version.sha256: version for version in versions if version.sha256 not in self._asked}
        self._asked.update(new)
        return [self._subject(role, version) for version in new.values()]

    def _subject(self, role: Role, version: Version) -> FileToExamine:
        path = os.fsencode(self._roots.expand(version.path))
        return FileToExamine(role, path, version.sha256 or "", version.size, version.mtime_ns)

    def _activate(self, names: Iterable[str]) -> None:
        if new := set(names) - self._active:
            self._active |= new
            self._examiner.answers.append(self._unneeded)
            self._unneeded = {}

    def _write(self, writer: LogWriter) -> None:
        while self._examiner.answers:
            for digest, fact in self._examiner.answers.popleft().items():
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
