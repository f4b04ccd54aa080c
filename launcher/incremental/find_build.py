"""Finds the build that a make or ninja is about to run, and has it searched unless its watch list still holds."""

import os
import sys
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Literal

from launcher.incremental import marks, watch_list
from launcher.incremental.settings import build_directory, known_state
from launcher.log.history.log_dir import await_coordinators, log_paths
from launcher.log.history.state_location import state_directory
from launcher.log.history.state_upkeep import claim_state
from launcher.log.roots import Roots
from launcher.plan.api import Invocation
from launcher.plan.cmake.build_dir import is_sub_make
from launcher.plan.paths import optional_content
from launcher.plan.tool_args import NINJA, of_make, parse
from launcher.tools.programs import is_tool

_STATE_LINK = "CMakeFiles/inkdry/state"


def check_before_build(pid: int, is_step: bool, unfinished: Callable[[str, Roots], Collection[str]]) -> None:
    """`unfinished` gives what failed actions have left, from the state directory."""
    if not (invocation := _invocation(pid, is_step)) or _builds_nothing(invocation):
        return
    build = build_directory(invocation.cwd)
    state = state_directory(build)
    if is_step:
        _link(state, os.path.join(build, _STATE_LINK))
    if not log_paths(known_state(build)):
        return
    try:
        claim_state(build)
    except OSError:
        return  # the coordinator says why
    await_coordinators(state)
    # Claiming it has emptied the state of an earlier tree in the same place.
    if not any(map(os.path.getsize, log_paths(state))) or watch_list.is_unchanged(state, build):
        return
    from launcher.incremental.before_build import mark_stale  # a first build does not wait for the log's reader

    if mark_stale(build, state, invocation, is_step, unfinished) and not is_step:
        sys.stdout.buffer.write(os.fsencode(os.path.join(state, marks.NAME)))


def _link(state: str, link: str) -> None:
    with suppress(OSError):
        if os.path.realpath(link) != os.path.realpath(state):
            with suppress(FileNotFoundError):
                os.unlink(link)
            os.symlink(os.path.relpath(state, os.path.dirname(link)), link)


def _invocation(pid: int, is_step: bool) -> Invocation | None:
    """A step's own make is only one of CMake's sub-makes, and there may be shells between those."""
    while pid > 1:
        argv = tuple(os.fsdecode(optional_content(f"/proc/{pid}/cmdline")).split("\0")[:-1])
        name, _, rest = os.fsdecode(optional_content(f"/proc/{pid}/stat")).partition(" (")[2].rpartition(") ")
        if not is_step or (is_tool(name) and not is_sub_make(argv)):
            executable, cwd = (os.readlink(f"/proc/{pid}/{link}") for link in ("exe", "cwd"))
            tool: Literal["make", "ninja"] = "make" if "make" in name else "ninja"
            return Invocation(tool, executable, argv, cwd, dict(os.environ), time.time(), pid)
        pid = int(rest.split()[1]) if rest else 0
    return None


def _builds_nothing(invocation: Invocation) -> bool:
    if invocation.tool == "ninja":
        return any(map(parse(invocation.argv[1:], NINJA).values, "nt"))
    return any(map(of_make(invocation.argv, invocation.env).values, "nqt"))
