"""Sets LD_PRELOAD: the jobs library for build tools, and the quick library for the system's compilers."""

import functools
import os
import re
import shutil
from collections.abc import Mapping

from launcher.native import shared_file
from launcher.tools.description import Description
from launcher.tools.programs import family_of

LIBRARY_PREFIX = "libinkdry-"
_JOBS = f"{LIBRARY_PREFIX}jobs.so"
_QUICK = f"{LIBRARY_PREFIX}quick.so"
_RUNS_OTHERS = re.compile("\0-(?:B|wrapper|fplugin|fpass-plugin|load|-?specs|fmodule-mapper)")


def quick_variables(tool: Description, env: Mapping[str, str], links: str) -> list[str]:
    """The variables that preload the quick library into a compiler, if it is the system's own GCC or Clang.

    It must run nothing of the project's: a program built with AddressSanitizer would abort on the library, and another
    preloaded library would miss the calls that this one takes.
    """
    if tool.wrappers or "LD_PRELOAD" in env or _RUNS_OTHERS.search("\0".join(tool.argv)):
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
