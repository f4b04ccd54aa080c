"""Archives without their members' times and owners, also where that is not the archiver's default."""

from collections.abc import Sequence

from launcher.tools.description import Description
from launcher.tools.options import archivers


def wants_deterministic(tool: Description) -> bool:
    """`U`, `u` and ranlib's `t` ask for real times. So does `rv`: Make's rule for `lib.a(member.o)` reads them back."""
    key, _ = archivers.key_and_operands(tool.argv)
    return key != "rv" and not any(letter in key for letter in "DUut")


def key_position(argv: Sequence[str], tool: Description) -> int | None:
    """The word that takes the modifier. There is none if the key is in a response file, or in several words."""
    key, _ = archivers.key_and_operands(tool.argv)
    return next((index for index in range(tool.position + 1, len(argv)) if argv[index].removeprefix("-") == key), None)
