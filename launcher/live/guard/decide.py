"""Decides who may touch a file now, who must wait, and who is refused. Events come in and decisions go out; no I/O.

Invariants:
- While an actor runs, no stranger is granted a use of a file that conflicts with its own. `races.model` says what
  conflicts. Ancestors and descendants are no strangers.
- After each event the holds on running actors form no cycle. Breaking one never gives a reader bytes that are old or
  unfinished. Only `let_talk` does that, for actors that have been seen to wait for each other.
- Every request ends in exactly one decision other than HOLD, unless it is withdrawn or its actor ends.
"""

import os
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from enum import Enum, IntEnum, auto
from typing import Any, Protocol

from msgspec import Struct, field

from launcher.live.settings import Mode
from launcher.log.records import Access, Reason
from launcher.races.model import Touch, Use, conflict, share_lock

_MOST_IGNORED = 32  # a listing that has been in this many cycles goes on


class Actor(Struct, eq=False, kw_only=True):
    """An action, as far as the guard knows it."""

    mode: Mode = "wait"
    parent: "Actor | None" = None
    declared: Sequence[str] = ()
    children: "list[Actor]" = field(default_factory=list)  # those that have not ended
    claimed: set[str] = field(default_factory=set)  # declared or written, and so wet
    written: dict[str, bool] = field(default_factory=dict)  # path: only ever appended to
    removed: set[str] = field(default_factory=set)  # those of them that it has deleted at some time
    read: set[str] = field(default_factory=set)  # granted here; most reads never leave the launcher
    listed: set[str] = field(default_factory=set)  # the directories that it has asked to list
    locks: set[str] = field(default_factory=set)
    overwritten: "dict[str, Actor]" = field(default_factory=dict)  # its own files, given to another to break a cycle
    held_at: "dict[Request, None]" = field(default_factory=dict)
    # Those that it talks with through files. They share all undeclared files, and these declared ones.
    partners: "dict[Actor, set[str]]" = field(default_factory=dict)

    def lineage(self) -> "Iterator[Actor]":
        actor: Actor | None = self
        while actor:
            yield actor
            actor = actor.parent

    def is_kin_of(self, other: "Actor") -> bool:
        return other in self.lineage() or self in other.lineage()


class Obstacle(Struct, frozen=True):
    """Why a call cannot simply go on."""

    reason: Reason
    path: str
    blockers: tuple[Actor, ...] = ()
    cause: object = None  # whatever else is known of it, for the explanation
    doubtful: bool = False  # the call may have nothing to do with that producer, so it may wait but is never refused


class Request(Struct, eq=False):
    actor: Actor
    access: Access
    path: str = ""
    appends: bool = False
    removes: bool = False
    mode_only: bool = False  # a write that is a chmod
    busy: bool = False  # some process has the file open for writing
    by_tool: bool = False  # a nested build tool's lookup, or a read that was only predicted
    aliases: Sequence[str] = ()  # the file's other hard links
    ignored: frozenset[str] = frozenset()  # the files that a listing has stopped waiting for
    obstacle: Obstacle | None = None  # the latest

    @property
    def use(self) -> Use:
        if self.access == "write" or self.access == "start":
            return "append" if self.appends else "delete" if self.removes else "write"
        return self.access

    @property
    def blockers(self) -> tuple[Actor, ...]:
        return self.obstacle.blockers if self.obstacle else ()

    @property
    def is_tentative(self) -> bool:
        """The command may not need the file at all, so it is never refused for it."""
        return self.access == "list" or self.by_tool or bool(self.obstacle and self.obstacle.doubtful)


class Verdict(Enum):
    GRANT = auto()
    HOLD = auto()
    WARN = auto()  # go on, and say so
    REPORT = auto()  # go on, and only record it
    REFUSE = auto()


Decision = tuple[Request, Verdict]


class _Cost(IntEnum):
    """What it takes to end a hold in a cycle, least first."""

    NOTHING = auto()  # a write that only waits for readers, who have had their bytes either way
    DOUBT = auto()  # a look that gives no bytes, or that may not matter
    OVERWRITE = auto()  # a write over another actor's file, who is refused if it reads it back
    REFUSAL = auto()


