"""What Ninja remembers of its builds: .ninja_log, and .ninja_deps."""

import os
import re
import struct

from msgspec import Struct

from launcher.plan import ninja_hash
from launcher.plan.paths import optional_content, stamp

_ENTRY = re.compile(rb"^\d{1,12}\t(\d{1,12})\t(\d{1,20})\t([^\t\n]*)\t([0-9a-f]{1,16})$", re.MULTILINE)
_VERSION = re.compile(rb"# ninja log v(\d{1,3})\n")
_HASHES = {5: ninja_hash.murmur, 6: ninja_hash.murmur, 7: ninja_hash.rapid}
_DEPS_HEADER = b"# ninjadeps\n\x04\0\0\0"

Line = tuple[bytes, bytes, bytes, bytes]  # milliseconds from its build's start to its end, time, output, command hash


class Entry(Struct, frozen=True):
    mtime: int
    command_hash: int


class BuildLog:
    """Follows .ninja_log, to which Ninja adds a line for each output as soon as its rule has succeeded."""

    def __init__(self, path: str, started_ns: int) -> None:
        self._path = path
        self._started_ns = started_ns
        self._version = 0
        self._lines: dict[bytes, Line] = {}
        self._fresh: set[bytes] = set()
        self._offset = 0
        _, self._inode, self._first_size, self._first_mtime = stamp(path)

    def refresh(self) -> None:
        _, inode, size, written = stamp(self._path)
        if inode != self._inode or size < self._offset:  # begun, or rewritten after a regeneration
            self._inode, self._first_size, self._first_mtime = inode, size if self._inode else 0, written
            self._lines, self._offset = {}, 0
        if size == self._offset:
            return
        added = optional_content(self._path, self._offset)
        added = added[: added.rfind(b"\n") + 1]
        if not self._offset and (header := _VERSION.match(added)):
            self._version = int(header[1])
        known = added.rfind(b"\n", 0, max(self._first_size - self._offset, 0)) + 1
        earlier, later = _ENTRY.findall(added, 0, known), _ENTRY.findall(added, known)
        self._lines.update({line[2]: line for line in earlier + later})
        self._fresh.update(self._of_this_build(earlier), (line[2] for line in later))
        self._offset += len(added)

    def _of_this_build(self, lines: list[Line]) -> set[bytes]:
        """The outputs finished in this build before the log was first looked at.

        From format 6 on, each line has the time at which its command began. Format 5 has that of the output or of an
        input, so there this build's lines are the last run whose ends rise and which fits in the time since its start.
        """
        found: set[bytes] = set()
        limit = (self._first_mtime - self._started_ns) // 1_000_000 + 20
        if self._first_mtime < self._started_ns:
            return found
        for end, recorded, output, _ in reversed(lines):
            if int(recorded) < self._started_ns and (self._version > 5 or int(end) > limit or output in found):
                break
            limit = int(end)
            found.add(output)
        return found

    def finished(self, output: str) -> bool:
        """Whether an output's rule has succeeded in this build."""
        return os.fsencode(output) in self._fresh

    def entry(self, output: str) -> Entry | None:
        line = self._lines.get(os.fsencode(output))
        return Entry(int(line[1]), int(line[3], 16)) if line else None

    def command_hash(self, command: str, response: str) -> int | None:
        """None for a format that is newer than this reader."""
        function = _HASHES.get(self._version)
        return function(os.fsencode(f"{command};rspfile={response}" if response else command)) if function else None


class DepsLog:
    """The depfiles that Ninja has taken in. A record is a path, or an output with its time and its inputs."""

    def __init__(self, path: str) -> None:
        self._content = saved = optional_content(path)
        self._paths: list[bytes] = []
        self._records: dict[bytes, tuple[int, int]] = {}
        self.readable = saved.startswith(_DEPS_HEADER) or len(saved) < len(_DEPS_HEADER)
        position = len(_DEPS_HEADER)
        while self.readable and position + 8 <= len(saved):
            word, output = struct.unpack_from("=2I", saved, position)
            start, position = position + 4, position + 4 + (word & 0x7FFFFFFF)
            if position > len(saved) or word % 4:
                break
            if word >> 31 == 0:
                self._paths.append(saved[start : position - 4].rstrip(b"\0"))
            elif output < len(self._paths) and position - start >= 12:
                self._records[self._paths[output]] = start, position

    def lookup(self, output: str) -> tuple[int, list[str]] | None:
        """The time that an output had when its inputs were recorded, and those inputs."""
        if not (record := self._records.get(os.fsencode(output))):
            return None
        start, end = record
        _, recorded, *inputs = struct.unpack_from(f"=IQ{(end - start - 12) // 4}I", self._content, start)
        return recorded, [os.fsdecode(self._paths[number]) for number in inputs if number < len(self._paths)]
