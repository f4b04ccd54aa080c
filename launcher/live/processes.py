"""Other processes, as /proc shows them. Any of them may be gone by the time that it is looked at."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

_TOOL = re.compile(r"(?:g?make|ninja(?:-build)?)[-.0-9]*")  # as in shims/shared.h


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


def is_tool(name: str) -> bool:
    return _TOOL.fullmatch(name) is not None


def _content(path: str) -> bytes:
    with suppress(OSError), open(path, "rb", buffering=0) as file:
        return file.readall()
    return b""


def process(pid: int) -> Process | None:
    before, _, after = os.fsdecode(_content(f"/proc/{pid}/stat")).rpartition(")")
    fields = after.split()
    return Process(pid, before.partition("(")[2], fields[0], int(fields[1]), int(fields[19])) if fields else None


def is_alive(pid: int, start: int | None = None) -> bool:
    found = process(pid)
    return found is not None and found.state != "Z" and start in (None, found.start)


def ancestors(pid: int) -> Iterator[Process]:
    """From the process itself upwards."""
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


def children_by_parent() -> dict[int, list[Process]]:
    children: dict[int, list[Process]] = {}
    for found in filter(None, map(process, all_pids())):
        children.setdefault(found.parent, []).append(found)
    return children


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
    return re.search(rb"-> \S+ +\S+ +\S+ +%d " % pid, _content("/proc/locks")) is not None
