"""Parses arguments with a table of options.

A table gives each role its spellings. `-c` stands alone, `-o FILE` takes the next word, and `-oFILE` or
`--output=FILE` is joined to its value. An option that is in no table is taken to be one word, and means nothing.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import filterfalse

Table = Mapping[str, Sequence[str]]

_MOST_REMEMBERED = 10_000


class Arguments(defaultdict[str, list[str]]):
    """The values of each role, in order. An option that stands alone is its own value."""

    def __init__(self) -> None:
        super().__init__(list)
        self.operands: list[tuple[str, str | None]] = []  # each with the last `language` before it

    def last(self, role: str) -> str | None:
        return self[role][-1] if self[role] else None


class Options:
    """Tables whose spellings are written `-c` (alone), `-o *` (separate) and `-o*` (joined)."""

    def __init__(self, *tables: Table) -> None:
        spellings = {spelling: role for table in tables for role, group in table.items() for spelling in group}
        self.alone = {name: role for name, role in spellings.items() if not name.endswith("*")}
        self.separate = {name[:-2]: role for name, role in spellings.items() if name.endswith(" *")}
        self.joined = {name[:-1]: role for name, role in spellings.items() if name[-1] == "*" and name[-2] != " "}
        self._prefix = re.compile("|".join(map(re.escape, sorted(self.joined, key=len, reverse=True))))
        self._meaningless: set[str] = set()  # most of a command's options, and the same in every command

    def read(self, words: Sequence[str]) -> Arguments:
        found = Arguments()
        rest = iter(words)
        for word in filterfalse(self._meaningless.__contains__, rest):
            if word[:1] != "-" or word == "-":
                found.operands.append((word, found.last("language")))
            elif role := self.separate.get(word):
                found[role].append(next(rest, ""))
            elif role := self.alone.get(word):
                found[role].append(word)
            elif prefix := self._prefix.match(word):
                found[self.joined[prefix[0]]].append(word[prefix.end() :])
            elif len(self._meaningless) < _MOST_REMEMBERED:
                self._meaningless.add(word)
        return found


def separate(names: str) -> tuple[str, ...]:
    """Options whose value is the next word."""
    return tuple(f"{name} *" for name in names.split())


def either(names: str) -> tuple[str, ...]:
    """Options whose value is the next word, or follows at once: `-I DIR` and `-IDIR`."""
    return (*separate(names), *(f"{name}*" for name in names.split()))


def equals(names: str) -> tuple[str, ...]:
    """Options whose value is the next word, or follows an equals sign."""
    return (*separate(names), *(f"{name}=*" for name in names.split()))
