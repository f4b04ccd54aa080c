"""Chooses the variables to set, so that a command's result does not depend on who runs it."""

import functools
import locale
import os
from collections.abc import Container, Mapping

EPOCH = "315532800"  # 1980-01-01, the first moment that a zip file can hold

_SEEDS = (("PERL_HASH_SEED", "PERL_PERTURB_KEYS"), ("PYTHONHASHSEED",))
_PINNED = "INKDRY_PINNED"  # tells the jobs of a nested build that their variables have been pinned before
_CATEGORIES = (
    *("LC_ADDRESS", "LC_COLLATE", "LC_CTYPE", "LC_IDENTIFICATION", "LC_MEASUREMENT", "LC_MONETARY", "LC_NAME"),
    *("LC_NUMERIC", "LC_PAPER", "LC_TELEPHONE", "LC_TIME"),
)
_PINNABLE = ("LANG", "LC_ALL", *_CATEGORIES, "LC_MESSAGES", *_SEEDS[0], *_SEEDS[1], "SOURCE_DATE_EPOCH", "TZ")


def unset_seeds(env: Mapping[str, str]) -> dict[str, str | None]:
    """Hash seeds for the interpreters that would otherwise draw one."""
    return {name: "0" for names in _SEEDS if not any(map(env.get, names)) for name in names}


def set_by_build(env: Mapping[str, str], caller: Mapping[str, str], assigned: Container[str]) -> tuple[str, ...]:
    """Of the variables that can be pinned, those that the makefile has `assigned` or that differ from the caller's."""
    return tuple(
        name
        for name in filter(env.get, _PINNABLE)
        if env[name] != caller.get(name) or name in assigned or f"{name}={env[name]}" in assigned
    )


def pins_for(env: Mapping[str, str], own: Container[str], only_diagnostics: bool) -> dict[str, str | None]:
    """What to set, or with None to remove, for a reproducible build.

    The build's `own` variables stay. So do all in a nested build, where the caller's values are long gone. A tool that
    uses the character set `only_diagnostics` keeps the user's, and with it the quotes that the terminal can show.
    """
    pins = {**unset_seeds({}), "TZ": "UTC", **_locale(env, only_diagnostics)}
    if not env.get("SOURCE_DATE_EPOCH"):
        pins["SOURCE_DATE_EPOCH"] = EPOCH
    own = env if _PINNED in env else own
    kept = {name: value for name, value in pins.items() if env.get(name) == value or name not in own}
    return kept if only_diagnostics else kept | {_PINNED: "1"}


def _locale(env: Mapping[str, str], only_diagnostics: bool) -> dict[str, str | None]:
    """Pin LANG, and remove every variable that outranks it. LC_ALL would change the language of messages too."""
    pins: dict[str, str | None] = dict.fromkeys(filter(env.__contains__, _CATEGORIES))
    pins["LANG"] = "C.UTF-8" if _installed("C.UTF-8", "") else "C"
    pins["LC_ALL"] = None
    messages = _in_force("LC_MESSAGES", env)
    # Under C.UTF-8 each program looks for six files in vain, to end up with the same messages.
    pins["LC_MESSAGES"] = "C" if messages.startswith("C.") and not env.get("LANGUAGE") else messages
    if only_diagnostics:
        pins["LC_CTYPE"] = _in_force("LC_CTYPE", env)
    return pins


def _in_force(category: str, env: Mapping[str, str]) -> str:
    """Return the locale that a category really uses. If one is not installed, `setlocale` gives up on them all."""
    name = env.get("LC_ALL") or env.get(category) or env.get("LANG") or "C"
    return name if _installed(name, env.get("LOCPATH", "")) else "C"


@functools.lru_cache(maxsize=64)
def _installed(name: str, search: str) -> bool:
    language, dot, codeset = name.partition(".")
    spellings = name, language + dot + codeset.lower().replace("-", "")
    if any(os.path.isdir(f"{folder}/{spelling}") for folder in search.split(":") if folder for spelling in spellings):
        return True
    before = locale.setlocale(locale.LC_MESSAGES)
    try:
        locale.setlocale(locale.LC_MESSAGES, name)
    except (locale.Error, ValueError):
        return False
    locale.setlocale(locale.LC_MESSAGES, before)
    return True
