"""Sets LD_PRELOAD: the jobs library for build tools, and the quick library for the system's compilers."""

import functools
import os
import re
import shutil
from collections.abc import Mapping

from launcher.native import shared_file
from launcher.tools.description import Description
from launcher.tools.programs import family_of
from launcher.tools.syntax.shell import plain_command

LIBRARY_PREFIX = "libinkdry-"
_JOBS = f"{LIBRARY_PREFIX}jobs.so"
_QUICK = f"{LIBRARY_PREFIX}quick.so"
_RUNS_OTHERS = ("-B", "-wrapper", "-fplugin", "-fpass-plugin", "-load", "-specs", "--specs", "-fmodule-mapper")


def quick_variables(argv: tuple[str, ...], tool: Description, env: Mapping[str, str], links: str) -> list[str]:
    """The quick library goes only into the system's own GCC and Clang, where these run nothing of the project's: a
    program built with AddressSanitizer would abort on it, and another preload would miss the calls that it takes."""
    if tool.kind != "compile" or tool.wrappers or "LD_PRELOAD" in env:
        return []
    if plain_command(argv, tool.cwd)[0][0] != tool.argv[0] or any(word.startswith(_RUNS_OTHERS) for word in tool.argv):
        return []
    if not _is_system_compiler(tool.argv[0], env.get("PATH")):
        return []
    return [f"LD_PRELOAD={loadable(_QUICK, links)}", "INKDRY_NOTES="]


@functools.lru_cache(maxsize=64)
def _is_system_compiler(program: str, search_path: str | None) -> bool:
    real = os.path.realpath(shutil.which(program, path=search_path) or "/")
    return real.startswith(("/usr/bin/", "/usr/lib/llvm")) and family_of(real) in ("gcc", "clang")


def preload_value(env: Mapping[str, str], links: str) -> str:
    """LD_PRELOAD for a build tool. `links` is a directory of the user's own, with a plain name."""
    library, own = loadable(_JOBS, links), _own_preload(env)
    return f"{library}:{own}" if own else library


def without_preload(env: Mapping[str, str]) -> dict[str, str]:
    cleaned = {name: value for name, value in env.items() if name != "LD_PRELOAD"}
    return cleaned | {"LD_PRELOAD": own} if (own := _own_preload(env)) else cleaned


def _own_preload(env: Mapping[str, str]) -> str:
    return ":".join(entry for entry in env.get("LD_PRELOAD", "").split(":") if entry and not entry.endswith(_JOBS))


@functools.cache
def loadable(name: str, links: str) -> str:
    """LD_PRELOAD cannot hold a space or a colon, so such a path gets a link."""
    library = shared_file(name)
    if not re.search(r"[\s:]", library):
        return library
    os.symlink(library, draft := f"{links}/{os.getpid()}-{name}")
    os.replace(draft, link := f"{links}/{LIBRARY_PREFIX}{os.stat(library).st_ino}-{name}")
    return link
