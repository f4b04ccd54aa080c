"""Turns lines back into records. Whatever is malformed raises one of MALFORMED."""

from array import array
from collections.abc import Callable
from functools import cache
from itertools import accumulate
from typing import Annotated, Any, TypedDict, TypeVar, get_args

import msgspec

from launcher.log.layout import Shape, fields
from launcher.log.records import Version
from launcher.log.sets import PathSet, VersionSet

MALFORMED = (ValueError, TypeError, LookupError, OverflowError, RecursionError, msgspec.ValidationError)

# Numbers let a short line stand for a great deal.
MAX_MEMBERS = 5_000_000
MAX_LIST_CHARACTERS = 256 << 20

Record = TypeVar("Record", bound=msgspec.Struct)
Number = Annotated[int, msgspec.Meta(ge=0)]
_Numbers = list[Number]
_Rows = list[_Numbers]
_Maps = list[dict[str, str | None]]
_Versions = list[Version]

_WRITTEN_AS: dict[Shape, Any] = {
    "list": Number,
    "map": Number,
    "full map": Number,
    "paths": tuple[_Numbers, _Numbers],
    "versions": _Numbers,
    "version set": _Numbers,
    "records": list[Any],
}


class Decoder:
    """The tables of one log, or of one plan. Records share their lists, maps and versions: leave those unchanged."""

    def __init__(self) -> None:
        self._strings: list[str] = []
        self._lists: list[tuple[str, ...]] = []
        self._versions: list[Version] = []
        self._chunks: list[array[int]] = []
        self._greatest: list[int] = []  # of each chunk
        self._maps: list[dict[str, str | None]] = []
        self._decoders: dict[Shape, Callable[[Any], Any]] = {
            "list": self._lists.__getitem__,
            "map": self._maps.__getitem__,
            "full map": self._full_map,
            "paths": self._paths,
            "versions": lambda numbers: tuple(map(self._versions.__getitem__, numbers)),
            "version set": lambda numbers: VersionSet(self._versions, self._set(numbers, len(self._versions))),
        }

    def extend(self, table: str, entries: Any) -> None:
        """Add to a table. One that this version does not know is ignored."""
        match table:
            case "strings":
                self._strings += msgspec.convert(entries, list[str])
            case "lists":
                self._lists += map(self._list, msgspec.convert(entries, _Rows))
            case "maps":
                self._maps += msgspec.convert(entries, _Maps)
            case "versions":
                self._versions += msgspec.convert(entries, _Versions)
            case "chunks":
                chunks = [array("I", list(accumulate(row))) for row in msgspec.convert(entries, _Rows)]
                self._chunks += chunks
                self._greatest += [chunk[-1] if chunk else -1 for chunk in chunks]

    def record(self, kind: type[Record], written: Any) -> Record:
        schema, tabled = _schema(kind)
        values = msgspec.convert(written, schema)
        for name in tabled.keys() & values.keys():
            shape, member = tabled[name]
            if shape == "records":
                values[name] = tuple([self.record(member, item) for item in values[name]])
            else:
                values[name] = self._decoders[shape](values[name])
        return kind(**values)

    def _list(self, numbers: list[int]) -> tuple[str, ...]:
        words = tuple(map(self._strings.__getitem__, numbers))
        if sum(map(len, words)) > MAX_LIST_CHARACTERS:
            raise ValueError(f"a list is longer than {MAX_LIST_CHARACTERS} characters")
        return words

    def _full_map(self, number: int) -> dict[str, str | None]:
        if None in self._maps[number].values():
            raise ValueError("a map lacks a value")
        return self._maps[number]

    def _paths(self, written: tuple[list[int], list[int]]) -> PathSet:
        directories, chunks = written
        if len(directories) != len(chunks):
            raise ValueError("a set of paths has not one chunk for each directory")
        names = self._set(chunks, len(self._strings))
        return PathSet(self._strings, tuple(map(self._strings.__getitem__, accumulate(directories))), names)

    def _set(self, numbers: list[int], table_size: int) -> "tuple[array[int], ...]":
        chunks = tuple(map(self._chunks.__getitem__, numbers))
        if max(map(self._greatest.__getitem__, numbers), default=-1) >= table_size:
            raise ValueError("a set names an entry that no table has")
        if sum(map(len, chunks)) > MAX_MEMBERS:
            raise ValueError(f"a set has more than {MAX_MEMBERS} members")
        return chunks


@cache
def _schema(kind: type[msgspec.Struct]) -> tuple[Any, dict[str, tuple[Shape, Any]]]:
    """The type of a record as it is written, and the shape and member type of each field that needs decoding."""
    types = {field.name: _WRITTEN_AS.get(field.shape, field.type) for field in fields(kind)}
    tabled: dict[str, tuple[Shape, Any]] = {
        field.name: (field.shape, get_args(field.type)[0]) for field in fields(kind) if field.shape != "plain"
    }
    return TypedDict(kind.__name__, types, total=False), tabled  # type: ignore[operator]
