"""Sorts a launcher's notes into the files that an action read, missed, listed and wrote."""

import functools
import os
import stat
from itertools import compress
from operator import not_
from typing import TypeVar

from msgspec import Struct, field

from launcher.live.actions.preload import LIBRARY_PREFIX
from launcher.live.ipc.access_buffer import Stamp
from launcher.live.record.hashing import Digests
from launcher.log.records import Version
from launcher.log.roots import Roots

_MAX_REMEMBERED = 400_000

Meaning = TypeVar("Meaning")


class Footprint(Struct):
    """Keys are normalized paths, in the order of first use."""

    inputs: dict[Version, None] = field(default_factory=dict)
    executed: dict[str, None] = field(default_factory=dict)
    missing: dict[str, None] = field(default_factory=dict)
    probed: dict[str, None] = field(default_factory=dict)
    listed: dict[str, None] = field(default_factory=dict)
    directories: dict[str, None] = field(default_factory=dict)
    made_directories: dict[str, None] = field(default_factory=dict)
    new_directories: dict[str, None] = field(default_factory=dict)
    removed_directories: dict[str, None] = field(default_factory=dict)
    new_modes: dict[str, None] = field(default_factory=dict)
    same_modes: dict[str, None] = field(default_factory=dict)
    sought: dict[str, None] = field(default_factory=dict)
    wildcards: dict[str, None] = field(default_factory=dict)
    erased: dict[str, None] = field(default_factory=dict)
    locks: dict[str, None] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)
    written: dict[str, str] = field(default_factory=dict)  # the kinds of its writes, each once
    created: set[str] = field(default_factory=set)  # what did not exist at its first write
    read_back: set[str] = field(default_factory=set)  # what it read after it had written it

    def read_paths(self) -> set[str]:
        return {version.path for version in self.inputs}

    def lock_directories(self) -> list[str]:
        """Those that the action made and removed again, and put nothing into."""
        passing = [path for path in self.removed_directories if path in self.made_directories]
        used = set(map(os.path.dirname, [*self.written, *self.made_directories])) if passing else ()
        return [path for path in passing if path not in used]


_SIMPLE = {
    "p": "probed",
    "l": "listed",
    "d": "directories",
    "D": "made_directories",
    "e": "erased",
    "L": "locks",
    "N": "new_directories",
    "R": "removed_directories",
    "M": "new_modes",
    "O": "same_modes",
    "s": "sought",
    "g": "wildcards",
}


class NoteReader:
    """Nearly all notes are reads and failed lookups that recur in action after action. Each of those is parsed once,
    and then handled without a step of Python."""

    def __init__(self, roots: Roots, digests: Digests) -> None:
        self._roots, self._digests = roots, digests
        self._reads: dict[bytes, Version] = {}
        self._read_paths: set[str] = set()
        self._misses: dict[bytes, str] = {}
        self._split = functools.lru_cache(maxsize=4096)(self._parts_of)

    def read(self, records: list[bytes]) -> Footprint:
        if len(self._reads) + len(self._misses) > _MAX_REMEMBERED:
            self._reads, self._read_paths, self._misses = {}, set(), {}
        inputs, rest = _look_up(records, self._reads)
        missing, rest = _look_up(rest, self._misses)
        found = Footprint(inputs=inputs, missing=missing)
        first_writes: dict[str, bytes] = {}
        for record in dict.fromkeys(rest):
            self._take(record, found, first_writes)
        if (rewritten := self._read_paths.intersection(found.written)) and (
            rewritten := rewritten & found.read_paths()
        ):
            before = self._read_before_writing(records, {first_writes[path]: path for path in rewritten})
            found.inputs = {
                one: None
                for one in found.inputs
                if one.path not in rewritten or one in before or one.path in found.executed
            }
        for path, kinds in found.written.items():
            if kinds != "a":  # others may append as well, so its failed lookup still counts
                found.missing.pop(path, None)
        return found

    def _read_before_writing(self, records: list[bytes], first_writes: dict[bytes, str]) -> set[Version]:
        """What an action read after it had written it is no input."""
        before, written = set(), set()
        for record in records:
            if record in first_writes:
                written.add(first_writes[record])
            elif (version := self._reads.get(record)) and version.path not in written:
                before.add(version)
        return before

    def _take(self, record: bytes, found: Footprint, first_writes: dict[str, bytes]) -> None:
        kind, detail, absolute, path = self._split(record)
        if kind in "wcau":
            if first_writes.setdefault(path, record) is record and not detail:
                found.created.add(path)
            found.written[path] = "".join(dict.fromkeys(found.written.get(path, "") + kind))
        elif kind in _SIMPLE:
            getattr(found, _SIMPLE[kind])[path] = None
        elif kind == "m" and not _is_scratch(absolute):
            self._misses[record] = path
            found.missing[path] = None
        elif path in found.written:
            if kind in "rx":
                found.read_back.add(path)
        elif kind == "k":
            found.links[path] = self._roots.normalize(os.fsdecode(bytes.fromhex(detail.decode())))
        elif kind in "rx" and stat.S_ISREG((stamp := Stamp.parse(detail)).mode):
            version = self._digests.version(absolute, stamp)
            found.inputs[version] = None
            if kind == "x":
                found.executed[path] = None
            else:
                self._reads[record] = version
                self._read_paths.add(path)

    def _parts_of(self, record: bytes) -> tuple[str, bytes, str, str]:
        head, _, name = record.partition(b":")
        absolute = os.fsdecode(name)
        is_ours = not head or os.path.basename(absolute).startswith(LIBRARY_PREFIX)
        return "-" if is_ours else chr(head[0]), head[1:], absolute, self._roots.path(absolute)


def _look_up(records: list[bytes], known: dict[bytes, Meaning]) -> tuple[dict[Meaning, None], list[bytes]]:
    """What the known records mean, and the other records."""
    meanings = list(map(known.get, records))
    return dict.fromkeys(filter(None, meanings)), list(compress(records, map(not_, meanings)))


def _is_scratch(path: str) -> bool:
    """A compiler checks that a random name is free before it uses it."""
    return os.path.dirname(path) == "/tmp"
