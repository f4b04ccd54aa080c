"""Says which two uses of one path conflict, and which conflicts are races for certain.

An action observes a cell, another changes it, and the plan does not order them: that is a conflict. It is a race if the
observer's status or outputs depend on which came first. The caller knows the order; this module knows the rest. It sees
no command text and no program names, and does no I/O.

These commute, and nothing else does:
- two observations;
- append with append, and touch with touch, of a file that no rule declares;
- mkdir with mkdir, and delete with delete;
- any two uses by actions that both give the file the same mode, and write none of its bytes;
- a look that the observer follows with its own write or delete, which is then judged in its place;
- any two uses under a common lock;
- any two uses of a file that matches the globs of caches, and that no rule declares.
"""

from collections.abc import Collection
from enum import Enum, auto
from typing import Literal, NamedTuple

Observation = Literal["read", "exec", "lookup", "list"]  # `list` is of the directory that has the path
Change = Literal["write", "append", "touch", "delete", "mkdir"]  # `touch` leaves the file there, and empty
Use = Observation | Change


class Cell(Enum):
    """What one action can change, and another observe."""

    CONTENT = auto()  # a file's bytes, with its mode
    EXISTENCE = auto()  # whether a path is there, with a link's target
    NAMES = auto()  # the entries of a directory


class Touch(NamedTuple):
    """What one action does to one path."""

    use: Use
    locks: Collection[str] = ()  # all that the action takes
    replaces: bool = False  # it goes on to write or delete the path itself
    mode: int | None = None  # that it gives the file, if that is all that it changes


_OBSERVED = {"read": Cell.CONTENT, "exec": Cell.CONTENT, "lookup": Cell.EXISTENCE, "list": Cell.NAMES}


def conflict(one: Touch, other: Touch, *, declared: bool, cache: bool = False) -> Cell | None:
    """Return the cell over which two unordered actions conflict, or None if what they do commutes.

    `declared` says that a rule has the path among its outputs, and `cache` that it matches the globs of caches.
    """
    if is_exempt(declared=declared, cache=cache) or share_lock(one.locks, other.locks):
        return None
    if one.mode is not None and one.mode == other.mode:
        return None
    observer, changer = (other, one) if other.use in _OBSERVED else (one, other)
    if changer.use in _OBSERVED:
        return None
    if cell := _OBSERVED.get(observer.use):
        return None if observer.replaces and cell is not Cell.CONTENT else cell
    repeatable = ("mkdir", "delete") if declared else ("mkdir", "delete", "append", "touch")
    return None if one.use == other.use and one.use in repeatable else Cell.CONTENT


def is_exempt(*, declared: bool, cache: bool) -> bool:
    """Whether no use of a path can conflict. A rule's declared output is never a cache, whatever its name."""
    return cache and not declared


def share_lock(one: Collection[str], other: Collection[str]) -> bool:
    """Whether two actions, which take these locks, order themselves."""
    return any(lock in other for lock in one)


def is_certain(cell: Cell, *, failed_without: bool = False) -> bool:
    """Whether a conflict is a race as it stands. Any other is a doubt, which only an experiment can settle.

    `failed_without` says that the observer looked for the path, did not find it, and failed.
    """
    return cell is Cell.CONTENT or (cell is Cell.EXISTENCE and failed_without)
