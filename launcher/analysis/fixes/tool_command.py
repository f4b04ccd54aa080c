"""Works out how a build's tool was run, so that it can be run again for other goals."""

import posixpath
from collections.abc import Sequence

from launcher.analysis.races.order import PlanInstance, RuleOrder
from launcher.plan.tool_args import MAKE, NINJA, parse
from launcher.tools.syntax.shell import script_of, simple_commands

_NAMES = {"make": ("make", "gmake"), "ninja": ("ninja", "ninja-build", "samu")}
# Those that choose the rules, and not how or whether they are run.
_KEPT_OPTIONS = {"make": "fIerR", "ninja": "f", "cmake-ninja": "f"}


def tool_command(order: RuleOrder, build: PlanInstance) -> list[str]:
    """The program, with the options that choose its files and variables. The words are normalized."""
    tool = "ninja" if build.is_ninja else "make"
    own = _invocation(order, build, tool)
    arguments = parse(own[1:], NINJA if tool == "ninja" else MAKE)
    kept = [one for one in arguments.options if one[0] in _KEPT_OPTIONS.get(build.plan.system, "")]
    options = [word for letter, value in kept for word in (f"-{letter}", value) if word]
    variables = arguments.variables
    if tool == "make" and build.parent is not None:  # a sub-make inherits those of the make above it
        above = tool_command(order, order.build_of[build.parent]) if build.parent not in build.nodes else []
        variables = [*parse(above[1:], MAKE).variables, *variables]
    return [own[0], *options, *variables]


def withheld(word: str) -> str | None:
    """The name of the variable that a word sets, if the log has left out its value."""
    name, _, value = word.partition("=")
    return name.rstrip(":+?! ") if value == "..." or "${secret." in value else None


def _invocation(order: RuleOrder, build: PlanInstance, tool: str) -> Sequence[str]:
    """The tool's own command line, if the log has exactly one that it could be."""
    commands: list[Sequence[str]] = [order.header.build_argv]
    if build.parent is not None:
        commands = []
        for command in order.actions[build.parent].commands:
            script = script_of(command.argv)
            commands += [one.words for one in simple_commands(script) if one.literal] if script else [command.argv]
    found = [argv for argv in commands if argv and posixpath.basename(argv[0]) in _NAMES[tool]]
    return found[0] if len(found) == 1 else [tool]
