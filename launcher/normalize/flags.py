"""The options that make one tool's output the same everywhere. None is added if the command has its own."""

import hashlib
import time
from collections.abc import Mapping

from launcher.log.roots import Roots
from launcher.normalize import maps
from launcher.normalize.pins import EPOCH
from launcher.tools.description import Description
from launcher.tools.probe import Abilities

_PREPROCESSED = frozenset(
    {"assembler-with-cpp", "c", "c++", "c++-header", "c++-module", "c-header", "cl", "cuda", "hip"}
    | {"objective-c", "objective-c++", "objective-c++-header", "objective-c-header"}
)
_GCOV = ("--coverage", "-coverage", "-fprofile-arcs", "-ftest-coverage")
_SEEDED = ("-flto", "-fprofile-generate", *_GCOV)
_CLANG_CUID, _CLANG_EPOCH = 13, 16  # the first versions with -cuid=, and that heed SOURCE_DATE_EPOCH


def path_options(roots: Roots, tool: Description, able: Abilities, env: Mapping[str, str]) -> list[str]:
    """Prefix maps and ids for GCC and Clang."""
    prefixes = maps.prefixes(roots, tool, env)
    if able.family == "clang":  # It ends a prefix at the first equals sign, and GCC at the last.
        prefixes = {old: new for old, new in prefixes.items() if "=" not in old}
    kinds = [kind for kind in _map_kinds(tool, able) if kind in able.options]
    added = [option for kind in kinds for option in maps.map_options(kind, prefixes, tool.argv)]
    if able.family == "gcc" and "-frandom-seed=" in able.options:
        if tool.languages and _has(tool, *_SEEDED) and not _has(tool, "-frandom-seed"):
            added.append(f"-frandom-seed={unit_id(roots, tool)}")
    elif able.family == "clang" and able.version >= _CLANG_CUID and _wants_cuid(tool):
        added.append(f"-cuid={unit_id(roots, tool)}")
    return added


def date_options(tool: Description, able: Abilities, env: Mapping[str, str]) -> list[str]:
    """`__DATE__` and `__TIME__` for a Clang that takes them from the clock, whatever SOURCE_DATE_EPOCH says."""
    epoch = env.get("SOURCE_DATE_EPOCH") or EPOCH
    if able.family != "clang" or able.version >= _CLANG_EPOCH or not _is_preprocessed(tool):
        return []
    if not (epoch.isdecimal() and len(epoch) < 12) or _has(tool, "-D__DATE__", "-D__TIME__", "-Wdate-time"):
        return []
    _, month, day, clock, year = time.asctime(time.gmtime(int(epoch))).split()
    return ["-Wno-builtin-macro-redefined", f'-D__DATE__="{month} {day:>2} {year}"', f'-D__TIME__="{clock}"']


def unit_id(roots: Roots, tool: Description) -> str:
    """A number that is the same in every checkout, and differs between any two objects of one build."""
    words = [word for word in tool.argv[1:] if word.startswith(("-D", "-U", "-O", "-std", "--offload-arch"))]
    text = "\0".join(roots.normalize(word) for word in (*tool.outputs, *words))
    return "0x" + hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:15]


def _map_kinds(tool: Description, able: Abilities) -> list[str]:
    if not tool.languages:  # GCC compiles again in a link with LTO.
        return [maps.DEBUG] if able.family == "gcc" and _has(tool, "-flto") else []
    return [maps.DEBUG, maps.MACRO] if _is_preprocessed(tool) else [maps.DEBUG]


def _wants_cuid(tool: Description) -> bool:
    """One id would be wrong for several sources, and is an unused argument for other languages."""
    return tool.languages in (("hip",), ("cuda",)) and len(tool.sources) == 1 and not _has(tool, "-cuid", "-fuse-cuid")


def _is_preprocessed(tool: Description) -> bool:
    return bool(tool.languages) and _PREPROCESSED.issuperset(tool.languages)


def _has(tool: Description, *prefixes: str) -> bool:
    return any(word.startswith(prefixes) for word in tool.argv)
