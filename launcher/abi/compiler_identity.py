"""Identifies a compiler from an object's signature or its predefined macros, and the other way round."""

import re
from collections.abc import Iterable, Mapping

from msgspec import Struct

_CLANG = ("__clang_major__", "__clang_minor__", "__clang_patchlevel__")
_GCC = ("__GNUC__", "__GNUC_MINOR__", "__GNUC_PATCHLEVEL__")
VERSION_MACROS = ("__clang__", "__llvm__", *_CLANG, *_GCC)

_NUMBER = r"(\d{1,4})\.(\d{1,4})(?:\.(\d{1,4}))?"
_SIGNATURES = {
    "Clang": re.compile(rf"clang version {_NUMBER}"),
    "GCC": re.compile(rf"^(?:GCC: \(.*\)|GNU [A-Z][\w+]*) {_NUMBER}"),
}


class Compiler(Struct, frozen=True, order=True):
    family: str
    version: tuple[int, ...]

    def __str__(self) -> str:
        return f"{self.family} {'.'.join(map(str, self.version))}"

    @property
    def macros(self) -> dict[str, str]:
        """The version macros that it predefines. Every Clang also claims to be GCC 4.2.1."""
        numbers = list(map(str, self.version))
        if self.family == "GCC":
            return dict(zip(_GCC, numbers, strict=True))
        return dict(zip(VERSION_MACROS, ("1", "1", *numbers, "4", "2", "1"), strict=True))


def compiler_named(signature: str) -> Compiler | None:
    """The compiler named by a string of `.comment`, or by the producer in debug information."""
    for family, pattern in _SIGNATURES.items():
        if found := pattern.search(signature):
            return Compiler(family, tuple(int(number or 0) for number in found.groups()))
    return None


def from_macros(macros: Mapping[str, str]) -> Compiler | None:
    family, names = ("Clang", _CLANG) if "__clang__" in macros else ("GCC", _GCC)
    numbers = [macros.get(name, "") for name in names]
    return Compiler(family, tuple(map(int, numbers))) if re.fullmatch(_NUMBER, ".".join(numbers)) else None


def without_runtime(signatures: Iterable[str]) -> list[str]:
    """A linked file's signatures without those of the C runtime's objects, which usually come from an older GCC."""
    known = {signature: compiler for signature in signatures if (compiler := compiler_named(signature))}
    clangs = [signature for signature, compiler in known.items() if compiler.family == "Clang"]
    return clangs or sorted(known, key=known.__getitem__)[-1:]
