"""Counts, styles and warnings for text that is printed to a terminal."""

import errno
import os
import sys
from functools import cache
from typing import TYPE_CHECKING

from launcher.log.printable import printable as printable

if TYPE_CHECKING:
    from rich.console import Console

_UNLIMITED_WIDTH = 100_000


def counted(number: int, noun: str) -> str:
    """`1 action`, `2,000 actions`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def styled(text: str, style: str | None) -> str:
    """Text in one of rich's styles, if standard output shows them. For output too long to go through `console`."""
    if style is None or _styling_console().color_system is None:
        return text
    return _styling_console().get_style(style).render(text)


@cache
def _styling_console() -> "Console":
    return console()


def warn(message: str) -> None:
    print(f"inkdry: warning: {printable(message)}", file=sys.stderr)


def console(stderr: bool = False) -> "Console":
    """A console that takes strings literally: style them with `rich.text.Text`. Only a terminal limits its width."""
    from rich.console import Console  # JSON and --help do without its 40 ms

    class PipeAwareConsole(Console):
        def on_broken_pipe(self) -> None:
            raise BrokenPipeError(errno.EPIPE, os.strerror(errno.EPIPE))  # rich would exit with the status of a finding

    stream = sys.stderr if stderr else sys.stdout
    return PipeAwareConsole(
        stderr=stderr,
        markup=False,
        emoji=False,
        highlight=False,
        soft_wrap=True,
        width=None if stream.isatty() else _UNLIMITED_WIDTH,
        color_system=None if os.environ.get("NO_COLOR") else "auto",
    )
