"""Chooses the table for each field of a record, from the type of the field.

A field that has its default is left out, and an unknown field or record is ignored, so adding a field with a default
to `records` takes nothing else. FORMAT rises only when an old reader would misread a new log.
"""

from collections.abc import Collection
from functools import cache
from typing import Any, Literal, NamedTuple, get_args, get_origin

import msgspec

from launcher.log.records import Version

FORMAT = 2  # a reader of format 1 would miss excerpts and verdicts, and replay `${secret.NAME}` as it stands

Shape = Literal["plain", "list", "map", "full map", "paths", "versions", "version set", "records"]

_SHAPES: dict[Any, Shape] = {
    tuple[str, ...]: "list",
    tuple[str, ...] | None: "list",
    dict[str, str]: "full map",
    dict[str, str | None]: "map",
    Collection[str]: "paths",
    tuple[Version, ...]: "versions",
    Collection[Version]: "version set",
}


class Field(NamedTuple):
    name: str
    type: Any
    default: Any
    shape: Shape


@cache
def fields(record: type[msgspec.Struct]) -> tuple[Field, ...]:
    return tuple(
        Field(field.name, field.type, _default(field), _shape(field.type)) for field in msgspec.structs.fields(record)
    )


def _default(field: msgspec.structs.FieldInfo) -> Any:
    return field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()


def _shape(annotation: Any) -> Shape:
    if annotation in _SHAPES:
        return _SHAPES[annotation]
    member = get_args(annotation)[0] if get_origin(annotation) is tuple else None
    return "records" if isinstance(member, type) and issubclass(member, msgspec.Struct) else "plain"
