"""The `inkdry` program: finds the command, and tells the user's errors, the system's and its own bugs apart."""

import errno
import io
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING

from launcher import __version__
from launcher.errors import BAD_INPUT, UserError
from launcher.report.text import printable

if TYPE_CHECKING:
    from launcher.cli.base import Subcommand


# Each is a module of this package. They are summed up here so that --help need not import them all.
COMMANDS = {
    "cmake": "Run cmake so that every compile, link and custom command is guarded from then on",
    "run": "Guard one run of make or ninja, with no reconfiguration",
    "show": "List the actions of a build",
    "check": "Report missing dependencies and other faults, each with its fix",
    "why": "Say who wrote a file, from what, and who read it",
    "diff": "Trace the differences between two builds to their roots",
    "replay": "Run recorded actions again, and compare what they write",
    "pack": "Put a log and the contents that replay needs into one file",
    "merge": "Join a client's log with those of its nodes",
    "node": "Set up the launcher on a worker of a distributed build",
    "report": "Write a build's findings and timeline as one page",
    "demo": "Build a racy project plainly, and then guarded",
    "doctor": "Say what works on this machine, and in a build directory",
    "completion": "Print the script that completes inkdry's commands in a shell",
}

PURPOSE = "Keeps build commands away from unfinished files, and logs what each one read and wrote."
_EXAMPLES = ("inkdry cmake -S . -B build -G Ninja", "cmake --build build", "inkdry check build")


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = _dispatch(sys.argv[1:] if arguments is None else arguments)
        sys.stdout.flush()
        return status
    except KeyboardInterrupt:
        return _die_of(signal.SIGINT)
    except BrokenPipeError:
        return _die_of(signal.SIGPIPE)
    except UserError as error:
        return _fail(str(error))
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error))
    except MemoryError:
        return _fail(os.strerror(errno.ENOMEM))
    except Exception:
        sys.excepthook(*sys.exc_info())
        print(f"inkdry: this is a bug in inkdry {__version__}; please report it with the lines above", file=sys.stderr)
        return os.EX_SOFTWARE


def command(name: str) -> "Subcommand":
    if name not in COMMANDS:
        import difflib  # a build does not wait for it

        guess = "".join(f" did you mean `{near}`?" for near in difflib.get_close_matches(name, COMMANDS, 1, 0.7))
        raise UserError(
            f"unknown {'option' if name[:1] == '-' else 'command'} `{name}`;{guess or ' see `inkdry --help`'}"
        )
    found: Subcommand = getattr(import_module(f"launcher.cli.{name}"), f"{name.title()}Command")(f"inkdry {name}")
    return found


def _dispatch(arguments: Sequence[str]) -> int:
    match arguments:
        case []:
            raise UserError("no command given; see `inkdry --help`")
        case ["--version" | "-V", *_]:
            print(f"inkdry {__version__}")
        case ["help", name, *_] if name in COMMANDS:
            command(name).help()
        case ["--help" | "-h" | "help", *_]:
            _print_help()
        case ["run", "--", program, *rest]:  # with no option to parse, a build need not wait for plumbum's import
            from launcher.setup.run import run_build

            return run_build([program, *rest])
        case ["cmake", first, *rest] if rest and first != "--":  # nor need CMake, whose arguments these all are
            from launcher.setup.cmake import run_cmake

            return run_cmake([first, *rest])
        case [name, *rest]:
            return command(name).execute(rest)
    return 0


def _print_help() -> None:
    from launcher.cli.base import print_list

    print("usage: inkdry COMMAND [ARGUMENT]...\n")
    print(PURPOSE)
    print_list("commands", COMMANDS)
    print_list(
        "options", {"-h, --help": "Show this help, or after a command its own", "-V, --version": "Show the version"}
    )
    print_list("example", dict.fromkeys(_EXAMPLES, ""))


def _fail(message: str) -> int:
    try:
        sys.stdout.flush()
    except OSError:  # Python would try again at exit, and complain
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    print(f"inkdry: {printable(message)}", file=sys.stderr)
    return BAD_INPUT


def _die_of(number: signal.Signals) -> int:
    """End as a program without a handler would, so that a shell's loop or pipeline can tell."""
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    return 128 + number
