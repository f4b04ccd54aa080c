"""Notices actions that wait by means of their own, as a server does for its client, and lets such steps talk.

An action that polls for a file, or listens on a socket, may be waiting for the very reader that is held for it. That
is a cycle which the holds alone do not show. The reader is then let through. Whether that was right shows when the
poller ends: if it has changed the file since, and was not waiting for the reader after all, it is refused.
"""

import os
import re
import time
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress

from msgspec import Struct, field

from launcher.live.actions import procfs
from launcher.live.actions.action import Launch, LiveAction, Question, live
from launcher.live.actions.job_monitor import JobMonitor
from launcher.live.ipc.access_buffer import Stamp, stamp_of
from launcher.log.roots import Roots

SAMPLE_SECONDS = 0.25
# How long an action must have done nothing but wait, while the rest of the build is stalled.
_FOR_LOCK_SECONDS = 0.5  # it keeps trying to make a directory that the held action has made
_PLAIN_SECONDS = 3.5  # it listens, or polls in the guarded trees for a file that is missing or is the held action's
_WARY_SECONDS = 10.0  # the same, but the held file is declared or growing; or else it only rereads files
_UNCLEAR_SECONDS = 30.0  # it polls elsewhere, or is blocked on something that cannot be told
_LONGEST_SECONDS = 120.0  # it only rereads files, and the held file is declared or growing
_UNSTALLED_FACTOR = 5
_ROUNDS = 3

_LOOKS, _MKDIR = frozenset(b"mpdlrx"), ord("D")
_LISTENING = re.compile(rb"(?m) 0A (?:\S+ +){5}(\d+)| 00010000 \S+ \S+ +(\d+)")  # in /proc/net/tcp, and in unix


class _Activity(Struct, eq=False):
    """What one command has been doing since it last did something new."""

    launch: Launch
    offset: int  # in its notes
    since: float
    seen: set[tuple[int, str]] = field(default_factory=set)
    polled: dict[str, Stamp | None] = field(default_factory=dict)  # each path that it keeps looking at, as it was
    rounds: int = 0  # the samples in which it looked again
    last_round: float = 0.0
    longest_pause: float = 0.0
    idle_samples: int = 0  # in a row
    tried: set[str] = field(default_factory=set)  # the directories that it keeps trying to make
    runs_programs: bool = False

    def polls(self, now: float) -> bool:
        goes_on = self.rounds >= _ROUNDS and now - self.last_round < 2 * self.longest_pause + 1
        return goes_on and (self.idle_samples > 0 or not self.runs_programs)


class _Talk(Struct, eq=False):
    """The readers that were let through to a waiting action's files."""

    since: float
    polled: dict[str, Stamp | None]
    listens: bool = False
    taken: dict[str, tuple[LiveAction, Stamp | None]] = field(default_factory=dict)  # each file, as a reader got it
    was_answered: bool = False


