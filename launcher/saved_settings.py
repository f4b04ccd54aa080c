"""Reads INKDRY_ variables, with those that a directory remembers from `inkdry cmake` (see shims/cmake/wrap.cmake)."""

import os
from collections.abc import Mapping
from contextlib import suppress

FILE = "CMakeFiles/inkdry-settings"


def with_saved_settings(build: str, env: Mapping[str, str]) -> dict[str, str]:
    """The environment, and for each variable that it does not set, the directory's value."""
    saved = {}
    with suppress(OSError), open(os.path.join(build, FILE), "rb") as file:
        for line in file.read().splitlines():
            name, _, saved[name] = os.fsdecode(line).partition("=")
    return saved | dict(env)


def globs_in(env: Mapping[str, str], name: str) -> list[str]:
    return [glob for entry in env.get(name, "").replace(",", ":").split(":") if (glob := entry.strip())]
