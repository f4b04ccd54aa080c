"""Tells when and where to ask an archiver to leave out its members' times and owners."""

from collections.abc import Sequence

from launcher.tools.description import Description
from launcher.tools.options import archivers


def wants_deterministic(tool: Description) -> bool:
    """Return whether an archiver may be told to leave out times and owners.

    `U`, `u` and ranlib's `t` ask for real times. So does `rv`: Make's rule for `lib.a(member.o)` reads them back.
    """
    key, _ = archivers.key_and_operands(tool.argv)
    return key != "rv" and not any(letter in key for letter in "DUut")


def key_position(argv: Sequence[str], tool: Description) -> int | None:
    """Return the index of the word that takes the `D` modifier, unless it is in a response file or split up."""
    key, _ = archivers.key_and_operands(tool.argv)
    return next((index for index in range(tool.position + 1, len(argv)) if argv[index].removeprefix("-") == key), None)
