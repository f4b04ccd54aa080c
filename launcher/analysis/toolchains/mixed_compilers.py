"""Finds links that mix compilers. That is a warning if a shared header differs between them, and otherwise a note."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from launcher.abi.compiler_identity import Compiler, compiler_named, from_macros
from launcher.analysis.findings import Finding
from launcher.analysis.toolchains.links import LinkPart, Links, name_of
from launcher.analysis.wording import short, some
from launcher.log.records import Action
from launcher.log.roots import Roots

if TYPE_CHECKING:
    from launcher.analysis.toolchains.headers.compare import Difference, HeaderComparison
    from launcher.analysis.toolchains.headers.declarations import Token

_QUOTED = 100  # characters of a branch


@dataclass
class _Mix:
    """The libraries by one compiler that go into the same links, and the compiles by another in those links."""

    other: Compiler
    own: Compiler
    links: tuple[str, ...]
    units: list[Action]
    libraries: dict[str, list[LinkPart]]
    prebuilt: bool

    @property
    def pair(self) -> frozenset[Compiler]:
        """A key that is the same from both sides, so that two sides which the build compiled are reported once."""
        return frozenset((self.own, self.other))


def mixed_compilers(links: Links) -> Iterator[Finding]:
    known = {from_macros(fact.macros) for fact in links.facts.values() if fact.macros}
    known.update(compiler_named(signature) for fact in links.facts.values() for signature in fact.compilers)
    if len(known - {None}) < 2 or not (mixes := _mixes(links)):
        return
    from launcher.analysis.toolchains.headers.compare import HeaderComparer  # slow to import, and seldom needed

    comparer = HeaderComparer(links)
    outcomes = [(mix, comparer.compare(mix.libraries, mix.other, mix.units, mix.own)) for mix in mixes]
    differences: dict[object, list[tuple[_Mix, Difference]]] = {}
    for mix, outcome in outcomes:
        for difference in outcome.differences:
            differences.setdefault((mix.pair, difference.place), []).append((mix, difference))
    yield from (_warning(group, links.roots) for group in differences.values())
    warned = {mix.pair for mix, outcome in outcomes if outcome.differences}
    quiet: dict[object, list[tuple[_Mix, HeaderComparison]]] = {}
    for mix, outcome in outcomes:
        if outcome.not_run or mix.pair not in warned:
            quiet.setdefault((mix.pair, outcome.not_run), []).append((mix, outcome))
    yield from map(_note, quiet.values())


def _mixes(links: Links) -> list[_Mix]:
    """Each mix of compilers in the links: first those with prebuilt libraries, and last those of loose objects."""
    units: dict[tuple[str, Compiler], list[Action]] = {}
    meetings: dict[tuple[LinkPart, Compiler, Compiler], list[str]] = {}
    for link in links.actions:
        parts = links.leaves(link)
        if len({compiler for part in parts for compiler in part.compilers}) < 2:
            continue
        compiled = [(part.compilers[0], part.unit) for part in parts if part.unit and part.compilers]
        for own in dict.fromkeys(compiler for compiler, _ in compiled):
            units[link.id, own] = [unit for compiler, unit in compiled if compiler == own]
            for meeting in ((part, other, own) for part in parts for other in part.compilers if other != own):
                meetings.setdefault(meeting, []).append(link.id)
    mixes: dict[object, _Mix] = {}
    for (part, other, own), ids in meetings.items():
        if (key := (other, own, tuple(ids), part.prebuilt)) not in mixes:
            linked = {unit.id: unit for link in ids for unit in units[link, own]}
            mixes[key] = _Mix(other, own, tuple(ids), list(linked.values()), {}, part.prebuilt)
        mixes[key].libraries.setdefault(part.name, []).append(part)
    return sorted(
        mixes.values(), key=lambda mix: (not mix.prebuilt, min(mix.libraries).endswith(".o"), sorted(mix.libraries))
    )


def _warning(group: list[tuple[_Mix, Difference]], roots: Roots) -> Finding:
    mix, first = group[0]
    libraries = list(dict.fromkeys(difference.library for one, difference in group if one.other == mix.other))
    ids = dict.fromkeys(link for one, _ in group for link in one.links)
    branch, (path, line) = first.branch, first.place
    decider, header, declaring = (roots.path(one) for one in (path, branch.header, first.witness.header))
    named, user, name = some(libraries), short(name_of(first.unit)), "::".join(branch.entity.name)
    through = "" if declaring == header else f", and includes {short(header)}"
    return Finding(
        kind="compiler-branch",
        severity="warning",
        paths=tuple(dict.fromkeys((*libraries, decider, header))),
        message=f"{named} {'was' if len(libraries) == 1 else 'were'} built by {mix.other} and {user} by {mix.own}, and "
        f"{short(decider)}:{line} gives each a different {name}",
        fix=f"build {user} and {named} with the same compiler, or make {name} the same for both",
        evidence=(
            f"{name} is defined at {short(header)}:{branch.entity.line}",
            _quoted(mix.own, branch.own),
            _quoted(mix.other, branch.other),
            f"{short(declaring)} declares {'::'.join(first.witness.symbol)}, "
            f"which {short(first.library)} defines{through}",
            f"they meet in {some(ids)}",
        ),
        readers=tuple(ids),
        producers=(first.unit.id,),
        key=name,
    )


def _quoted(compiler: Compiler, tokens: list[Token]) -> str:
    if not tokens:
        return f"{compiler} gets nothing in its place"
    text = " ".join(token.text for token in tokens)
    return f"{compiler} gets, at line {tokens[0].line}: {text[:_QUOTED]}{' ...' * (len(text) > _QUOTED)}"


def _note(group: list[tuple[_Mix, HeaderComparison]]) -> Finding:
    first, outcome = group[0]
    libraries = dict.fromkeys(name for mix, _ in group if mix.other == first.other for name in mix.libraries)
    ids = dict.fromkeys(link for mix, _ in group for link in mix.links)
    verdict = "no header that they share differs between the two"
    if outcome.not_run:
        extent = " in full" * any(one.compared for _, one in group)
        verdict = f"the comparison of their headers did not run{extent}: {outcome.not_run}"
    return Finding(
        kind="mixed-compilers",
        severity="note",
        paths=tuple(libraries),
        message=f"code from {first.own} is linked with {some(libraries)} from {first.other}; {verdict}",
        fix="check on the machine that built it, straight after a build" if outcome.not_run else "none is needed",
        evidence=(f"they meet in {some(ids)}",),
        readers=tuple(ids),
    )
