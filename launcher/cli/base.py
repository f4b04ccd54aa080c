"""The base of every command.

plumbum declares and parses the switches. Running a command is done here, because plumbum prints usage errors to stdout
with the whole help, takes switches from among another program's arguments, and turns a closed pipe into status 1.
"""

import inspect
import textwrap
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, TypeVar

from plumbum import cli
from plumbum.cli.application import ShowHelp
from plumbum.cli.switches import PositionalArgumentsError, SwitchError, SwitchInfo

from launcher.errors import UserError

HELP_SWITCHES = ("-h", "--help")
REPRODUCIBLE_HELP = "Make outputs independent of the directory, date, time zone and locale"
NO_CONFIRM_HELP = "Replay no action to settle whether a lookup or a listing is a race"
_HELP_WIDTH = 100

Value = TypeVar("Value")


class Subcommand(cli.Application):
    """The docstring is the help: a one-line summary, then any details. `main` returns the exit status or None."""

    EXAMPLES: ClassVar[Sequence[str]] = ()  # whole command lines
    PASS_THROUGH: ClassVar[bool] = False  # `main` gets the arguments as they are, but for a leading `--` or lone --help
    USAGE: str | None = None  # what follows the command's name; by default it is taken from the parameters of `main`

    _unbound_switches = ("help-all", "v", "version", "completions")

    def execute(self, arguments: Sequence[str]) -> int:
        try:
            values = self.parse(arguments)
        except ShowHelp:
            self.help()
            return 0
        except PositionalArgumentsError as error:
            raise UserError(f"usage: {self.usage()}") from error
        except SwitchError as error:
            reason = str(error).replace("Switch", "option").replace("switch", "option")
            raise UserError(f"{reason[0].lower()}{reason[1:]}; see `{self.executable} --help`") from error
        return int(self.main(*values) or 0)

    def parse(self, arguments: Sequence[str]) -> list[str]:
        """Set the switches, and return the other arguments."""
        if self.PASS_THROUGH and not (len(arguments) == 1 and arguments[0] in HELP_SWITCHES):
            arguments = arguments if "--" in arguments[:1] else ["--", *arguments]
        switches, values = self._validate_args(*self._parse_args(list(arguments)))
        for function, parameters in switches:
            function(self, *parameters)
        return values

    @staticmethod
    def _handle_argument(val: str, argtype: Callable[[str], Value] | None, name: str) -> Value:
        try:
            return cli.Application._handle_argument(val, argtype, name)
        except SwitchError as error:
            expected = f": choose from {', '.join(choices(argtype))}" if choices(argtype) else ""
            raise SwitchError(f"`{val}` is no value for {spelled(name)}{expected}") from error

    @cli.switch(HELP_SWITCHES, overridable=True, help="Show this help")
    def help(self) -> None:
        print(f"usage: {self.usage()}\n\n{inspect.getdoc(self)}")
        print_list("options", {synopsis(switch): switch.help or "" for switch in self.switches()})
        print_list("examples", dict.fromkeys(self.EXAMPLES, ""))

    def switches(self) -> list[SwitchInfo]:
        return sorted(self._switches_by_func.values(), key=lambda switch: "help" in switch.names)

    def usage(self) -> str:
        if self.USAGE:
            return f"{self.executable} {self.USAGE}"
        parameters = inspect.signature(self.main).parameters.values()
        words = [_placeholder(parameter) for parameter in parameters]
        words += [synopsis(switch, names=1) for switch in self.switches() if switch.mandatory]
        if any(not switch.mandatory and "help" not in switch.names for switch in self.switches()):
            words.append("[OPTION]...")
        return " ".join([self.executable, *words])


def format_switch(*others: str) -> cli.SwitchAttr[str]:
    """`--format`, with `text` as its default."""
    return cli.SwitchAttr("--format", one_of("text", "json", *others), default="text", help="How to print the result")


def one_of(*values: str) -> Callable[[str], Any]:
    """The type of a switch that takes one of a few words, which help and completion then list."""
    return cli.Set(*values)


def only_switch() -> Any:
    """`--only`, which may be repeated."""
    text = "Only actions with such an id, target, kind, output or -option"
    return cli.SwitchAttr("--only", list=True, argname="GLOB", help=text)


def choices(argtype: Any) -> list[str]:
    """The values that a switch of this type takes, if they are few."""
    return [value for value in argtype.values if isinstance(value, str)] if isinstance(argtype, cli.Set) else []


def spelled(name: str) -> str:
    return f"-{name}" if len(name) == 1 else f"--{name}"


def print_list(title: str, entries: dict[str, str]) -> None:
    if entries:
        print(f"\n{title}:")
    width = max((len(name) for name in entries if len(name) < _HELP_WIDTH // 3), default=0) + 4
    for name, text in entries.items():
        lines = textwrap.wrap(text, _HELP_WIDTH - width)
        beside = lines.pop(0) if lines and len(name) + 4 <= width else ""
        print(f"  {name:{width - 2}}{beside}".rstrip(), *(" " * width + line for line in lines), sep="\n")


def synopsis(switch: SwitchInfo, names: int | None = None) -> str:
    value = ("|".join(choices(switch.argtype)) or switch.argname.upper()) if switch.argtype else ""
    return f"{', '.join(map(spelled, sorted(switch.names, key=len)[:names]))} {value}".rstrip()


def _placeholder(parameter: inspect.Parameter) -> str:
    name = parameter.name.upper()
    if parameter.kind is parameter.VAR_POSITIONAL:
        return f"{name}..."
    return name if parameter.default is parameter.empty else f"[{name}]"
