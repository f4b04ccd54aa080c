"""The guard: who may touch a file now, who must wait, and who is refused. Events in, decisions out; no I/O.

Invariants:
- While an actor runs, no stranger is granted a read of a file that it declares or has written, nor a write of a file
  that it has read or written. Ancestors, descendants and actors that take the same lock are no strangers.
- After each event the holds form no cycle. Breaking one is the only exception to the above, and never gives a reader
  bytes of a file that is being written.
- Every request ends in exactly one decision other than HOLD, unless it is withdrawn or its actor ends.
"""

from collections.abc import Iterator, Sequence
from enum import Enum, auto
from typing import Protocol

from msgspec import Struct, field

from launcher.live.settings import Mode
from launcher.log.records import Access, Reason


class Actor(Struct, eq=False, kw_only=True):
    """An action, as far as the guard knows it."""

    mode: Mode = "wait"
    parent: "Actor | None" = None
    declared: Sequence[str] = ()
    children: "list[Actor]" = field(default_factory=list)  # those that have not ended
    claimed: set[str] = field(default_factory=set)  # declared or written, and so wet
    written: dict[str, bool] = field(default_factory=dict)  # path: only ever appended to
    read: set[str] = field(default_factory=set)  # granted here; most reads never leave the launcher
    locks: set[str] = field(default_factory=set)
    overwritten: "dict[str, Actor]" = field(default_factory=dict)  # its own files, given to another to break a cycle

    def lineage(self) -> "Iterator[Actor]":
        actor: Actor | None = self
        while actor:
            yield actor
            actor = actor.parent

    def is_stranger_to(self, other: "Actor") -> bool:
        return self.locks.isdisjoint(other.locks) and other not in self.lineage() and self not in other.lineage()


class Obstacle(Struct, frozen=True):
    """Why a call cannot simply go on."""

    reason: Reason
    path: str
    blockers: tuple[Actor, ...] = ()
    cause: object = None  # whatever else the world knows, for the explanation
    harmless: bool = False  # going on regardless deserves no warning


class Request(Struct, eq=False):
    actor: Actor
    access: Access
    path: str = ""
    appends: bool = False
    busy: bool = False  # some process has the file open for writing
    by_tool: bool = False  # a nested build tool's lookup
    obstacle: Obstacle | None = None  # the latest

    @property
    def is_tentative(self) -> bool:
        """The command may not need the file at all, so it is never refused for it."""
        return self.access == "list" or self.by_tool or bool(self.obstacle and self.obstacle.harmless)


class Verdict(Enum):
    GRANT = auto()
    HOLD = auto()
    WARN = auto()  # go on, and say so
    REPORT = auto()  # go on, and only record it
    REFUSE = auto()


Decision = tuple[Request, Verdict]


class World(Protocol):
    """What the guard cannot know by itself."""

    def exists(self, path: str) -> bool: ...
    def is_empty(self, path: str) -> bool: ...
    def is_shared(self, path: str) -> bool: ...
    def is_declared(self, path: str) -> bool: ...
    def has_read(self, actor: Actor, path: str) -> bool: ...
    def changed_since_read(self, actor: Actor, path: str) -> bool: ...
    def listed_outputs(self, actor: Actor, directory: str) -> Sequence[str]: ...

    def obstacle(self, request: Request, path: str) -> Obstacle | None:
        """What stands in the way, other than running actions: the plan, outside writers, earlier failures."""


