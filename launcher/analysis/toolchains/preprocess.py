"""Runs a recorded compiler's preprocessor again, as itself or with another compiler's version macros.

A log may come from anyone. So the program is one that the log recorded, by its digest, and has a compiler's name and
is no script; its arguments are rebuilt from a list of options that load and write nothing; and its environment is ours.
"""

import os
import re
import subprocess
from collections.abc import Iterator
from functools import cache

from launcher.analysis.toolchains.identity import VERSION_MACROS, Compiler
from launcher.analysis.toolchains.links import Links
from launcher.analysis.toolchains.names import is_own_text
from launcher.analysis.toolchains.settings import plain_words
from launcher.analysis.wording import short
from launcher.log.recording import file_digest
from launcher.log.records import Action, Version
from launcher.tools.compilers import SUFFIXES
from launcher.tools.description import Description, absolute

TIMEOUT = 60  # seconds

_KEPT = re.compile(
    r"-[DU][A-Za-z_].*|-O\w*|-ansi|-nostdinc(?:\+\+)?|-nostdlibinc|-pthread|--?(?:std|stdlib|target)=[\w+.-]+"
    r"|-m(?!llvm)[\w.=+-]+"
    r"|-f(?:no-)?(?:PI[CE]|pi[ce]|blocks|builtin|char8_t|concepts|coroutines|declspec|exceptions|fast-math|freestanding"
    r"|gnu89-inline|gnuc-version=[0-9.]+|ms-extensions|openmp|rtti|sanitize=[a-z,-]+|short-enums|short-wchar"
    r"|(?:un)?signed-char|sized-deallocation)",
    re.DOTALL,
)
_WITH_PATH = re.compile(
    r"(-I|-idirafter|-imacros|-include(?!-)|-iquote|-isysroot|-isystem(?!-)|--sysroot)=?(.*)", re.DOTALL
)
_SEARCH_VARIABLES = ("CPATH", "CPLUS_INCLUDE_PATH", "C_INCLUDE_PATH")
_CROSS_PREFIX = re.compile(r"(\w+(?:-\w+){1,3})-clang")
# What headers use without asking, once they see `__clang__`.
_CLANG_QUESTIONS = {"__has_extension": 0, "__has_feature": 0, "__has_warning": 0, "__is_identifier": 1}
_LANGUAGES = ("c", "c++", "objective-c", "objective-c++")


class NotRun(Exception):
    """The message says why."""


class Preprocessor:
    def __init__(self, links: Links) -> None:
        self._links = links
        self._digest = cache(file_digest)

    def confirmed(self, version: Version) -> str:
        """The file's path on this machine."""
        path = self._links.roots.expand(version.path)
        if not version.sha256 or "\0" in path or self._digest(path) != version.sha256:
            raise NotRun(f"{short(version.path)} has changed, or is gone")
        return path

    def outputs(self, unit: Action, own: Compiler, other: Compiler) -> Iterator[tuple[str, str, str]]:
        """For each of an action's sources: the directory, the text that it was, and the text for the other compiler."""
        program = self._program(unit, own)
        for version in unit.inputs:
            if is_own_text(version.path):
                self.confirmed(version)
        expand = self._links.roots.expand
        env = {name: expand(unit.command.env[name]) for name in _SEARCH_VARIABLES if name in unit.command.env}
        for found in self._links.compiles(unit):
            for source in found.sources:
                if language := _language(found, source):
                    words = [*_arguments(found, own), "-w", "-E", "-dD", "-dI", "-x", language, source]
                    as_itself = _run(program, words, found.cwd, env, strict=True)
                    yield found.cwd, as_itself, _run(program, [*_disguise(own, other), *words], found.cwd, env)
                elif found.languages != ("assembler",):
                    raise NotRun(f"{os.path.basename(source)} is neither C nor C++")

    def _program(self, unit: Action, own: Compiler) -> str:
        """After a cache's hit, the same compiler is found in the action that did run it."""
        actions = (unit, *self._links.actions, *self._links.log.actions)
        if not (version := next(filter(None, (self._links.drivers(action).get(own) for action in actions)), None)):
            raise NotRun(f"no action ran {own} on this machine")
        path = self.confirmed(version)
        with open(path, "rb") as file:
            if file.read(4) != b"\x7fELF" or os.path.islink(path) or not os.path.isabs(path):
                raise NotRun(f"{short(version.path)} is not a compiler itself")
        return path


def _language(found: Description, source: str) -> str | None:
    """`c++` takes a C source for C++."""
    by_suffix = next((name for name in found.languages if source.endswith(tuple(SUFFIXES.get(name, "").split()))), None)
    language = by_suffix or found.languages[0]
    if language == "c" and "++" in os.path.basename(found.argv[0]) and not any(w[:2] == "-x" for w in found.argv):
        return "c++"
    return language if language in _LANGUAGES and found.family != "nvcc" else None


def _arguments(found: Description, own: Compiler) -> Iterator[str]:
    if own.family == "Clang" and (prefix := _CROSS_PREFIX.match(os.path.basename(found.argv[0]))):
        yield f"--target={prefix[1]}"
    words = plain_words(found.argv[1:])
    for word in words:
        if word == "-target":
            word = f"--target={next(words, '')}"
        if _KEPT.fullmatch(word):
            yield word
        elif option := _WITH_PATH.fullmatch(word):
            name = option[2] or next(words, "")
            path = absolute(name, found.cwd)
            if option[1] in ("-include", "-imacros") and not os.path.isfile(path):
                path = next(filter(os.path.isfile, (f"{one}/{name}" for one in found.include_directories)), "")
            yield from (option[1], path) if path else ()
        elif word.startswith("-X") or word == "-mllvm":
            next(words, "")


def _disguise(own: Compiler, other: Compiler) -> list[str]:
    words = [*(f"-U{name}" for name in VERSION_MACROS), *(f"-D{name}={value}" for name, value in other.macros.items())]
    if own.family == "Clang":
        words.append("-ferror-limit=0")
    if (own.family, other.family) == ("GCC", "Clang"):
        words += [f"-D{name}(name)={answer}" for name, answer in _CLANG_QUESTIONS.items()]
    return words


def _run(program: str, words: list[str], cwd: str, env: dict[str, str], strict: bool = False) -> str:
    """In disguise, the toolchain's own headers may well say #error. Only a fatal one cuts the text short.

    Not through plumbum, which would pass on our own variables, and drop the bytes of names that are not UTF-8.
    """
    env = {"PATH": os.defpath, **env}
    try:
        result = subprocess.run([program, *words], cwd=cwd, env=env, input=b"", capture_output=True, timeout=TIMEOUT)
    except (OSError, ValueError, subprocess.TimeoutExpired) as error:
        raise NotRun(f"{program} could not be run ({type(error).__name__})") from error
    errors = re.findall(r"^.*\berror: .*", os.fsdecode(result.stderr), re.MULTILINE)
    if result.returncode and (strict or not errors or "fatal error" in errors[-1]):
        raise NotRun(f"the preprocessor failed: {''.join(errors[-1:])[:200]}")
    return os.fsdecode(result.stdout)
