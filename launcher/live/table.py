"""The names that may be wet, in memory that every launcher of the build maps. shims/launch/notes.h is the other side.

A slot counts the reasons to ask about the names that hash to it. A stranger in a marked slot only costs a question.
"""

import mmap
import os
import zlib
from collections.abc import Iterable

SLOTS = 1 << 22
_GUARDED_BYTES = 65535
_STUCK = 255  # a count that has reached this is never lowered


def crc(path: str) -> int:
    return zlib.crc32(os.fsencode(path))


class Table:
    def __init__(self, guarded: Iterable[str]) -> None:
        self.descriptor = os.memfd_create("inkdry-table")
        os.ftruncate(self.descriptor, SLOTS + 1 + _GUARDED_BYTES)
        self._memory = mmap.mmap(self.descriptor, 0)
        directories = b"".join(os.fsencode(directory) + b"\0" for directory in guarded)
        self._memory[SLOTS + 1 : SLOTS + 1 + len(directories)] = directories

    def mark_hashes(self, hashes: Iterable[int]) -> None:
        memory = self._memory
        for value in hashes:
            slot = value % SLOTS
            if (count := memory[slot]) < _STUCK:
                memory[slot] = count + 1

    def mark(self, path: str) -> None:
        """The mark is visible before anything that is read after this returns."""
        self.mark_hashes((crc(path),))
        os.lseek(self.descriptor, 0, os.SEEK_SET)  # Python has no fence, but the kernel takes a lock

    def unmark(self, path: str) -> None:
        slot = crc(path) % SLOTS
        if 0 < self._memory[slot] < _STUCK:
            self._memory[slot] -= 1

    def distrust_leases(self) -> None:
        self._memory[SLOTS] = 1
