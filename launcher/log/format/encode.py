"""Turns records into lines, writing each string, list, map, version and piece of a set once and then by number.

Whole sets rarely repeat: two compiles differ at least in their source. So a set is cut into chunks that do repeat.
A set of versions is cut after every number that is a multiple of 32, so that one more member changes one chunk. A set
of paths is cut by directory, and its chunks hold base names. A table of whole paths was rejected: a compiler looks for
each header in each include directory, so the failed lookups of a large project have millions of distinct paths.
"""

from array import array
from bisect import bisect_left
from collections.abc import Callable, Collection, Mapping, Sequence
from operator import sub
from typing import Any, Generic, TypeVar

import msgspec
from msgspec.structs import astuple

from launcher.log.format.fields import Shape, fields
from launcher.log.format.frames import to_line
from launcher.log.records import Action, Version
from launcher.log.sets.packed import split

_ENTRIES_PER_LINE = 256
_CHUNK_MASK = 31
_REMEMBERED_CHUNKS = 60_000  # bounds the recorder's memory where sets share little
_REMEMBERED_LISTS = 5000  # most are command lines, which never come again
_REMEMBERED_NAMES = 4_000_000  # in all chunks, since one directory may have thousands
_REMEMBERED_PATHS = 200_000
_NAME_BITS = 32
_NAME_MASK = (1 << _NAME_BITS) - 1

Key = TypeVar("Key")


class _Table(dict[Key, int], Generic[Key]):
    """Numbers each new key, and keeps its entry until that has been written."""

    def __init__(self, entry: Callable[[Key], Any]) -> None:
        self.entry = entry
        self.count = 0
        self.unwritten: list[Any] = []

    def __missing__(self, key: Key) -> int:
        self.unwritten.append(self.entry(key))
        number = self[key] = self.count
        self.count += 1
        return number


class _Codes(dict[str, int]):
    """The numbers of each recent path's directory and base name, as one number that sorts by directory."""

    def __init__(self, strings: _Table[str]) -> None:
        self._strings = strings

    def __missing__(self, path: str) -> int:
        if len(self) >= _REMEMBERED_PATHS:
            self.clear()
        directory, name = split(path)
        code = self[path] = self._strings[name] | self._strings[directory] << _NAME_BITS
        return code


class Encoder:
    """The tables of one log, or of one plan."""

    def __init__(self) -> None:
        self._strings = _Table[str](lambda text: text)
        self._codes = _Codes(self._strings)
        self._lists = _Table[tuple[int, ...]](lambda numbers: numbers)
        self._maps = _Table[tuple[tuple[str, str | None], ...]](dict)
        self._versions = _Table[Version](plain)
        self._chunks = _Table[tuple[int, ...]](_differences)
        self._names = _Table[bytes](lambda packed: _differences(array("I", packed)))  # an int takes 8 times as much
        self._names_kept = 0
        self._tables: dict[str, _Table[Any]] = {
            "strings": self._strings,
            "lists": self._lists,
            "maps": self._maps,
            "versions": self._versions,
            "chunks": self._chunks,
            "names": self._names,
        }
        self._encoders: dict[Shape, Callable[[Any], Any]] = {
            "plain": msgspec.to_builtins,
            "list": self._list,
            "map": self._map,
            "full map": self._map,
            "paths": self._paths,
            "versions": lambda versions: [self._versions[version] for version in versions],
            "version set": self._version_set,
            "records": lambda records: [self.record(record) for record in records],
        }

    def record(self, record: msgspec.Struct) -> dict[str, Any]:
        encoders = self._encoders
        return {
            name: encoders[shape](value)
            for (name, _, default, shape), value in zip(fields(type(record)), astuple(record), strict=True)
            if value != default and (value or default != ())
        }

    def action(self, action: Action) -> dict[str, Any]:
        """With the inputs that its depfile does not list, which are slow for a reader to work out."""
        record = self.record(action)
        if action.depends:
            record["unlisted"] = self._paths({version.path for version in action.inputs}.difference(action.depends))
        return record

    def new_entries(self) -> list[bytes]:
        """The lines that must come before those of the records encoded so far."""
        lines = []
        self._names_kept += sum(map(len, self._names.unwritten))
        for name, table in self._tables.items():
            if not table.unwritten:
                continue
            for start in range(0, len(table.unwritten), _ENTRIES_PER_LINE):
                lines.append(to_line({name: table.unwritten[start : start + _ENTRIES_PER_LINE]}))
            table.unwritten.clear()
        if len(self._chunks) > _REMEMBERED_CHUNKS:
            self._chunks.clear()
        if len(self._names) > _REMEMBERED_CHUNKS or self._names_kept > _REMEMBERED_NAMES:
            self._names.clear()
            self._names_kept = 0
        if len(self._lists) > _REMEMBERED_LISTS:
            self._lists.clear()
        return lines

    def _list(self, words: Sequence[str]) -> int:
        return self._lists[tuple(map(self._strings.__getitem__, words))]

    def _map(self, values: Mapping[str, str | None]) -> int:
        return self._maps[tuple(values.items())]

    def _paths(self, paths: Collection[str]) -> list[list[int]]:
        codes = sorted(map(self._codes.__getitem__, paths))
        directories, chunks, start = [], [], 0
        while start < len(codes):
            directories.append(directory := codes[start] >> _NAME_BITS)
            end = bisect_left(codes, directory + 1 << _NAME_BITS, start)
            chunks.append(self._names[array("I", [code & _NAME_MASK for code in codes[start:end]]).tobytes()])
            start = end
        return [_differences(directories), chunks]

    def _version_set(self, versions: Collection[Version]) -> list[int]:
        numbers = tuple(sorted(map(self._versions.__getitem__, versions)))
        cuts = [end for end, number in enumerate(numbers[:-1], 1) if not number & _CHUNK_MASK]
        pieces = zip([0, *cuts], [*cuts, len(numbers)], strict=True)
        return [self._chunks[numbers[start:end]] for start, end in pieces]


def plain(record: msgspec.Struct) -> dict[str, Any]:
    """A record that uses no table."""
    return {
        name: msgspec.to_builtins(value)
        for name, _, default, _ in fields(type(record))
        if (value := getattr(record, name)) != default
    }


def _differences(ascending: Sequence[int]) -> list[int]:
    return list(map(sub, ascending, (0, *ascending)))
