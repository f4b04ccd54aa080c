"""Chooses prefix maps, which tell a compiler what to write in place of each root.

Compilers compare prefixes as plain text. Of several maps that match, GCC takes the last and Clang the last or the
longest, so the maps go from outer to inner, ahead of the user's own.
"""

import functools
import os
from collections.abc import Mapping, Sequence

from launcher.log.roots import BUILD, SOURCE, Roots, is_under_root
from launcher.tools.description import Description

FILE, DEBUG, MACRO = "-ffile-prefix-map=", "-fdebug-prefix-map=", "-fmacro-prefix-map="

_relative = functools.lru_cache(maxsize=4096)(os.path.relpath)


def stand_in(normalized: str) -> str:
    """How outputs spell a normalized path: `${SOURCE}/a.c` is `./a.c`, and `${SDK}/a.h` is `/sdk/a.h`.

    The build root is `.` too, since gdb looks for Clang's `./a.c` below the directory of the compile.
    """
    name, _, rest = normalized[2:].partition("}")
    return ("." if name in (SOURCE, BUILD) else f"/{name.lower()}") + rest


def prefixes(roots: Roots, tool: Description, env: Mapping[str, str]) -> dict[str, str]:
    """Each prefix that this command may write, and its replacement, in an order that no root's length changes."""
    by_name = sorted(roots.spellings.items(), key=lambda item: item[1])
    found = {spelling: stand_in(f"${{{name}}}") for spelling, name in by_name}
    found |= _neighbours(found, tool) | _logical_directory(roots, tool.cwd, env.get("PWD", ""))
    found |= _relative_source(roots, tool)
    return dict(sorted(found.items(), key=lambda item: sum(map(item[0].startswith, found))))


def own_prefixes(kind: str, options: Sequence[str]) -> tuple[str, ...]:
    """What a command's own options map, in debug information or in macros."""
    return tuple(option.split("=")[1] for option in options if option.startswith((kind, FILE)))


def map_options(maps: Mapping[str, str], kinds: Sequence[str], own: Sequence[str], join: bool) -> list[str]:
    """The maps of these kinds that the `own` options do not cover. With `join`, two kinds become one option."""
    covered = {kind: own_prefixes(kind, own) for kind in kinds}
    options = []
    for old, new in maps.items():
        needed = [kind for kind in kinds if not old.startswith(covered[kind])]
        options += [f"{kind}{old}={new}" for kind in ([FILE] if join and len(needed) == 2 else needed)]
    return options


def _neighbours(maps: Mapping[str, str], tool: Description) -> dict[str, str]:
    """Return identity maps for the directories whose names begin with a root's name.

    Without one, a map for `/work/llvm` would turn `/work/llvm-deps` into `.-deps`.
    """
    spellings, inside = tuple(maps), tuple(f"{spelling}/" for spelling in maps)
    found = {}
    for path in (tool.cwd, *tool.sources, *tool.include_directories):
        if path.startswith(spellings) and not f"{path}/".startswith(inside):
            length = max(len(spelling) for spelling in spellings if path.startswith(spelling))
            neighbour = path[:length] + path[length:].partition("/")[0]
            found[neighbour] = neighbour
    return found


def _logical_directory(roots: Roots, cwd: str, logical: str) -> dict[str, str]:
    """Return a map for a working directory that was reached through symlinks, since compilers record $PWD."""
    if logical == cwd or not logical.startswith("/") or roots.path(logical).startswith("${"):
        return {}
    normalized = roots.path(cwd)
    return {logical: stand_in(normalized)} if is_under_root(normalized) and _same(logical, cwd) else {}


def _same(first: str, second: str) -> bool:
    try:
        return os.path.samefile(first, second)
    except (OSError, ValueError):
        return False


def _relative_source(roots: Roots, tool: Description) -> dict[str, str]:
    """Return a map for sources named as `../../src`, as Meson, autotools and ccache's `base_dir` name them."""
    source = roots.directories.get(SOURCE)
    if not source or not ("ccache" in tool.wrappers or any("/../" in path for path in tool.sources)):
        return {}
    relative = _relative(source, tool.cwd)
    return {relative: "."} if relative.startswith("..") else {}
