"""Makes rules dirty for the build tool. Here is what both tools share: the folder of marks, and its list of outputs."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from launcher.log.history.state_location import private
from launcher.plan.paths import optional_content

NAME = "remake"

_LIST = "outputs"


def forced_outputs(state: str) -> frozenset[str]:
    """The first output of each rule that a build tool which is still running was told to remake.

    Those whose jobs have started are left out, since a later sub-make sees their real times.
    """
    with suppress(OSError, ValueError), open(os.path.join(state, NAME, _LIST), "rb") as file:
        pid, *outputs, _ = os.fsdecode(file.read()).split("\0")
        if os.path.exists(f"/proc/{pid}"):
            return frozenset(outputs) - _started(state)
    return frozenset()


def _started(state: str) -> set[str]:
    """A rule that runs a sub-make for its output has a mark of its own, so all the marks of a file count."""
    started, waiting = set[str](), set[str]()
    for mark in Path(state, NAME).glob("*/*-*"):
        (started if mark.name.endswith("-started") else waiting).add(os.fsdecode(optional_content(str(mark))))
    return started - waiting


def note_forced(state: str, tool: int, outputs: Iterable[str]) -> None:
    append(os.path.join(state, NAME, _LIST), "".join(f"{entry}\0" for entry in (tool, *outputs)))


def append(path: str, text: str) -> None:
    os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
    with open(path, "ab", opener=private) as file:
        file.write(os.fsencode(text))
