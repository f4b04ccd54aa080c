"""Reads a launcher's notes of the files that its command has used. shims/launch/notes.h gives their layout."""

import mmap
import os
import struct
import zlib
from collections import Counter
from functools import cached_property
from itertools import takewhile
from operator import attrgetter
from typing import NamedTuple, Self

from launcher.live.ipc.wet_table import crc

_USED = struct.Struct("<I")
_READ_BITS = 1 << 14
_BITMAP = 8
_TEXT = _BITMAP + _READ_BITS // 8
_NOTHING = bytes(_TEXT)
_FIELDS = attrgetter("st_ino", "st_size", "st_mtime_ns", "st_ctime_ns", "st_mode")
_SEARCHED = 1 << 14  # notes older than the last so many bytes are indexed


class Stamp(NamedTuple):
    """What tells one version of a file from another, without reading it."""

    inode: int
    size: int
    mtime_ns: int
    ctime_ns: int
    mode: int

    @classmethod
    def of(cls, status: os.stat_result) -> Self:
        return tuple.__new__(cls, _FIELDS(status))

    @classmethod
    def parse(cls, detail: bytes) -> Self:
        inode, size, mtime_ns, ctime_ns, mode = map(int, detail.split(b","), (16,) * 5)
        return cls(inode, size, mtime_ns - (mtime_ns >> 63 << 64), ctime_ns, mode)


def stamp_of(path: str) -> Stamp | None:
    try:
        return Stamp.of(os.lstat(path))
    except OSError:
        return None


class Notes:
    """One command's notes: shared memory while it runs, and a plain copy afterwards. It owns the descriptor."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor: int | None = descriptor
        self._indexed = 0  # how much of the text is in the two below
        self._reads: dict[bytes, list[int]] = {}  # path: where its reads are noted; they may yet be withdrawn
        self._runs: Counter[bytes] = Counter()  # by the program's base name

    @cached_property
    def _memory(self) -> mmap.mmap | bytes:
        """Maps the notes on first use. Most are not looked at until they are frozen."""
        assert self._descriptor is not None
        memory = mmap.mmap(self._descriptor, 0, prot=mmap.PROT_READ)
        self._let_go()
        return memory

    def freeze(self) -> None:
        if self._descriptor is None:
            self._memory = self._memory[: _TEXT + self.size]
        else:
            (used,) = _USED.unpack(os.pread(self._descriptor, _USED.size, 0))
            self._memory = os.pread(self._descriptor, _TEXT + used, 0)
            self._let_go()

    def discard(self) -> None:
        self._memory = _NOTHING
        self._reads = {}
        self._let_go()

    def _let_go(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    @property
    def size(self) -> int:
        """How many bytes of notes there are."""
        used: int = _USED.unpack_from(self._memory)[0]
        return used

    def text(self) -> bytes:
        """All the notes, each ended by a NUL."""
        return self._memory[_TEXT : _TEXT + self.size]

    def records(self, start: int = 0) -> list[bytes]:
        """The notes that came after `size` was `start`."""
        return self._memory[_TEXT + start : _TEXT + self.size].split(b"\0")

    def mentions(self, text: bytes) -> bool:
        return self._memory.find(text, _TEXT, _TEXT + self.size) >= 0

    def runs_of(self, name: bytes) -> int:
        """How often the command has run a program with this base name."""
        if not self._may_have_read(zlib.crc32(name)):
            return 0
        self._index()
        ending, recent = b"/" + name, self.records(self._indexed)
        return self._runs[name] + sum(note[:1] == b"x" and note.endswith(ending) for note in recent)

    def read_stamp(self, path: str) -> Stamp | None:
        """The version of a file that the command last read or ran, if it did."""
        if not self._may_have_read(crc(path)):
            return None
        self._index()
        memory = self._memory
        name, first, found = os.fsencode(path), _TEXT + self._indexed, _TEXT + self.size
        while (found := memory.rfind(b":%s\0" % name, first, found)) >= 0:
            start = max(memory.rfind(b"\0", first, found) + 1, first)
            if memory[start] in b"rx" and b":" not in (detail := memory[start + 1 : found]):
                return Stamp.parse(detail)
        starts = (start for start in reversed(self._reads.get(name, ())) if memory[start] in b"rx")
        return next((Stamp.parse(memory[start + 1 : memory.find(b":", start)]) for start in starts), None)

    def read_stamps(self) -> dict[str, Stamp]:
        """The version of each file that the command last read or ran."""
        reads = (note[1:].partition(b":") for note in self.records() if note[:1] in (b"r", b"x"))
        return {os.fsdecode(name): Stamp.parse(detail) for detail, _, name in reads}

    def _may_have_read(self, checksum: int) -> bool:
        """Looks up a path, or a program's base name, in the bitmap. That needs no mapping."""
        place, bit = divmod(8 * _BITMAP + checksum % _READ_BITS, 8)
        byte = self._memory[place] if self._descriptor is None else os.pread(self._descriptor, 1, place)[0]
        return bool(byte >> bit & 1)

    def _index(self) -> None:
        """Indexes the older notes, so that searches stay quick in a long command. It stops at an unfinished note."""
        if not isinstance(self._memory, mmap.mmap) or self.size - self._indexed < _SEARCHED:
            return  # frozen notes are shared with the recorder's thread
        text = self._memory[_TEXT + self._indexed : _TEXT + self.size - _SEARCHED // 2]
        for note in takewhile(bool, text.partition(b"\0\0")[0].split(b"\0")[:-1]):
            if note[:1] in (b"r", b"x", b"-"):
                name = note.partition(b":")[2]
                self._reads.setdefault(name, []).append(_TEXT + self._indexed)
                if note[:1] == b"x":
                    self._runs[name.rpartition(b"/")[2]] += 1
            self._indexed += len(note) + 1
