"""`inkdry run`: runs a build so that make and ninja start each of their jobs through the launcher."""

import gc
import os
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from launcher.errors import REFUSED, UserError
from launcher.incremental.main import left_stale
from launcher.incremental.settings import hint
from launcher.live.actions.preload import preload_value
from launcher.live.settings import check_settings, is_disabled
from launcher.log.history.state_location import STATE_NAME, chosen_directory, state_directory
from launcher.native import launcher_path
from launcher.normalize.settings import REPRODUCIBLE, VARIABLE
from launcher.report.closing import closing, prepare
from launcher.report.text import warn
from launcher.saved_settings import with_saved_settings
from launcher.setup.foreground import end_like, is_missing, run_in_foreground
from launcher.tools.programs import is_tool


class GuardedRun(NamedTuple):
    status: int  # or minus a signal
    logs: tuple[str, ...] | None  # one for each build that had anything to do; None if nothing was watched
    directories: tuple[str, ...]  # where a make or ninja ran, in order
    started_jobs: bool


def run_build(
    command: Sequence[str], *, gate: bool = False, allow_incomplete: bool = False, reproducible: bool = False
) -> int:
    """With `gate`, a build that passes gets the status that `inkdry check` would give."""
    if reproducible:
        os.environ[VARIABLE] = REPRODUCIBLE
    check_settings(os.environ)
    if status := is_missing(command[0]):
        return status
    if is_disabled(os.environ):
        return end_like(run_in_foreground(command, os.environ))
    gc.disable()  # a large log is many objects and no garbage
    _move_old_state(named_directory(command))
    start = time.time()
    ran = guard_command(command)
    if not ran.status and sum(map(left_stale, ran.logs or ())):
        ran = ran._replace(status=REFUSED)
    built = ran.directories[:1] or [named_directory(command)]
    if ran.started_jobs and ran.logs == () and (reason := _unwatched_work(built[0], start)):
        warn(f"jobs ran and none was watched: {reason}")
        ran = ran._replace(logs=None)
    line, status = closing(ran.logs, ran.status, gate=gate, allow_incomplete=allow_incomplete, directories=built)
    print(line, file=sys.stderr, flush=True)
    return end_like(status)


def guard_command(argv: Sequence[str]) -> GuardedRun:
    """A build tool is given the jobs library at once. Any other command runs under a launcher, which gives it to each
    make and ninja that the command starts, and to no other program."""
    name = os.path.basename(argv[0])
    with tempfile.TemporaryDirectory(prefix="inkdry-") as scratch:
        listing = os.path.join(scratch, "logs")
        env = os.environ | hint(named_directory(argv)) | {"INKDRY_RUN": f"{os.getpid()}:{listing}"}
        if env.get("INKDRY_DIR"):
            env["INKDRY_DIR"] = os.path.abspath(env["INKDRY_DIR"])
        if is_tool(name) or (name == "cmake" and tuple(argv[1:2]) == ("--build",)):
            env["LD_PRELOAD"] = preload_value(env, scratch)
        else:
            argv = [launcher_path(), "--wrapper", *argv]
        status = run_in_foreground(argv, env, meanwhile=lambda: _prepare_if_busy(f"{listing}.tools"))
        logs, tools = _entries(listing), _entries(f"{listing}.tools") or ()
    directories = tuple(entry[1:] for entry in tools if entry.startswith("D"))
    return GuardedRun(status, logs, directories, any(entry.startswith("J") for entry in tools))


def _move_old_state(build: str) -> None:
    """Take `.inkdry` out of a source tree before the build can see it."""
    if (
        os.path.isdir(old := os.path.join(build, STATE_NAME))
        and not chosen_directory(build)
        and state_directory(build) != old
    ):
        from launcher.log.history.state_upkeep import claim_state  # other builds do not wait for its imports

        with suppress(OSError):
            claim_state(build)


def _unwatched_work(directory: str, start: float) -> str | None:
    """Return a sign that a build which recorded nothing did real work, and not only CMake's bookkeeping."""
    from launcher.plan.load import configured_rules  # a no-op build under Ninja does not wait for this import

    if with_saved_settings(directory, os.environ).get("INKDRY_EXEMPT"):
        return None
    try:
        rules = list(configured_rules(directory))
    except UserError:
        return None
    if not rules:
        return f"no rule that builds anything was found in {directory}"
    for path in (path for rule in rules for path in rule.outputs):
        if os.path.isfile(path) and start < os.path.getmtime(path) <= time.time():
            return f"{path} was written unguarded"
    return None


def _prepare_if_busy(tools: str) -> bool:
    """Once a job has started, import what the closing line will need. Returns whether that is done."""
    if is_busy := any(entry.startswith("J") for entry in _entries(tools) or ()):
        prepare()
    return is_busy


def _entries(path: str) -> tuple[str, ...] | None:
    with suppress(FileNotFoundError), open(path, "rb") as file:
        return tuple(os.fsdecode(file.read()).split("\0")[:-1])
    return None


def named_directory(argv: Sequence[str]) -> str:
    """The directory that a command line would build."""
    directory = "."
    for word, following in pairwise([*argv, "."]):
        if word in ("-C", "--build", "--directory"):
            directory = os.path.join(directory, following)
        elif word.startswith(("-C", "--directory=")):
            directory = os.path.join(directory, word.removeprefix("-C").removeprefix("--directory="))
    return directory
