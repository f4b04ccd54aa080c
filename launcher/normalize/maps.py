"""Prefix maps: what a compiler is to write in place of each root.

Compilers compare prefixes as plain text. Of several maps that match, GCC takes the last and Clang the last or the
longest, so the maps go from short to long, ahead of the user's own.
"""

import os
from collections.abc import Mapping, Sequence

from launcher.log.roots import BUILD, SOURCE, Roots
from launcher.tools.description import Description

DEBUG, MACRO = "-fdebug-prefix-map=", "-fmacro-prefix-map="

_STAND_INS = {SOURCE: ".", BUILD: "./build"}


def stand_in(normalized: str) -> str:
    """How outputs spell a normalized path: `${SOURCE}/a.c` is `./a.c`, and `${SDK}/a.h` is `/sdk/a.h`."""
    if not normalized.startswith("${"):
        return normalized
    name, _, rest = normalized[2:].partition("}")
    return _STAND_INS.get(name, f"/{name.lower()}") + rest


def prefixes(roots: Roots, tool: Description, env: Mapping[str, str]) -> dict[str, str]:
    """Each prefix that this command may write, and its replacement, from short to long."""
    found = {spelling: stand_in(f"${{{name}}}") for spelling, name in roots.spellings.items()}
    found |= _neighbours(found, tool) | _logical_directory(roots, tool.cwd, env.get("PWD", ""))
    found |= _relative_source(roots, tool)
    return dict(sorted(found.items(), key=lambda item: len(item[0])))


def map_options(option: str, maps: Mapping[str, str], argv: Sequence[str]) -> list[str]:
    """One kind of option for each prefix that the user's own maps do not cover."""
    own = tuple(word.split("=")[1] for word in argv if word.startswith((option, "-ffile-prefix-map=")))
    return [f"{option}{old}={new}" for old, new in maps.items() if not old.startswith(own)]


def _neighbours(maps: Mapping[str, str], tool: Description) -> dict[str, str]:
    """A map for `/work/llvm` would turn `/work/llvm-deps` into `.-deps`, unless that is mapped to itself."""
    spellings, inside = tuple(maps), tuple(f"{spelling}/" for spelling in maps)
    found = {}
    for path in (tool.cwd, *tool.inputs, *tool.include_directories):
        if path.startswith(spellings) and not f"{path}/".startswith(inside):
            length = max(len(spelling) for spelling in spellings if path.startswith(spelling))
            neighbour = path[:length] + path[length:].partition("/")[0]
            found[neighbour] = neighbour
    return found


def _logical_directory(roots: Roots, cwd: str, logical: str) -> dict[str, str]:
    """Compilers record $PWD as their directory if it leads there, through whichever symlinks the user came."""
    if logical == cwd or not logical.startswith("/") or roots.path(logical) != logical:
        return {}
    normalized = roots.path(cwd)
    return {logical: stand_in(normalized)} if normalized != cwd and os.path.realpath(logical) == cwd else {}


def _relative_source(roots: Roots, tool: Description) -> dict[str, str]:
    """Meson and autotools reach the sources as `../../src`, which tells where the build directory is."""
    source = roots.directories.get(SOURCE)
    if not source or not any("/../" in path for path in tool.inputs):
        return {}
    relative = os.path.relpath(source, tool.cwd)
    return {relative: "."} if relative.startswith("..") else {}
