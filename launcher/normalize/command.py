"""Normalizes a command, by adding options to the tools that it runs and by pinning variables."""

import os
import re
import shlex
from collections.abc import Container, Mapping, Sequence

from msgspec import Struct

from launcher.log.roots import Roots
from launcher.normalize import archives
from launcher.normalize.compilers import Compile, may_need_id
from launcher.normalize.pinned_variables import pins_for, set_by_build, unset_seeds
from launcher.normalize.settings import VARIABLE, Changes, parts_of
from launcher.tools.describe import MAX_SHELLS, DescriptionCache, is_bookkeeping
from launcher.tools.description import Description
from launcher.tools.options import archivers
from launcher.tools.probe import Probes
from launcher.tools.syntax.shell import SimpleCommand, directory_of, script_position, simple_commands

MAX_ARGUMENT = 128 << 10  # Linux refuses to start a program with an argument this long


class Normalized(Struct, frozen=True):
    argv: tuple[str, ...]
    pins: dict[str, str | None]  # variables to set, or with None to remove
    fixed_addresses: bool  # turn address randomization off
    set_by_build: tuple[str, ...] = ()  # variables that the build itself has set, and that no experiment may vary

    @property
    def variables(self) -> list[str]:
        """Return the pinned variables as the launcher takes them: `NAME=VALUE`, or a name alone to remove it."""
        return [name if value is None else f"{name}={value}" for name, value in self.pins.items()]


class _Edit(Struct, frozen=True):
    """A change to one word of a command."""

    index: int
    after: Sequence[str] = ()  # words to add after it
    becomes: str | None = None


class _Place(Struct, frozen=True):
    """Where a simple command runs."""

    cwd: str
    env: Mapping[str, str]
    literal: bool = True  # no shell will expand its words, or those of the `cd` before it
    depth: int = 0  # of shells


class Normalizer:
    """Normalizes the commands of one build. A command that is already normalized stays as it is."""

    def __init__(self, roots: Roots) -> None:
        self._roots = roots
        self._probes = Probes()

    def apply(
        self,
        argv: Sequence[str],
        cwd: str,
        env: Mapping[str, str],
        caller: Mapping[str, str] | None = None,
        readings: DescriptionCache | None = None,
        assigned: Container[str] = (),
    ) -> Normalized:
        """`caller` is the topmost build tool's environment, and `assigned` the variables that the makefile sets."""
        parts = parts_of(env.get(VARIABLE, ""))
        words = list(argv)
        editor = _Editor(self._roots, self._probes, parts, readings or DescriptionCache())
        if parts and (edit := editor.edit(argv, _Place(cwd, env))):
            words[edit.index : edit.index + 1] = [edit.becomes or argv[edit.index], *edit.after]
        generates = not editor.kinds or not editor.kinds.isdisjoint(("tablegen", "custom"))
        own = set_by_build(env, env if caller is None else caller, assigned)
        if Changes.ENVIRONMENT in parts:
            return Normalized(tuple(words), pins_for(env, own, not generates), generates, own)
        if Changes.ACCIDENTS in parts:
            return Normalized(tuple(words), unset_seeds(env), "tablegen" in editor.kinds, own)
        return Normalized(tuple(words), {}, False, own)


class _Editor:
    """Finds what to add to one command, and notes the kinds of tools in it."""

    def __init__(self, roots: Roots, probes: Probes, parts: Changes, readings: DescriptionCache) -> None:
        self._roots, self._probes, self._parts, self._readings = roots, probes, parts, readings
        self.kinds: set[str] = set()

    def edit(self, argv: Sequence[str], place: _Place) -> _Edit | None:
        tool = self._readings.of(argv, place.cwd)
        env = {**place.env, **tool.variables} if tool.variables else place.env
        if place.depth < MAX_SHELLS and (position := script_position(tool.argv)):
            script = self._script(tool.argv[position], _Place(tool.cwd, env, place.literal, place.depth + 1))
            usable = script != tool.argv[position] and len(os.fsencode(script)) < MAX_ARGUMENT
            return _Edit(tool.position + position, becomes=script) if usable else None
        self.kinds.add(tool.kind)
        if tool.kind == "archive":
            return self._archiver(argv, tool, env) if Changes.ACCIDENTS in self._parts else None
        added = self._compiler(tool, env, place.literal) if tool.complete else []
        return _Edit(tool.position, added) if added else None

    def _script(self, text: str, place: _Place) -> str:
        """Return the shell text with options added to the tools in it."""
        pieces, copied = [], 0
        for command in simple_commands(text):
            if _changes_search(command):
                self.kinds.add("custom")
                break
            edit = None if is_bookkeeping(command) else self.edit(command.words, _place_of(command, place))
            if not edit or (edit.becomes and not command.literal and not edit.becomes.isalpha()):
                continue
            start, end = command.spans[edit.index]
            word = shlex.quote(edit.becomes) if edit.becomes else text[start:end]
            pieces += [text[copied:start], " ".join([word, *map(shlex.quote, edit.after)])]
            copied = end
        return "".join([*pieces, text[copied:]])

    def _compiler(self, tool: Description, env: Mapping[str, str], literal: bool) -> list[str]:
        if tool.family not in ("gcc", "clang", "nvcc") or tool.kind == "custom":
            return []
        if not tool.languages and not any(word.startswith("-flto") for word in tool.argv):
            return []  # An ordinary link needs nothing, so it need not wait for a probe.
        maps = Changes.PREFIX_MAPS in self._parts
        if not maps and Changes.ENVIRONMENT not in self._parts and not may_need_id(tool):
            return []  # Nor does an ordinary compile, by default.
        able = self._probes.abilities(tool.argv[0], tool.family, tool.cwd, env)
        run = Compile(self._roots, tool, able, env, literal, maps)
        dates = run.date_options() if Changes.ENVIRONMENT in self._parts else []
        if Changes.IDS not in self._parts:
            return dates
        if able.family != "nvcc":
            return run.path_options() + dates
        host = tool.host_compiler or env.get("NVCC_CCBIN") or "gcc"
        host = f"{host}/gcc" if os.path.isdir(host) else host
        return run.nvcc_options(self._probes.abilities(host, "gcc", tool.cwd, env))

    def _archiver(self, argv: Sequence[str], tool: Description, env: Mapping[str, str]) -> _Edit | None:
        if not archives.wants_deterministic(tool) or "D" not in self._probes.abilities(
            tool.argv[0], "ar", tool.cwd, env
        ):
            return None
        if archivers.is_ranlib(tool.argv[0]):
            return _Edit(tool.position, ["-D"])
        index = archives.key_position(argv, tool)
        return None if index is None else _Edit(index, becomes=f"{argv[index]}D")


def _place_of(command: SimpleCommand, shell: _Place) -> _Place:
    assigned = {name: value for name, _, value in (word.partition("=") for word in command.assignments)}
    literal = shell.literal and command.literal and not re.search("[$`~*?]", command.directory or "")
    env = {**shell.env, **assigned} if assigned else shell.env
    return _Place(directory_of(command, shell.cwd), env, literal, shell.depth)


def _changes_search(command: SimpleCommand) -> bool:
    """Return whether a shell command can change which program a later name runs."""
    if not command.words:
        return any(word.startswith("PATH=") for word in command.assignments)
    if command.words[0] in (".", "source"):
        return not command.words[-1].endswith("/inkdry-step.sh")
    return command.words[0] == "export" and any(word.startswith("PATH=") for word in command.words)
