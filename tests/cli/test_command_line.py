"""What every command shares: help, usage errors, exit statuses and the passing of arguments."""

import errno
import os

import pytest

from launcher import __version__
from launcher.cli.base import Subcommand
from launcher.cli.main import COMMANDS, main
from launcher.errors import UserError
from launcher.report.text import printable


def test_the_help_names_every_command(capsys):
    assert main(["--help"]) == 0
    listed = [line.split()[0] for line in capsys.readouterr().out.splitlines() if line.startswith("  ")]
    assert listed[: len(COMMANDS)] == list(COMMANDS)


def test_the_version(capsys):
    assert main(["--version"]) == 0
    assert capsys.readouterr().out == f"inkdry {__version__}\n"


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_help_with_an_example(name, capsys):
    assert main([name, "--help"]) == 0
    text, errors = capsys.readouterr()
    assert text.startswith(f"usage: inkdry {name}") and not errors
    assert f"inkdry {name}" in text.partition("\nexamples:\n")[2]
    assert "SwitchAttr" not in text and "Flag object" not in text, "a switch lacks its help"


class Echo(Subcommand):
    """Keeps its arguments."""

    PASS_THROUGH = True

    def main(self, *arguments: str) -> int:
        self.given = list(arguments)
        return 7


@pytest.mark.parametrize(
    ("arguments", "given"),
    [
        (["-S", ".", "--help", "-h", "--version", "", "-", "=", "\udcff"], None),
        (["--build", "b", "--", "-j4"], None),
        (["--", "make", "--", "-h"], ["make", "--", "-h"]),
        (["--", "--help"], ["--help"]),
        ([], None),
    ],
)
def test_arguments_pass_through_untouched(arguments, given):
    echo = Echo("inkdry echo")
    assert echo.execute(arguments) == 7
    assert echo.given == (arguments if given is None else given)


@pytest.mark.parametrize(
    ("error", "status", "last_line"),
    [
        (UserError("no\nsuch \x1b[2J"), 2, "inkdry: no\\nsuch \\x1b[2J"),
        (OSError(errno.ENOSPC, "No space left on device", "out"), 2, "inkdry: out: No space left on device"),
        (MemoryError(), 2, "inkdry: Cannot allocate memory"),
        (KeyError("bug"), 70, f"inkdry: this is a bug in inkdry {__version__}; please report it with the lines above"),
    ],
)
def test_only_a_bug_gives_a_traceback(error, status, last_line, monkeypatch, capsys):
    def fail(path):
        raise error

    monkeypatch.setattr("launcher.cli.show.load", fail)
    assert main(["show", "build"]) == status
    lines = capsys.readouterr().err.splitlines()
    assert lines[-1] == last_line
    assert (len(lines) > 1) == (status == os.EX_SOFTWARE)


def test_only_what_a_terminal_would_obey_is_spelled_out():
    assert printable(os.fsdecode(b"\x1b[1m\r\n\xff \xc2\x9b \xe2\x80\xae")) == r"\x1b[1m\r\n\xff \u009b \u202e"
    assert printable("[bold]é 日本 'a' \\ <b>") == "[bold]é 日本 'a' \\ <b>"
