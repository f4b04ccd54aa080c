"""Runs a recorded compiler's preprocessor again, as itself or with another compiler's version macros.

A log may come from anyone. So the program is one that the log recorded, by its digest, and has a compiler's name and
is no script; its arguments are rebuilt from a list of options that load and write nothing; and its environment is ours.
"""

import os
import re
import subprocess
from collections.abc import Iterator
from functools import cache

from launcher.abi.compiler_identity import VERSION_MACROS, Compiler
from launcher.abi.settings import plain_words
from launcher.analysis.toolchains.headers.parse_output import PreprocessedSource
from launcher.analysis.toolchains.links import Links
from launcher.analysis.wording import short
from launcher.log.bundle.contents import file_digest
from launcher.log.records import Action, Version
from launcher.tools.description import Description, absolute
from launcher.tools.options.compilers import SUFFIXES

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
# What headers ask without more ado once they see `__clang__`, and how GCC is to answer.
_STANDARD_FEATURES = """
    c_alignas c_alignof c_atomic c_static_assert c_thread_local cxx_alias_templates cxx_alignas cxx_alignof cxx_atomic
    cxx_attributes cxx_auto_type cxx_constexpr cxx_decltype cxx_defaulted_functions cxx_deleted_functions
    cxx_explicit_conversions cxx_generalized_initializers cxx_generic_lambdas cxx_lambdas cxx_noexcept cxx_nullptr
    cxx_override_control cxx_range_for cxx_reference_qualified_functions cxx_relaxed_constexpr cxx_rvalue_references
    cxx_static_assert cxx_strong_enums cxx_thread_local cxx_unicode_literals cxx_user_literals cxx_variadic_templates
"""
_CLANG_ANSWERS = {
    "__has_extension(name)": "__feature_##name",
    "__has_feature(name)": "__feature_##name",
    "__has_warning(name)": "0",
    "__is_identifier(name)": "1",
    "__feature_address_sanitizer": "__SANITIZE_ADDRESS__",
    "__feature_cxx_exceptions": "__cpp_exceptions",
    "__feature_cxx_rtti": "__cpp_rtti",
    "__feature_thread_sanitizer": "__SANITIZE_THREAD__",
} | {f"__feature_{name}": "__cplusplus" if name[:3] == "cxx" else "1" for name in _STANDARD_FEATURES.split()}
_LANGUAGES = ("c", "c++", "objective-c", "objective-c++")


class NotRun(Exception):
    """The preprocessor could not be run again, for the reason in the message."""


class Preprocessor:
    def __init__(self, links: Links) -> None:
        self._links = links
        self._digest = cache(file_digest)

    def confirmed(self, version: Version) -> str:
        """The file's path on this machine."""
        path = self._links.roots.expand(version.path)
        if not version.sha256:
            raise NotRun(f"the log has no digest of {short(version.path)}")
        if self._digest(path) != version.sha256:
            raise NotRun(f"{short(version.path)} has changed, or is gone")
        return path

    def listings(
        self, unit: Action, own: Compiler, other: Compiler
    ) -> Iterator[tuple[PreprocessedSource, PreprocessedSource]]:
        """Each of an action's sources as it was, and as the other compiler would have seen it."""
        program, roots = self._program(unit, own), self._links.roots
        env = {name: roots.expand(unit.command.env[name]) for name in _SEARCH_VARIABLES if name in unit.command.env}
        read = {version.path: version for version in self._links.reads(unit)}
        if not (compiles := self._links.compiles(unit)):
            raise NotRun(f"the command of {short(unit.id)} does not tell its source")
        for found, source in ((one, source) for one in compiles for source in one.sources):
            if language := _language(found, source):
                self._confirm_read(source, read)
                words = [*_arguments(found, own), "-w", "-E", "-dD", "-dI", "-x", language, source]
                ours = PreprocessedSource(_run(program, words, found.cwd, env, strict=True), found.cwd)
                for path in ours.opened:
                    self._confirm_read(path, read)
                yield (
                    ours,
                    PreprocessedSource(_run(program, [*_disguise(own, other), *words], found.cwd, env), found.cwd),
                )
            elif not found.languages[0].startswith("assembler"):
                raise NotRun(f"{os.path.basename(source)} is neither C nor C++")

    def _confirm_read(self, path: str, read: dict[str, Version]) -> None:
        name = self._links.roots.path(os.path.realpath(path.replace("\0", "")))
        self.confirmed(read.get(name) or self._links.newest(name))

    def _program(self, unit: Action, own: Compiler) -> str:
        """The path of a compile's compiler. After a cache's hit, it comes from an action that did run it."""
        actions = (unit, *self._links.actions, *self._links.log.actions)
        if not (version := next(filter(None, (self._links.drivers(action).get(own) for action in actions)), None)):
            raise NotRun(f"no action ran {own} on this machine")
        path = self.confirmed(version)
        with open(path, "rb") as file:
            if file.read(4) != b"\x7fELF" or os.path.islink(path) or not os.path.isabs(path):
                raise NotRun(f"{short(version.path)} is not a compiler itself")
        return path


def _language(found: Description, source: str) -> str | None:
    """The language in which a source is compiled. `c++` takes a C source for C++."""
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
            if path and option[1] == "-include" and own.family == "Clang":
                yield from ("-Xclang", "-include", "-Xclang", path)  # or the driver takes a .pch beside it
            elif path:
                yield from (option[1], path)
        elif word.startswith("-X") or word == "-mllvm":
            next(words, "")


def _disguise(own: Compiler, other: Compiler) -> list[str]:
    words = [*(f"-U{name}" for name in VERSION_MACROS), *(f"-D{name}={value}" for name, value in other.macros.items())]
    if own.family == "Clang":
        words.append("-ferror-limit=0")
    if (own.family, other.family) == ("GCC", "Clang"):
        words += [f"-D{name}={answer}" for name, answer in _CLANG_ANSWERS.items()]
    return words


def _run(program: str, words: list[str], cwd: str, env: dict[str, str], strict: bool = False) -> str:
    """Return the preprocessor's output. Only a fatal error counts: with other macros, headers may say #error.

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