class Pollers:
    """Samples what running custom commands do, to tell those that only wait."""

    def __init__(self, roots: Roots, jobs: JobMonitor) -> None:
        self._trees = tuple(f"{root}/" for root in roots.directories.values())
        self._jobs = jobs
        self._activities: dict[LiveAction, _Activity] = {}
        self._talks: dict[LiveAction, _Talk] = {}
        self._made: dict[LiveAction, set[str]] = {}  # directories, any of which may be a lock
        self.waiting: list[LiveAction] = []  # those that seemed to do nothing but wait, at the last sample

    def sample(self, actions: Iterable[LiveAction]) -> None:
        """Updates each action's activity. It is called about every SAMPLE_SECONDS while holds last."""
        now, before = time.time(), self._activities
        self._activities = {}
        for action in actions:
            is_lasting = now - action.start > SAMPLE_SECONDS and action.active
            if is_lasting and not action.held_at and not action.children and action.kind == "custom":
                launch = action.active[-1]
                known = before.get(action)
                activity = known if known and known.launch is launch else _Activity(launch, launch.notes.size, now)
                self._activities[action] = activity
                self._update(activity, now)
        self.waiting = [action for action, one in self._activities.items() if one.polls(now) or self._is_blocked(one)]

    def forget(self) -> None:
        self._activities, self.waiting = {}, []

    @property
    def is_patience_over(self) -> bool:
        """Whether all that were sampled have done nothing new for so long that they may be waiting for others."""
        return all(time.time() - one.since > _PLAIN_SECONDS for one in self._activities.values())

    @property
    def is_hopeless(self) -> bool:
        """Whether all that were sampled have done nothing new for so long that they will never go on by themselves."""
        return all(time.time() - one.since > _LONGEST_SECONDS for one in self._activities.values())

    def waits_for(self, hold: Question, other: LiveAction, is_stalled: bool) -> bool:
        """Whether an action that a call is held for has waited for so long that it may be waiting for that call."""
        now = time.time()
        for activity in filter(None, map(self._activities.get, _family(other))):
            patience = self._patience(activity, hold, other, now)
            if patience and now - activity.since > patience * (1 if is_stalled else _UNSTALLED_FACTOR):
                return True
        return False

    def begin_talk(self, other: LiveAction) -> None:
        activities = [activity for member in _family(other) if (activity := self._activities.get(member))]
        talk = self._talks.setdefault(other, _Talk(time.time(), {}))
        for activity in activities:
            talk.polled = activity.polled | talk.polled
            talk.listens |= self._listens(activity)

    def making_directory(self, action: LiveAction, path: str) -> None:
        self._made.setdefault(action, set()).add(path)
        for member in action.chain():
            if (talk := self._talks.get(member)) and path in talk.polled:  # it has got the lock that it waited for
                talk.was_answered = True

    def let_through(self, question: Question, claimants: Container[object]) -> None:
        """Notes what a reader takes from its partner, and whether it gives a poller what that waits for."""
        action, path = live(question.actor), question.path
        for other, talk in self._talks.items():
            if question.access == "write":
                is_answer = path in talk.polled or os.path.dirname(path) in talk.polled
                talk.was_answered |= is_answer and bool(action.holds or action.start > talk.since)
            elif question.access in ("read", "exec") and other in action.partners and other in claimants:
                is_projects = path.startswith(self._trees) or path in other.declared
                if is_projects:
                    talk.taken[path] = action, stamp_of(path)

    def misled_reader(self, action: LiveAction) -> tuple[LiveAction, str] | None:
        """A reader that was let through to a file which this action had only not finished, and that file."""
        if not (talk := self._talks.get(action)) or talk.was_answered:
            return None
        # Directories and files outside the trees are made without a question to the guard.
        for path, before in talk.polled.items():
            if not before and (not path.startswith(self._trees) or os.path.isdir(path)) and os.path.lexists(path):
                return None
        for path, (reader, taken) in talk.taken.items():
            if (not talk.listens or path in action.declared) and (stamp_of(path) or ())[:3] != (taken or ())[:3]:
                return reader, path
        return None

    def ended(self, action: LiveAction) -> None:
        self._talks.pop(action, None)
        self._activities.pop(action, None)
        self._made.pop(action, None)

    def _update(self, activity: _Activity, now: float) -> None:
        notes = activity.launch.notes
        end = notes.size
        records = {(one[0], os.fsdecode(one.partition(b":")[2])) for one in notes.records(activity.offset) if one}
        activity.offset = end
        if any(path.startswith(self._trees) for _, path in records - activity.seen):
            activity.since, activity.rounds, activity.polled, activity.tried = now, 0, {}, set()
        again = {(kind, path) for kind, path in records & activity.seen if kind in _LOOKS or kind == _MKDIR}
        activity.seen |= records
        if again:
            activity.longest_pause = max(activity.longest_pause, now - (activity.last_round or now))
            activity.rounds, activity.last_round = activity.rounds + 1, now
            activity.polled |= {path: stamp_of(path) for _, path in again if path not in activity.polled}
            activity.tried |= {path for kind, path in again if kind == _MKDIR}
            activity.runs_programs = any(kind == ord("x") for kind, _ in again)
        is_idle = all(process.is_asleep for process in self._processes(activity))
        activity.idle_samples = activity.idle_samples + 1 if is_idle else 0

    def _patience(self, activity: _Activity, hold: Question, other: LiveAction, now: float) -> float | None:
        """Returns how long an action must wait like this before a held call is let through, or None for never."""
        assert hold.obstacle
        path, polls = hold.obstacle.path, activity.polls(now)
        if not polls and not self._is_blocked(activity):
            return None
        is_declared, stamp = path in other.declared, stamp_of(path)
        if not is_declared and not path.startswith(self._trees):
            return _PLAIN_SECONDS
        if polls and not is_declared and not activity.tried.isdisjoint(self._made.get(live(hold.actor), ())):
            return _FOR_LOCK_SECONDS
        looks_unfinished = is_declared or (stamp is not None and stamp.mtime_ns / 1e9 > activity.since)
        clear_signs = _WARY_SECONDS if looks_unfinished else _PLAIN_SECONDS
        looks = {name: seen for name, seen in activity.polled.items() if polls and name.startswith(self._trees)}
        if not all(looks.values()) or (looks and activity.tried) or not looks.keys().isdisjoint(hold.actor.claimed):
            return clear_signs
        if is_declared and path not in other.written and hold.access != "write":
            return _LONGEST_SECONDS if looks else None
        if self._listens(activity):
            return clear_signs
        if looks:  # a slow generator rereads files too
            return _LONGEST_SECONDS if looks_unfinished else _WARY_SECONDS
        return None if looks_unfinished else _UNCLEAR_SECONDS

    def _is_blocked(self, activity: _Activity) -> bool:
        """Whether it has been asleep for a while, and listens or is not just sleeping for a set time."""
        if activity.idle_samples * SAMPLE_SECONDS < 1:
            return False
        has_timer = any(b"nanosleep" in _proc(process.pid, "wchan") for process in self._processes(activity))
        return not has_timer or self._listens(activity)

    def _listens(self, activity: _Activity) -> bool:
        """Whether it has a listening socket, or is opening a named pipe."""
        for process in self._processes(activity):
            if _proc(process.pid, "wchan") in (b"wait_for_partner", b"fifo_open"):
                return True
            if sockets := _sockets(process.pid):
                tables = b"".join(_proc(process.pid, f"net/{name}") for name in ("tcp", "tcp6", "unix"))
                if any((tcp or unix) in sockets for tcp, unix in _LISTENING.findall(tables)):
                    return True
        return False

    def _processes(self, activity: _Activity) -> Iterator[procfs.Process]:
        pending = [activity.launch.start.pid]
        while pending:
            children = self._jobs.children(pending.pop())
            pending += [child.pid for child in children]
            yield from (child for child in children if child.state != "Z")


def _family(action: LiveAction) -> Iterator[LiveAction]:
    yield action
    for child in action.children:
        yield from _family(live(child))


def _proc(pid: int, entry: str) -> bytes:
    with suppress(OSError), open(f"/proc/{pid}/{entry}", "rb") as file:
        return file.read()
    return b""


def _sockets(pid: int) -> set[bytes]:
    with suppress(OSError):
        links = (procfs.link_of(pid, f"fd/{descriptor}") for descriptor in os.listdir(f"/proc/{pid}/fd"))
        return {link[len("socket:[") : -1].encode() for link in links if link.startswith("socket:[")}
    return set()
