"""Builds the environment of a replayed command, and the other values that `--vary` gives its variables."""

import os
import re
from collections.abc import Iterable, Mapping

from launcher.log.records import Command
from launcher.log.roots import is_under_root
from launcher.normalize.recorded_variables import ALLOWED
from launcher.replay.inputs.required import RequiredFiles
from launcher.replay.inputs.writers import is_library
from launcher.replay.tree.layout import Layout

_ALLOWED = frozenset(ALLOWED.split())
_NEVER_INHERITED = re.compile(r"INKDRY_.*|MAKEFLAGS|MAKEFILES|MAKELEVEL|MFLAGS|OLDPWD|PWD|_")
# A cache would answer in place of the compiler, and there is no network to distribute over.
_BYPASSES = {"INKDRY_DISABLE": "1", "CCACHE_DISABLE": "1", "DISTCC_HOSTS": "localhost", "ICECC": "no"}
_IDENTITY = ("USER", "LOGNAME", "USERNAME", "HOME", "HOSTNAME", "HOST", "PATH")
# These steer loaders, shells and interpreters, or belong to another experiment.
_LEFT_ALONE = re.compile(
    r"(LD_|LC_|GLIBC_|MALLOC_|PYTHON|PERL|BASH|CMAKE_|CCACHE_|DISTCC_|ICECC|XDG_CACHE_|OPT(ARG|IND)|EPOCH).*|.*SAN_OPTIONS"
    r"|IFS|ENV|CDPATH|SHELL(OPTS)?|SHLVL|POSIXLY_CORRECT|S?RANDOM|SECONDS|LINENO|PPID|E?UID|(OS|HOST|MACH)TYPE|PIPESTATUS"
    r"|FUNCNAME|REPLY|TE?MP|NF|NR|FILENAME|ARGV|ORIGIN"
)
_NAME = rb"([A-Z][A-Z0-9_]{1,63})"
# As in $ENV{A}, os.environ.get("A"), process.env.A, $env(A), ENV.fetch("A"), getenv("A") and `printenv A`.
_ASKED_FOR = re.compile(rb"(?:(?i:env(?:iron)?)(?:\.get|\.fetch)?[.{\[(]|printenv )\s*\\?[\"']?" + _NAME + rb"\b")
_TESTED = re.compile(_NAME + rb"\\?[\"'] (?:not )?in (?:os\.environ|process\.env|ENVIRON)")
_DEFAULTED, _EXPANDED = re.compile(rb"\$\{" + _NAME + rb":?[-=+]"), re.compile(rb"\$\{?" + _NAME + rb"\b")
_ASSIGNED, _CONSTANT = re.compile(rb"\b" + _NAME + rb"\+?="), re.compile(rb"(?<=\0)" + _NAME + rb"(?=\0)")
_WORD = re.compile(rb"\w+")
_MAX_GUESSES = 200


def inherited() -> dict[str, str]:
    """The replayer's variables that no log would hold."""
    return {name: value for name, value in os.environ.items() if name not in _ALLOWED and _inheritable(name)}


def settings(
    command: Command, needs: RequiredFiles, layout: Layout, changes: Mapping[str, str | None]
) -> dict[str, str | None]:
    """What a command has on top of the inherited variables. None removes one."""
    recorded = {**command.env, **command.pins}
    env = {name: value and layout.roots.expand(value) for name, value in recorded.items() if _inheritable(name)}
    temporary = f"{layout.prefix}/tmp"
    env |= {**_BYPASSES, "XDG_CACHE_HOME": f"{temporary}/cache"}
    if env.get("TMPDIR") or not layout.sandboxed:
        env["TMPDIR"] = temporary
    if not layout.sandboxed:  # the build's programs still name the original tree in their RUNPATH
        libraries = {os.path.dirname(path) for path in needs.files if is_under_root(path) and is_library(path)}
        search = [*map(layout.roots.expand, sorted(libraries)), *filter(None, [env.get("LD_LIBRARY_PATH")])]
        env["LD_LIBRARY_PATH"] = ":".join(search) or None
    return env | dict(changes)


def other_values(command: Command, texts: Iterable[bytes], layout: Layout) -> dict[str, str | None]:
    """Another value for each variable that says who builds, that the log has no value for, or that `texts` ask for."""
    guessed = sorted({os.fsdecode(name) for text in texts for name in _names_in(text)})[:_MAX_GUESSES]
    present = inherited() | {name: layout.roots.expand(value) for name, value in command.env.items()}
    others = [name for name in (*guessed, *command.env_names, *inherited()) if name not in _ALLOWED]
    free = [
        name for name in others if name not in command.env and _inheritable(name) and not _LEFT_ALONE.fullmatch(name)
    ]
    return {name: _other_value(name, present.get(name, "")) for name in (*_IDENTITY, *free)}


def lacking(command: Command, texts: Iterable[bytes]) -> list[str]:
    """The variables that `texts` name, that the build had set without a record of their values, and that are unset."""
    unset = {name for name in command.env_names if _inheritable(name)}.difference(os.environ, command.pins, _BYPASSES)
    return sorted(unset.intersection(os.fsdecode(word) for text in texts for word in set(_WORD.findall(text))))


def _inheritable(name: str) -> bool:
    return not _NEVER_INHERITED.fullmatch(name)


def _names_in(content: bytes) -> set[bytes]:
    """The variables that a script or a program seems to read, so that even unset ones can be varied."""
    if b"\0" in content:
        return set(_CONSTANT.findall(content)) if b"getenv" in content else set()
    expanded = set(_EXPANDED.findall(content)) - set(_ASSIGNED.findall(content))
    return expanded.union(_ASKED_FOR.findall(content), _TESTED.findall(content), _DEFAULTED.findall(content))


def _other_value(name: str, value: str) -> str:
    """Another value that should work: the same directory in other words, the next number, or a longer word."""
    if name == "PATH":
        return f"{value or os.defpath}:/nonexistent"
    if value.startswith("/"):
        return f"/.{value}"
    if name == "HOME":
        return "/nonexistent"
    return str(int(value[:18] or 6) + 1) if value.isdecimal() or not value else f"{value}x"
