"""Parses the command lines of ar and ranlib, GNU's and LLVM's."""

import functools
import re
from collections.abc import Sequence

from launcher.tools.description import Description
from launcher.tools.options.table import Options, Table, equals
from launcher.tools.syntax.response_files import ResponseFiles

ARCHIVER: Table = {
    "key": ("-*",),
    "switch": ("--*",),
    "value": equals("--format --output --plugin --record-libdeps --rsp-quoting --target -X"),
}
_WRITES = re.compile("[^ptxM]*[dmqrs][^ptxM]*")


@functools.cache
def options() -> Options:
    return Options(ARCHIVER)


def is_ranlib(program: str) -> bool:
    return "ranlib" in program.rpartition("/")[2]


def key_and_operands(argv: Sequence[str]) -> tuple[str, list[str]]:
    """The letters of the operation and its modifiers, with or without dashes, and the words after them."""
    arguments = options().read(argv[1:])
    key, operands = "".join(arguments["key"]), [name for name, _ in arguments.operands]
    if key or is_ranlib(argv[0]) or not operands:
        return key, operands
    return operands[0], operands[1:]


def read(found: Description, responses: ResponseFiles) -> None:
    """Fill in what an archiver's arguments say. Listing or extracting members is no archive action."""
    key, operands = key_and_operands(found.argv)
    if is_ranlib(found.argv[0]):
        found.outputs = found.paths(operands)
    elif len(key) < 32 and _WRITES.fullmatch(key):
        # These modifiers each take a word before the archive's name: a member, a count, and dependencies.
        operands = operands[sum(any(letter in key for letter in group) for group in ("abi", "N", "l")) :]
        found.outputs = found.paths(operands[:1])
        found.inputs = found.paths(operands[1:]) if "q" in key or "r" in key else ()
    if found.outputs:
        found.kind = "archive"
