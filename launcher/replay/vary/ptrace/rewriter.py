"""Gives each trapped call the result that an experiment asks for. `Conditions.tracing` makes the settings."""

import os
import struct
from random import Random

from launcher.replay.confine.seccomp import ARCH
from launcher.replay.vary.ptrace.clock import SECOND, FakeClock
from launcher.replay.vary.ptrace.thread import Thread

_AT_IGNORE, _AT_RANDOM, _AT_SYSINFO_EHDR = 1, 25, 33
_CALENDAR_CLOCKS = (0, 5, 8, 11)  # REALTIME, and its COARSE, ALARM and TAI forms
_RANDOM_DEVICES = (os.makedev(1, 8), os.makedev(1, 9))
_HASH_SEED_REQUESTS = ((24, 1), (16, 4))  # (size, flags) with which Python and Rust ask getrandom for their hash keys
# For each form of stat: the argument that points to its result, and where the timestamps lie in that.
_TIMESTAMPS = dict.fromkeys(("stat", "fstat", "lstat"), (1, 72, 3)) | {"newfstatat": (2, 72, 3), "statx": (4, 64, 4)}


class Rewriter:
    def __init__(self, settings: dict[str, int]) -> None:
        self.settings = settings
        self.clock = FakeClock(settings["clock"], settings["tick"])
        self.draws: dict[tuple[bytes, int], int] = {}

    def started(self, thread: Thread) -> None:
        """Edit a new program's auxiliary vector, which follows its arguments and environment on the stack."""
        arch, stack, *_ = thread.state()
        if arch != ARCH:
            return
        words = memoryview(thread.read(stack, 1 << 18)).cast("Q").tolist()
        start = words.index(0, words[0] + 2) + 1
        for index in range(start, len(words), 2):
            if words[index] == 0:
                break
            if words[index] == _AT_SYSINFO_EHDR:
                thread.write(stack + 8 * index, struct.pack("Q", _AT_IGNORE))
            elif words[index] == _AT_RANDOM and not self.settings["random"]:
                thread.write(words[index + 1], bytes(range(1, 17)))

    def wants(self, thread: Thread) -> bool:
        """Whether a call that is about to run has a result to rewrite."""
        if thread.call == "futex":
            self.clock.begin_wait(thread)
        if thread.call != "read":
            return True
        return os.stat(f"/proc/{thread.tid}/fd/{thread.arguments[0]}").st_rdev in _RANDOM_DEVICES

    def returned(self, thread: Thread, result: int) -> None:
        if thread.call == "futex":
            self.clock.end_wait(thread, result)
        elif result >= 0:
            self._rewrite(thread, result)

    def _rewrite(self, thread: Thread, result: int) -> None:
        call, (first, second, third, *_) = thread.call, thread.arguments
        if call in _TIMESTAMPS:
            self._file_times(thread, *_TIMESTAMPS[call])
        elif call == "getdents64":
            thread.write(second, self._reorder(thread.read(second, result)))
        elif call == "getrandom" and (second, third) in _HASH_SEED_REQUESTS:
            thread.write(first, _noise(("hash", self.settings["hash_seed"]), result))
        elif call in ("getrandom", "read") and not self.settings["random"]:
            thread.write(second if call == "read" else first, self._draw(thread, result))
        elif call == "nanosleep" or (call == "clock_nanosleep" and not second):
            self.clock.slept(thread.read(first if call == "nanosleep" else third, 16))
        elif call == "clock_gettime":
            thread.write(second, struct.pack("qq", *self.clock.read(thread, first in _CALENDAR_CLOCKS)))
        elif call == "gettimeofday" and first:
            seconds, nanoseconds = self.clock.read(thread)
            thread.write(first, struct.pack("qq", seconds, nanoseconds // 1000))
        elif call == "time":
            seconds, _nanoseconds = self.clock.read(thread)
            thread.set_result(seconds)
            thread.write(first, struct.pack("q", seconds))

    def _file_times(self, thread: Thread, argument: int, offset: int, count: int) -> None:
        address = thread.arguments[argument] + offset
        stamps = [
            divmod(self.settings["written"], SECOND) if seconds * SECOND + rest >= self.settings["fresh"] else stamp
            for stamp in struct.iter_unpack("qI4x", thread.read(address, 16 * count))
            for seconds, rest in [stamp]
        ]
        thread.write(address, b"".join(struct.pack("qI4x", *stamp) for stamp in stamps))

    def _reorder(self, batch: bytes) -> bytes:
        """Order directory entries by name, backwards or shuffled. Each place keeps its offset, for telldir."""
        entries, position = [], 0
        while position < len(batch):
            (length,) = struct.unpack_from("H", batch, position + 16)
            entries.append(batch[position : position + length])
            position += length
        order = self.settings["order"]
        names = {entry: entry[19:].partition(b"\0")[0] for entry in entries}
        keys = names if order < 2 else {entry: _noise((order, name), 8) for entry, name in names.items()}
        moved = sorted(entries, key=keys.__getitem__, reverse=order == 1)
        return b"".join(new[:8] + old[8:16] + new[16:] for new, old in zip(moved, entries, strict=True))

    def _draw(self, thread: Thread, size: int) -> bytes:
        """Fixed bytes in place of random ones. Each program has its own stream, so timing does not matter."""
        with open(f"/proc/{thread.tid}/comm", "rb") as name:
            stream = (name.read(), size)
        self.draws[stream] = self.draws.get(stream, 0) + 1
        return _noise((stream, self.draws[stream]), size)


def _noise(seed: object, size: int) -> bytes:
    return Random(int.from_bytes(repr(seed).encode())).getrandbits(8 * size).to_bytes(size)
