"""Turns an action's notes into the files of its record."""

import os
import stat
from collections.abc import Iterable
from dataclasses import dataclass, field

from launcher.live.digests import Digests
from launcher.live.notes import Stamp
from launcher.live.preload import LIBRARY_PREFIX
from launcher.log.records import Version
from launcher.log.roots import Roots

_MAX_REMEMBERED = 400_000


@dataclass
class Footprint:
    """Keys are normalized paths, in the order of first use."""

    inputs: dict[Version, None] = field(default_factory=dict)
    executed: dict[str, None] = field(default_factory=dict)
    missing: dict[str, None] = field(default_factory=dict)
    probed: dict[str, None] = field(default_factory=dict)
    listed: dict[str, None] = field(default_factory=dict)
    directories: dict[str, None] = field(default_factory=dict)
    made_directories: dict[str, None] = field(default_factory=dict)
    erased: dict[str, None] = field(default_factory=dict)
    locks: dict[str, None] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)
    written: dict[str, str] = field(default_factory=dict)  # the kinds of its writes, each once


_SIMPLE = {"p": "probed", "l": "listed", "d": "directories", "D": "made_directories", "e": "erased", "L": "locks"}

_Note = tuple[str, str, Version | str | None]  # kind, normalized path, and a version or a link's text


class NoteReader:
    """Most notes of a build recur in action after action, so each is parsed once."""

    def __init__(self, roots: Roots, digests: Digests) -> None:
        self._roots, self._digests = roots, digests
        self._known: dict[bytes, _Note] = {}

    def read(self, records: Iterable[bytes]) -> Footprint:
        if len(self._known) > _MAX_REMEMBERED:
            self._known.clear()
        found = Footprint()
        known, inputs, missing, written = self._known, found.inputs, found.missing, found.written
        for record in dict.fromkeys(records):
            kind, path, detail = known.get(record) or self._parse(record, written)
            if kind == "m":
                missing[path] = None
            elif isinstance(detail, Version):
                if path not in written:
                    inputs[detail] = None
                    if kind == "x":
                        found.executed[path] = None
            elif kind in "wcau":
                written[path] = written.get(path, "").replace(kind, "") + kind
            elif kind == "k" and path not in written:
                found.links[path] = detail or ""
            elif kind in _SIMPLE:
                getattr(found, _SIMPLE[kind])[path] = None
        return found

    def _parse(self, record: bytes, written: dict[str, str]) -> _Note:
        head, _, name = record.partition(b":")
        kind, absolute = chr(head[0]) if head else "-", os.fsdecode(name)
        path = self._roots.path(absolute)
        if os.path.basename(path).startswith(LIBRARY_PREFIX):
            kind = "-"
        detail: Version | str | None = None
        if kind in "wcau" or (kind in "rx" and path in written):
            return (kind if kind in "wcau" else "-"), path, None
        if kind in "rx":
            stamp = Stamp.parse(head[1:])
            detail = self._digests.version(absolute, stamp) if stat.S_ISREG(stamp.mode) else None
        elif kind == "k":
            detail = self._roots.normalize(os.fsdecode(bytes.fromhex(head[1:].decode())))
        self._known[record] = kind, path, detail
        return kind, path, detail
