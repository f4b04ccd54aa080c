"""Removes inkdry's own prefixes from a command, so that it is launched once and recorded as the project wrote it."""

import os
import shlex

from launcher.plan.match_job import is_launcher, without_step_script
from launcher.plan.paths import optional_text
from launcher.tools.syntax.shell import script_position, simple_commands

STEP_SCRIPT = "CMakeFiles/inkdry-step.sh"  # in a build directory that `inkdry cmake` has configured


def bare(argv: tuple[str, ...]) -> tuple[str, ...]:
    while len(argv) > 1 and is_launcher(argv[0]) and not argv[1].startswith("-"):
        argv = argv[1:]
    position = script_position(argv)
    if position is None or "inkdry-" not in argv[position]:
        return argv
    return (*argv[:position], _bare_text(argv[position]), *argv[position + 1 :])


def _bare_text(text: str) -> str:
    text = without_step_script(text)
    for command in reversed(simple_commands(text)) if "inkdry-launch" in text else ():
        kept = next((at for at, word in enumerate(command.words) if not is_launcher(word)), 0)
        if kept and not command.words[kept].startswith("-"):
            text = text[: command.spans[0][0]] + text[command.spans[kept][0] :]
    return text


def with_link_script_inlined(argv: tuple[str, ...], cwd: str) -> tuple[str, ...]:
    """Replaces `cmake -E cmake_link_script` by the commands in its script, so that the linker's arguments show."""
    position = script_position(argv)
    if "cmake_link_script" not in (argv[position] if position else argv[2:3]):
        return argv
    *before, last = simple_commands(argv[position]) if position else simple_commands(shlex.join(argv))
    if last.words[1:3] != ["-E", "cmake_link_script"] or len(last.words) < 4 or len(before) > 1:
        return argv
    verbose = last.words[-1].removeprefix("--verbose=").upper() not in ("", "0", "OFF", "FALSE", "NO")
    parts = [shlex.join(command.words) for command in before]
    try:
        for line in optional_text(os.path.join(cwd, last.directory or "", last.words[3])).splitlines():
            if (words := bare(tuple(shlex.split(line)))) and words[0] != ":":
                parts += [shlex.join(("printf", r"%s\n", line))] * (verbose and len(last.words) > 4)
                parts.append(shlex.join(words))
    except ValueError:
        return argv
    text = " && ".join(parts)
    return ("/bin/sh", "-c", text) if len(parts) > len(before) and len(text) < 100_000 else argv
