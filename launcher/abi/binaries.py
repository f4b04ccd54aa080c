"""Reads the compiler signatures and symbols of objects, archives and shared libraries.

pyelftools takes milliseconds for each member of an archive and for every few sections or symbols, and a link may have
thousands of members. So a byte search decides whether a member has anything new to say, sections are sought from the
end, where the wanted ones are, and symbol tables are unpacked in one go.
"""

import io
import mmap
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

import arpy
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import Section
from msgspec import Struct

from launcher.abi.compiler_identity import Compiler, compiler_named, without_runtime
from launcher.abi.facts import Fact
from launcher.abi.settings import TABLE

MAX_SECTION = 64 << 20  # a larger one is left unread
MAX_SIGNATURE = 200

_ELF, _ARCHIVE, _THIN = b"\x7fELF", b"!<arch>\n", b"!<thin>\n"
_SAMPLE = 8 << 20  # of an archive, for the signs of settings; its index of symbols comes first
_SIGNATURE_STARTS = (b"clang version ", b"GCC: (", b"\0GNU C")
_SCRIPT = re.compile(rb"\b(?:GROUP|INPUT)\s*\(")
_NAME_TABLE = re.compile(rb"// {46}(\d+) *`\n")
_SYMBOL = {32: "I8xBxH", 64: "IBxH16x"}  # name, binding and type, section


class Symbols(Struct):
    compilers: list[Compiler]
    defined: set[str]
    needed: set[str]


def examine(file: BinaryIO) -> Fact:
    """Read a link input's format, compilers and settings. One that cannot be read has the format `unknown`."""
    # On a malformed file these libraries raise almost anything.
    with suppress(Exception), mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as content:
        if content[:8] == _THIN:
            return Fact(format="thin", members=_thin_members(content))
        if content[:8] == _ARCHIVE:
            return Fact(
                format="archive",
                compilers=_archive_signatures(file, content),
                shows=_settings_in(content[:_SAMPLE]),
            )
        if content[:4] == _ELF:
            elf = ELFFile(file)
            is_shared = elf["e_type"] == "ET_DYN"
            shows = _settings_in(_data(_section(elf, ".dynstr" if is_shared else ".strtab")))
            return Fact(format="shared" if is_shared else "object", compilers=_signatures(elf), shows=shows)
        if b"\0" not in content[:4096] and _SCRIPT.search(content[:4096]):
            return Fact(format="script")
    return Fact(format="unknown")


def symbols(file: BinaryIO) -> Iterator[Symbols]:
    """The global symbols of a file, or of each member, as far as they can be read."""
    with suppress(Exception), mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as content:
        if content[:8] != _ARCHIVE:
            yield _symbols(ELFFile(file))
            return
        for start, end in _members(file, content):
            with suppress(Exception):
                yield _symbols(ELFFile(io.BytesIO(content[start:end])))


def indexed(file: BinaryIO) -> list[str] | None:
    """The symbols that an archive defines, if it has an index of them."""
    with suppress(ValueError, struct.error):
        file.seek(0)
        if (head := file.read(68)).startswith(_ARCHIVE + b"/ "):
            index = file.read(min(int(head[56:66]), MAX_SECTION))
            return index[4 + 4 * struct.unpack_from(">I", index)[0] :].decode("latin-1").strip("\0").split("\0")
    return None


def _members(file: BinaryIO, content: mmap.mmap) -> Iterator[tuple[int, int]]:
    file.seek(0)
    for member in arpy.Archive(fileobj=file):
        start, size = member.header.file_offset, member.header.size
        if size < 0 or start + size > len(content):
            raise EOFError
        if content[start : start + 4] == _ELF:
            yield start, start + size


def _thin_members(content: mmap.mmap) -> tuple[str, ...]:
    """The members of a thin archive, from its table of long names. arpy cannot read these archives."""
    table = _NAME_TABLE.search(content)
    names = content[table.end() : table.end() + int(table[1])].split(b"/\n") if table else []
    return tuple(name.decode(errors="replace") for name in names if name.strip())


def _archive_signatures(file: BinaryIO, content: mmap.mmap) -> tuple[str, ...]:
    seen: set[bytes] = set()
    signatures: dict[str, None] = {}
    for start, end in _members(file, content):
        places = (content.rfind(sign, start, end) for sign in _SIGNATURE_STARTS)
        if not (place := next((place for place in places if place > 0), 0)):
            continue
        if (text := content[place + 1 : place + MAX_SIGNATURE].partition(b"\0")[0]) not in seen:
            with suppress(Exception):
                found = _signatures(ELFFile(io.BytesIO(content[start:end])))
                signatures |= dict.fromkeys(found)
                seen.update([text] if found else [])
    return tuple(signatures)


def _signatures(elf: ELFFile) -> tuple[str, ...]:
    for name in (".comment", ".debug_str"):
        strings = (text for text in _data(_section(elf, name)).split(b"\0") if b"clang v" in text or text[:1] == b"G")
        texts = dict.fromkeys(text[:MAX_SIGNATURE].decode(errors="replace") for text in strings)
        if found := list(filter(compiler_named, texts)):
            return tuple(without_runtime(found) if elf["e_type"] == "ET_DYN" else found)
    return ()


def _section(elf: ELFFile, name: str) -> Section | None:
    if name.encode() + b"\0" not in _data(elf.get_section(elf.get_shstrndx())):
        return None
    sections = map(elf.get_section, reversed(range(elf.num_sections())))
    return next((section for section in sections if section.name == name), None)


def _data(section: Section | None) -> bytes:
    return section.data() if section and section.data_size <= MAX_SECTION else b""


def _settings_in(names: bytes) -> dict[str, str]:
    """The settings that symbol names reveal. One with signs of both values, as in libstdc++, is left out."""
    values = {
        setting.name: [value for value, signs in setting.signs.items() if any(sign in names for sign in signs)]
        for setting in TABLE
    }
    return {name: found[0] for name, found in values.items() if len(found) == 1}


def _symbols(elf: ELFFile) -> Symbols:
    found = Symbols(list(filter(None, map(compiler_named, _signatures(elf)))), set(), set())
    if table := _section(elf, ".dynsym" if elf["e_type"] == "ET_DYN" else ".symtab"):
        names = _data(elf.get_section(table["sh_link"])).decode("latin-1")
        layout = "><"[elf.little_endian] + _SYMBOL[elf.elfclass]
        for offset, kind, section in struct.iter_unpack(layout, _data(table)):
            if kind >> 4:
                (found.defined if section else found.needed).add(names[offset : names.index("\0", offset)])
    return found
