"""Decides who may touch a file now, who must wait, and who is refused. Events come in and decisions go out; no I/O.

Invariants:
- While an actor runs, no stranger is granted a use of a file that conflicts with its own. `race_model` says what
  conflicts. Ancestors and descendants are no strangers.
- After each event the holds on running actors form no cycle. Breaking one never gives a reader bytes that are old or
  unfinished. Only `let_talk` does that, for actors that have been seen to wait for each other.
- Every call ends in exactly one decision other than HOLD, unless it is withdrawn or its actor ends.
"""

from collections.abc import Container, Hashable, Iterable, Iterator, Sequence
from enum import Enum, IntEnum, auto
from typing import Any, Protocol

from msgspec import Struct, field

from launcher.live.settings import Mode
from launcher.log.records import Access, Reason
from launcher.race_model import Touch, Use, conflict, share_lock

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
    held_at: "dict[Call, None]" = field(default_factory=dict)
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


class Call(Struct, eq=False):
    """One use of a path that an actor asks for, or the actor's own start."""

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
    behind: Sequence[Actor] = ()  # held for a due rule: the running actors that must end before that rule can start

    @property
    def use(self) -> Use:
        if self.access == "write" or self.access == "start":
            return "append" if self.appends else "delete" if self.removes else "write"
        return self.access

    @property
    def blockers(self) -> tuple[Actor, ...]:
        return self.obstacle.blockers if self.obstacle else ()

    @property
    def awaited(self) -> Sequence[Actor]:
        return self.blockers or self.behind

    @property
    def is_tentative(self) -> bool:
        """Whether the command may do without the file. If so, it is never refused for it."""
        return self.access == "list" or self.by_tool or bool(self.obstacle and self.obstacle.doubtful)


class Ruling(Enum):
    """The guard's answer to a call."""

    GRANT = auto()
    HOLD = auto()  # given again whenever the hold comes to be for another file or reason
    WARN = auto()  # go on, and say so
    JUDGE_LATER = auto()  # go on without the file. That is a fault, unless the actor then makes the file itself.
    REPORT = auto()  # go on, and only record it
    REFUSE = auto()


Decision = tuple[Call, Ruling]


class _Cost(IntEnum):
    """What it takes to end a hold in a cycle, least first."""

    NOTHING = auto()  # a write that only waits for readers, who have had their bytes either way
    DOUBT = auto()  # a look that gives no bytes, or that may not matter
    OVERWRITE = auto()  # a write over another actor's file, who is refused if it reads it back
    REFUSAL = auto()


class ObstacleSource(Protocol):
    """What the guard cannot know by itself. Asking changes nothing."""

    def exists(self, path: str) -> bool: ...
    def is_empty(self, path: str) -> bool: ...
    def is_cache(self, path: str) -> bool: ...
    def is_declared(self, path: str) -> bool: ...
    def is_in_roots(self, path: str) -> bool: ...
    def has_read(self, actor: Actor, path: str) -> bool: ...
    def changed_since_read(self, actor: Actor, path: str) -> bool: ...

    def shows_in_listing(self, call: Call, path: str, writer: Actor) -> bool:
        """Whether a running actor's file in the listed directory can matter to the lister."""

    def obstacle(self, call: Call, path: str) -> Obstacle | None:
        """What stands in the way, other than running actions: the plan, outside writers, earlier failures."""

    def listing_obstacle(self, call: Call, begun: Container[str]) -> Obstacle | None:
        """The same for a directory's names, other than those that running actors have `begun`."""


