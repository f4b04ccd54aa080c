"""Lends a held job's token to make, so that the rule that it waits for can start."""

import os
import re
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager, suppress

MAX_LENT = 512  # each lent token may start one more job that is then held
_OVERDRAFT = 2  # make wins most races for a free token, so this many jobs resume before theirs is back

_AUTH = re.compile(r"--jobserver-(?:auth|fds)=(?:fifo:(\S+)|(\d+),\d+)")


def jobserver_path(env: Mapping[str, str], make: int) -> str | None:
    found = _AUTH.findall(env.get("MAKEFLAGS", ""))
    return (found[-1][0] or f"/proc/{make}/fd/{found[-1][1]}") if found else None


class Jobserver:
    """Make counts its tokens at its end, so each one lent is taken back."""

    def __init__(self, path: str) -> None:
        self._pipe = os.open(path, os.O_PATH)
        self._lenders: set[Hashable] = set()
        self._debt = 0
        self.resuming: deque[tuple[Hashable, Callable[[], None]]] = deque()

    @property
    def is_owed(self) -> bool:
        return bool(self._debt or self.resuming)

    def lend(self, job: Hashable) -> None:
        if job not in self._lenders and len(self._lenders) < MAX_LENT:
            with suppress(OSError), self._opened() as pipe:
                os.write(pipe, b"+")
                self._lenders.add(job)

    def take_back(self, job: Hashable, resume: Callable[[], None] | None = None) -> None:
        """Calls `resume` once the job may run again. Without one, the job is over."""
        lent = job in self._lenders
        self._lenders.discard(job)
        if resume and lent:
            self.resuming.append((job, resume))
        elif resume:
            resume()
        else:
            self._debt += lent
        self.collect()

    def collect(self, force: bool = False) -> None:
        if owed := self._debt + len(self.resuming):
            with suppress(OSError), self._opened() as pipe:
                self._debt -= len(os.read(pipe, owed))
        while self.resuming and (self._debt < _OVERDRAFT or force):
            self._debt += 1
            self.resuming.popleft()[1]()

    @contextmanager
    def _opened(self) -> Iterator[int]:
        """Only for a moment: make does not exit until the last writer has closed the pipe."""
        pipe = os.open(f"/proc/self/fd/{self._pipe}", os.O_RDWR | os.O_NONBLOCK)
        try:
            yield pipe
        finally:
            os.close(pipe)
