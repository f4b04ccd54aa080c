"""`inkdry run`: has make and ninja start each of their jobs through the launcher."""

import os
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise

from msgspec import Struct

from launcher.live.preload import preload_value
from launcher.live.processes import is_tool
from launcher.native import launcher_path
from launcher.setup.foreground import run_in_foreground


class Outcome(Struct, frozen=True):
    status: int  # or minus a signal
    logs: tuple[str, ...] | None  # one for each build that had anything to do; None if nothing was watched


def guard_command(argv: Sequence[str]) -> Outcome:
    """A build tool is given the jobs library at once. Any other command runs under a launcher, which gives it to each
    make and ninja that the command starts, and to no other program."""
    name = os.path.basename(argv[0])
    with tempfile.TemporaryDirectory(prefix="inkdry-") as scratch:
        listing = os.path.join(scratch, "logs")
        env = os.environ | {"INKDRY_RUN": f"{os.getpid()}:{listing}"}
        if env.get("INKDRY_DIR"):
            env["INKDRY_DIR"] = os.path.abspath(env["INKDRY_DIR"])
        if is_tool(name) or (name == "cmake" and tuple(argv[1:2]) == ("--build",)):
            env["LD_PRELOAD"] = preload_value(env, scratch)
        else:
            argv = [launcher_path(), "--wrapper", *argv]
        status = run_in_foreground(argv, env)
        with suppress(FileNotFoundError), open(listing, "rb") as file:
            return Outcome(status, tuple(os.fsdecode(file.read()).split("\0")[:-1]))
    return Outcome(status, None)


def named_directory(argv: Sequence[str]) -> str:
    """The directory that a command line would build."""
    directory = "."
    for word, following in pairwise([*argv, "."]):
        if word in ("-C", "--build", "--directory"):
            directory = os.path.join(directory, following)
        elif word.startswith(("-C", "--directory=")):
            directory = os.path.join(directory, word.removeprefix("-C").removeprefix("--directory="))
    return directory
