"""Asks a tool what it is and which options it takes, once for each version of its file.

A name proves neither: `cc` may be a script that runs Clang, and `gcc` may be ten years old. An option that a tool has
not accepted here is never added to its commands.
"""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Mapping

from msgspec import Struct

from launcher.tools.description import absolute
from launcher.tools.programs import Family

TIMEOUT = 10  # seconds

# What is asked of a compiler: everything at once, and only if that fails one option at a time.
_COMPILER_OPTIONS = ("-fdebug-prefix-map=", "-ffile-prefix-map=", "-fmacro-prefix-map=", "-frandom-seed=")
_COMPILER = re.compile(r"^(?:(gcc)|.*\b(clang)) version (\d+)", re.MULTILINE)
_HELP = {
    "ar": {"D": r"\[D\]|^\s*-D\b"},
    "nvcc": {"--objdir-as-tempdir": "^--objdir-as-tempdir", "--frandom-seed=": "^--frandom-seed"},
}


class CompilerFeatures(Struct, frozen=True):
    family: Family | None = None
    version: int = 0
    options: frozenset[str] = frozenset()
    real_name: str = ""  # behind any symlinks, which a compiler cache may have put in its place

    def __contains__(self, option: str) -> bool:
        return option in self.options


class Probes:
    """Runs the probes, and caches their results."""

    def __init__(self) -> None:
        self._paths: dict[tuple[str, str], str | None] = {}
        self._answers: dict[tuple[str, int, int], CompilerFeatures] = {}

    def abilities(self, program: str, family: Family, cwd: str, env: Mapping[str, str]) -> CompilerFeatures:
        """A tool that cannot be found, or does not answer, has none."""
        try:
            path = absolute(program, cwd) if "/" in program else self._find(program, env.get("PATH", os.defpath), cwd)
            status = os.stat(path)
        except (OSError, ValueError):
            return CompilerFeatures()
        key = path, status.st_mtime_ns, status.st_size
        if key not in self._answers:
            try:
                self._answers[key] = _ask_help(path, family, env) if family in _HELP else _ask_compiler(path, env)
            except (OSError, ValueError, subprocess.TimeoutExpired):
                self._answers[key] = CompilerFeatures()
        return self._answers[key]

    def _find(self, program: str, search: str, cwd: str) -> str:
        if "$" in search:  # A shell has yet to expand it.
            return ""
        search = ":".join(folder if folder[:1] == "/" else f"{cwd}/{folder}" for folder in search.split(":"))
        if not self._paths.get((program, search)):
            self._paths[program, search] = shutil.which(program, path=search)
        return self._paths[program, search] or ""


def _ask_compiler(path: str, env: Mapping[str, str]) -> CompilerFeatures:
    def attempt(*options: str) -> tuple[bool, str]:
        return _run([path, "-v", "-Werror", *(f"{option}/a=b" for option in options), "-E", "-x", "c", "-"], env)

    accepted, text = attempt(*_COMPILER_OPTIONS)
    if not accepted:
        text = attempt()[1]
    if not (found := _COMPILER.search(text)):
        return CompilerFeatures()
    taken = frozenset(option for option in _COMPILER_OPTIONS if accepted or attempt(option)[0])
    return CompilerFeatures(
        "gcc" if found[1] else "clang", int(found[3]), taken, os.path.basename(os.path.realpath(path))
    )


def _ask_help(path: str, family: Family, env: Mapping[str, str]) -> CompilerFeatures:
    text = _run([path, "--help"], env)[1]
    taken = frozenset(option for option, pattern in _HELP[family].items() if re.search(pattern, text, re.MULTILINE))
    return CompilerFeatures(family, 0, taken, os.path.basename(os.path.realpath(path)))


def _run(argv: list[str], env: Mapping[str, str]) -> tuple[bool, str]:
    """Run one probe, outside any cache or launcher. It avoids plumbum, which the coordinator does not import."""
    quiet = {**env, "LC_ALL": "C", "INKDRY_DISABLE": "1", "CCACHE_DISABLE": "1", "ICECC": "no"}
    for name in ("DEPENDENCIES_OUTPUT", "SUNPRO_DEPENDENCIES", "MAKEFLAGS"):
        quiet.pop(name, None)
    with tempfile.TemporaryDirectory(prefix="inkdry-", ignore_cleanup_errors=True) as scratch:
        result = subprocess.run(argv, env=quiet, cwd=scratch, input=b"", capture_output=True, timeout=TIMEOUT)
    return result.returncode == 0, os.fsdecode(result.stdout + result.stderr)
