"""Turns written records back into records, by way of the tables."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, TypedDict, TypeVar, get_args

import msgspec

from launcher.log.format.fields import Field, Shape, fields
from launcher.log.format.frames import from_line
from launcher.log.records import Action, Plan, PlanUse, Rule, Verdict, Version
from launcher.log.sets.packed import MAX_CHARACTERS, Chunk, Chunks, Number, PathSet, VersionSet, picked

# What parsing and decoding raise for a record that is malformed.
MALFORMED = (ValueError, TypeError, LookupError, OverflowError, RecursionError, msgspec.ValidationError)

Record = TypeVar("Record", bound=msgspec.Struct)

# Every action of a build has the same environment, however large, and nothing spells it out for each.
_UNCOUNTED = ("env", "env_names")

_WRITTEN_AS: dict[Shape, Any] = {
    "list": Number,
    "map": Number,
    "full map": Number,
    "paths": tuple[list[int], list[int]],
    "versions": list[Number],
    "version set": list[int],
}


class Excerpt(msgspec.Struct):
    plan: Plan
    uses: list[PlanUse]


class ActionOutline(msgspec.Struct, gc=False):
    """Enough of an action to tell whether a later one has taken its place."""

    id: str
    end: float = 0.0
    created: int | None = None


class Schema:
    """The types of some records, by their names. Others are parsed, and left unchecked."""

    def __init__(self, **types: Any) -> None:
        self._types = types
        self._parsers = {
            b'{"%s"' % name.encode(): (name, msgspec.json.Decoder(_typed_dict(name, {name: kind})).decode)
            for name, kind in types.items()
        }

    def parse(self, line: bytes) -> tuple[str, Any]:
        """A record's name and value. Parsing and checking in one go takes half as long, and suits nearly every line."""
        if found := self._parsers.get(line[: line.find(b":")]):
            name, parser = found
            try:
                return name, parser(line)[name]
            except msgspec.DecodeError:
                pass  # it may only have bytes that are not UTF-8
        record = from_line(line)
        if not isinstance(record, dict) or not record:
            raise ValueError("a line is no record")
        name, value = next(iter(record.items()))
        return name, msgspec.convert(value, self._types[name]) if name in self._types else value


_RECORDS = {"use": PlanUse, "excerpt": Excerpt, "verdict": Verdict, "facts": dict[str, dict[str, Any]], "gap": str}
_TABLES = {
    "strings": list[str],
    "lists": list[list[Number]],
    "maps": list[dict[str, str | None]],
    "versions": list[Version],
    "chunks": list[Chunk],
    "names": list[Chunk],
}


@cache
def log_schema(brief: bool) -> Schema:
    """A brief one passes over the sets of paths."""
    action = written_type(Action, "paths" if brief else None)
    return Schema(action=action, **_RECORDS, **_TABLES)


@cache
def outline_schema() -> Schema:
    return Schema(action=ActionOutline, **_RECORDS)


@cache
def plan_schema() -> Schema:
    return Schema(rule=written_type(Rule), **_TABLES)


@cache
def written_type(kind: type[msgspec.Struct], without: Shape | None = None) -> Any:
    """The type of a record as it is written."""

    def written(field: Field) -> Any:
        if field.shape == "records":
            return list[written_type(get_args(field.type)[0], without)]  # type: ignore[misc]
        return _WRITTEN_AS.get(field.shape, field.type)

    types = {field.name: written(field) for field in fields(kind) if field.shape != without}
    if kind is Action and not without:
        types["unlisted"] = _WRITTEN_AS["paths"]
    return _typed_dict(kind.__name__, types)


def _typed_dict(name: str, types: dict[str, Any]) -> Any:
    return TypedDict(name, types, total=False)  # type: ignore[operator]


