"""Expands response files: `@FILE` stands for the words in FILE, which may name further files.

A name is relative to the working directory at every depth. A file that cannot be read, that includes itself, or that is
past the limits stays an ordinary word, and the tool gives its own message about it.
"""

import os
import re
import stat
from collections.abc import Sequence

from launcher.tools.description import absolute

MAX_BYTES = 32 << 20  # of all the files of one command
MAX_FILES = 2000  # GCC's own limit
MAX_NESTING = 64

# The counts bound the matcher's memory. A word that fits into one argument stays below them.
_SINGLE, _DOUBLE = (rf"(?>(?:[^{quote}\\]++|\\.?){{0,131072}})" for quote in "'\"")
_WORD = re.compile(rf"""(?:[^\s'"\\]++|\\.?|'{_SINGLE}'?|"{_DOUBLE}"?){{1,131072}}""", re.DOTALL | re.ASCII)
_QUOTING = re.compile(rf"""\\(.?)|'({_SINGLE})'?|"({_DOUBLE})"?""", re.DOTALL)
_ESCAPE = re.compile(r"\\(.?)", re.DOTALL)


def split(text: str) -> list[str]:
    """The words of a response file. Unlike in a shell, a backslash escapes inside both kinds of quotes."""
    words = _WORD.findall(text.removeprefix("\ufeff"))
    return [_QUOTING.sub(_unquoted, word) for word in words] if any(mark in text for mark in "\\'\"") else words


def _unquoted(found: re.Match[str]) -> str:
    return found[1] or _ESCAPE.sub(r"\1", found[2] or found[3] or "")


class ResponseFiles:
    """Expands the response files of one command, and keeps their text."""

    def __init__(self, cwd: str) -> None:
        self.texts: dict[str, str] = {}
        self.complete = True  # no file was left unexpanded
        self._cwd = cwd
        self._bytes_left = MAX_BYTES
        self._files_left = MAX_FILES

    def expand(self, words: Sequence[str], inside: tuple[str, ...] = ()) -> list[str]:
        if "@" not in "".join(words):
            return list(words)
        expanded = []
        for word in words:
            if word[:1] != "@":
                expanded.append(word)
            elif (path := absolute(word[1:], self._cwd)) in inside or (text := self._read(path, len(inside))) is None:
                self.complete = False
                expanded.append(word)
            else:
                self.texts[path] = text
                expanded += self.expand(split(text), (*inside, path))
        return expanded

    def _read(self, path: str, depth: int) -> str | None:
        self._files_left -= 1
        # These names would mean inkdry's own descriptors, and reading a pipe would take the words from the tool.
        if self._files_left < 0 or depth >= MAX_NESTING or path.startswith(("/dev/fd/", "/dev/std", "/proc/")):
            return None
        try:
            status = os.stat(path)
            if not stat.S_ISREG(status.st_mode) or status.st_size > self._bytes_left:
                return None
            self._bytes_left -= status.st_size
            with open(path, "rb") as file:
                return os.fsdecode(file.read(status.st_size))
        except (OSError, ValueError):
            return None
