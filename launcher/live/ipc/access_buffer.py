"""What a launcher has noted of its command's calls. shims/launch/notes.h gives the layout and the kinds."""

import mmap
import os
import struct
from functools import cached_property
from typing import NamedTuple, Self

from launcher.live.ipc.wet_table import crc

_USED = struct.Struct("<I")
_READ_BITS = 1 << 14
_BITMAP = 8
_TEXT = _BITMAP + _READ_BITS // 8
_NOTHING = bytes(_TEXT)


class Stamp(NamedTuple):
    """What tells one version of a file from another, without reading it."""

    inode: int
    size: int
    mtime_ns: int
    ctime_ns: int
    mode: int

    @classmethod
    def of(cls, status: os.stat_result) -> Self:
        return cls(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_mode)

    @classmethod
    def parse(cls, detail: bytes) -> Self:
        inode, size, mtime_ns, ctime_ns, mode = (int(field, 16) for field in detail.split(b","))
        return cls(inode, size, mtime_ns - (mtime_ns >> 63 << 64), ctime_ns, mode)


def stamp_of(path: str) -> Stamp | None:
    try:
        return Stamp.of(os.lstat(path))
    except OSError:
        return None


class Notes:
    """Shared with the launcher while its command runs, and a plain copy afterwards. It owns the descriptor."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor: int | None = descriptor

    @cached_property
    def _memory(self) -> mmap.mmap | bytes:
        """Most notes are not looked at until they are frozen, and need never be mapped."""
        assert self._descriptor is not None
        memory = mmap.mmap(self._descriptor, 0, prot=mmap.PROT_READ)
        self._let_go()
        return memory

    def freeze(self) -> None:
        if self._descriptor is None:
            self._memory = self._memory[: self._end()]
        else:
            (used,) = _USED.unpack(os.pread(self._descriptor, _USED.size, 0))
            self._memory = os.pread(self._descriptor, _TEXT + used, 0)
            self._let_go()

    def discard(self) -> None:
        self._memory = _NOTHING
        self._let_go()

    def _let_go(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    def records(self) -> list[bytes]:
        return self._memory[_TEXT : self._end()].split(b"\0")

    def mentions(self, text: bytes) -> bool:
        return self._memory.find(text, _TEXT, self._end()) >= 0

    def read_stamp(self, path: str) -> Stamp | None:
        """The version of a file that the command last read or ran, if it did."""
        memory, bit = self._memory, crc(path) % _READ_BITS
        if not memory[_BITMAP + bit // 8] >> bit % 8 & 1:
            return None
        ending, found = b":%s\0" % os.fsencode(path), self._end()
        while (found := memory.rfind(ending, _TEXT, found)) >= 0:
            start = max(memory.rfind(b"\0", _TEXT, found) + 1, _TEXT)
            if memory[start] in b"rx" and b":" not in (detail := memory[start + 1 : found]):
                return Stamp.parse(detail)
        return None

    def _end(self) -> int:
        used: int = _USED.unpack_from(self._memory)[0]
        return _TEXT + used
