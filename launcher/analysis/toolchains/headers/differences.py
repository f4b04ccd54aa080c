"""Compares a translation unit as two compilers see it, in the headers that it shares with a library.

Lines keep their numbers, so no diff is needed. A line that both have differs through a macro, and a run of lines that
only one has at a time is a branch. Each such hunk is judged alone. It is harmless if it is the same once attributes and
empty statements are gone, or if it chooses a builtin: then it is taken to be one thing, said in two ways.
"""

import re
from collections import Counter
from collections.abc import Iterator, Set
from functools import cache

from msgspec import Struct

from launcher.abi.file_kinds import is_source
from launcher.abi.mangling import Name
from launcher.analysis.toolchains.headers.declarations import Entity, Token, entities, is_word
from launcher.analysis.toolchains.headers.parse_output import PreprocessedSource

_WORD = re.compile(r"\w+")
_BUILTIN = re.compile(r"__\w+|_[A-Z]\w+|_mm\d*_\w+|asm")
_NOTHING = re.compile(
    r"\( void \) (?:sizeof )?(?:\( )*\w+(?: \))*|static_cast < void > \( \w+ \)|\bdo \{ [; ]*\} while \( (?:0|false) \)"
)
_PUNCTUATION = frozenset((*"(){};", "virtual"))


class Branch(Struct, frozen=True):
    """One definition that is not the same for both compilers."""

    header: str
    entity: Entity
    own: list[Token]
    other: list[Token]


class SharedSymbol(Struct, frozen=True):
    """Why a header is shared: it, or one that includes it, declares a symbol of the library's."""

    header: str
    symbol: Name


class UnitComparison:
    """One translation unit for two compilers. Only the headers that a question leads to are scanned."""

    def __init__(self, own: PreprocessedSource, other: PreprocessedSource) -> None:
        self.own, self.other = own, other
        self._entities = cache(lambda path: entities(own.code[path]))
        self._words = cache(lambda path: Counter(_WORD.findall(" ".join(own.code[path].values()))))
        theirs = {
            path: entities(other.code[path]) for path, lines in own.code.items() if other.code.get(path, lines) != lines
        }
        helpers = {name for path, found in theirs.items() for name in _helpers(self._entities(path), found)}
        self._branches = [
            Branch(path, first, *hunk)
            for path, found in theirs.items()
            for first, second in _changed(self._entities(path), found)
            if (hunk := next((hunk for hunk in _hunks(first.body, second.body) if _matters(*hunk, helpers)), None))
        ]

    def shared_with(self, defined: Set[Name]) -> Iterator[tuple[Branch, SharedSymbol]]:
        """The branches that concern a library with these symbols."""
        leaves = {name[-1] for name in defined} if self._branches else set()
        witness = cache(lambda path: next(self._witnesses(path, defined, leaves), None))
        for branch in self._branches:
            if not (found := witness(branch.header)):
                continue
            if branch.entity.kind == "constant":
                # One that no shared code or layout depends on, such as the compiler's name, is free to differ.
                matters = any(map(witness, self._users(branch.entity)))
            else:
                matters = not _is_called_by_name(branch.entity) or self._is_named_elsewhere(branch)
            if matters:
                yield branch, found

    def _witnesses(self, path: str, defined: Set[Name], leaves: Set[str]) -> Iterator[SharedSymbol]:
        for header in self.own.includers(path):
            if is_source(header) or leaves.isdisjoint(self._words(header)):
                continue
            if matches := [entity for entity in self._entities(header) if entity.name in defined]:
                # What only the library defines makes the better one.
                yield SharedSymbol(header, min(matches, key=lambda entity: entity.kind != "declaration").name)

    def _is_named_elsewhere(self, branch: Branch) -> bool:
        """Whether a definition is named outside its declaration. A function that nothing calls is in no object."""
        name = branch.entity.name
        declared = sum(entity.name == name for entity in self._entities(branch.header))
        return sum(self._words(path)[name[-1]] for path in self.own.code) > declared

    def _users(self, used: Entity) -> Iterator[str]:
        """The files in which another definition names this one."""
        words = set(used.provides)
        for path in self.own.code:
            if not words.isdisjoint(self._words(path)):
                others = (one for one in self._entities(path) if (one.name, one.line) != (used.name, used.line))
                if any(token.text in words for other in others for token in other.body):
                    yield path


def _is_called_by_name(entity: Entity) -> bool:
    """Whether it is used only by name, unlike a constructor, an operator, a virtual function or a library's hook."""
    is_member = len(entity.name) > 1 and entity.name[-1] in (entity.name[-2], "begin", "end", "get", "swap")
    return entity.kind == "function" and is_word(entity.name[-1]) and not is_member and "virtual" not in entity.head


def _texts(tokens: list[Token]) -> list[str]:
    return [token.text for token in tokens]


def _changed(ours: list[Entity], theirs: list[Entity]) -> Iterator[tuple[Entity, Entity]]:
    """The definitions that both have, but not alike. What only one has can matter only through those."""
    groups: dict[tuple[str, Name], tuple[list[Entity], list[Entity]]] = {}
    for side, found in enumerate((ours, theirs)):
        for entity in found:
            groups.setdefault((entity.kind, entity.name), ([], []))[side].append(entity)
    for firsts, seconds in groups.values():
        for first in firsts:
            same = [second for second in seconds if second.line == first.line and second.head == first.head]
            same = same or [second for second in seconds if second.head == first.head and first.name[-1]]
            same = same or [second for second in seconds if second.line == first.line or len(firsts + seconds) == 2]
            if same and all(_texts(second.body) != _texts(first.body) for second in same):
                yield first, same[0]


def _helpers(ours: list[Entity], theirs: list[Entity]) -> set[str]:
    """Functions and aliases that stand for a builtin: they use one, and only one compiler has them."""
    common = {entity.name for entity in ours} & {entity.name for entity in theirs}
    alone = (entity for entity in (*ours, *theirs) if entity.name not in common)
    return {entity.name[-1] for entity in alone if any(map(_BUILTIN.fullmatch, _texts(entity.body)))}


def _hunks(ours: list[Token], theirs: list[Token]) -> Iterator[tuple[list[Token], list[Token]]]:
    lines: dict[int, tuple[list[Token], list[Token]]] = {}
    for side, tokens in enumerate((ours, theirs)):
        for token in tokens:
            lines.setdefault(token.line, ([], []))[side].append(token)
    run: tuple[list[Token], list[Token]] = [], []
    for _, (left, right) in sorted(lines.items()):
        if left and right:
            yield from (run, (left, right))
            run = [], []
        else:
            run[0].extend(left)
            run[1].extend(right)
    yield run


def _matters(ours: list[Token], theirs: list[Token], helpers: Set[str]) -> bool:
    left, right = (
        [text for text in _NOTHING.sub("", " ".join(_texts(tokens))).split() if text not in _PUNCTUATION]
        for tokens in (ours, theirs)
    )
    chosen = (Counter(left) - Counter(right)) + (Counter(right) - Counter(left))
    if "is_constant_evaluated" in left:  # what only the compiler runs is in neither side's code
        return False
    return left != right and not any(text in helpers or _BUILTIN.fullmatch(text) for text in chosen)
