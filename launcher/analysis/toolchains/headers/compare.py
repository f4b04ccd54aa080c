"""Chooses the compiles to preprocess again for libraries from another compiler, and compares what comes out."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache

from msgspec import Struct

from launcher.abi.binaries import indexed, symbols
from launcher.abi.compiler_identity import Compiler
from launcher.abi.file_kinds import is_own_text, is_source
from launcher.abi.mangling import Name, qualified
from launcher.analysis.toolchains.headers.conditionals import Place, deciding
from launcher.analysis.toolchains.headers.differences import Branch, SharedSymbol, UnitComparison
from launcher.analysis.toolchains.headers.preprocess import NotRun, Preprocessor
from launcher.analysis.toolchains.links import LinkPart, Links
from launcher.log.records import Action, Version
from launcher.tools.shared_files import SharedFiles

MAX_COMPILES = 24  # preprocessed for one check
MAX_HEADER = 8 << 20

_WORD = re.compile(rb"\w+")
_ASKS = re.compile(rb"__(?:clang|GNUC|llvm__|glibc_clang)")


class Difference(Struct, frozen=True):
    library: str
    unit: Action
    branch: Branch
    witness: SharedSymbol
    place: Place


class HeaderComparison(Struct):
    differences: list[Difference] = []
    compared: int = 0
    not_run: str = ""  # why some of it was left out


class _Header(Struct, frozen=True):
    words: frozenset[bytes]
    asks: bool  # it names a version macro


class HeaderComparer:
    def __init__(self, links: Links) -> None:
        self._links = links
        self._preprocessor = Preprocessor(links)
        self._contrasts: dict[tuple[str, Compiler], list[UnitComparison]] = {}
        caches = SharedFiles(links.log.header.shared)
        self._is_header = cache(
            lambda path: is_own_text(path) and not (is_source(path) or path in caches or path in links.tools)
        )
        self._header = cache(self._read_header)
        self._read: dict[str, frozenset[Version]] = {}

    def compare(
        self, libraries: Mapping[str, Iterable[LinkPart]], other: Compiler, units: Sequence[Action], own: Compiler
    ) -> HeaderComparison:
        """`other` compiled the libraries, and `units` are the compiles by `own` that are linked with them."""
        outcome, defined = HeaderComparison(), {}
        for name, parts in libraries.items():
            try:
                defined[name] = self._defined(parts, other)
            except NotRun as reason:
                outcome.not_run = str(reason)
        for unit in self._telling(units, {os.fsencode(name[-1]) for names in defined.values() for name in names}):
            try:
                outcome.differences += [
                    Difference(library, unit, branch, witness, deciding(branch, contrast.own, contrast.other))
                    for contrast in self._contrasted(unit, own, other)
                    for library, names in defined.items()
                    for branch, witness in contrast.shared_with(names)
                ]
                outcome.compared += 1
            except NotRun as reason:
                outcome.not_run = outcome.not_run or str(reason)
        return outcome

    def _defined(self, library: Iterable[LinkPart], compiler: Compiler) -> set[Name]:
        found: set[str] = set()
        for part in library:
            with open(self._preprocessor.confirmed(part.version), "rb") as file:
                if len(part.compilers) == 1 and (names := indexed(file)):
                    found.update(names)
                else:
                    members = (one for one in symbols(file) if compiler in (one.compilers or part.compilers))
                    found.update(*(member.defined for member in members))
        return set(map(qualified, found)) - {(), ("main",)}

    def _telling(self, units: Sequence[Action], leaves: set[bytes]) -> Iterator[Action]:
        """Few compiles that between them read each header that names a symbol, under each set of macros.

        One whose headers never ask for the compiler's version cannot differ. A changed header may say anything.
        """
        read = {unit.id: self._headers_of(unit) for unit in units} if leaves else {}
        headers = {version: self._header(version) for version in frozenset[Version]().union(*read.values())}
        naming = {version for version, header in headers.items() if not header or not leaves.isdisjoint(header.words)}
        asking = {version for version, header in headers.items() if not header or header.asks}
        covered: dict[frozenset[str], set[Version]] = {}
        for unit in sorted(units if naming and asking else (), key=lambda unit: -len(read[unit.id])):
            flags = frozenset(word for word in unit.command.argv if word.startswith(("-D", "-U", "-std=", "@")))
            seen = covered.setdefault(flags, set())
            if not asking.isdisjoint(read[unit.id]) and (new := (naming & read[unit.id]) - seen):
                seen |= new
                yield unit

    def _headers_of(self, unit: Action) -> frozenset[Version]:
        """The files that a compile read, with those that only its depfile names after a cache's hit."""
        if unit.id not in self._read:
            read = {version.path: version for version in self._links.reads(unit)}
            paths = filter(self._is_header, {*read, *unit.depends})
            self._read[unit.id] = frozenset(read.get(path) or self._links.newest(path) for path in paths)
        return self._read[unit.id]

    def _read_header(self, version: Version) -> _Header | None:
        with suppress(NotRun, OSError), open(self._preprocessor.confirmed(version), "rb") as file:
            text = file.read(MAX_HEADER)
            text = b"" if b"\0" in text else text
            return _Header(frozenset(_WORD.findall(text)), bool(_ASKS.search(text)))
        return None

    def _contrasted(self, unit: Action, own: Compiler, other: Compiler) -> list[UnitComparison]:
        if (unit.id, other) not in self._contrasts:
            if len(self._contrasts) >= MAX_COMPILES:
                raise NotRun(f"one check preprocesses at most {MAX_COMPILES} compiles")
            self._contrasts[unit.id, other] = [
                UnitComparison(*pair) for pair in self._preprocessor.listings(unit, own, other)
            ]
        return self._contrasts[unit.id, other]
