"""Follows the `if`, loop and function blocks of a CMake file, to find where added lines will be read."""

import re
from collections.abc import Iterator

_MARK = re.compile(
    r"^[ \t]*((?:end)?(?:if|foreach|while|block|function|macro)|else(?:if)?|return)[ \t]*\(",
    re.MULTILINE | re.IGNORECASE,
)


def is_conditional(text: str, line: int) -> bool:
    """Whether a line stands inside an `if`."""
    commands = [command for number, command in _marks(text) if number < line]
    return commands.count("if") > commands.count("endif")


def early_return(text: str, line: int) -> int:
    """The first line of the statement that can end the file's reading after a given line. 0 if there is none."""
    opened: list[tuple[int, bool]] = []  # where each block begins, and whether it can be run after that line
    for number, command in _marks(text):
        if command == "return":
            if number > line and all(follows for _, follows in opened):
                return next((start for start, _ in opened if start > line), number)
        elif command.startswith("end"):
            del opened[-1:]
        elif not command.startswith("else"):
            opened.append((number, command not in ("function", "macro")))
        elif opened and opened[-1][0] < line < number:
            opened[-1] = opened[-1][0], False
    return 0


def _marks(text: str) -> Iterator[tuple[int, str]]:
    number, counted = 1, 0
    for found in _MARK.finditer(text):
        number, counted = number + text.count("\n", counted, found.start()), found.start()
        yield number, found[1].lower()
