"""Reads .ninja_log and .ninja_deps, and computes the hashes that Ninja gives to commands."""

import contextlib
import os
import re
import struct

from msgspec import Struct

from launcher.plan.paths import optional_content, stamp

_MASK = (1 << 64) - 1
_MURMUR = 0xC6A4A7935BD1E995
_SECRETS = (0x2D358DCCAA6C78A5, 0x8BB84B93962EACC9, 0x4B33A62ED433D4A3)


def murmur(data: bytes) -> int:
    state = 0xDECAFBADDECAFBAD ^ (len(data) * _MURMUR & _MASK)
    count, rest = divmod(len(data), 8)
    for word in struct.unpack_from(f"<{count}Q", data):
        word = word * _MURMUR & _MASK
        state = (state ^ ((word ^ word >> 47) * _MURMUR)) * _MURMUR & _MASK
    if rest:
        state = (state ^ int.from_bytes(data[-rest:], "little")) * _MURMUR & _MASK
    state = (state ^ state >> 47) * _MURMUR & _MASK
    return state ^ state >> 47


def rapid(data: bytes) -> int:
    size = len(data)
    seed = 0xBDD89AA982704029
    seed ^= _fold(seed ^ _SECRETS[0], _SECRETS[1]) ^ size
    if size > 16:
        seed = _absorb(data, seed)
        left, right = struct.unpack_from("<2Q", data, size - 16)
    else:
        left, right = _short(data)
    product = (left ^ _SECRETS[1]) * (right ^ seed)
    return _fold(product & _MASK ^ _SECRETS[0] ^ size, product >> 64 ^ _SECRETS[1])


def _absorb(data: bytes, seed: int) -> int:
    position = 0
    if len(data) > 48:
        lanes = [seed] * 3
        position = len(data) // 48 * 48
        for number, (left, right) in enumerate(struct.iter_unpack("<2Q", data[:position])):
            lanes[number % 3] = _fold(left ^ _SECRETS[number % 3], right ^ lanes[number % 3])
        seed = lanes[0] ^ lanes[1] ^ lanes[2]
    for offset, secret in ((0, _SECRETS[1]), (16, 0)):
        if len(data) - position > offset + 16:
            left, right = struct.unpack_from("<2Q", data, position + offset)
            seed = _fold(left ^ _SECRETS[2], right ^ seed ^ secret)
    return seed


def _short(data: bytes) -> tuple[int, int]:
    size = len(data)
    if size < 4:
        return (data[0] << 56 | data[size >> 1] << 32 | data[-1] if data else 0), 0
    step = (size & 24) >> (size >> 3)
    words = [int.from_bytes(data[start : start + 4], "little") for start in (0, size - 4, step, size - 4 - step)]
    return words[0] << 32 | words[1], words[2] << 32 | words[3]


def _fold(left: int, right: int) -> int:
    product = left * right
    return product & _MASK ^ product >> 64


_ENTRY = re.compile(rb"^\d{1,12}\t(\d{1,12})\t(\d{1,20})\t([^\t\n]*)\t([0-9a-f]{1,16})$", re.MULTILINE)
_VERSION = re.compile(rb"# ninja log v(\d{1,3})\n")
_HASHES = {5: murmur, 6: murmur, 7: rapid}
_VERSION_OF_RELEASE = {"1.10": 5, "1.11": 5, "1.12": 6, "1.13": 7}
_MADE_DIRTY = b"0"  # the command hash by which inkdry has Ninja run a rule again
_DEPS_HEADER = b"# ninjadeps\n\x04\0\0\0"

Line = tuple[bytes, bytes, bytes, bytes]  # milliseconds from its build's start to its end, time, output, command hash


class NinjaLogEntry(Struct, frozen=True):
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
        self._fresh.update(self._of_this_build(earlier), (line[2] for line in later if line[3] != _MADE_DIRTY))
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
        for end, recorded, output, command_hash in reversed(lines):
            if command_hash == _MADE_DIRTY:
                break
            if int(recorded) < self._started_ns and (self._version > 5 or int(end) > limit or output in found):
                break
            limit = int(end)
            found.add(output)
        return found

    def finished(self, output: str) -> bool:
        """Whether an output's rule has succeeded in this build."""
        return os.fsencode(output) in self._fresh

    def entry(self, output: str) -> NinjaLogEntry | None:
        line = self._lines.get(os.fsencode(output))
        return NinjaLogEntry(int(line[1]), int(line[3], 16)) if line else None

    def create(self, ninja_version: str) -> None:
        """Creates an empty log, which Ninja itself does only when the first rule ends."""
        if version := _VERSION_OF_RELEASE.get(ninja_version[:4]):
            with contextlib.suppress(OSError), open(self._path, "x") as file:
                file.write(f"# ninja log v{version}\n")

    def exists(self) -> bool:
        return os.path.exists(self._path)

    def append(self, times: dict[str, int], command: str, response: tuple[str, str] | None) -> None:
        """Add the lines of a rule that Ninja did not run. Failing that, it only runs the rule once more."""
        self.refresh()
        if (command_hash := self.command_hash(command, response)) is None:
            return
        lines = "".join(f"0\t0\t{time}\t{output}\t{command_hash:x}\n" for output, time in times.items())
        with contextlib.suppress(OSError), open(self._path, "ab", buffering=0) as file:
            file.write(os.fsencode(lines))

    def command_hash(self, command: str, response: tuple[str, str] | None) -> int | None:
        """Returns Ninja's hash of a command, or None if the log's format is newer than this reader."""
        function = _HASHES.get(self._version)
        text = f"{command};rspfile={response[1]}" if response and response[1] else command
        return function(os.fsencode(text)) if function else None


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
