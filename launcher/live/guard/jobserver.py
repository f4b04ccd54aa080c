"""Lends a held job's token to make, so that the rule that it waits for can start, and takes each one back.

A job that has lent its token goes on only when it has one again, so no more jobs run than `-j` allows. Nor does its
launcher exit before then, as make counts the tokens at its end. A rule that runs early uses its host's token.

Past MAX_LENT a held job keeps its token idle. Any lender may take that one, to go on or to run a rule early.
"""

import os
import re
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from launcher.live.actions.action import Launch, LiveAction, Run
from launcher.live.ipc.protocol import Connection, Start

# Each lent token may start one more job that is then held, and keeps its memory meanwhile.
MAX_LENT = 32

_AUTH = re.compile(r"--jobserver-(?:auth|fds)=(?:fifo:(\S+)|(\d+),\d+)")

_Job = LiveAction | Connection  # one that only waits for the early run of its rule is no action
_Resume = Callable[[], None]


class _Jobserver:
    """One make's pipe of tokens, and the jobs that have lent a token or wait for one."""

    def __init__(self, path: str) -> None:
        self._pipe = os.open(path, os.O_PATH)
        self.lenders: set[_Job] = set()  # held
        self.idle: dict[_Job, None] = {}  # held, and past the limit
        self.queue: dict[_Job, list[tuple[_Job, _Resume]]] = {}  # waiting for a token, for itself or for its guest
        self.overdrawn: set[_Job] = set()  # running without one, to end a stall
        self.debt = 0  # of jobs that are gone

    @property
    def is_exhausted(self) -> bool:
        return len(self.lenders) >= MAX_LENT

    def lend(self, job: _Job) -> None:
        if job in self.lenders or job in self.queue:
            return
        if self.is_exhausted:
            self.idle[job] = None
            return
        self.idle.pop(job, None)
        self.lenders.add(job)
        if job in self.overdrawn:
            self.overdrawn.remove(job)
        elif not self._spend_token():
            self.lenders.remove(job)

    def reclaim(self, job: _Job) -> bool:
        """Gets a held job a token that nobody is using. Returns whether it now has one."""
        self.idle.pop(job, None)
        if job not in self.lenders:
            return job not in self.queue
        if self.idle:
            del self.idle[other := next(iter(self.idle))]
            self.lenders.add(other)
            if other in self.overdrawn:
                self.overdrawn ^= {other, job}
        elif not self._take(1):
            return False
        self.lenders.remove(job)
        return True

    def wait(self, job: _Job, user: _Job, resume: _Resume) -> None:
        self.lenders.discard(job)
        self.overdrawn.discard(job)
        self.queue.setdefault(job, []).append((user, resume))
        while self.idle and not self.is_exhausted:
            self.lend(next(iter(self.idle)))

    def take_turn(self, job: _Job, resume: _Resume) -> None:
        """Gives a new job's token to the first in the queue, since make wins every race for a free one."""
        self.wait(job, job, resume)
        self._spend_token()

    def collect(self) -> None:
        wanted = self.debt + len(self.queue)
        for _ in range(wanted and self._take(wanted)):
            self._spend_token()

    def overdraw(self) -> None:
        queue, self.queue = self.queue, {}
        for job, waiters in queue.items():
            if isinstance(job, LiveAction) and job.active:
                self.overdrawn.add(job)
            else:
                self.debt += 1
            for _, resume in waiters:
                resume()

    def _take(self, count: int) -> int:
        with suppress(OSError), self._opened() as pipe:
            return len(os.read(pipe, count))
        return 0

    def _spend_token(self) -> bool:
        """Pays a debt, or resumes a job, or else gives the token to make. Returns False if make has gone."""
        if self.debt:
            self.debt -= 1
        elif self.queue:
            for _, resume in self.queue.pop(next(iter(self.queue))):
                resume()
        else:
            try:
                with self._opened() as pipe:
                    os.write(pipe, b"+")
            except OSError:
                return False
        return True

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
        self._of: dict[_Job, _Jobserver] = {}  # for each job that has been held or queued
        self.has_new_idle_token = False  # whoever finds a use for such tokens clears this

    @property
    def is_owed(self) -> bool:
        return any(jobserver.debt or jobserver.queue for jobserver in self._jobservers.values())

    @property
    def has_queue(self) -> bool:
        return any(jobserver.queue for jobserver in self._jobservers.values())

    @property
    def has_idle_token(self) -> bool:
        return any(jobserver.idle for jobserver in self._jobservers.values())

    @property
    def queued(self) -> list[LiveAction]:
        waiters = (waiter for server in self._jobservers.values() for own in server.queue.values() for waiter in own)
        return [user for user, _ in waiters if isinstance(user, LiveAction)]

    def is_exhausted_for(self, launch: Launch) -> bool:
        """Whether a held command has a token at hand that make cannot be lent."""
        jobserver = self._jobserver_of(job := _in_slot(launch))
        if not jobserver or not jobserver.is_exhausted:
            return False
        return job.action not in jobserver.lenders or bool(jobserver.idle)

    def lend(self, launch: Launch) -> None:
        job = _in_slot(launch)
        if job.action.is_held and (jobserver := self._jobserver_of(job)):
            self._lend(jobserver, job.action)

    def lend_until_ended(self, job: Connection, start: Start, run: Run) -> None:
        """Lends the token of a job that waits for the early run of its rule."""
        if jobserver := self._find(start, run):
            self._of[job] = jobserver
            self._lend(jobserver, job)

    def reclaim(self, launch: Launch) -> bool:
        """Gets a held command a token that nobody is using. Returns whether it now has one, or needs none."""
        job = _in_slot(launch).action
        return job not in self._of or self._of[job].reclaim(job)

    def start(self, launch: Launch, resume: _Resume) -> None:
        """Calls `resume` when a new job may run."""
        is_new = self._jobservers and self.has_queue and launch.action not in self._of and not launch.action.early
        if is_new and (jobserver := self._jobserver_of(launch)) and jobserver.queue:
            jobserver.take_turn(launch.action, resume)
        else:
            self.resume(launch, resume)

    def resume(self, launch: Launch, resume: _Resume, to_exit: bool = False) -> None:
        """Calls `resume` once the command has a token."""
        if not self._of:
            return resume()
        job = _in_slot(launch).action
        return self._regain(self._of.get(job), job, launch.action, resume, to_exit and job is launch.action)

    def ended(self, job: _Job, resume: _Resume = lambda: None) -> None:
        """Takes back a job's token, as one that was killed has not waited for it, and then calls `resume`."""
        self._regain(self._of.pop(job, None), job, job, resume, to_exit=True)

    def collect(self) -> None:
        for jobserver in list(self._jobservers.values()):
            jobserver.collect()

    def overdraw(self) -> None:
        """Lets the queue go on without tokens, as the jobs that have them are all waiting too."""
        for jobserver in list(self._jobservers.values()):
            jobserver.overdraw()

    def _lend(self, jobserver: _Jobserver, job: _Job) -> None:
        was_idle = job in jobserver.idle
        jobserver.lend(job)
        self.has_new_idle_token |= job in jobserver.idle and not was_idle

    def _regain(self, jobserver: _Jobserver | None, job: _Job, user: _Job, resume: _Resume, to_exit: bool) -> None:
        if jobserver:
            jobserver.idle.pop(job, None)
            if job in jobserver.lenders or job in jobserver.queue or (to_exit and job in jobserver.overdrawn):
                jobserver.wait(job, user, resume)
                jobserver.collect()
                return
        resume()

    def _jobserver_of(self, launch: Launch) -> _Jobserver | None:
        action = launch.action
        if action not in self._of and not action.is_over and (found := self._find(launch.start, action.run)):
            self._of[action] = found
        return self._of.get(action)

    def _find(self, start: Start, run: Run | None) -> _Jobserver | None:
        if not run or run.invocation.tool != "make" or not (found := _AUTH.findall(start.env.get("MAKEFLAGS", ""))):
            return None
        with suppress(OSError):
            status = os.stat(path := found[-1][0] or f"/proc/{start.tool}/fd/{found[-1][1]}")
            if stat.S_ISFIFO(status.st_mode):
                if (key := (status.st_dev, status.st_ino)) not in self._jobservers:
                    self._jobservers[key] = _Jobserver(path)
                return self._jobservers[key]
        return None


def _in_slot(launch: Launch) -> Launch:
    """Returns the build tool's own job in whose slot a command runs."""
    while launch.action.early:
        launch = launch.action.early.host
    return launch
