"""Normalizing a command: options are added to the tools that it runs, and variables are pinned."""

import functools
import re
import shlex
from collections.abc import Mapping, Sequence

from msgspec import Struct

from launcher.errors import UserError
from launcher.log.roots import Roots
from launcher.normalize import flags
from launcher.normalize.pins import pins_for
from launcher.tools import archivers
from launcher.tools.describe import MAX_SHELLS, describe_words, is_bookkeeping
from launcher.tools.description import Description
from launcher.tools.probe import Probes
from launcher.tools.shell import directory_of, script_position, simple_commands

PARTS = frozenset({"paths", "env"})


class Normalized(Struct, frozen=True):
    argv: tuple[str, ...]
    pins: dict[str, str | None]  # variables to set, or with None to remove
    fixed_addresses: bool  # turn address randomization off


class _Edit(Struct, frozen=True):
    """A change to one word of a command."""

    index: int
    after: Sequence[str] = ()  # words to add after it
    becomes: str | None = None


class _Job(Struct):
    parts: frozenset[str]
    tools: list[Description]  # those met so far


@functools.lru_cache(maxsize=16)
def parts_of(setting: str) -> frozenset[str]:
    """The parts that a value of INKDRY_NORMALIZE turns on."""
    words = frozenset(re.findall(r"[^\s,]+", setting.lower()))
    if words == {"none"}:
        return frozenset()
    if not words <= PARTS:
        raise UserError(f"INKDRY_NORMALIZE is {setting!r}: use paths,env (the default), paths, env or none")
    return words or PARTS


class Normalizer:
    """Normalizes the commands of one build. A command that is already normalized stays as it is."""

    def __init__(self, roots: Roots) -> None:
        self._roots = roots
        self._probes = Probes()

    def apply(
        self, argv: Sequence[str], cwd: str, env: Mapping[str, str], caller: Mapping[str, str] | None = None
    ) -> Normalized:
        """`caller` is the environment that the topmost build tool was started with, if there is one."""
        job = _Job(parts_of(env.get("INKDRY_NORMALIZE", "")), [])
        if not job.parts:
            return Normalized(tuple(argv), {}, False)
        words = list(argv)
        if edit := self._edit(argv, cwd, env, job, 0):
            words[edit.index : edit.index + 1] = [edit.becomes or argv[edit.index], *edit.after]
        if "env" not in job.parts:
            return Normalized(tuple(words), {}, False)
        generates = any(tool.kind in ("tablegen", "custom") for tool in job.tools) or not job.tools
        return Normalized(tuple(words), pins_for(env, env if caller is None else caller, not generates), generates)

    def _edit(self, argv: Sequence[str], cwd: str, env: Mapping[str, str], job: _Job, depth: int) -> _Edit | None:
        tool = describe_words(argv, cwd)
        env = {**env, **tool.variables} if tool.variables else env
        if depth < MAX_SHELLS and (position := script_position(tool.argv)):
            script = self._script(tool.argv[position], tool.cwd, env, job, depth + 1)
            return _Edit(tool.position + position, becomes=script) if script != tool.argv[position] else None
        job.tools.append(tool)
        if tool.kind == "archive":
            return self._archiver(argv, tool, env) if "env" in job.parts else None
        added = self._compiler(tool, env, job.parts)
        return _Edit(tool.position, added) if added else None

    def _script(self, text: str, cwd: str, env: Mapping[str, str], job: _Job, depth: int) -> str:
        """The same shell text, with words added to the tools in it."""
        pieces, copied = [], 0
        for command in simple_commands(text):
            if is_bookkeeping(command):
                continue
            assigned = {name: value for name, _, value in (word.partition("=") for word in command.assignments)}
            own = {**env, **assigned} if assigned else env
            edit = self._edit(command.words, directory_of(command, cwd), own, job, depth)
            if not edit or (edit.becomes and not command.literal):
                continue
            start, end = command.spans[edit.index]
            word = shlex.quote(edit.becomes) if edit.becomes else text[start:end]
            pieces += [text[copied:start], " ".join([word, *map(shlex.quote, edit.after)])]
            copied = end
        return "".join([*pieces, text[copied:]])

    def _compiler(self, tool: Description, env: Mapping[str, str], parts: frozenset[str]) -> list[str]:
        if tool.family not in ("gcc", "clang") or tool.kind == "custom":
            return []
        able = self._probes.abilities(tool.argv[0], tool.family, tool.cwd, env)
        added = flags.path_options(self._roots, tool, able, env) if "paths" in parts else []
        return added + (flags.date_options(tool, able, env) if "env" in parts else [])

    def _archiver(self, argv: Sequence[str], tool: Description, env: Mapping[str, str]) -> _Edit | None:
        """Add `D`, unless the command asks for real dates (`U`, `u`), or is Make's rule for `lib.a(member.o)`."""
        key, _ = archivers.key_and_operands(tool.argv)
        if key == "rv" or any(letter in key for letter in "DUut"):
            return None
        if "D" not in self._probes.abilities(tool.argv[0], "ar", tool.cwd, env).options:
            return None
        if archivers.is_ranlib(tool.argv[0]):
            return _Edit(tool.position, ["-D"])
        index = next((at for at in range(tool.position + 1, len(argv)) if argv[at].removeprefix("-") == key), None)
        return None if index is None else _Edit(index, becomes=f"{argv[index]}D")
