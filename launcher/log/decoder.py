"""Turns lines back into records. Whatever is malformed raises one of MALFORMED."""

from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, TypedDict, TypeVar, get_args

import msgspec

from launcher.log.layout import Shape, fields
from launcher.log.records import Version
from launcher.log.sets import Chunks, PathSet, VersionSet

MALFORMED = (ValueError, TypeError, LookupError, OverflowError, RecursionError, msgspec.ValidationError)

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
    "paths": tuple[Any, Any],  # sets check their own numbers, far faster
    "versions": _Numbers,
    "version set": Any,
    "records": list[Any],
}


class Decoder:
    """The tables of one log, or of one plan. Records share their lists, maps and versions: leave those unchanged."""

    def __init__(self, brief: bool = False) -> None:
        self._strings: list[str] = []
        self._lists: list[tuple[str, ...]] = []
        self._versions: list[Version] = []
        self._chunks = Chunks(self._versions)
        self._names = Chunks(self._strings)
        self._maps: list[dict[str, str | None]] = []
        self._decoders: dict[Shape, Callable[[Any], Any]] = {
            "list": self._lists.__getitem__,
            "map": self._maps.__getitem__,
            "full map": self._full_map,
            "paths": lambda written: PathSet(self._names, *written),
            "versions": lambda numbers: tuple(map(self._versions.__getitem__, numbers)),
            "version set": lambda numbers: VersionSet(self._chunks, numbers),
        }
        if brief:
            self._decoders["paths"] = lambda written: ()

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
                self._chunks.extend(entries)
            case "names":
                self._names.extend(entries)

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


@cache
def _schema(kind: type[msgspec.Struct]) -> tuple[Any, dict[str, tuple[Shape, Any]]]:
    """The type of a record as it is written, and the shape and member type of each field that needs decoding."""
    types = {field.name: _WRITTEN_AS.get(field.shape, field.type) for field in fields(kind)}
    tabled: dict[str, tuple[Shape, Any]] = {
        field.name: (field.shape, get_args(field.type)[0]) for field in fields(kind) if field.shape != "plain"
    }
    return TypedDict(kind.__name__, types, total=False), tabled  # type: ignore[operator]
