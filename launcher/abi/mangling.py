"""Parses enough of the Itanium C++ ABI's names to find a symbol's declaration, or a near match."""

import re
from collections.abc import Iterator, Mapping, Set

from launcher.abi.facts import StringAbiMismatch

Name = tuple[str, ...]

_START = re.compile(r"_Z(?:T[VIS])?(?P<nested>N[rVK]*[RO]?)?")
_PART = re.compile(r"(?P<tag>B?)(?P<length>[1-9][0-9]{0,3})")
_TAG = "B5cxx11"
_OLD_TYPES = re.compile(r"Ss|SbI|St4list|St\d+basic_[io]?string(?:stream|buf)")


def qualified(symbol: str) -> Name:
    """Split a symbol into its namespaces, classes and name.

    For a constructor, an operator or a template's member it ends at the class. It is empty for what is in `std`, or
    local to a function.
    """
    return _split(symbol)[0]


def has_new_string(symbol: str) -> bool:
    return _TAG in symbol or "St7__cxx11" in symbol


def twins(needed: Mapping[str, Set[str]], defined: Mapping[str, Set[str]]) -> Iterator[tuple[str, StringAbiMismatch]]:
    """The needed symbols that are defined only for the other `std::string`. Both arguments are by digest."""
    everything = set[str]().union(*defined.values())
    lacking: dict[Name, list[tuple[str, str]]] = {}
    for digest, symbols in needed.items():
        for symbol in sorted(symbols - everything):
            lacking.setdefault(qualified(symbol), []).append((digest, symbol))
    lacking.pop((), None)
    for definer, symbols in defined.items():
        for symbol in symbols:
            for digest, wanted in lacking.get(qualified(symbol), ()):
                if _are_twins(wanted, symbol) or _are_twins(symbol, wanted):
                    yield digest, StringAbiMismatch(wanted, symbol, definer)


def _are_twins(new: str, old: str) -> bool:
    if not has_new_string(new) or has_new_string(old):
        return False
    return new.replace(_TAG, "") == old or ("St7__cxx11" in new and bool(_OLD_TYPES.search(_split(old)[1])))


def _split(symbol: str) -> tuple[Name, str]:
    if not (start := _START.match(symbol)):
        return (symbol.partition("@")[0],), ""
    parts: list[str] = []
    position = start.end()
    while (part := _PART.match(symbol, position)) and (start["nested"] or part["tag"] or not parts):
        position = part.end() + int(part["length"])
        if not part["tag"]:
            parts.append(symbol[part.end() : position])
    return tuple(parts), symbol[position:]
