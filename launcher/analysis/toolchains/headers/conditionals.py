"""Finds the `#if` behind a difference, in a header's own text."""

import os
import re

from launcher.analysis.toolchains.headers.differences import Branch
from launcher.analysis.toolchains.headers.parse_output import PreprocessedSource

_MAX_BYTES = 8 << 20
_CONDITIONAL = re.compile(r"\s*#\s*(if|elif|endif)")
_WORD = re.compile(r"[A-Za-z_]\w*")

Place = tuple[str, int]


def deciding(branch: Branch, own: PreprocessedSource, other: PreprocessedSource) -> Place:
    """The directive that chose a branch's lines or one of their macros, or else the line itself."""
    lines = [{token.line for token in tokens} for tokens in (branch.own, branch.other)]
    first = min(lines[0] | lines[1])
    if lines[0] != lines[1]:
        return _enclosing(branch.header, first)
    names = _WORD.findall("".join(_lines(branch.header)[first - 1 : first]))
    for name in names:
        definitions = [listing.macros[name] for listing in (own, other) if name in listing.macros]
        if len({text for _, _, text in definitions}) == 2 or len(definitions) == 1:
            return _enclosing(*min(definitions)[:2])
        names += [word for _, _, text in definitions for word in _WORD.findall(text) if word not in names]
    return branch.header, first


def _enclosing(path: str, line: int) -> Place:
    depth = 0
    for number, text in reversed(list(enumerate(_lines(path)[:line], 1))):
        if found := _CONDITIONAL.match(text):
            if found[1] != "endif" and not depth:
                return path, number
            depth += {"if": -1, "elif": 0, "endif": 1}[found[1]]
    return path, line


def _lines(path: str) -> list[str]:
    """The lines of a header, if it can be read: a `#line` directive may name anything."""
    if not os.path.isfile(path):
        return []
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        return file.read(_MAX_BYTES).split("\n")
