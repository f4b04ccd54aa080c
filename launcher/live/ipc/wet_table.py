"""The names that may be wet, in memory that every launcher of the build maps. shims/launch/notes.h is the other side.

A slot counts the reasons to ask about the names that hash to it. A stranger in a marked slot only costs a question.
"""

import functools
import mmap
import os
import threading
import zlib
from collections.abc import Iterable

from launcher.syscalls import memfd_create

SLOTS = 1 << 22
_LEASES_MISLEAD, _HAS_OUTSIDERS, _OWNERS_MUST_ASK, _LISTS = range(SLOTS, SLOTS + 4)
_SIZE = SLOTS + 65536
_STUCK = 255  # a count that has reached this is never lowered

# Their handlers for SIGCHLD lose nothing by SA_RESTART, which is cheaper than tracing. See shims/launch/tracer.h.
_RESTARTING_SHELLS = ("*/ash", "*/busybox", "*/dash", "*/sh")
# These use libuv, which always asks for an io_uring and does as well without. A ring's opens cannot be seen.
_RING_IS_OPTIONAL = ("*/cmake", "*/cpack", "*/ctest", "*/node")
# These look at enough files to gain by the interpose library, and are the system's own, so not built with a sanitizer.
_INTERPOSED_PROGRAMS = (
    *("/usr/lib*/gcc/*/cc1*", "/usr/lib*/gcc/*/collect2", "/usr/lib*/llvm*/clang*", "/usr/lib*/llvm*-tblgen"),
    *("/usr/bin/*gcc*", "/usr/bin/*g++*", "/usr/bin/clang*", "/usr/bin/*ld.bfd", "/usr/bin/cmake"),
)


@functools.lru_cache(maxsize=64)  # a write looks for its path in the notes of every running action
def crc(path: str) -> int:
    return zlib.crc32(os.fsencode(path))


class WetTable:
    def __init__(self, guarded: Iterable[str], interpose_library: str = "") -> None:
        self.descriptor = memfd_create("inkdry-table")
        os.ftruncate(self.descriptor, _SIZE)
        self._memory = mmap.mmap(self.descriptor, 0)
        self._fence = threading.Lock()
        self._fence.acquire()
        self._prefixes = tuple(f"{directory}/" for directory in guarded)
        directories = [prefix[:-1] for prefix in self._prefixes]
        lists = directories, _RESTARTING_SHELLS, _RING_IS_OPTIONAL, _INTERPOSED_PROGRAMS, [interpose_library]
        text = os.fsencode("".join(f"{entry}\0" for entries in lists for entry in (*entries, "")))
        self._memory[_LISTS : _LISTS + len(text)] = text

    def expect_in(self, directory: str) -> None:
        """Has launchers look up names outside the guarded directories too, if this directory is outside them."""
        if not f"{directory}/".startswith(self._prefixes):
            self._memory[_HAS_OUTSIDERS] = 1

    def mark_hashes(self, hashes: Iterable[int]) -> None:
        memory = self._memory
        for value in hashes:
            slot = value % SLOTS
            if (count := memory[slot]) < _STUCK:
                memory[slot] = count + 1

    def mark(self, path: str) -> None:
        """Marks a name as wet. Launchers see the mark before anything that this process reads afterwards."""
        self.expect_in(path)
        self.mark_hashes((crc(path),))
        self._fence.release()  # Python has no fence, but even AArch64 keeps a release and a later acquire in order
        self._fence.acquire()

    def is_marked(self, path: str) -> bool:
        return self._memory[crc(path) % SLOTS] != 0

    def unmark(self, path: str) -> None:
        slot = crc(path) % SLOTS
        if 0 < self._memory[slot] < _STUCK:
            self._memory[slot] -= 1

    def revoke_ownership(self) -> None:
        """Has every launcher ask about its action's own files from now on, as another action may overwrite one."""
        self._memory[_OWNERS_MUST_ASK] = 1

    def distrust_leases(self) -> None:
        self._memory[_LEASES_MISLEAD] = 1
