"""Reads and checks the environment variables that steer the guard."""

from collections.abc import Mapping
from typing import Literal, cast, get_args

from launcher.errors import UserError
from launcher.normalize.settings import parts_of

Mode = Literal["wait", "refuse", "report"]
_MODES = get_args(Mode)


def mode_of(env: Mapping[str, str]) -> Mode:
    mode = env.get("INKDRY_GUARD") or "wait"
    if mode not in _MODES:
        raise UserError(f"INKDRY_GUARD is {mode!r}: use wait (the default), refuse or report")
    return cast(Mode, mode)


def is_disabled(env: Mapping[str, str]) -> bool:
    value = env.get("INKDRY_DISABLE") or "0"
    if value not in ("0", "1"):
        raise UserError(f"INKDRY_DISABLE is {value!r}: use 0 or 1")
    return value == "1"


def check_settings(env: Mapping[str, str]) -> None:
    """Raises UserError for a bad setting, before every job would complain of it."""
    if not is_disabled(env):
        mode_of(env)
        parts_of(env.get("INKDRY_NORMALIZE", ""))