class Decoder:
    """The tables of one log, or of one plan. Records share their lists, maps and versions: leave those unchanged."""

    def __init__(self) -> None:
        self.references = 0  # how many characters and files the records so far have named by number
        self._strings: list[str] = []
        self._list_lengths: list[int] = []
        self._map_lengths: list[int] = []
        self._lists: list[tuple[str, ...]] = []
        self._versions: list[Version] = []
        self._chunks = Chunks(self._versions)
        self._names = Chunks(self._strings)
        self._maps: list[dict[str, str | None]] = []
        self._decoders: dict[Shape, Callable[[Any], Any]] = {
            "list": self._lists.__getitem__,
            "map": self._maps.__getitem__,
            "full map": self._full_map,
            "paths": partial(PathSet, self._names),
            "versions": partial(picked, self._versions),
            "version set": partial(VersionSet, self._chunks),
        }
        self._tabled = cache(self._tabled_fields)
        self._last_unlisted: tuple[object, PathSet] | None = None  # one compile's is nearly always the next one's

    def extend(self, table: str, entries: Any) -> None:
        """Add entries, whose types a schema has checked, to a table. One that this version does not know is ignored."""
        match table:
            case "strings":
                self._strings += entries
                self._names.longest_entry = max(self._names.longest_entry, max(map(len, entries), default=0))
            case "lists":
                self._lists += (lists := [picked(self._strings, numbers) for numbers in entries])
                lengths = [sum(map(len, words), len(words)) for words in lists]
                self._list_lengths += lengths
                if max(lengths, default=0) > MAX_CHARACTERS:
                    raise ValueError(f"a list is longer than {MAX_CHARACTERS} characters")
            case "maps":
                self._maps += entries
                self._map_lengths += [sum(len(key) + len(text or "") for key, text in one.items()) for one in entries]
            case "versions":
                if any(abs(version.mtime_ns) >> 64 for version in entries):
                    raise ValueError("a file has a time that no file system gives")
                self._versions += entries
            case "chunks":
                self._chunks.extend(entries)
            case "names":
                self._names.extend(entries)

    def extend_unparsed(self, line: bytes) -> bool:
        """Take a line of chunks as it is, if it is spelled as inkdry writes them. Return whether it was."""
        if not (line.startswith((b'{"chunks":[[', b'{"names":[[')) and line.endswith(b"]]}\n")):
            return False
        table = self._names if line.startswith(b'{"names"') else self._chunks
        table.extend_unparsed(line[line.index(b"[") + 1 : -len(b"]}\n")])
        return True

    def record(self, kind: type[Record], written: Any) -> Record:
        return self.checked_record(kind, msgspec.convert(written, written_type(kind)))

    def action(self, written: dict[str, Any]) -> Action:
        unlisted = written.pop("unlisted", None)
        action = self.checked_record(Action, written)
        if unlisted and isinstance(action.depends, PathSet):
            if not self._last_unlisted or self._last_unlisted[0] != unlisted:
                self._last_unlisted = unlisted, PathSet(self._names, unlisted)
            action.depends.unlisted = action.inputs, (paths := self._last_unlisted[1])
            self.references += len(paths)
        return action

    def checked_record(self, kind: type[Record], written: dict[str, Any]) -> Record:
        """From one whose types a schema has checked. That is used up."""
        tabled, references = self._tabled(kind), 0
        for name in tabled.keys() & written:
            decode, lengths = tabled[name]
            written[name] = value = decode(number := written[name])
            references += len(value) if lengths is None else lengths[number]
        self.references += references
        return kind(**written)

    def _tabled_fields(self, kind: type[msgspec.Struct]) -> dict[str, tuple[Callable[[Any], Any], list[int] | None]]:
        """For each field, what decodes it, and the lengths of its table's entries if those are text."""
        lengths = {"list": self._list_lengths, "map": self._map_lengths, "full map": self._map_lengths}
        return {
            field.name: (self._decoder(field), None if field.name in _UNCOUNTED else lengths.get(field.shape))
            for field in fields(kind)
            if field.shape != "plain"
        }

    def _decoder(self, field: Field) -> Callable[[Any], Any]:
        if field.shape != "records":
            return self._decoders[field.shape]
        member = get_args(field.type)[0]
        return lambda records: tuple([self.checked_record(member, written) for written in records])

    def _full_map(self, number: int) -> dict[str, str | None]:
        if None in self._maps[number].values():
            raise ValueError("a map lacks a value")
        return self._maps[number]
