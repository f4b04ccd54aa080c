"""Reads INKDRY_NORMALIZE, which says what may be changed in a command and its environment."""

import functools
import re
from enum import Flag, auto

from launcher.errors import UserError

VARIABLE = "INKDRY_NORMALIZE"
REPRODUCIBLE = "paths,env"  # what `--reproducible` stands for


class Changes(Flag):
    """The kinds of normalization. The first two only pick one of the results that a plain build could give."""

    IDS = auto()  # the ids that compilers make from paths, or at random
    ACCIDENTS = auto()  # archive stamps, unset hash seeds, and TableGen's address randomization
    PREFIX_MAPS = auto()
    ENVIRONMENT = auto()  # the date, zone, locale and hash seeds, and every generator's address randomization


_WORDS = {
    "default": Changes.IDS | Changes.ACCIDENTS,
    "paths": Changes.IDS | Changes.PREFIX_MAPS,
    "env": Changes.ACCIDENTS | Changes.ENVIRONMENT,
}


@functools.lru_cache(maxsize=16)
def parts_of(setting: str) -> Changes:
    """The changes that a value of INKDRY_NORMALIZE allows."""
    words = set(re.findall(r"[^\s,]+", setting.lower())) or {"default"}
    if words == {"none"}:
        return Changes(0)
    if not words <= _WORDS.keys():
        raise UserError(f"{VARIABLE} is {setting!r}: use default, paths,env (reproducible), paths, env or none")
    return functools.reduce(Changes.__or__, map(_WORDS.__getitem__, words))
