"""Reads compiler versions and ABI settings from tools, objects and headers.

Each answer is kept in a cache, so that a version of a file is examined once, however many builds use it.
"""

import hashlib
import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

import msgspec
from msgspec.structs import replace

from launcher.abi import mangling, settings
from launcher.abi.compiler_identity import VERSION_MACROS
from launcher.abi.facts import NOTHING, Fact, FactRequest, FileToExamine
from launcher.abi.file_kinds import is_compiler, is_source, is_toolchain_header

MAX_CACHE = 16 << 20  # some 150,000 versions; past that it begins anew
MAX_TEXT = 8 << 20
TIMEOUT = 10  # seconds, for a tool's answer

_HASHED_AGAIN = 8 << 20  # a larger file is known by its size and time
_TWINS_KEPT = 8


class FactCache:
    """A file with a key and a fact on each line. Several builds may append at once, and a partial line is ignored."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._entries: dict[bytes, bytes] = {}
        with suppress(OSError), open(path, "rb") as file:
            if os.path.getsize(path) > MAX_CACHE:
                os.truncate(path, 0)
            else:
                self._entries = dict(line.partition(b"\t")[::2] for line in file)

    def get(self, key: str) -> Fact | None:
        with suppress(KeyError, ValueError, msgspec.DecodeError):
            return msgspec.json.decode(self._entries[key.encode()], type=Fact)
        return None

    def put(self, key: str, fact: Fact) -> None:
        self._entries[key.encode()] = line = msgspec.json.encode(fact)
        with suppress(OSError), open(self._path, "ab") as file:
            file.write(b"%s\t%s\n" % (key.encode(), line))


def answer(request: FactRequest, cache: FactCache) -> dict[str, Fact]:
    """Examine the files of a request, and return their facts by digest."""
    table = settings.table(request.extra_settings)
    edition = hashlib.sha256(repr(table).encode()).hexdigest()[:8]
    facts = {}
    for subject in request.subjects:
        key = f"{subject.sha256} {'binary' if subject.role == 'made' else subject.role} {edition}"
        if (fact := cache.get(key)) is None:
            with suppress(OSError, subprocess.TimeoutExpired):
                fact = _examine(subject, table)
                cache.put(key, fact)
        if fact and fact != NOTHING:
            facts[subject.sha256] = fact
    for inputs in request.failed_links:
        _add_twins(inputs, facts)
    return facts


def _examine(subject: FileToExamine, table: tuple[settings.Setting, ...]) -> Fact:
    if subject.role == "made":
        return NOTHING  # the log has its commands
    path = os.fsdecode(subject.path)
    with _opened(subject) as file:
        if subject.role == "tool":
            return _tool_version(path) if file.read(4) == b"\x7fELF" else NOTHING
        if subject.role in ("binary", "sample"):
            from launcher.abi.binaries import examine

            return examine(file)
        text = file.read(MAX_TEXT).decode("utf-8-sig", "replace")
    fact = NOTHING if "\0" in text else settings.settings_in(table, text, is_source(path))
    return Fact(defines=fact.defines, defaults=fact.defaults) if is_toolchain_header(path) else fact


@contextmanager
def _opened(subject: FileToExamine) -> Iterator[BinaryIO]:
    """Open a file. Raise OSError unless it is the recorded version, both before and after it is read."""

    def confirm(same_content: bool = True) -> None:
        status = os.stat(subject.path)
        if not same_content or (status.st_size, status.st_mtime_ns) != (subject.size, subject.mtime_ns):
            raise OSError("the file has changed")

    confirm()
    with open(subject.path, "rb") as file:
        confirm(subject.size > _HASHED_AGAIN or hashlib.file_digest(file, "sha256").hexdigest() == subject.sha256)
        file.seek(0)
        yield file
    confirm()


def _tool_version(tool: str) -> Fact:
    flavor = ("-flavor", "gnu") if tool.endswith("/lld") else ()
    lines = (line.strip() for line in _output(tool, *flavor, "--version").splitlines())
    version = next((line for line in lines if re.search(r"\d\.\d", line)), "")
    listed = _output(tool, "-dM", "-E", "-x", "c", os.devnull) if is_compiler(tool) else ""
    macros = dict(re.findall(r"^#define (\w+) (\d+)$", listed, re.MULTILINE))
    return Fact(version=version[:200], macros={name: macros[name] for name in VERSION_MACROS if name in macros})


def _output(*argv: str) -> str:
    """Run a tool and return its output. Importing plumbum would take longer than examining most builds."""
    env = {name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in os.environ}
    result = subprocess.run(argv, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=TIMEOUT)
    return result.stdout.decode(errors="replace")


def _add_twins(inputs: list[FileToExamine], facts: dict[str, Fact]) -> None:
    """Note the symbols that a failed link lacked, and that an input defines for the other `std::string`."""
    from launcher.abi.binaries import examine, symbols

    needed: dict[str, set[str]] = {}
    defined: dict[str, set[str]] = {}
    for subject in inputs:
        with suppress(OSError), _opened(subject) as file:
            for part in symbols(file):
                needed.setdefault(subject.sha256, set()).update(part.needed)
                defined.setdefault(subject.sha256, set()).update(part.defined)
    subjects = {subject.sha256: subject for subject in inputs}
    for digest, twin in mangling.twins(needed, defined):
        with suppress(OSError):
            if digest not in facts:
                with _opened(subjects[digest]) as file:
                    facts[digest] = examine(file)
            facts[digest] = replace(facts[digest], twins=(*facts[digest].twins, twin)[:_TWINS_KEPT])
