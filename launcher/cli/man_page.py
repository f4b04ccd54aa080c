"""Makes the man page from the commands' own help: `python -m launcher.cli.man_page > launcher/cli/inkdry.1`."""

import inspect
from collections.abc import Iterator

from launcher import __version__
from launcher.cli.base import synopsis
from launcher.cli.main import COMMANDS, PURPOSE, command

_STATUSES = {
    "0": "Nothing was found. `inkdry cmake` and `inkdry run` otherwise end as their command did.",
    "1": "There are findings or differences.",
    "2": "Bad usage, unreadable input, or a system error.",
    "3": "Nothing was found, but some of the build could not be checked.",
    "70": "A bug in inkdry.",
    "75": "inkdry refused a build command, or the build left a stale output.",
}


def man_page() -> str:
    return "".join(f"{line}\n" for line in _lines())


def _lines() -> Iterator[str]:
    yield f'.TH INKDRY 1 "" "inkdry {__version__}"'
    yield from (".SH NAME", "inkdry \\- a launcher for build commands", ".SH SYNOPSIS", "inkdry COMMAND [ARGUMENT]...")
    yield from (".SH DESCRIPTION", _text(PURPOSE), ".SH COMMANDS")
    for subcommand in map(command, COMMANDS):
        yield f'.SS "{_text(subcommand.usage())}"'
        yield "\n.PP\n".join(map(_text, (inspect.getdoc(subcommand) or "").split("\n\n")))
        for switch in subcommand.switches()[:-1]:  # the last is --help
            yield from (".TP", f'.B "{_text(synopsis(switch))}"', _text(switch.help or ""))
        yield from (".PP", ".nf", *map(_text, subcommand.EXAMPLES), ".fi")
    yield '.SH "EXIT STATUS"'
    for status, meaning in _STATUSES.items():
        yield from (".TP", f".B {status}", _text(meaning))


def _text(text: str) -> str:
    escaped = text.translate(str.maketrans({"\\": r"\e", "-": r"\-", '"': r"\(dq", "'": r"\(aq", "`": r"\(ga"}))
    return "\n".join(rf"\&{line}" if line.startswith(".") else line for line in escaped.split("\n"))


if __name__ == "__main__":
    print(man_page(), end="")
