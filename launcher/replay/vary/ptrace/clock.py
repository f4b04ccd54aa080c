"""The clocks that traced threads see. Times are in nanoseconds."""

import errno
import struct
import time

from launcher.replay.vary.ptrace.thread import Thread

SECOND = 10**9
_PATIENCE = 1000  # a thread that reads a frozen clock more often than this is waiting for it, so it creeps on
_FUTEX_CLOCK_REALTIME = 0x100


class FakeClock:
    """A clock that moves only when read or waited for. Each thread has its own, so their timing does not matter."""

    def __init__(self, start: int, tick: int) -> None:
        self._start, self._tick = start, tick
        self._slept = 0

    def read(self, thread: Thread, calendar: bool = True) -> tuple[int, int]:
        thread.clock_reads += 1
        return divmod(self._now(thread, calendar), SECOND)

    def slept(self, duration: bytes) -> None:
        self._slept += _nanoseconds(duration)

    def begin_wait(self, thread: Thread) -> None:
        """Put a futex's deadline on the true clock, by which it is long past. The timers of a JVM would spin."""
        address, calendar = _deadline(thread)
        thread.deadline = thread.read(address, 16)
        left = max(0, _nanoseconds(thread.deadline) - self._now(thread, calendar))
        true = time.time_ns() if calendar else time.monotonic_ns()
        thread.write(address, struct.pack("qq", *divmod(true + left, SECOND)))

    def end_wait(self, thread: Thread, result: int) -> None:
        address, calendar = _deadline(thread)
        thread.write(address, thread.deadline)
        if result == -errno.ETIMEDOUT:
            thread.waited[calendar] += max(0, _nanoseconds(thread.deadline) - self._now(thread, calendar))

    def _now(self, thread: Thread, calendar: bool) -> int:
        crept = max(0, thread.clock_reads - _PATIENCE) * 10**6
        elapsed = self._slept + crept + thread.clock_reads * self._tick + thread.waited[calendar]
        return elapsed + (self._start if calendar else SECOND)


def _deadline(thread: Thread) -> tuple[int, bool]:
    """The address of a wait's deadline, and whether it is by the calendar."""
    return thread.arguments[3], bool(thread.arguments[1] & _FUTEX_CLOCK_REALTIME)


def _nanoseconds(timespec: bytes) -> int:
    seconds, rest = struct.unpack("qq", timespec)
    return int(seconds * SECOND + rest)
