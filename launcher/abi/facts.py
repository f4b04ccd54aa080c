"""Defines the compiler versions and ABI settings that `Log.facts` holds for each file digest."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal

import msgspec
from msgspec import Struct

Role = Literal["tool", "binary", "text", "made", "sample"]


class StringAbiMismatch(Struct, frozen=True):
    """A symbol that a failed link lacked, and its counterpart for the other `std::string`."""

    needed: str
    defined: str
    definer: str  # a digest


class Fact(Struct, frozen=True, omit_defaults=True):
    # Of a tool
    version: str = ""  # the line that it prints
    macros: dict[str, str] = {}  # a compiler's version macros
    # Of a link input
    format: str = ""  # object, archive, thin, shared, script or unknown
    compilers: tuple[str, ...] = ()  # as they signed it
    members: tuple[str, ...] = ()  # of a thin archive, whose digest says nothing of their content
    shows: dict[str, str] = {}  # the settings that its symbols give away
    twins: tuple[StringAbiMismatch, ...] = ()
    # Of a source or a header, for the settings in the table
    defines: dict[str, str] = {}
    defaults: dict[str, str] = {}  # defined unless they are already
    conditional: tuple[str, ...] = ()  # defined under some other condition
    uses: tuple[str, ...] = ()  # those that its declarations depend on


NOTHING = Fact()


class FileToExamine(Struct, frozen=True, array_like=True):
    """A file to examine. One that the build has `made` is only remembered, so that later builds pass it over.

    A `sample` is an object that came from a cache or another machine, and stands for all of its compiler's.
    """

    role: Role
    path: bytes
    sha256: str
    size: int
    mtime_ns: int


class FactRequest(Struct):
    """The files to examine for one action."""

    extra_settings: str
    subjects: list[FileToExamine] = []
    failed_links: list[list[FileToExamine]] = []  # the inputs of each


def facts_in(logged: Mapping[str, Mapping[str, Any]]) -> dict[str | None, Fact]:
    """Decode the facts of a log, and skip the malformed ones."""
    facts: dict[str | None, Fact] = {}
    for digest, values in logged.items():
        with suppress(msgspec.ValidationError, UnicodeError):
            facts[digest] = msgspec.convert(values, Fact)
    return facts
