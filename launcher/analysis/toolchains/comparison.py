"""Chooses the compiles to preprocess again for a library from another compiler, and compares what comes out."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache

from msgspec import Struct

from launcher.analysis.toolchains.binaries import symbols
from launcher.analysis.toolchains.branches import Branch, branches
from launcher.analysis.toolchains.directives import Place, deciding
from launcher.analysis.toolchains.identity import Compiler
from launcher.analysis.toolchains.links import Links, Part
from launcher.analysis.toolchains.listing import Listing
from launcher.analysis.toolchains.mangling import Name, qualified
from launcher.analysis.toolchains.names import is_own_text, is_source
from launcher.analysis.toolchains.preprocess import NotRun, Preprocessor
from launcher.log.records import Action, Version

MAX_COMPILES = 32  # preprocessed for one check
MAX_HEADER = 8 << 20

_WORD = re.compile(rb"\w+")


class Difference(Struct, frozen=True):
    branch: Branch
    place: Place
    unit: Action


class Outcome(Struct):
    differences: list[Difference] = []
    compared: int = 0
    not_run: str = ""  # why some of it was left out


class Comparer:
    def __init__(self, links: Links) -> None:
        self._links = links
        self._preprocessor = Preprocessor(links)
        self._listings: dict[tuple[str, Compiler], list[tuple[Listing, Listing]]] = {}
        self._headers = {one for one in links.versions if is_own_text(one.path) and not is_source(one.path)}
        self._words = cache(self._read_words)
        self._read: dict[str, tuple[Version, ...]] = {}

    def compare(self, library: Sequence[Part], other: Compiler, units: Sequence[Action], own: Compiler) -> Outcome:
        """`library` is what `other` compiled, and `units` the compiles by `own` that are linked with it."""
        outcome = Outcome()
        try:
            defined = self._defined(library, other)
        except NotRun as reason:
            return Outcome(not_run=str(reason))
        for unit in self._telling(units, defined):
            try:
                for ours, theirs in self._preprocessed(unit, own, other):
                    found = branches(ours, theirs, defined)
                    outcome.differences += [Difference(one, deciding(one, ours, theirs), unit) for one in found]
                outcome.compared += 1
            except NotRun as reason:
                outcome.not_run = outcome.not_run or str(reason)
        return outcome

    def _defined(self, library: Sequence[Part], compiler: Compiler) -> set[Name]:
        found: set[str] = set()
        for part in library:
            with open(self._preprocessor.confirmed(part.version), "rb") as file:
                found.update(*(member.defined for member in symbols(file) if compiler in member.compilers))
        return set(map(qualified, found)) - {(), ("main",)}

    def _telling(self, units: Sequence[Action], defined: set[Name]) -> Iterator[Action]:
        """As few compiles as read each header that names one of the symbols, once for each target."""
        leaves = {os.fsencode(name[-1]) for name in defined}
        names_one = cache(lambda header: (words := self._words(header)) is None or not leaves.isdisjoint(words))
        wanted = [({*filter(names_one, self._headers_of(unit))}, unit) for unit in units] if defined else []
        covered: dict[object, set[Version]] = {}
        for headers, unit in sorted(wanted, key=lambda pair: -len(pair[0])):
            flags = frozenset(word for word in unit.command.argv if word.startswith(("-D", "-U", "-std=", "@")))
            if not headers <= (seen := covered.setdefault((flags, unit.executed[-1:]), set())):
                seen |= headers
                yield unit

    def _headers_of(self, unit: Action) -> tuple[Version, ...]:
        """A cache's hit or a precompiled header opens none, but the depfile still lists them."""
        if unit.id not in self._read:
            read = self._headers.intersection(unit.inputs)
            unopened = set(filter(is_own_text, unit.depends)).difference(version.path for version in unit.inputs)
            self._read[unit.id] = (*read, *(Version(path, None) for path in unopened if not is_source(path)))
        return self._read[unit.id]

    def _read_words(self, header: Version) -> frozenset[bytes] | None:
        """None for one that has changed: it may have named anything."""
        with suppress(NotRun, OSError), open(self._preprocessor.confirmed(header), "rb") as file:
            text = file.read(MAX_HEADER)
            return frozenset(() if b"\0" in text else _WORD.findall(text))
        return None

    def _preprocessed(self, unit: Action, own: Compiler, other: Compiler) -> list[tuple[Listing, Listing]]:
        if (unit.id, other) not in self._listings:
            if len(self._listings) >= MAX_COMPILES:
                raise NotRun(f"one check preprocesses at most {MAX_COMPILES} compiles")
            self._listings[unit.id, other] = [
                (Listing(ours, cwd), Listing(theirs, cwd))
                for cwd, ours, theirs in self._preprocessor.outputs(unit, own, other)
            ]
        return self._listings[unit.id, other]
