"""Tells whether a name that has come into a directory, or left it, matters to an action that listed the directory.

The log has the names and which of the files the action opened, but not what it was looking for. So a name matters
unless there is evidence that the action passes over such names.
"""

import fnmatch
import os
import posixpath
import re
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property

from launcher.log.records import Action
from launcher.log.roots import Roots

_GLOB = re.compile(r"[^\s;|&<>()=`]*[*?[][^\s;|&<>()`]*")
_MODULES = (".py", ".pyc", ".so")
_SEARCHED_BYTES = 4 << 20  # of each output


class Listing:
    """One action's listing of one directory. `entries` are the files and directories that no rule had made."""

    def __init__(self, action: Action, directory: str, entries: Collection[str], roots: Roots) -> None:
        self._action, self._directory, self._roots = action, directory, roots
        self._touched = {version.path for version in action.inputs}.union(action.probed, action.listed)
        self._used = [_name(path) for path in entries if path in self._touched]
        self._unused = [_name(path) for path in entries if path not in self._touched]

    def would_notice(self, path: str, is_directory: bool) -> bool:
        """Of a new entry."""
        name = _name(path)
        if self._globs:
            return any(_matches(name, glob) for glob in self._globs)
        if self._is_search_path:
            return self._shadows(name)
        if is_directory and any(posixpath.dirname(other) == self._directory for other in self._action.listed):
            return True
        return not any(self._is_alike(name, other) for other in self._unused if not self._is_in_output(other))

    def would_miss(self, path: str) -> bool:
        """Of an entry that is gone, and that the action never opened."""
        name = _name(path)
        if self._globs:
            return any(_matches(name, glob) for glob in self._globs)
        return not self._is_search_path and (not self._used or self._is_in_output(name))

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
        imports = any(_name(path).startswith("python") for path in self._action.executed)
        if not imports or any(not name.endswith((*_MODULES, "__pycache__")) for name in self._used_files):
            return False
        return bool(self._used_files) and not any(map(self._is_in_output, self._unused))

    @property
    def _used_files(self) -> list[str]:
        """Those that the command does not name, and its scripts."""
        listed = set(map(_name, self._action.listed))
        return [it for it in self._used if it not in listed and (it.endswith(_MODULES) or it not in self._action.text)]

    def _shadows(self, name: str) -> bool:
        """Whether a file could take the place of a library or module that was found elsewhere."""
        stem, _, kind = name.partition(".")
        if kind and not name.endswith((*_MODULES, ".a", ".cmi", ".class")):
            return any(_name(path) == name for path in self._touched)
        return any(_name(path).partition(".")[0] == stem for path in self._touched)

    def _is_alike(self, name: str, passed_over: str) -> bool:
        """Whether nothing that the used names have in common tells a new name from one that was passed over."""
        if not self._used:
            return _suffix(name) == _suffix(passed_over)
        fellows = [used for used in self._used if _suffix(used) == _suffix(name)]
        if not fellows:
            return _suffix(name) == _suffix(passed_over) or len(set(map(_suffix, self._used))) == 1
        prefix = re.split(r"(?<=[-_])|\d", os.path.commonprefix(fellows))[0]  # noqa: RUF071 (of names)
        return (
            _suffix(passed_over) == _suffix(name) and not passed_over.startswith(prefix) and not name.startswith(prefix)
        )

    def _is_in_output(self, name: str) -> bool:
        return os.fsencode(posixpath.splitext(name)[0]) in self._output

    @cached_property
    def _output(self) -> bytes:
        contents = []
        for output in self._action.outputs:
            with suppress(OSError), open(os.open(self._roots.expand(output.path), os.O_NONBLOCK), "rb") as file:
                contents.append(file.read(_SEARCHED_BYTES) or b"")
        return b"\0".join(contents)


def _name(path: str) -> str:
    return path.rpartition("/")[2]


def _suffix(name: str) -> str:
    return posixpath.splitext(name)[1]


def _matches(name: str, glob: str) -> bool:
    if name.count("/") != glob.count("/") or (name.startswith(".") and not glob.startswith(".")):
        return False
    return fnmatch.fnmatchcase(name, glob)
