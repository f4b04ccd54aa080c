"""Parses the command lines of Ninja and GNU Make."""

import re
from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct

from launcher.plan.paths import unescape


class Syntax(Struct, frozen=True):
    with_value: str  # the letters of the options that take a value
    with_number: str = ""  # those whose value is optional, and may be the next word if that is a number
    with_suffix: str = ""  # those whose value is optional, and always attached
    long: dict[str, str] = {}  # the letter of each long option that matters, or that takes a value


NINJA = Syntax("CdfjkltwS", long={"status": "S"})
MAKE = Syntax(
    "CEfIoW",
    with_number="jl",
    with_suffix="O",
    long={
        "always-make": "B",
        "assume-new": "W",
        "assume-old": "o",
        "directory": "C",
        "dry-run": "n",
        "environment-overrides": "e",
        "eval": "E",
        "file": "f",
        "ignore-errors": "i",
        "include-dir": "I",
        "jobs": "j",
        "just-print": "n",
        "load-average": "l",
        "makefile": "f",
        "max-load": "l",
        "new-file": "W",
        "no-builtin-rules": "r",
        "no-builtin-variables": "R",
        "old-file": "o",
        "question": "q",
        "quiet": "s",
        "recon": "n",
        "silent": "s",
        "touch": "t",
        "what-if": "W",
    },
)


class ToolArguments(Struct, frozen=True):
    options: list[tuple[str, str]]  # letter and value
    goals: list[str]
    variables: list[str]  # make's NAME=value

    def values(self, letter: str) -> list[str]:
        return [value for option, value in self.options if option == letter]


def parse(words: Sequence[str], syntax: Syntax) -> ToolArguments:
    """Read the words after the program's name. Options that are not known here take no value."""
    options: list[tuple[str, str]] = []
    operands: list[str] = []
    remaining = iter(words)
    for word in remaining:
        if word == "--":
            operands += filter(None, remaining)
        elif word.startswith("--"):
            options += _long_option(word[2:], remaining, syntax)
        elif word.startswith("-"):
            options += _short_options(word[1:], remaining, syntax)
        elif options and options[-1][0] in syntax.with_number and not options[-1][1] and _is_number(word):
            options[-1] = options[-1][0], word
        elif word:
            operands.append(word)
    variables = [word for word in operands if syntax is MAKE and "=" in word]
    return ToolArguments(options, [word for word in operands if word not in variables], variables)


def of_make(argv: Sequence[str], env: Mapping[str, str]) -> ToolArguments:
    """Make's command line, with the options and variables that it inherits."""
    options: list[tuple[str, str]] = []
    variables: list[str] = []
    for name in ("GNUMAKEFLAGS", "MAKEFLAGS"):
        text = env.get(name, "").replace("$$", "$")
        words = [unescape(word) for word in re.findall(r"(?s)(?:[^\s\\]|\\.)+", text)]
        if words and not words[0].startswith("-") and "=" not in words[0]:
            words[0] = f"-{words[0]}"
        inherited = parse(words, MAKE)
        options += [option for option in inherited.options if option[0] not in "CfoW"]
        variables += inherited.variables
    own = parse(argv[1:], MAKE)
    return ToolArguments(
        options + own.options, [goal.removeprefix("./") for goal in own.goals], variables + own.variables
    )


def job_count(value: str) -> int | None:
    """What `-j` allows. None for no limit."""
    return int(value) or None if re.fullmatch(r"[0-9]{1,9}", value) else None


def _long_option(text: str, remaining: Iterator[str], syntax: Syntax) -> Iterator[tuple[str, str]]:
    name, equals, value = text.partition("=")
    letters = {letter for full, letter in syntax.long.items() if full.startswith(name)}
    if letter := syntax.long.get(name) or (letters.pop() if len(letters) == 1 else None):
        yield letter, next(remaining, "") if letter in syntax.with_value and not equals else value


def _short_options(letters: str, remaining: Iterator[str], syntax: Syntax) -> Iterator[tuple[str, str]]:
    for position, letter in enumerate(letters, 1):
        if letter in syntax.with_value + syntax.with_number + syntax.with_suffix:
            yield letter, letters[position:] or (next(remaining, "") if letter in syntax.with_value else "")
            return
        yield letter, ""


def _is_number(word: str) -> bool:
    return word.replace(".", "", 1).isdigit()
