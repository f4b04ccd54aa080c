"""Parses a line, and checks that its record has the types that it is written with."""

from functools import cache
from typing import Annotated, Any, TypedDict, get_args

import msgspec

from launcher.log.format.fields import Field, Shape, fields
from launcher.log.lines import from_line
from launcher.log.records import Action, PlanUse, Rule, Version

# What parsing and decoding raise for a record that is malformed.
MALFORMED = (ValueError, TypeError, LookupError, OverflowError, RecursionError, msgspec.ValidationError)

_Number = Annotated[int, msgspec.Meta(ge=0)]
_WRITTEN_AS: dict[Shape, Any] = {
    "list": _Number,
    "map": _Number,
    "full map": _Number,
    "paths": tuple[list[int], list[int]],
    "versions": list[_Number],
    "version set": list[int],
}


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


# Not `chunks` and `names`, which check their own numbers, and faster.
_TABLES = {
    "strings": list[str],
    "lists": list[list[_Number]],
    "maps": list[dict[str, str | None]],
    "versions": list[Version],
}


@cache
def log_schema(brief: bool) -> Schema:
    """A brief one passes over the sets of paths."""
    action = written_type(Action, "paths" if brief else None)
    return Schema(action=action, use=PlanUse, facts=dict[str, dict[str, Any]], gap=str, **_TABLES)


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

    return _typed_dict(kind.__name__, {field.name: written(field) for field in fields(kind) if field.shape != without})


def _typed_dict(name: str, types: dict[str, Any]) -> Any:
    return TypedDict(name, types, total=False)  # type: ignore[operator]
