"""Lends a held job's token to make, so that the rule that it waits for can start, and takes each one back.

A job that has lent its token goes on only when it has one again, so no more jobs run than `-j` allows. Nor does its
launcher exit before then, as make counts the tokens at its end.
"""

import os
import re
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from launcher.live.actions.action import Launch, LiveAction

# Each lent token may start one more job that is then held, and keeps its memory meanwhile.
MAX_LENT = 512

_AUTH = re.compile(r"--jobserver-(?:auth|fds)=(?:fifo:(\S+)|(\d+),\d+)")

_Resume = Callable[[], None]


class _Jobserver:
    """One make's pipe of tokens, and the jobs that have lent a token or wait for one."""

    def __init__(self, path: str) -> None:
        self._pipe = os.open(path, os.O_PATH)
        self.lenders: set[LiveAction] = set()  # held
        self.queue: dict[LiveAction, list[_Resume]] = {}  # waiting for a token
        self.overdrawn: set[LiveAction] = set()  # running without one, to end a stall
        self.debt = 0  # of jobs that are gone

    @property
    def is_exhausted(self) -> bool:
        return len(self.lenders) >= MAX_LENT

    def lend(self, job: LiveAction) -> None:
        if job in self.lenders or job in self.queue or self.is_exhausted:
            return
        self.lenders.add(job)
        if job in self.overdrawn:
            self.overdrawn.remove(job)
        elif self.debt or self.queue:
            self._spend_token()
        else:
            try:
                with self._opened() as pipe:
                    os.write(pipe, b"+")
            except OSError:
                self.lenders.remove(job)

    def wait(self, job: LiveAction, resume: _Resume) -> None:
        self.lenders.discard(job)
        self.overdrawn.discard(job)
        self.queue.setdefault(job, []).append(resume)

    def take_turn(self, job: LiveAction, resume: _Resume) -> None:
        """Gives a new job's token to the first in the queue, since make wins every race for a free one."""
        self.wait(job, resume)
        self._spend_token()

    def collect(self) -> None:
        for _ in range(self.take(self.debt + len(self.queue))):
            self._spend_token()

    def take(self, count: int) -> int:
        with suppress(OSError), self._opened() as pipe:
            return len(os.read(pipe, count))
        return 0

    def overdraw(self) -> None:
        queue, self.queue = self.queue, {}
        for job, resumes in queue.items():
            if job.active:
                self.overdrawn.add(job)
            else:
                self.debt += 1
            for resume in resumes:
                resume()

    def _spend_token(self) -> None:
        if self.debt:
            self.debt -= 1
        elif self.queue:
            for resume in self.queue.pop(next(iter(self.queue))):
                resume()
        else:  # a job that has just been resumed has lent again, and has paid for this one
            with suppress(OSError), self._opened() as pipe:
                os.write(pipe, b"+")

    @contextmanager
    def _opened(self) -> Iterator[int]:
        """Opens the pipe for a moment. Make does not exit until the last writer has closed it."""
        pipe = os.open(f"/proc/self/fd/{self._pipe}", os.O_RDWR | os.O_NONBLOCK)
        try:
            yield pipe
        finally:
            os.close(pipe)


class TokenLoans:
    """Keeps the loans of all the jobservers in a build."""

    def __init__(self) -> None:
        self._jobservers: dict[tuple[int, int], _Jobserver] = {}
        self._of: dict[LiveAction, _Jobserver] = {}  # for each action that has lent or queued

    @property
    def is_owed(self) -> bool:
        return any(jobserver.debt or jobserver.queue for jobserver in self._jobservers.values())

    @property
    def queued(self) -> list[LiveAction]:
        return [job for jobserver in self._jobservers.values() for job in jobserver.queue]

    def has_lent(self, action: LiveAction) -> bool:
        return action in self._of and action in self._of[action].lenders

    def is_exhausted_for(self, action: LiveAction) -> bool:
        return action in self._of and self._of[action].is_exhausted and not self.has_lent(action)

    def lend(self, launch: Launch) -> None:
        if jobserver := self._of.get(launch.action) or self._find(launch):
            self._of[launch.action] = jobserver
            jobserver.lend(launch.action)

    def reclaim(self, action: LiveAction) -> bool:
        """Takes back a held job's token if make has no use for it. Returns whether the job now has its own."""
        if self.has_lent(action) and self._of[action].take(1):
            self._of[action].lenders.remove(action)
        return not self.has_lent(action)

    def start(self, launch: Launch, resume: _Resume) -> None:
        """Calls `resume` when a new job may run."""
        jobserver = self._find(launch) if self.is_owed else None
        if jobserver and jobserver.queue and launch.action not in self._of:
            self._of[launch.action] = jobserver
            jobserver.take_turn(launch.action, resume)
        else:
            self.resume(launch.action, resume)

    def resume(self, action: LiveAction, resume: _Resume, to_exit: bool = False) -> None:
        """Calls `resume` once the job has a token."""
        jobserver = self._of.get(action)
        lacks = jobserver and (action in jobserver.lenders or action in jobserver.queue)
        if jobserver and (lacks or (to_exit and action in jobserver.overdrawn)):
            jobserver.wait(action, resume)
            jobserver.collect()
        else:
            resume()

    def ended(self, action: LiveAction) -> None:
        """Takes back the token of a job whose launcher was killed before it could wait for it."""
        self.resume(action, lambda: None, to_exit=True)
        self._of.pop(action, None)

    def collect(self) -> None:
        for jobserver in list(self._jobservers.values()):
            if jobserver.debt or jobserver.queue:
                jobserver.collect()

    def overdraw(self) -> None:
        """Lets the queue go on without tokens, as the jobs that have them are all waiting too."""
        for jobserver in list(self._jobservers.values()):
            jobserver.overdraw()

    def _find(self, launch: Launch) -> _Jobserver | None:
        run, start = launch.action.run, launch.start
        found = _AUTH.findall(start.env.get("MAKEFLAGS", ""))
        if not found or not run or run.invocation.tool != "make" or launch.action.early:
            return None
        with suppress(OSError):
            status = os.stat(path := found[-1][0] or f"/proc/{start.tool}/fd/{found[-1][1]}")
            if stat.S_ISFIFO(status.st_mode):
                if (key := (status.st_dev, status.st_ino)) not in self._jobservers:
                    self._jobservers[key] = _Jobserver(path)
                return self._jobservers[key]
        return None
