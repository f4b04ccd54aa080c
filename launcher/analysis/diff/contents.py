"""Says how two versions of a file differ."""

import hashlib
import io
import os
from collections.abc import Iterator
from itertools import zip_longest

import arpy
from msgspec import Struct

from launcher.log.roots import Roots
from launcher.log.secrets import Secrets

MAX_BYTES = 256 << 20  # larger files are not opened
_LAMBDA = b"(lambda at "  # how Clang names a lambda's type
_SHOWN_LINES = 3
_SHOWN_PARTS = 6
_SHOWN_WIDTH = 160
_BLOCK = 4096


class FileDifference(Struct, frozen=True):
    summary: str
    first: tuple[str, ...] = ()  # the first lines that differ, on each side
    second: tuple[str, ...] = ()


def is_text(content: bytes) -> bool:
    return b"\0" not in content


def contrast(
    first: bytes, second: bytes, first_roots: Roots, second_roots: Roots, secrets: Secrets | None = None
) -> FileDifference:
    """Says how two contents differ. The `secrets` are hidden in the lines that it quotes."""
    only_paths = first_roots.substitute(first) == second_roots.substitute(second)
    if is_text(first) and is_text(second) and not first.startswith(b"!<"):
        return _text(first, second, only_paths, secrets or Secrets())
    summary = _parts(first, second) or _bytes(first, second)
    paths = _embedded_path(first, first_roots), _embedded_path(second, second_roots)
    if paths[0] and paths[1] and paths[0] != paths[1]:
        return FileDifference(f"an embedded path; {summary}", (paths[0],), (paths[1],))
    return FileDifference(summary)


def _text(first: bytes, second: bytes, only_paths: bool, secrets: Secrets) -> FileDifference:
    left, right = first.splitlines(keepends=True), second.splitlines(keepends=True)
    start = next((number for number, (one, other) in enumerate(zip_longest(left, right)) if one != other), 0)
    if only_paths:
        summary = f"an embedded path, from line {start + 1}"
    elif sorted(first.splitlines()) == sorted(second.splitlines()) and first.splitlines() != second.splitlines():
        summary = f"the same lines in another order, from line {start + 1}"
    else:
        summary = f"first differs at line {start + 1}"
    window = slice(start, start + _SHOWN_LINES)
    pairs = [pair for pair in zip_longest(left[window], right[window], fillvalue=b"") if pair[0] != pair[1]]
    pairs = [(_hidden(one, secrets), _hidden(other, secrets)) for one, other in pairs]
    sides = (tuple(_excerpt(pair[side], pair[1 - side]) for pair in pairs if pair[side]) for side in (0, 1))
    return FileDifference(summary, *sides)


def _hidden(line: bytes, secrets: Secrets) -> bytes:
    return os.fsencode(secrets.hide(os.fsdecode(line)))


def _excerpt(line: bytes, other: bytes) -> str:
    """A line, or of a long one the part where it departs from the other."""
    start = max(0, _first_difference(line, other) - _SHOWN_WIDTH // 2) if len(line) > _SHOWN_WIDTH else 0
    text = os.fsdecode(line[start : start + _SHOWN_WIDTH].removesuffix(b"\n"))
    return f"{'...' if start else ''}{text}{'...' if len(line) > start + _SHOWN_WIDTH else ''}"


def _first_difference(first: bytes, second: bytes) -> int:
    start = 0
    while start < len(first) and first[start : start + _BLOCK] == second[start : start + _BLOCK]:
        start += _BLOCK
    pairs = zip_longest(first[start : start + _BLOCK], second[start : start + _BLOCK])
    return start + next((offset for offset, (one, other) in enumerate(pairs) if one != other), 0)


def _bytes(first: bytes, second: bytes) -> str:
    sizes = f"; {len(first):,} and {len(second):,} bytes" if len(first) != len(second) else ""
    return f"first differs at byte {_first_difference(first, second):,}{sizes}"


def _embedded_path(content: bytes, roots: Roots) -> str | None:
    for spelling in roots.spellings:
        if (start := content.find(os.fsencode(spelling))) >= 0:
            start -= len(_LAMBDA) * content.endswith(_LAMBDA, 0, start)
            return os.fsdecode(content[start : start + len(spelling) + _SHOWN_WIDTH].partition(b"\0")[0])
    return None


def _parts(first: bytes, second: bytes) -> str | None:
    """Name the ELF sections or archive members that differ."""
    for magic, noun, split in ((b"\x7fELF", "ELF section", _sections), (b"!<arch>\n", "archive member", _members)):
        if first.startswith(magic) and second.startswith(magic):
            try:
                left, right = list(split(first)), list(split(second))
            except Exception:  # on a malformed file these libraries raise almost anything
                return None
            names = sorted({name for name, _ in set(left) ^ set(right)})
            if not names:
                return f"the same {noun}s {'with other headers' if left == right else 'in another order'}"
            more = f" and {len(names) - _SHOWN_PARTS} more" if len(names) > _SHOWN_PARTS else ""
            return f"{noun}{'s' if len(names) > 1 else ''} {', '.join(names[:_SHOWN_PARTS])}{more}"
    return None


def _sections(content: bytes) -> Iterator[tuple[str, bytes]]:
    from elftools.elf.elffile import ELFFile  # slow to import, and needed only once files differ

    for section in ELFFile(io.BytesIO(content)).iter_sections():
        start, size = section["sh_offset"], section["sh_size"]
        stored = b"%d" % size if section["sh_type"] == "SHT_NOBITS" else content[start : start + size]
        yield section.name, hashlib.sha256(stored).digest()


def _members(content: bytes) -> Iterator[tuple[str, bytes]]:
    for member in arpy.Archive(fileobj=io.BytesIO(content)):
        yield os.fsdecode(member.header.name), hashlib.sha256(member.read()).digest()