class Guard:
    def __init__(self, world: World) -> None:
        self._world = world
        self.running: dict[Actor, None] = {}
        self.holds: dict[Request, None] = {}
        self._claims: dict[str, list[Actor]] = {}
        self.locked: set[str] = set()

    # Events

    def ask(self, request: Request) -> list[Decision]:
        """A request whose access is `start` begins an actor."""
        if request.access == "start" and request.actor.parent:
            request.actor.parent.children.append(request.actor)
        decisions = self._decide(request)
        # The asker may have withdrawn a read that it had only noted, or have begun a file that others await.
        touched = {request.path, *request.actor.declared}
        return decisions + self._review([hold for hold in self.holds if hold is not request and hold.path in touched])

    def lock(self, actor: Actor, path: str) -> list[Decision]:
        if path in actor.locks:
            return []
        actor.locks.add(path)
        self.locked.add(path)
        return self._review(list(self.holds))

    def withdraw(self, request: Request) -> None:
        self.holds.pop(request, None)

    def end(self, actor: Actor) -> list[Decision]:
        self.running.pop(actor, None)
        if actor.parent and actor in actor.parent.children:
            actor.parent.children.remove(actor)
        for path in actor.claimed:
            self._claims[path].remove(actor)
            if not self._claims[path]:
                del self._claims[path]
        self.holds = {hold: None for hold in self.holds if hold.actor is not actor}
        return self._review([hold for hold in self.holds if actor in _blockers(hold)])

    def look_again(self) -> list[Decision]:
        """Nothing announces that an outside writer has finished, or that a rule has turned out to be clean."""
        return self._review([hold for hold in self.holds if not _blockers(hold)])

    def stall(self, hopeless: bool = False) -> list[Decision]:
        """Every job is held and no more will start. Let go of all that can do without, or else refuse one.

        One refusal frees a slot for the producer if the build keeps going. `hopeless` says that it has not helped.
        """
        due = [hold for hold in self.holds if hold.obstacle and hold.obstacle.reason == "due"]
        if not due:
            waiting = [hold for hold in self.holds if _blockers(hold)]  # in a cycle that runs through a lock
            return self._give_way(waiting) if waiting else []
        for chosen in ([hold for hold in due if hold.is_tentative], [h for h in due if self._world.exists(h.path)]):
            if chosen:
                return [decision for hold in chosen for decision in self._force(hold)]
        return [self._conclude(hold, Verdict.REFUSE) for hold in (due if hopeless else due[:1])]

    def claimants(self, path: str) -> Sequence[Actor]:
        return self._claims.get(path, ())

    # Deciding

    def _review(self, holds: list[Request]) -> list[Decision]:
        return [decision for hold in holds if hold in self.holds for decision in self._decide(hold)]

    def _decide(self, request: Request) -> list[Decision]:
        before, obstacle = request.obstacle, self._obstacle(request)
        if obstacle is None:
            lost = before and before.blockers and request.access == "write" and self._would_lose_update(request)
            return [self._conclude(request, Verdict.REFUSE if lost else Verdict.GRANT)]
        request.obstacle = obstacle
        if verdict := _at_once(request, obstacle):
            return [self._conclude(request, verdict)]
        decisions = [] if request in self.holds else [(request, Verdict.HOLD)]
        self.holds[request] = None
        while request in self.holds and (cycle := self._cycle(request)):
            decisions += self._give_way(cycle)
        return decisions

    def _conclude(self, request: Request, verdict: Verdict) -> Decision:
        self.holds.pop(request, None)
        actor, path = request.actor, request.path
        if verdict is Verdict.REFUSE:
            pass
        elif request.access == "start":
            self.running[actor] = None
            for output in actor.declared:
                self._claim(actor, output)
        elif request.access == "write":
            actor.written[path] = request.appends and actor.written.get(path, True)
            self._claim(actor, path)
        elif request.access in ("read", "exec") and self._world.exists(path):
            actor.read.add(path)
        return request, verdict

    def _claim(self, actor: Actor, path: str) -> None:
        if path not in actor.claimed:
            actor.claimed.add(path)
            self._claims.setdefault(path, []).append(actor)

    def _obstacle(self, request: Request) -> Obstacle | None:
        actor, path = request.actor, request.path
        if request.access == "start":
            copies = (Obstacle("copy", out, others) for out in actor.declared if (others := self._writers(actor, out)))
            return next(copies, None)
        if request.access == "list":
            obstacles = (self._read_obstacle(request, out) for out in self._world.listed_outputs(actor, path))
            return next((found for found in obstacles if found and found.reason not in ("failed", "unordered")), None)
        if self._is_shared(request):
            return None
        return self._write_obstacle(request) if request.access == "write" else self._read_obstacle(request, path)

    def _is_shared(self, request: Request) -> bool:
        """A lock file is opened before it is locked."""
        if request.path in self.locked and (request.access == "write" or self._world.is_empty(request.path)):
            return True
        return self._world.is_shared(request.path) and not self._world.is_declared(request.path)

    def _writers(self, actor: Actor, path: str, count_appends: bool = False) -> tuple[Actor, ...]:
        return tuple(
            other
            for other in self.claimants(path)
            if other.is_stranger_to(actor)
            and (count_appends or not other.written.get(path) or self._world.is_declared(path))
        )

    def _read_obstacle(self, request: Request, path: str) -> Obstacle | None:
        if (thief := request.actor.overwritten.get(path)) and request.access != "lookup":
            return Obstacle("failed", path, cause=thief)
        if writers := self._writers(request.actor, path):
            # `ls -l` and `find` look at other actions' temporary files too.
            in_passing = request.access == "lookup" and not self._world.is_declared(path)
            return Obstacle("running", path, writers, harmless=in_passing)
        return None if path in self._claims else self._world.obstacle(request, path)

    def _write_obstacle(self, request: Request) -> Obstacle | None:
        actor, path = request.actor, request.path
        only_appends = request.appends and actor.written.get(path, True) and not self._world.is_declared(path)
        users = self._writers(actor, path, count_appends=not only_appends)
        if not only_appends:
            readers = (other for other in self.running if path in other.read or self._world.has_read(other, path))
            users += tuple(other for other in readers if other.is_stranger_to(actor) and other not in users)
        if users := tuple(other for other in users if other.overwritten.get(path) is not actor):
            return Obstacle("in-use", path, users)
        return self._world.obstacle(request, path)

    def _would_lose_update(self, request: Request) -> bool:
        actor, path = request.actor, request.path
        shares_lock = request.obstacle and not any(map(actor.is_stranger_to, request.obstacle.blockers))
        return not shares_lock and path not in actor.written and self._world.changed_since_read(actor, path)

    # Cycles

    def _cycle(self, first: Request) -> list[Request]:
        """The holds along a way from this one back to its own actor. A parent waits for its children."""
        holds_of: dict[Actor, list[Request]] = {}
        for hold in self.holds if _blockers(first) else ():
            holds_of.setdefault(hold.actor, []).append(hold)
        pending = [(blocker, [first]) for blocker in _blockers(first)]
        seen: set[Actor] = set()
        while pending:
            actor, way = pending.pop()
            if actor is first.actor:
                return way
            if actor not in seen:
                seen.add(actor)
                pending += [(child, way) for child in actor.children]
                pending += [(other, [*way, hold]) for hold in holds_of.get(actor, ()) for other in _blockers(hold)]
        return []

    def _give_way(self, holds: list[Request]) -> list[Decision]:
        """End the hold that costs least to end."""
        hold = min(holds, key=self._cost)
        return self._force(hold) if self._cost(hold) < _REFUSAL else [self._conclude(hold, Verdict.REFUSE)]

    def _cost(self, hold: Request) -> int:
        if hold.is_tentative:
            return 0
        if hold.access == "start":
            return 2
        if hold.access == "write":
            return _REFUSAL if self._would_lose_update(hold) else 3
        begun = any(hold.path in blocker.written for blocker in _blockers(hold))
        return _REFUSAL if begun else 1 if self._world.exists(hold.path) else 4

    def _force(self, hold: Request) -> list[Decision]:
        for blocker in _blockers(hold) if hold.access == "write" else ():
            if hold.path in blocker.written:
                blocker.overwritten[hold.path] = hold.actor
        return [self._conclude(hold, Verdict.REPORT if hold.is_tentative else Verdict.WARN)]


_REFUSAL = 5


def _blockers(hold: Request) -> tuple[Actor, ...]:
    return hold.obstacle.blockers if hold.obstacle else ()


def _at_once(request: Request, obstacle: Obstacle) -> Verdict | None:
    """The verdict for an obstacle that is not waited out."""
    mode = request.actor.mode
    if mode == "report" or (obstacle.reason == "unordered" and obstacle.harmless):
        return Verdict.REPORT
    if mode == "refuse":
        return Verdict.REPORT if request.by_tool or obstacle.harmless else Verdict.REFUSE
    return {"failed": Verdict.REFUSE, "unordered": Verdict.WARN}.get(obstacle.reason)
