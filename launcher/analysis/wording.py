"""Shortens paths and lists of names for the text of findings."""

import re
from collections.abc import Iterable

_TREE = re.compile(r"\$\{(?:SOURCE|BUILD)\}/")
_NAMED = 3
_NAMED_IN_FIX = 20

ATTEMPTS = {  # what a held command was trying to do
    "start": "make",
    "read": "read",
    "exec": "run",
    "lookup": "look for",
    "list": "list the directory of",
    "write": "write",
}


def short(text: str) -> str:
    """A path, or an action's id, from its root."""
    return _TREE.sub("", text)


def some(names: Iterable[str], most: int = _NAMED) -> str:
    """`a`, `a and b`, `a, b and c`, or `a, b and 398 more`."""
    distinct = list(dict.fromkeys(map(short, names)))
    if len(distinct) > most:
        distinct[most - 1 :] = [f"{len(distinct) - most + 1:,} more"]
    return " and ".join(filter(None, (", ".join(distinct[:-1]), *distinct[-1:])))


def each(names: Iterable[str]) -> str:
    """For a fix, which has to name them all unless they are too many to type."""
    return some(names, _NAMED_IN_FIX)


def it(paths: Iterable[str]) -> str:
    return "it" if len(set(paths)) == 1 else "them"
