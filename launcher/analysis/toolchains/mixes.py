"""Links whose sides come from different compilers: a warning where a shared header tells them apart, else a note."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from launcher.analysis.findings import Finding
from launcher.analysis.toolchains.identity import Compiler, from_macros, signed
from launcher.analysis.toolchains.links import Links, Part, name_of
from launcher.analysis.wording import short, some
from launcher.log.records import Action
from launcher.log.roots import Roots

if TYPE_CHECKING:
    from launcher.analysis.toolchains.comparison import Difference, Outcome
    from launcher.analysis.toolchains.entities import Token

_QUOTED = 100  # characters of a branch


@dataclass
class _Mix:
    """A library by one compiler, and the compiles by another that are linked with it."""

    library: str
    other: Compiler
    own: Compiler
    parts: dict[Part, None] = field(default_factory=dict)
    units: dict[str, Action] = field(default_factory=dict)
    links: dict[str, None] = field(default_factory=dict)


def mixed_compilers(links: Links) -> Iterator[Finding]:
    known = {from_macros(fact.macros) for fact in links.facts.values() if fact.macros}
    known.update(signed(signature) for fact in links.facts.values() for signature in fact.compilers)
    if len(known - {None}) < 2 or not (mixes := _mixes(links)):
        return
    from launcher.analysis.toolchains.comparison import Comparer  # slow to import, and seldom needed

    comparer = Comparer(links)
    quiet: dict[tuple[frozenset[Compiler], str], list[tuple[_Mix, Outcome]]] = {}
    warned: dict[tuple[frozenset[Compiler], tuple[str, int], str], Finding] = {}
    for mix in mixes:
        outcome = comparer.compare(list(mix.parts), mix.other, list(mix.units.values()), mix.own)
        pair = frozenset((mix.own, mix.other))
        for difference in outcome.differences:
            # Two sides that this build compiled find each other.
            library = mix.library if next(iter(mix.parts)).prebuilt else ""
            warned.setdefault((pair, difference.place, library), _warning(mix, difference, links.roots))
        if not outcome.differences:
            quiet.setdefault((pair, outcome.not_run), []).append((mix, outcome))
    yield from warned.values()
    explained = {pair for pair, _, library in warned if not library}
    for (pair, _), group in quiet.items():
        if left := [
            (mix, outcome) for mix, outcome in group if pair not in explained or next(iter(mix.parts)).prebuilt
        ]:
            yield _note(left)


def _mixes(links: Links) -> list[_Mix]:
    found: dict[tuple[str, Compiler, Compiler], _Mix] = {}
    for link in links.actions:
        parts = links.leaves(link)
        units: dict[Compiler, dict[str, Action]] = {}
        libraries: dict[tuple[str, Compiler], list[Part]] = {}
        for part in parts:
            for compiler in part.compilers:
                libraries.setdefault((part.name, compiler), []).append(part)
                if part.unit:
                    units.setdefault(compiler, {})[part.unit.id] = part.unit
        for (library, other), members in libraries.items():
            for own in units.keys() - {other}:
                mix = found.setdefault((library, other, own), _Mix(library, other, own))
                mix.parts |= dict.fromkeys(members)
                mix.units |= units[own]
                mix.links[link.id] = None
    return [found[key] for key in sorted(found)]


def _warning(mix: _Mix, difference: "Difference", roots: Roots) -> Finding:
    branch, (path, line) = difference.branch, difference.place
    decider, header, declaring = (roots.path(one) for one in (path, branch.header, branch.shared_by))
    library, user, name = short(mix.library), short(name_of(difference.unit)), "::".join(branch.entity.name)
    through = "" if declaring == header else f", and includes {short(header)}"
    return Finding(
        kind="compiler-branch",
        severity="warning",
        paths=tuple(dict.fromkeys((mix.library, decider, header))),
        message=f"{library} was built by {mix.other} and {user} by {mix.own}, and "
        f"{short(decider)}:{line} gives each a different {name}",
        fix=f"build {library} and {user} with the same compiler, or make {name} the same for both",
        evidence=(
            f"{name} is defined at {short(header)}:{branch.entity.line}",
            _quoted(mix.own, branch.own),
            _quoted(mix.other, branch.other),
            f"{short(declaring)} declares {'::'.join(branch.symbol)}, which {library} defines{through}",
            f"they meet in {some(mix.links)}",
        ),
        readers=tuple(mix.links),
        producers=(difference.unit.id,),
        key=name,
    )


def _quoted(compiler: Compiler, tokens: "list[Token]") -> str:
    if not tokens:
        return f"{compiler} gets nothing in its place"
    text = " ".join(token.text for token in tokens)
    return f"{compiler} gets, at line {tokens[0].line}: {text[:_QUOTED]}{' ...' * (len(text) > _QUOTED)}"


def _note(group: "list[tuple[_Mix, Outcome]]") -> Finding:
    first, outcome = group[0]
    libraries = [mix.library for mix, _ in group if mix.other == first.other]
    ids = dict.fromkeys(link for mix, _ in group for link in mix.links)
    verdict = "no header that they share differs between the two"
    if outcome.not_run:
        extent = " in full" * any(one.compared for _, one in group)
        verdict = f"the comparison of their headers did not run{extent}: {outcome.not_run}"
    return Finding(
        kind="mixed-compilers",
        severity="note",
        paths=tuple(dict.fromkeys(mix.library for mix, _ in group)),
        message=f"code from {first.own} is linked with {some(libraries)} from {first.other}; {verdict}",
        fix="check again on the machine that built it, straight after a build" if outcome.not_run else "none is needed",
        evidence=(f"they meet in {some(ids)}",),
        readers=tuple(ids),
    )
