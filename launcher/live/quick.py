"""Which commands get the quick library, which notes a compiler's reads from inside."""

import functools
import os
import shutil
from collections.abc import Mapping

from launcher.live.actions.preload import LIBRARY_PREFIX, loadable
from launcher.tools.description import Description
from launcher.tools.programs import family_of
from launcher.tools.syntax.shell import plain_command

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
