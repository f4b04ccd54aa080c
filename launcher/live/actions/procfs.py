"""Reads other processes' state from /proc. Any of them may be gone by the time that it is looked at."""

import os
import re
import time
from collections.abc import Iterator, Set
from contextlib import suppress
from typing import NamedTuple

from launcher.tools.programs import is_tool

_BLOCK = 1 << 16


class Process(NamedTuple):
    pid: int
    name: str
    state: str
    parent: int
    start: int  # clock ticks since boot

    @property
    def is_asleep(self) -> bool:
        return self.state == "S"

    @property
    def is_tool(self) -> bool:
        return is_tool(self.name)

    @property
    def started(self) -> float:
        return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) + self.start / os.sysconf("SC_CLK_TCK")


def _content(path: str) -> bytes:
    """Reads a file of /proc in three system calls, where a file object makes seven. Empty if it is gone."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except OSError:
        return b""
    try:
        content = block = os.read(descriptor, _BLOCK)
        while len(block) == _BLOCK:
            content += (block := os.read(descriptor, _BLOCK))
        return content
    except OSError:
        return b""
    finally:
        os.close(descriptor)


def process(pid: int) -> Process | None:
    before, _, after = os.fsdecode(_content(f"/proc/{pid}/stat")).rpartition(")")
    fields = after.split()
    return Process(pid, before.partition("(")[2], fields[0], int(fields[1]), int(fields[19])) if fields else None


def wait_channel(pid: int) -> bytes:
    """The kernel function in which a process sleeps. Empty if it has not quite left the processor."""
    return _content(f"/proc/{pid}/wchan").removeprefix(b"0")


def has_wait_channels() -> bool:
    """Some kernels never give one. This process has a thread that nearly always sleeps."""
    return any(wait_channel(int(thread)) for thread in os.listdir("/proc/self/task"))


def is_alive(pid: int, start: int | None = None) -> bool:
    found = process(pid)
    return found is not None and found.state != "Z" and start in (None, found.start)


def ancestors(pid: int) -> Iterator[Process]:
    """Yields a process, and then each of its ancestors."""
    while found := process(pid):
        yield found
        pid = found.parent


def argv_of(pid: int) -> tuple[str, ...]:
    return tuple(os.fsdecode(_content(f"/proc/{pid}/cmdline")).split("\0")[:-1])


def environment_of(pid: int) -> dict[str, str]:
    entries = os.fsdecode(_content(f"/proc/{pid}/environ")).split("\0")
    return dict(entry.split("=", 1) for entry in entries if "=" in entry)


def link_of(pid: int, entry: str) -> str:
    with suppress(OSError):
        return os.readlink(f"/proc/{pid}/{entry}")
    return ""


def all_pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def listed_children(pid: int) -> set[int] | None:
    """The children of a process's main thread. None if the kernel has no such list, or if it changed meanwhile."""
    path = f"/proc/{pid}/task/{pid}/children"
    first = _content(path)
    return set(map(int, first.split())) if os.path.exists(path) and _content(path) == first else None


class ProcessTree:
    """The children of each process.

    Not every kernel lists them, and a build at -j256 has a thousand processes, so each is asked for its parent only
    once. Its entry's inode tells it from a later process with the same id.
    """

    def __init__(self) -> None:
        self._seen: set[tuple[str, int]] = set()
        self._parents: dict[int, int] = {}
        self._children: dict[int, set[int]] = {}

    def refresh(self) -> None:
        with os.scandir("/proc") as entries:
            present = {(entry.name, entry.inode()) for entry in entries if entry.name.isdigit()}
        orphans: set[int] = set()
        for pid in (int(name) for name, _ in self._seen - present):
            self._children.get(self._parents.pop(pid, 0), set()).discard(pid)
            orphans |= self._children.pop(pid, set())
        for found in filter(None, map(process, orphans.union(int(name) for name, _ in present - self._seen))):
            self._parents[found.pid] = found.parent
            self._children.setdefault(found.parent, set()).add(found.pid)
        self._seen = present

    def children(self, pid: int) -> Set[int]:
        return self._children.get(pid, frozenset())


def open_flags(pid: int, descriptor: int | str) -> int:
    found = re.search(rb"flags:\s*([0-7]+)", _content(f"/proc/{pid}/fdinfo/{descriptor}"))
    return int(found[1], 8) if found else 0


def writers_of(path: str, among: list[int] | None = None) -> dict[int, bool]:
    """The processes that have a file open for writing, and whether each only appends."""
    writers: dict[int, bool] = {}
    for pid in all_pids() if among is None else among:
        with suppress(OSError):
            for descriptor in os.listdir(f"/proc/{pid}/fd"):
                if link_of(pid, f"fd/{descriptor}") == path and (flags := open_flags(pid, descriptor)) & os.O_ACCMODE:
                    writers[pid] = bool(flags & os.O_APPEND) and writers.get(pid, True)
    return writers


def waits_for_lock(pid: int) -> bool:
    """Whether a process is inside flock, or inside an fcntl that waits for a lock."""
    flock, fcntl = (b"73", b"72") if os.uname().machine == "x86_64" else (b"32", b"25")
    with suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            if _content(f"/proc/{pid}/task/{thread}/syscall").partition(b" ")[0] in (flock, fcntl):
                return True
    with suppress(OSError), open("/proc/locks", "rb") as locks:
        return re.search(rb"-> \S+ +\S+ +\S+ +%d " % pid, locks.read()) is not None
    return False
