"""Finds the `#include` lines and other directives that decide which files a compiler, assembler or TableGen reads.

Any bytes are accepted, in time linear in their length.
"""

import os
import re

from msgspec import Struct

MAX_SOURCE = 256 << 20

_KEPT = rb"include_next|include|import|embed|ifdef|ifndef|if|elifdef|elifndef|elif|else|endif|define|undef|pragma"
_COMMENT = rb"//[^\n]*+|/\*.*?(?:\*/|\Z)"
_STRING = rb'"(?>(?:[^"\\\n]++|\\.)*)"?'
_RAW_STRING = rb'R"(?P<delimiter>[^\s()\\]{0,16})\(.*?(?:\)(?P=delimiter)"|\Z)'
_GAP = rb"(?>(?:[ \t\f\v]++|/\*[^\n]{0,200}?\*/)*)"
_REST = rb"(?>(?:[ \t]*+<[^>\n]{1,4096}+>)?(?:[^\n/\"]++|" + _STRING + rb"|/\*.*?(?:\*/|\Z)|/(?!/))*)"
_DIRECTIVE = rb"\n" + _GAP + rb"\#" + _GAP + rb"(?P<name>" + _KEPT + rb")\b(?P<rest>" + _REST + rb")"
_ASSEMBLER = rb'\.(?:incbin|include)[ \t]++\\?"([^"\\\n]++)\\?"'  # in assembly, or in an `asm` string
_C = re.compile(b"|".join((_DIRECTIVE, _COMMENT, _RAW_STRING, _STRING, _ASSEMBLER, rb"'(?:\\.|[^\\\n])'")), re.DOTALL)
_TABLEGEN = re.compile(
    b"|".join((_DIRECTIVE, _COMMENT, rb"\[\{.*?(?:\}\]|\Z)", rb'\binclude\s*+(?P<file>"[^"\n]*+")', _STRING)), re.DOTALL
)
_INNER_COMMENT = re.compile(rb"(^\s*+<[^>]*+>|" + _STRING + rb")|/\*.*?(?:\*/|\Z)", re.DOTALL)
_CONTINUATION = re.compile(rb"\\[ \t]*+\n")
_LONGEST = 4096


class Source(Struct, frozen=True):
    directives: tuple[tuple[str, str], ...] = ()  # a name, and the rest of its line; without those of an include guard
    guard: str | None = None  # its macro, or "" for `#pragma once`


def logical_lines(content: bytes) -> bytes:
    """As GCC and Clang have it, a lone CR ends a line too, and blanks may follow the backslash that continues one."""
    return _CONTINUATION.sub(b"", content.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n").replace(b"\r", b"\n"))


def read_source(content: bytes, tablegen: bool = False) -> Source:
    text = b"\n" + logical_lines(content)
    directives = []
    for found in (_TABLEGEN if tablegen else _C).finditer(text):
        if found.lastgroup == "file":
            directives.append(("include", os.fsdecode(found["file"])))
        elif found.lastgroup == "rest":
            rest = found["rest"]
            rest = _INNER_COMMENT.sub(lambda part: part[1] or b" ", rest) if b"/*" in rest else rest
            directives.append((found["name"].decode(), os.fsdecode(rest[:_LONGEST].strip())))
        elif b".inc" in found[0] and not found[0].startswith(b"/"):
            directives += [("incbin", f'"{os.fsdecode(name)}"') for name in re.findall(_ASSEMBLER, found[0])]
    if guard := _guard(directives):
        return Source(tuple(directives[1:-1]), guard)
    return Source(tuple(directives), "" if ("pragma", "once") in directives else None)


def _guard(directives: list[tuple[str, str]]) -> str | None:
    if len(directives) < 3 or directives[0][0] != "ifndef" or directives[1][0] != "define":
        return None
    depth = 0
    for name, _ in directives[1:-1]:
        depth += name.startswith("if") - (name == "endif")
        if depth < 0 or (depth == 0 and name.startswith("el")):
            return None
    macro = directives[0][1]
    return macro if directives[-1][0] == "endif" and directives[1][1].split()[:1] == [macro] else None
