"""Finds links that failed on the `std::string` ABI, and prebuilt libraries whose compiler is unknown."""

from collections.abc import Iterator

from launcher.abi.facts import StringAbiMismatch
from launcher.abi.file_kinds import link_inputs
from launcher.abi.mangling import has_new_string, qualified
from launcher.abi.settings import STRING_ABI
from launcher.analysis.findings import Finding
from launcher.analysis.toolchains.links import Links, name_of
from launcher.analysis.wording import short, some
from launcher.log.records import Action, Version

_LISTED = 5


def string_abi_failures(links: Links) -> Iterator[Finding]:
    for link in links.actions:
        inputs = {version.sha256: version for version in link_inputs(link)} if link.exit else {}
        by_definer: dict[Version, list[tuple[Version, StringAbiMismatch]]] = {}
        for needer in inputs.values():
            for twin in links.fact(needer).twins:
                if twin.definer in inputs:
                    by_definer.setdefault(inputs[twin.definer], []).append((needer, twin))
        for definer, lacking in by_definer.items():
            yield _failure(link, definer, lacking)


def _failure(link: Action, definer: Version, lacking: list[tuple[Version, StringAbiMismatch]]) -> Finding:
    is_new = has_new_string(lacking[0][1].defined)
    wanted, offered = ("old", "new") if is_new else ("new", "old")
    needers, library = some(needer.path for needer, _ in lacking), short(definer.path)
    return Finding(
        kind="string-abi",
        severity="warning",
        paths=(definer.path, *dict.fromkeys(needer.path for needer, _ in lacking)),
        message=f"the link of {short(name_of(link))} failed on the std::string ABI: {library} has the {offered} one "
        f"({STRING_ABI}={is_new:d}), and the {wanted} one is wanted by {needers}",
        fix=f"compile {needers} with -D{STRING_ABI}={is_new:d}, or {library} with -D{STRING_ABI}={not is_new:d}",
        evidence=tuple(
            f"{'::'.join(qualified(twin.needed))} is needed as {twin.needed}, and defined as {twin.defined}"
            for _, twin in lacking[:_LISTED]
        ),
        readers=(link.id,),
    )


def unknown_compilers(links: Links) -> Iterator[Finding]:
    """Yield one note for all prebuilt inputs whose compiler is unknown, unless the log has no facts at all."""
    readers: dict[str, None] = {}
    reasons: dict[str, str] = {}
    for action in links.log.actions if links.facts else ():
        for version in link_inputs(action) if action.kind in ("link", "archive") else ():
            fact = links.fact(version)
            if fact.compilers or fact.format in ("thin", "script") or links.is_made(version):
                continue
            readers[action.id] = None
            reasons[version.path] = {
                "": "was not examined",
                "unknown": "is cut short, or is no ELF file or archive",
            }.get(fact.format, "has no signature of GCC or Clang")
    if reasons:
        paths = sorted(reasons)
        yield Finding(
            kind="unknown-compiler",
            severity="note",
            paths=tuple(paths),
            message=f"the compiler of {some(paths)} is unknown, so no header was compared for it",
            fix="none is needed; to have a library checked, keep its .comment section when stripping it",
            evidence=tuple(f"{short(path)} {reasons[path]}" for path in paths[:_LISTED]),
            readers=tuple(readers),
        )
