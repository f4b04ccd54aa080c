"""Sorts the output of `-E -dD -dI` back into the files and lines that it came from."""

import os
import re
from collections.abc import Iterator
from functools import cache, cached_property

from launcher.abi.file_kinds import is_toolchain_header

Lines = dict[int, str]

_MARKER = re.compile(r'^# (\d{1,9}) "(.*)"((?: \d)*)$\n?', re.MULTILINE)
_INCLUDE = re.compile(r'#\s*(?:include|include_next|import) ["<]([^">]+)')
_ESCAPE = re.compile(rb"\\(?:([0-3][0-7]{2})|(.))")
_DEFINE = re.compile(r"#define (\w+)(.*)")


class PreprocessedSource:
    """The preprocessed text of each file, by its real path, without the toolchain's own headers."""

    def __init__(self, text: str, cwd: str) -> None:
        self.code: dict[str, Lines] = {}
        self.opened: dict[str, None] = {}  # as against those that a #line names
        self.macros: dict[str, tuple[str, int, str]] = {}  # the file, line and text of each one's last definition
        self._includes: dict[str, set[str]] = {}  # as they are spelled
        self._spellings: dict[str, set[tuple[str, str]]] = {}  # by base name: as it was opened, and its real path
        resolve = cache(lambda name: self._resolve(name, cwd))
        pieces = _MARKER.split(text)
        for first, name, flags, body in zip(*(pieces[start::4] for start in range(1, 5)), strict=True):
            if path := resolve(name):
                self._add(path, int(first), body)
                self.opened |= {path: None} if "1" in flags else {}

    def includers(self, path: str) -> Iterator[str]:
        """A file, and then all that lead to it, the nearest first, even where a guard skipped it."""
        found, seen = [path], {path}
        for included in found:
            yield included
            found += (further := [one for one in self._included_by.get(included, ()) if one not in seen])
            seen.update(further)

    @cached_property
    def _included_by(self) -> dict[str, dict[str, None]]:
        found: dict[str, dict[str, None]] = {}
        for includer, names in self._includes.items():
            for included in (one for name in names for one in self._meant(name, includer)):
                found.setdefault(included, {})[includer] = None
        return found

    def _meant(self, name: str, includer: str) -> list[str]:
        known = self._spellings.get(os.path.basename(name), set())
        beside = os.path.normpath(os.path.join(os.path.dirname(includer), name))
        ending = "/" + os.path.normpath(name).replace("../", "").lstrip("/")
        return [real for _, real in known if real == beside != includer] or sorted(
            real for opened, real in known if opened.endswith(ending)
        )

    def _resolve(self, quoted: str, cwd: str) -> str | None:
        if quoted[:1] == "<" or quoted.endswith("/"):
            return None
        name = os.fsdecode(_ESCAPE.sub(_unescaped, os.fsencode(quoted))).replace("\0", "")
        path = os.path.realpath(opened := os.path.join(cwd, name))
        if is_toolchain_header(path):
            return None
        self._spellings.setdefault(os.path.basename(name), set()).add((os.path.normpath(opened), path))
        return path

    def _add(self, path: str, first: int, body: str) -> None:
        code = self.code.setdefault(path, {})
        for number, line in enumerate(body.split("\n"), first):
            if not (line := line.strip()):
                continue
            if line[0] != "#":
                code[number] = f"{code[number]} {line}" if number in code else line
            elif found := _DEFINE.match(line):
                self.macros[found[1]] = path, number, found[2]
            elif found := _INCLUDE.match(line):
                self._includes.setdefault(path, set()).add(found[1])


def _unescaped(found: re.Match[bytes]) -> bytes:
    return bytes([int(found[1], 8)]) if found[1] else {b"n": b"\n", b"t": b"\t"}.get(found[2], found[2])
