"""Tells whether a name that has come into a directory, or left it, matters to an action that listed the directory.

The log has the names and which of the files the action opened, but not what it was looking for. So a new name is
compared with those that the action took, by opening them or writing them into its output, and with the rest.
"""

import fnmatch
import os
import posixpath
import re
from collections.abc import Set
from contextlib import suppress
from functools import cached_property

from launcher.log.records import Action
from launcher.log.roots import Roots

_GLOB = re.compile(r"[^\s;|&<>()=`]*[*?[][^\s;|&<>()`]*")
_MODULES = (".py", ".pyc", ".so")
_SEARCHED_BYTES = 4 << 20  # of each output


class RecordedListing:
    """One action's listing of one directory."""

    def __init__(self, action: Action, directory: str, entries: Set[str], generated: Set[str], roots: Roots) -> None:
        self._action, self._directory, self._roots = action, directory, roots
        self._touched = {version.path for version in action.inputs}.union(action.probed, action.listed)
        sources = [path for path in entries if path not in generated]
        self._used = [_name(path) for path in sources if path in self._touched]
        self._unused = [_name(path) for path in sources if path not in self._touched]
        # Scripts list the places where a build works for their own ends, as `rm -f conftest*` does.
        self._is_workplace = "/" not in directory or len(sources) < len(entries)

    def would_notice(self, path: str, is_directory: bool) -> bool:
        """Of a new entry."""
        name = _name(path)
        if self._globs:
            return any(_matches(name, glob) for glob in self._globs)
        if self._is_search_path:
            return self._shadows(name)
        if is_directory and any(posixpath.dirname(other) == self._directory for other in self._action.listed):
            return True
        passed_over = [other for other in self._unused if not self._is_in_output(other)]
        if not (taken := {*self._used_files, *self._unused}.difference(passed_over)):
            return not self._is_workplace
        if not (fellows := [other for other in taken if _suffix(other) == _suffix(name)]):
            return not passed_over
        # Where some files of this kind were left out, only the beginning of their names can have chosen the others.
        prefix = re.split(r"(?<=[-_])|\d", os.path.commonprefix(fellows))[0]  # noqa: RUF071 (of names)
        rivals = [other for other in passed_over if _suffix(other) == _suffix(name)]
        return not rivals or (name.startswith(prefix) and not any(other.startswith(prefix) for other in rivals))

    def would_miss(self, path: str) -> bool:
        """Of an entry that is gone, and that the action never opened."""
        name = _name(path)
        if self._globs:
            return any(_matches(name, glob) for glob in self._globs)
        if self._is_search_path:
            return False
        took_any = self._used_files or any(map(self._is_in_output, self._unused))
        return self._is_in_output(name) or not (took_any or self._is_workplace)

    @cached_property
    def _globs(self) -> list[str]:
        """The patterns that the shell expanded in this directory."""
        cwds = {command.cwd for command in self._action.commands}
        found = []
        for word in _GLOB.findall(re.sub(r"'[^']*'|\$[?*]|\[ ", " ", self._action.text).replace('"', "")):
            parts = word.split("/")
            for position, part in enumerate(parts):
                head = "/".join(parts[:position])
                places = (head if head.startswith(("${", "/")) else f"{cwd}/{head}" for cwd in cwds)
                if re.search(r"[*?[]", part) and any(
                    _matches(self._directory, posixpath.normpath(it)) for it in places
                ):
                    found.append("*" if re.search(r"[${]", part) else part)
        return found

    @cached_property
    def _is_search_path(self) -> bool:
        """Whether a toolchain, or Python's import, only listed it to save lookups."""
        if self._action.kind != "custom":
            return True
        if not any(_name(path).startswith("python") for path in self._action.executed):
            return False
        modules = [name for name in self._used if name.endswith((*_MODULES, "__pycache__"))]
        return (
            bool(modules) and set(self._used_files) <= set(modules) and not any(map(self._is_in_output, self._unused))
        )

    @cached_property
    def _used_files(self) -> list[str]:
        """Those that the command does not name."""
        listed, text = set(map(_name, self._action.listed)), self._action.text
        return [name for name in self._used if name not in listed and not _has_word(text, name)]

    def _shadows(self, name: str) -> bool:
        """Whether a file could take the place of a library or module that was found elsewhere."""
        stem, _, kind = name.partition(".")
        if kind and not name.endswith((*_MODULES, ".a", ".cmi", ".class")):
            return any(_name(path) == name for path in self._touched)
        return any(_name(path).partition(".")[0] == stem for path in self._touched)

    def _is_in_output(self, name: str) -> bool:
        stem = posixpath.splitext(name)[0]
        return name in self._output or (len(stem) > 1 and _has_word(self._output, stem))

    @cached_property
    def _output(self) -> str:
        contents = []
        for output in self._action.outputs:
            with suppress(OSError), open(os.open(self._roots.expand(output.path), os.O_NONBLOCK), "rb") as file:
                contents.append(os.fsdecode(file.read(_SEARCHED_BYTES) or b""))
        return "\0".join(contents)


def _has_word(text: str, word: str) -> bool:
    return word in text and re.search(rf"(?<![^\W_]){re.escape(word)}(?![^\W_])", text) is not None


def _name(path: str) -> str:
    return path.rpartition("/")[2]


def _suffix(name: str) -> str:
    return posixpath.splitext(name)[1]


def _matches(name: str, glob: str) -> bool:
    if name.count("/") != glob.count("/") or (name.startswith(".") and not glob.startswith(".")):
        return False
    return fnmatch.fnmatchcase(name, glob)
