"""Computes keys that match a running job to its rule's command, however a shell has quoted it.

Make runs simple lines with no shell, and a shell may exec its last command, so often only words are left. Parsing
every command of a large plan as shell text would take many seconds; dropping quotes and blanks gives the same key.
"""

import os
import re
from collections.abc import Iterator, Sequence

from launcher.plan.rule import PlanRule
from launcher.tools.syntax.shell import simple_commands

_STEP = re.compile(r"""(?<!\S)\. (?:'[^']*/inkdry-step\.sh'|"[^"]*/inkdry-step\.sh"|\S*/inkdry-step\.sh) && """)


def is_launcher(word: str) -> bool:
    return word.rpartition("/")[2] == "inkdry-launch"


def without_step_script(text: str) -> str:
    return _STEP.sub("", text) if "inkdry-step.sh" in text else text


def wrapped_lines(rule: PlanRule) -> int:
    """How many launchers a rule's commands start."""
    return sum(map(launchers_in, rule.commands))


def launchers_in(line: str) -> int:
    if "inkdry-step.sh" in line:
        return 1
    if (mentions := line.count("inkdry-launch")) < 2:
        return mentions
    return sum(any("inkdry-launch" in word for word in command.words) for command in simple_commands(line))


_CMAKE_SETTING = re.compile(r"--(?:switch|verbose|color)=\S*")
_ASSIGNMENTS = re.compile(r"""\s*(?>(?:exec\s+|\w+=(?>(?:"[^"]*"|'[^']*'|\S)*)\s+)*)""")
_REDIRECT = re.compile(r"""(?:\s\d)?[<>]++&?\s*+(?>(?:"[^"]*"|'[^']*'|\\.|\S)+)""")


def whole(text: str) -> str:
    """The key of a command line."""
    text = without_step_script(text)
    if " -E cmake_" in text:
        text = _CMAKE_SETTING.sub("", text)
    return os.fsdecode(os.fsencode(text).translate(None, b"\"'\\ \t\n"))


def tail(text: str) -> str:
    """The key of what is left once a shell has exec'd the last command, and the launcher what follows it."""
    last = text.rpartition("&&")[2].rpartition(";")[2].rpartition("inkdry-launch")[2].lstrip("\"'")
    if assignments := _ASSIGNMENTS.match(last):
        last = last[assignments.end() :]
    return whole(_REDIRECT.sub("", last) if ">" in last or "<" in last else last)


def keys_of_line(text: str) -> set[str]:
    return {whole(text), tail(text)} - {"", ":"}


def keys_of_job(argv: Sequence[str]) -> Iterator[str]:
    """Yields the keys of a job, the most specific first."""
    texts = dict.fromkeys((text_of(argv), " ".join(argv)))
    yield from map(whole, texts)
    yield from map(tail, texts)


def text_of(argv: Sequence[str]) -> str:
    """The line that a job was started from, but for quoting."""
    return argv[2] if len(argv) == 3 and argv[1] == "-c" and argv[0].endswith("sh") else " ".join(argv)
