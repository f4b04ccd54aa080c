"""Makes rules dirty for the build tool. Here is what both tools share: the folder of marks, and its list of outputs."""

import os
from collections.abc import Iterable
from contextlib import suppress

from launcher.log.history.state_location import private

NAME = "remake"

_LIST = "outputs"


def forced_outputs(state: str) -> frozenset[str]:
    """The absolute paths of the outputs that a build tool which is still running was told to remake."""
    with suppress(OSError, ValueError), open(os.path.join(state, NAME, _LIST), "rb") as file:
        pid, *outputs, _ = os.fsdecode(file.read()).split("\0")
        return frozenset(outputs if os.path.exists(f"/proc/{pid}") else ())
    return frozenset()


def note_forced(state: str, tool: int, outputs: Iterable[str]) -> None:
    append(os.path.join(state, NAME, _LIST), "".join(f"{entry}\0" for entry in (tool, *outputs)))


def append(path: str, text: str) -> None:
    os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
    with open(path, "ab", opener=private) as file:
        file.write(os.fsencode(text))
