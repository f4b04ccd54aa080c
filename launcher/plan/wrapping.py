"""How inkdry's own prefixes show in a rule's commands."""

import re

from launcher.plan.api import Step
from launcher.tools.syntax.shell import simple_commands

_STEP = re.compile(r"""(?<!\S)\. (?:'[^']*/inkdry-step\.sh'|"[^"]*/inkdry-step\.sh"|\S*/inkdry-step\.sh) && """)


def is_launcher(word: str) -> bool:
    return word.rpartition("/")[2] == "inkdry-launch"


def without_step_script(text: str) -> str:
    return _STEP.sub("", text) if "inkdry-step.sh" in text else text


def wrapped_lines(step: Step) -> int:
    """How many launchers a rule's commands start."""
    return sum(map(launchers_in, step.commands))


def launchers_in(line: str) -> int:
    if "inkdry-step.sh" in line:
        return 1
    if (mentions := line.count("inkdry-launch")) < 2:
        return mentions
    return sum(any("inkdry-launch" in word for word in command.words) for command in simple_commands(line))
