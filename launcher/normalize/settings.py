"""INKDRY_NORMALIZE."""

import functools
import re

from launcher.errors import UserError

PARTS = frozenset({"paths", "env"})


@functools.lru_cache(maxsize=16)
def parts_of(setting: str) -> frozenset[str]:
    """The parts that a value of INKDRY_NORMALIZE turns on."""
    words = frozenset(re.findall(r"[^\s,]+", setting.lower()))
    if words == {"none"}:
        return frozenset()
    if not words <= PARTS:
        raise UserError(f"INKDRY_NORMALIZE is {setting!r}: use paths,env (the default), paths, env or none")
    return words or PARTS
