"""Writes an action's commands so that they run when pasted into a shell, on the machine that built them."""

import os
import shlex
from collections.abc import Callable, Iterator
from itertools import groupby

from launcher.log.records import Command
from launcher.log.roots import Roots
from launcher.replay.inputs.secrets import with_shell_variables
from launcher.report.text import printable


def shell_word(text: str, roots: Roots) -> str:
    """One word of a log, with its real paths. A hidden value comes from the shell's own variable, which must be set."""
    return with_shell_variables(text, lambda part: _quoted(roots.expand(part)))


def shell_line(command: Command, word: Callable[[str], str]) -> Iterator[str]:
    """The pieces of a command line, to be joined by spaces. Nothing runs if its directory is not there."""
    yield from ("cd", word(command.cwd), "&&")
    for path, text in command.responses.items():  # Ninja has deleted these
        yield from ("printf %s", word(text), ">", word(path), "&&")
    if own := [f"{name}={command.env[name]}" for name in command.set_by_build if name in command.env]:
        yield from ("env", *map(word, own))
    yield from map(word, command.argv)
    for sign, file in (("<", command.stdin), (">", command.stdout)):
        yield from (sign, word(file)) if file else ()


def _quoted(text: str) -> str:
    """Quote text for a shell. Characters that a page cannot show are spelled out for printf."""
    if printable(text) == text:
        return text and shlex.quote(text)
    runs = groupby(text, lambda letter: letter == "\n" or printable(letter) == letter)
    return "".join((shlex.quote if plain else _by_printf)("".join(letters)) for plain, letters in runs)


def _by_printf(text: str) -> str:
    codes = "".join(f"\\{byte:03o}" for byte in os.fsencode(text))
    return f'''"$(printf '{codes}')"'''
