"""Finds the files that a command's words say it will read or write, for when nothing can watch it."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Generic, Literal

from launcher.live.untraced.includes import Includes, Look, Wait
from launcher.tools.describe import MAX_SHELLS, describe_words, is_bookkeeping
from launcher.tools.description import Description, absolute
from launcher.tools.syntax.directives import Source
from launcher.tools.syntax.shell import directory_of, script_of, simple_commands

Role = Literal["read", "named", "write"]  # a `named` file is probably read, but the word may mean anything

_WRITING = (">", ">|")
_LONGEST_PATH = 4096


class NamedFiles(Generic[Wait]):
    """Walks a command's words for its files.

    `look` is called for each file that a tool looks for, and `note` for each that a custom command only names.
    """

    def __init__(
        self,
        env: Mapping[str, str],
        look: Look[Wait],
        note: Callable[[str, Role], Iterator[Wait]],
        read: Callable[[str, bool], Source],
    ) -> None:
        self._env, self._look, self._note, self._read = env, look, note, read
        self.unsearched: list[str] = []  # include directories, in which a computed include may name any file

    def of(self, argv: Sequence[str], cwd: str, depth: int = 0) -> Iterator[Wait]:
        tool = describe_words(argv, cwd)
        if depth >= MAX_SHELLS or (script := script_of(tool.argv)) is None:
            yield from self._of_program(tool)
            return
        for command in simple_commands(script):
            directory = directory_of(command, tool.cwd)
            if not is_bookkeeping(command) and command.words[0] not in ("echo", "printf"):
                yield from self.of(("env", *command.assignments, *command.words), directory, depth + 1)
            for operator, operand in command.redirects if command.literal else ():
                if (kind := operator.lstrip("0123456789")) in ("<", *_WRITING):
                    for path in Description("custom", None, (), directory).paths([operand]):
                        yield from self._note(path, "named" if kind == "<" else "write")

    def _of_program(self, tool: Description) -> Iterator[Wait]:
        if not tool.argv or not tool.argv[0]:
            return
        env = {**self._env, **tool.variables}
        search = re.sub(r"\$\{?PATH\b\}?", lambda _: self._env.get("PATH", ""), env.get("PATH", os.defpath))
        for folder in [""] if "/" in tool.argv[0] else search.split(":"):
            if (yield from self._look(absolute(os.path.join(folder, tool.argv[0]), tool.cwd), True)):
                break
        if tool.kind == "custom":
            for path in tool.paths(name for word in tool.argv[1:] for name in _names_in(word)):
                yield from self._note(path, "named")
            return
        for path in (*tool.responses, *tool.inputs):
            yield from self._look(path, True)
        for source in tool.inputs if tool.kind == "tablegen" else tool.sources:
            includes = Includes(tool, env, self._look, lambda path: self._read(path, tool.kind == "tablegen"))
            yield from includes.of(source)
            self.unsearched += () if includes.is_whole else includes.directories
        for library in tool.libraries:
            yield from self._library(tool, library)

    def _library(self, tool: Description, library: str) -> Iterator[Wait]:
        """Searches for a library as the linker will. If an option may rule out shared ones, neither kind is certain."""
        certain = not any("-static" in word or "-Bstatic" in word for word in tool.argv)
        names = [library[1:]] if library.startswith(":") else [f"lib{library}.so", f"lib{library}.a"]
        for folder in tool.library_directories:
            for name in filter(None, names):
                if (yield from self._look(absolute(name, folder), certain)) and (certain or name == names[-1]):
                    return


def _names_in(word: str) -> Iterator[str]:
    """Yields the file names that a word may hold: `FILE`, `@FILE`, `--option=FILE` or `-oFILE`."""
    if len(word) < _LONGEST_PATH and "\n" not in word:
        yield word[2:] if word.startswith("-") else word.removeprefix("@")
        yield word.partition("=")[2]
