"""Finds the installed native parts: `bin/inkdry-launch` and `share/inkdry/` under one prefix."""

import functools
import os
import sys

from launcher.errors import UserError


@functools.cache
def _prefix() -> str:
    parts = os.path.abspath(__file__).split("/")
    for prefix in (sys.prefix, *("/".join(parts[:length]) for length in range(len(parts) - 1, 1, -1))):
        if os.path.isdir(f"{prefix}/share/inkdry"):
            return prefix
    raise UserError("inkdry's native parts are not installed; run install.sh again")


def launcher_path() -> str:
    return f"{_prefix()}/bin/inkdry-launch"


def shared_file(name: str) -> str:
    return f"{_prefix()}/share/inkdry/{name}"