class Guard:
    """Tracks which running actor uses which file, and rules on each call."""

    def __init__(self, world: ObstacleSource) -> None:
        self._world = world
        self.running: dict[Actor, None] = {}
        self.holds: dict[Call, None] = {}
        self.locked: set[str] = set()
        self._claims: dict[str, list[Actor]] = {}
        self._claims_in: dict[str, dict[str, None]] = {}  # by directory
        self._index: dict[Hashable, dict[Call, None]] = {}  # holds by blocker, and by (path, whether it is a write)

    # Events

    def ask(self, call: Call) -> list[Decision]:
        """Rules on a call, and on the holds that it affects. A call whose access is `start` begins an actor."""
        actor = call.actor
        if call.access == "start" and actor.parent:
            actor.parent.children.append(actor)
        is_new_listing = call.access == "list" and call.path not in actor.listed
        if is_new_listing:
            actor.listed.add(call.path)
        decisions = self._decide(call)
        if not self.holds:
            return decisions
        # A reader withdraws the note of a read when it asks, and a writer may be waiting because of that note.
        affected = self._held_on(call.path, writes=True)
        if is_new_listing:
            affected += [hold for hold in self._index.get(actor, ()) if hold.access == "list"]
        elif call.access in ("start", "write"):
            paths = actor.declared if call.access == "start" else (call.path,)
            affected += [hold for path in paths for hold in self._held_on(path, writes=False) if not hold.blockers]
        return decisions + self.review([hold for hold in affected if hold is not call])

    def lock(self, actor: Actor, path: str) -> list[Decision]:
        if path in actor.locks:
            return []
        actor.locks.add(path)
        self.locked.add(path)
        on_file = self._held_on(path, writes=True) + self._held_on(path, writes=False)
        return self.review([*on_file, *actor.held_at, *self._index.get(actor, ())])

    def withdraw(self, call: Call) -> None:
        if call in self.holds:
            del self.holds[call], call.actor.held_at[call]
            for key in _keys(call):
                _discard(self._index, key, call)

    def end(self, actor: Actor) -> list[Decision]:
        self.running.pop(actor, None)
        if actor.parent and actor in actor.parent.children:
            actor.parent.children.remove(actor)
        for path in actor.claimed:
            self._claims[path].remove(actor)
            if not self._claims[path]:
                del self._claims[path]
                _discard(self._claims_in, _directory_of(path), path)
        for hold in list(actor.held_at):
            self.withdraw(hold)
        return self.review(list(self._index.get(actor, ())))

    def review(self, holds: Iterable[Call]) -> list[Decision]:
        """Rules on holds again. No event tells that an outside writer has finished, or that a rule is up to date."""
        return [decision for hold in holds if hold in self.holds for decision in self._decide(hold)]

    def give_up(self, hold: Call) -> list[Decision]:
        """Ends a hold whose producer will never finish. It is refused, unless the command may do without the file."""
        needless = hold.is_tentative or (hold.access == "lookup" and self._world.exists(hold.path))
        return self._force(hold) if needless else [self._conclude(hold, Ruling.REFUSE)]

    def wait_behind(self, hold: Call, prerequisites: Sequence[Actor]) -> list[Decision]:
        """Notes the running actors that a hold's due rule must wait for, and breaks any cycle that this closes."""
        hold.behind = prerequisites
        return self._break_cycles(hold)

    def give_way(self, holds: Sequence[Call]) -> list[Decision]:
        """Ends the one of these holds that costs least to end."""
        hold = min(holds, key=self._cost)
        return self._force(hold) if self._cost(hold) < _Cost.REFUSAL else [self._conclude(hold, Ruling.REFUSE)]

    def let_talk(self, hold: Call, other: Actor) -> list[Decision]:
        """Lets a held actor share files with the one that it waits for, because that one is polling for it."""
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
        if not (claimants := self._claims.get(path)) or claimants == [actor]:
            return ()
        return tuple(
            other
            for other in claimants
            if self._conflicts(actor, use, other, "append" if other.written.get(path) else "write", path)
        )

    # Deciding

    def _held_on(self, path: str, writes: bool) -> list[Call]:
        return list(self._index.get((path, writes), ()))

    def _decide(self, call: Call) -> list[Decision]:
        before, obstacle = call.obstacle, self._obstacle(call)
        if obstacle is None:
            lost = call.blockers and call.access == "write" and self._would_lose_update(call)
            return [self._conclude(call, Ruling.REFUSE if lost else Ruling.GRANT)]
        is_new = call not in self.holds
        for key in () if is_new or not before else before.blockers:
            _discard(self._index, key, call)
        has_moved = not before or (before.path, before.reason) != (obstacle.path, obstacle.reason)
        if has_moved:
            call.behind = ()
        call.obstacle = obstacle
        if ruling := _at_once(call, obstacle):
            return [self._conclude(call, ruling)]
        self.holds[call] = call.actor.held_at[call] = None
        for index_key in _keys(call):
            self._index.setdefault(index_key, {})[call] = None
        return [(call, Ruling.HOLD)] * (is_new or has_moved) + self._break_cycles(call)

    def _conclude(self, call: Call, ruling: Ruling) -> Decision:
        self.withdraw(call)
        actor, path = call.actor, call.path
        if ruling is Ruling.REFUSE:
            pass
        elif call.access == "start":
            self.running[actor] = None
            for output in actor.declared:
                self._claim(actor, output)
        elif call.access == "write":
            actor.written[path] = call.appends and actor.written.get(path, True)
            actor.removed.update([path] * call.removes)
            self._claim(actor, path)
        elif call.access in ("read", "exec") and self._world.exists(path):
            actor.read.add(path)
        return call, ruling

    def _claim(self, actor: Actor, path: str) -> None:
        if path not in actor.claimed:
            actor.claimed.add(path)
            self._claims.setdefault(path, []).append(actor)
            self._claims_in.setdefault(_directory_of(path), {})[path] = None

    def _conflicts(self, actor: Actor, use: Use, other: Actor, others_use: Use, path: str) -> bool:
        if actor.is_kin_of(other):
            return False
        declared = path in other.declared or self._world.is_declared(path)
        if other in actor.partners and (not declared or path in actor.partners[other]):
            return False
        own = Touch(use, actor.locks, replaces=path in actor.written)
        return conflict(own, Touch(others_use, other.locks), declared=declared) is not None

    def _obstacle(self, call: Call) -> Obstacle | None:
        actor, path = call.actor, call.path
        if call.access == "start":
            copies = ((out, self.writers(actor, out, "write")) for out in actor.declared)
            return next((Obstacle("copy", out, others) for out, others in copies if others), None)
        if call.access == "list":
            return self._listing_obstacle(call)
        # A lock file is opened before it is locked.
        is_lock = path in self.locked and (call.access == "write" or self._world.is_empty(path))
        if is_lock or self._world.is_cache(path):
            return None
        find = self._write_obstacle if call.access == "write" else self._read_obstacle
        for name in (path, *call.aliases):
            if found := find(call, name):
                return found
        return None

    def _read_obstacle(self, call: Call, path: str) -> Obstacle | None:
        if call.access == "lookup" and self._is_foreign(path):
            return None
        if (thief := call.actor.overwritten.get(path)) and call.access != "lookup":
            return Obstacle("failed", path, cause=thief)
        if writers := self.writers(call.actor, path, call.use):
            # `ls -l` and `find` look at other actions' temporary files too.
            in_passing = call.access == "lookup" and not self._world.is_declared(path)
            return Obstacle("running", path, writers, doubtful=in_passing or self._is_foreign(path))
        return None if path in self._claims else self._world.obstacle(call, path)

    def _write_obstacle(self, call: Call, path: str) -> Obstacle | None:
        actor, world = call.actor, self._world
        use: Use = call.use if actor.written.get(path, True) else "write"
        users = self.writers(actor, path, use)
        # Once it has begun a file, later readers are held, and so the search among the running need not be repeated.
        has_begun = actor.written.get(path) is False
        for other in self.running if not has_begun and world.exists(path) else ():
            has_read = path in other.read or world.has_read(other, path)
            if has_read and other not in users and self._conflicts(actor, use, other, "read", path):
                users += (other,)
        if users := tuple(other for other in users if other.overwritten.get(path) is not actor):
            return Obstacle("in-use", path, users, doubtful=self._is_foreign(path))
        return world.obstacle(call, path)

    def _is_foreign(self, path: str) -> bool:
        """Whether a file is outside the project. Tools keep state there by rules of their own, so nobody is refused."""
        return not self._world.is_in_roots(path) and not self._world.is_declared(path)

    def _listing_obstacle(self, call: Call) -> Obstacle | None:
        """Returns what a listing must wait for.

        Generators often list the directory that they write to, as Python does to import. So that they do not run one by
        one, only the first to be held waits for them all. The others wait for those that run and have not listed.
        """
        actor, directory = call.actor, call.path
        if makers := self.writers(actor, directory, "list") if directory not in call.ignored else ():
            return Obstacle("running", directory, makers)  # the directory itself is a rule's output
        claims = self._claims_in.get(directory, {})
        first = next((hold for hold in self._index.get((directory, False), ()) if hold.access == "list"), call)
        is_awaited = first.actor is not actor and any(path in claims for path in actor.claimed)
        if not is_awaited and (due := self._world.listing_obstacle(call, claims)):
            return due
        for path in reversed(claims):  # the newest is likely to end last, so the hold seldom has to move on
            if path in call.ignored or (is_awaited and all(directory in one.listed for one in self._claims[path])):
                continue
            writers = (one for one in self.writers(actor, path, "list") if not (is_awaited and directory in one.listed))
            shown = tuple(one for one in writers if self._world.shows_in_listing(call, path, one))
            if shown and not self._world.is_cache(path):
                return Obstacle("running", path, shown)
        return None

    def _would_lose_update(self, call: Call) -> bool:
        actor, path = call.actor, call.path
        takes_turns = all(share_lock(actor.locks, other.locks) or other in actor.partners for other in call.blockers)
        if takes_turns or call.is_tentative or call.appends or call.mode_only or path in actor.written:
            return False
        return self._world.changed_since_read(actor, path)

    # Cycles

    def _break_cycles(self, hold: Call) -> list[Decision]:
        decisions: list[Decision] = []
        while hold in self.holds and (cycle := self._cycle(hold)):
            decisions += self.give_way(cycle)
        return decisions

    def _cycle(self, first: Call) -> list[Call]:
        """Returns the holds that lead from this one back to its own actor, if any. A parent waits for its children."""
        pending: list[tuple[Actor, Call]] = [(other, first) for other in first.awaited]
        reached_by: dict[Actor, Call] = {}
        while pending and first.actor not in reached_by:
            actor, last = pending.pop()
            if actor not in reached_by:
                reached_by[actor] = last
                pending += [(child, last) for child in actor.children]
                pending += [(other, hold) for hold in actor.held_at for other in hold.awaited]
        way = [reached_by[first.actor]] if first.actor in reached_by else []
        while way and way[-1] is not first:
            way.append(reached_by[way[-1].actor])
        return way[::-1]

    def _cost(self, hold: Call) -> _Cost:
        if hold.access == "write" and hold.blockers:
            if self._would_lose_update(hold):
                return _Cost.REFUSAL
            return _Cost.OVERWRITE if self._overwrites(hold) else _Cost.NOTHING
        # Those that append to one log never have the whole of it.
        own_log = all(one.written.get(hold.path) for one in (hold.actor, *hold.blockers))
        is_doubt = hold.is_tentative or hold.access in ("lookup", "start") or own_log
        return _Cost.DOUBT if is_doubt else _Cost.REFUSAL

    def _overwrites(self, hold: Call) -> list[Actor]:
        """The actors that lose a file of theirs if a held write goes on."""
        keeps_bytes = hold.appends or hold.mode_only or hold.is_tentative
        is_loss = hold.access == "write" and not keeps_bytes and self._world.exists(hold.path)
        return [other for other in hold.blockers if is_loss and hold.path in other.written]

    def _force(self, hold: Call) -> list[Decision]:
        if hold.access == "list" and hold.obstacle and not hold.obstacle.doubtful and len(hold.ignored) < _MOST_IGNORED:
            hold.ignored |= {hold.obstacle.path}
            return self._decide(hold)
        losers = self._overwrites(hold)
        for other in losers:
            other.overwritten[hold.path] = hold.actor
        return [self._conclude(hold, Ruling.WARN if losers else Ruling.REPORT)]


def _directory_of(path: str) -> str:
    return path.rpartition("/")[0] or "/"


def _keys(hold: Call) -> Iterable[Hashable]:
    return (hold.path, hold.access == "write"), *hold.blockers


def _discard(index: dict[Any, dict[Any, None]], key: Hashable, item: Hashable) -> None:
    if items := index.get(key):
        items.pop(item, None)
        if not items:
            del index[key]


def _at_once(call: Call, obstacle: Obstacle) -> Ruling | None:
    """Returns the ruling for an obstacle that is not waited for, or None for a hold."""
    mode = call.actor.mode
    is_final = obstacle.reason in ("failed", "unordered")
    is_predicted_read = call.by_tool and call.access == "read" and obstacle.reason == "failed"
    if mode == "report" or (call.is_tentative and (mode == "refuse" or is_final) and not is_predicted_read):
        return Ruling.REPORT
    if obstacle.reason == "unordered":
        return Ruling.JUDGE_LATER
    return Ruling.REFUSE if mode == "refuse" or is_final else None
