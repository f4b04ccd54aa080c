r"""Parses depfiles: the subset of Make's syntax in which compilers and generators list what they read.

Names are escaped as GCC does it: `$$`, `\#`, and a backslash before a blank, with the backslashes before that doubled.
"""

import os
import re
from collections.abc import Iterator

from launcher.errors import UserError

MAX_BYTES = 64 << 20  # the largest of an LLVM build is under 1 MiB
SUFFIXES = (".d", ".Po", ".Plo")  # the last two are Automake's

_WORD = re.compile(r"(?:[^ \t\\]++|\\.?){1,8192}")  # no path has more parts, and each costs the matcher memory
_ESCAPE = re.compile(r"(\\++)([ \t#:]?)|\$\$")
_SEPARATOR = re.compile(r"(?<!\\):(?=[ \t]|$)")
_COMMENT = re.compile(r"(?:^|(?<!\\)[ \t])#")
_NO_NAMES = ("", "|")


def prerequisites(content: bytes) -> list[str]:
    """What the rules depend on, once each, in order and spelled as in the file."""
    names = [name for _, right in _sides(content) for name in _names(right)]
    return [name for name in dict.fromkeys(names) if name not in _NO_NAMES]


def rules(content: bytes) -> Iterator[tuple[str, list[str]]]:
    """Each target of each rule, with that rule's prerequisites."""
    for sides in _sides(content):
        targets, needed = ([name for name in _names(side) if name not in _NO_NAMES] for side in sides)
        yield from ((target, needed) for target in targets)


def _sides(content: bytes) -> Iterator[tuple[str, str]]:
    """The text before and after each rule's colon."""
    if len(content) > MAX_BYTES:
        raise UserError(f"a depfile is larger than {MAX_BYTES >> 20} MiB")
    text = f"{os.fsdecode(content)}\n".removeprefix("\ufeff").replace("\r\n", "\n").replace("\\\n", " ")
    for line in text.split("\n"):
        if "#" in line:
            line = _COMMENT.split(line, maxsplit=1)[0]
        # A name may hold a colon, so one that a blank follows comes first. GCC's rules for C++ modules also use `:|`.
        separator = _SEPARATOR.search(line)
        if (colon := separator.start() if separator else line.find(":")) >= 0 and not line.startswith(".PHONY:"):
            yield line[:colon], line[colon + 1 :]


def _names(text: str) -> list[str]:
    if "\\" not in text and "$" not in text:
        return text.replace("\t", " ").split(" ")
    return [_ESCAPE.sub(_unescaped, word) for word in _WORD.findall(text)]


def _unescaped(found: re.Match[str]) -> str:
    backslashes, character = found.groups()
    if not backslashes:
        return "$"
    if not character:
        return backslashes
    return (backslashes[1:] if character in "#:" else backslashes[: len(backslashes) // 2]) + character
