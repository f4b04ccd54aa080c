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

from launcher.analysis.toolchains.entities import Entity, Token, entities
from launcher.analysis.toolchains.listing import Listing
from launcher.analysis.toolchains.mangling import Name
from launcher.analysis.toolchains.names import is_source

_WORD = re.compile(r"\w+")
_BUILTIN = re.compile(r"__\w+|_[A-Z]\w+|_mm\d*_\w+|asm")
_NOTHING = re.compile(
    r"\( void \) (?:sizeof )?(?:\( )*\w+(?: \))*|static_cast < void > \( \w+ \)|\bdo \{ [; ]*\} while \( (?:0|false) \)"
)
_PUNCTUATION = frozenset("(){};")


class Branch(Struct, frozen=True):
    """One definition that is not the same for both compilers."""

    header: str
    entity: Entity
    own: list[Token]
    other: list[Token]
    shared_by: str  # the header that declares the symbol: this one, or one that includes it
    symbol: Name


def branches(own: Listing, other: Listing, defined: Set[Name]) -> Iterator[Branch]:
    differing = [path for path, lines in own.code.items() if other.code.get(path, lines) != lines]
    if not differing:
        return
    ours, theirs = (cache(lambda path, code=listing.code: entities(code.get(path, {}))) for listing in (own, other))
    changed = {path: pairs for path in differing if (pairs := list(_changed(ours(path), theirs(path))))}
    if not changed:
        return
    helpers = {name for path in differing for name in _helpers(ours(path), theirs(path))}
    suspects = [
        (path, first, *hunk)
        for path, pairs in changed.items()
        for first, second in pairs
        if (hunk := next((hunk for hunk in _hunks(first.body, second.body) if _matters(*hunk, helpers)), None))
    ]
    leaves = {name[-1] for name in defined}
    candidates = (
        path
        for path, lines in (own.code.items() if suspects else ())
        if not is_source(path) and not leaves.isdisjoint(_WORD.findall(" ".join(lines.values())))
    )
    declaring = {path: name for path in candidates if (name := _declared(ours(path), defined))}
    shared = own.reach(declaring)
    for path, entity, left, right in suspects:
        if path in shared and (entity.kind != "constant" or any(_uses(ours(one), entity) for one in shared)):
            yield Branch(path, entity, left, right, shared[path], declaring[shared[path]])


def _declared(found: list[Entity], defined: Set[Name]) -> Name | None:
    """A function that only the library has is the better witness."""
    matches = [entity for entity in found if entity.name in defined]
    return min(matches, key=lambda entity: entity.kind != "declaration").name if matches else None


def _uses(found: list[Entity], constant: Entity) -> bool:
    """A constant that no inline code or layout depends on, such as the compiler's name, is free to differ."""
    bodies = (entity.body for entity in found if entity.line != constant.line or entity.name != constant.name)
    return any(token.text in constant.provides for body in bodies for token in body)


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
    return left != right and not any(text in helpers or _BUILTIN.fullmatch(text) for text in chosen)