class Surroundings(Protocol):
    """What the guard cannot know by itself. Asking changes nothing."""

    def exists(self, path: str) -> bool: ...
    def is_empty(self, path: str) -> bool: ...
    def is_cache(self, path: str) -> bool: ...
    def is_declared(self, path: str) -> bool: ...
    def has_read(self, actor: Actor, path: str) -> bool: ...
    def changed_since_read(self, actor: Actor, path: str) -> bool: ...

    def shows_in_listing(self, request: Request, path: str) -> bool:
        """Whether a file in the listed directory can matter to the lister."""

    def obstacle(self, request: Request, path: str) -> Obstacle | None:
        """What stands in the way, other than running actions: the plan, outside writers, earlier failures."""

    def listing_obstacle(self, request: Request) -> Obstacle | None:
        """The same for a directory's names."""


class Guard:
    def __init__(self, world: Surroundings) -> None:
        self._world = world
        self.running: dict[Actor, None] = {}
        self.holds: dict[Request, None] = {}
        self.locked: set[str] = set()
        self._claims: dict[str, list[Actor]] = {}
        self._claims_in: dict[str, dict[str, None]] = {}  # by directory
        self._index: dict[Hashable, dict[Request, None]] = {}  # holds by blocker, and by (path, whether it is a write)

    # Events

    def ask(self, request: Request) -> list[Decision]:
        """A request whose access is `start` begins an actor."""
        actor = request.actor
        if request.access == "start" and actor.parent:
            actor.parent.children.append(actor)
        elif request.access == "list":
            actor.listed.add(request.path)
        decisions = self._decide(request)
        # A reader withdraws the note of a read when it asks, and a writer may be waiting because of that note.
        affected = self._held_on(request.path, writes=True)
        if request.access == "list":
            affected += self._held_on(request.path, writes=False)
        elif request.access in ("start", "write"):
            paths = actor.declared if request.access == "start" else (request.path,)
            affected += [hold for path in paths for hold in self._held_on(path, writes=False) if not hold.blockers]
        return decisions + self.review([hold for hold in affected if hold is not request])

    def lock(self, actor: Actor, path: str) -> list[Decision]:
        if path in actor.locks:
            return []
        actor.locks.add(path)
        self.locked.add(path)
        on_file = self._held_on(path, writes=True) + self._held_on(path, writes=False)
        return self.review([*on_file, *actor.held_at, *self._index.get(actor, ())])

    def withdraw(self, request: Request) -> None:
        if request in self.holds:
            del self.holds[request], request.actor.held_at[request]
            for key in _keys(request):
                _discard(self._index, key, request)

    def end(self, actor: Actor) -> list[Decision]:
        self.running.pop(actor, None)
        if actor.parent and actor in actor.parent.children:
            actor.parent.children.remove(actor)
        for path in actor.claimed:
            self._claims[path].remove(actor)
            if not self._claims[path]:
                del self._claims[path]
                _discard(self._claims_in, os.path.dirname(path), path)
        for hold in list(actor.held_at):
            self.withdraw(hold)
        return self.review(list(self._index.get(actor, ())))

    def review(self, holds: Iterable[Request]) -> list[Decision]:
        """Decide again. Nothing announces that an outside writer has finished, or that a rule has turned out clean."""
        return [decision for hold in holds if hold in self.holds for decision in self._decide(hold)]

    def give_up(self, hold: Request) -> list[Decision]:
        """End a hold whose producer will never finish. It is refused, unless the command may do without the file."""
        needless = hold.is_tentative or (hold.access == "lookup" and self._world.exists(hold.path))
        return self._force(hold) if needless else [self._conclude(hold, Verdict.REFUSE)]

    def break_cycle(self, awaited: Mapping[Request, Sequence[Actor]]) -> list[Decision] | None:
        """End one cycle that runs through the plan. `awaited` has the running prerequisites of each due rule."""
        cycles = (self._cycle(hold, lambda one: awaited.get(one, one.blockers)) for hold in awaited)
        return next((self.give_way(cycle) for cycle in cycles if cycle), None)

    def give_way(self, holds: Sequence[Request]) -> list[Decision]:
        """End the hold that costs least to end."""
        hold = min(holds, key=self._cost)
        return self._force(hold) if self._cost(hold) < _Cost.REFUSAL else [self._conclude(hold, Verdict.REFUSE)]

    def let_talk(self, hold: Request, other: Actor) -> list[Decision]:
        """The actor that a hold waits for is itself waiting, by means of its own, and perhaps for the held one."""
        assert hold.obstacle
        paths = hold.actor.partners.setdefault(other, set())
        other.partners[hold.actor] = paths
        paths.add(hold.obstacle.path)
        return self.review([*hold.actor.held_at, *other.held_at])

    # Questions

    def claimants(self, path: str) -> Sequence[Actor]:
        return self._claims.get(path, ())

    def writers(self, actor: Actor, path: str, use: Use) -> tuple[Actor, ...]:
        """The running actors whose writing of a file conflicts with this use of it."""
        return tuple(
            other
            for other in self.claimants(path)
            if self._conflicts(actor, use, other, "append" if other.written.get(path) else "write", path)
        )

    # Deciding

    def _held_on(self, path: str, writes: bool) -> list[Request]:
        return list(self._index.get((path, writes), ()))

    def _decide(self, request: Request) -> list[Decision]:
        before, obstacle = request.obstacle, self._obstacle(request)
        if obstacle is None:
            lost = request.blockers and request.access == "write" and self._would_lose_update(request)
            return [self._conclude(request, Verdict.REFUSE if lost else Verdict.GRANT)]
        is_new = request not in self.holds
        for key in () if is_new or not before else before.blockers:
            _discard(self._index, key, request)
        request.obstacle = obstacle
        if verdict := _at_once(request, obstacle):
            return [self._conclude(request, verdict)]
        self.holds[request] = request.actor.held_at[request] = None
        for index_key in _keys(request):
            self._index.setdefault(index_key, {})[request] = None
        decisions = [(request, Verdict.HOLD)] if is_new else []
        while request in self.holds and (cycle := self._cycle(request, lambda hold: hold.blockers)):
            decisions += self.give_way(cycle)
        return decisions

    def _conclude(self, request: Request, verdict: Verdict) -> Decision:
        self.withdraw(request)
        actor, path = request.actor, request.path
        if verdict is Verdict.REFUSE:
            pass
        elif request.access == "start":
            self.running[actor] = None
            for output in actor.declared:
                self._claim(actor, output)
        elif request.access == "write":
            actor.written[path] = request.appends and actor.written.get(path, True)
            actor.removed.update([path] * request.removes)
            self._claim(actor, path)
        elif request.access in ("read", "exec") and self._world.exists(path):
            actor.read.add(path)
        return request, verdict

    def _claim(self, actor: Actor, path: str) -> None:
        if path not in actor.claimed:
            actor.claimed.add(path)
            self._claims.setdefault(path, []).append(actor)
            self._claims_in.setdefault(os.path.dirname(path), {})[path] = None

    def _conflicts(self, actor: Actor, use: Use, other: Actor, others_use: Use, path: str) -> bool:
        if actor.is_kin_of(other):
            return False
        declared = path in other.declared or self._world.is_declared(path)
        if other in actor.partners and (not declared or path in actor.partners[other]):
            return False
        own = Touch(use, actor.locks, replaces=path in actor.written)
        return conflict(own, Touch(others_use, other.locks), declared=declared) is not None

    def _obstacle(self, request: Request) -> Obstacle | None:
        actor, path = request.actor, request.path
        if request.access == "start":
            copies = ((out, self.writers(actor, out, "write")) for out in actor.declared)
            return next((Obstacle("copy", out, others) for out, others in copies if others), None)
        if request.access == "list":
            return self._listing_obstacle(request)
        # A lock file is opened before it is locked.
        is_lock = path in self.locked and (request.access == "write" or self._world.is_empty(path))
        if is_lock or self._world.is_cache(path):
            return None
        find = self._write_obstacle if request.access == "write" else self._read_obstacle
        return next(filter(None, (find(request, name) for name in (path, *request.aliases))), None)

    def _read_obstacle(self, request: Request, path: str) -> Obstacle | None:
        if (thief := request.actor.overwritten.get(path)) and request.access != "lookup":
            return Obstacle("failed", path, cause=thief)
        if writers := self.writers(request.actor, path, request.use):
            # `ls -l` and `find` look at other actions' temporary files too.
            in_passing = request.access == "lookup" and not self._world.is_declared(path)
            return Obstacle("running", path, writers, doubtful=in_passing)
        return None if path in self._claims else self._world.obstacle(request, path)

    def _write_obstacle(self, request: Request, path: str) -> Obstacle | None:
        actor, world = request.actor, self._world
        use: Use = request.use if actor.written.get(path, True) else "write"
        users = self.writers(actor, path, use)
        for other in self.running if world.exists(path) else ():
            has_read = path in other.read or world.has_read(other, path)
            if has_read and other not in users and self._conflicts(actor, use, other, "read", path):
                users += (other,)
        if users := tuple(other for other in users if other.overwritten.get(path) is not actor):
            return Obstacle("in-use", path, users)
        return world.obstacle(request, path)

    def _listing_obstacle(self, request: Request) -> Obstacle | None:
        """Generators often list the directory that they write to, as Python does to import. So that they do not run
        one by one, only the first to be held waits for them all. The others wait for what runs and has not listed."""
        actor, directory = request.actor, request.path
        claims = self._claims_in.get(directory, {})
        first = next((hold for hold in self._index.get((directory, False), ()) if hold.access == "list"), request)
        is_awaited = first.actor is not actor and any(path in claims for path in actor.claimed)
        for path in claims:
            if path in request.ignored or self._world.is_cache(path) or not self._world.shows_in_listing(request, path):
                continue
            writers = self.writers(actor, path, "list")
            if writers := tuple(other for other in writers if not (is_awaited and directory in other.listed)):
                return Obstacle("running", path, writers)
        return None if is_awaited else self._world.listing_obstacle(request)

    def _would_lose_update(self, request: Request) -> bool:
        actor, path = request.actor, request.path
        takes_turns = all(share_lock(actor.locks, other.locks) or other in actor.partners for other in request.blockers)
        if takes_turns or request.appends or request.mode_only or path in actor.written:
            return False
        return self._world.changed_since_read(actor, path)

    # Cycles

    def _cycle(self, first: Request, waits_for: Callable[[Request], Sequence[Actor]]) -> list[Request]:
        """The holds along a way from this one back to its own actor. A parent waits for its children."""
        pending = [(blocker, [first]) for blocker in waits_for(first)]
        seen: set[Actor] = set()
        while pending:
            actor, way = pending.pop()
            if actor is first.actor:
                return way
            if actor not in seen:
                seen.add(actor)
                pending += [(child, way) for child in actor.children]
                pending += [(other, [*way, hold]) for hold in actor.held_at for other in waits_for(hold)]
        return []

    def _cost(self, hold: Request) -> _Cost:
        if hold.access == "write" and hold.blockers:
            if self._would_lose_update(hold):
                return _Cost.REFUSAL
            return _Cost.OVERWRITE if self._overwrites(hold) else _Cost.NOTHING
        # Those that append to one log never have the whole of it.
        own_log = all(one.written.get(hold.path) for one in (hold.actor, *hold.blockers))
        is_doubt = hold.is_tentative or hold.access in ("lookup", "start") or own_log
        return _Cost.DOUBT if is_doubt else _Cost.REFUSAL

    def _overwrites(self, hold: Request) -> list[Actor]:
        """The actors that lose a file of theirs if a held write goes on."""
        is_loss = hold.access == "write" and not hold.mode_only and self._world.exists(hold.path)
        return [other for other in hold.blockers if is_loss and hold.path in other.written]

    def _force(self, hold: Request) -> list[Decision]:
        if hold.access == "list" and hold.obstacle and len(hold.ignored) < _MOST_IGNORED:
            hold.ignored |= {hold.obstacle.path}
            return self._decide(hold)
        losers = self._overwrites(hold)
        for other in losers:
            other.overwritten[hold.path] = hold.actor
        return [self._conclude(hold, Verdict.WARN if losers else Verdict.REPORT)]


def _keys(hold: Request) -> Iterable[Hashable]:
    return (hold.path, hold.access == "write"), *hold.blockers


def _discard(index: dict[Any, dict[Any, None]], key: Hashable, item: Hashable) -> None:
    if items := index.get(key):
        items.pop(item, None)
        if not items:
            del index[key]


def _at_once(request: Request, obstacle: Obstacle) -> Verdict | None:
    """The verdict for an obstacle that is not waited out."""
    mode = request.actor.mode
    is_final = obstacle.reason in ("failed", "unordered")
    if mode == "report" or (request.is_tentative and (mode == "refuse" or obstacle.reason == "unordered")):
        return Verdict.REPORT
    if mode == "refuse":
        return Verdict.REFUSE
    if not is_final:
        return None
    return Verdict.WARN if obstacle.reason == "unordered" else Verdict.REPORT if obstacle.doubtful else Verdict.REFUSE
