"""The variables that normalization sets, so that a command's result does not depend on who runs it."""

import functools
import locale
import os
from collections.abc import Mapping

EPOCH = "315532800"  # 1980-01-01, the first moment that a zip file can hold

PINS = {"PERL_HASH_SEED": "0", "PERL_PERTURB_KEYS": "0", "PYTHONHASHSEED": "0", "TZ": "UTC"}
_CATEGORIES = (
    *("LC_ADDRESS", "LC_COLLATE", "LC_CTYPE", "LC_IDENTIFICATION", "LC_MEASUREMENT", "LC_MONETARY", "LC_NAME"),
    *("LC_NUMERIC", "LC_PAPER", "LC_TELEPHONE", "LC_TIME"),
)


def pins_for(env: Mapping[str, str], caller: Mapping[str, str], only_diagnostics: bool) -> dict[str, str | None]:
    """What to set, or with None to remove.

    A variable that differs from the build's `caller` was set by the build's own description, and stays. A tool that
    uses the character set `only_diagnostics` keeps the user's, and with it the quotes that the terminal can show.
    """
    pins: dict[str, str | None] = {**PINS, **_locale(env, only_diagnostics)}
    if not env.get("SOURCE_DATE_EPOCH"):
        pins["SOURCE_DATE_EPOCH"] = EPOCH
    if caller is env:
        return pins
    return {name: value for name, value in pins.items() if not env.get(name) or env[name] == caller.get(name)}


def _locale(env: Mapping[str, str], only_diagnostics: bool) -> dict[str, str | None]:
    """LC_ALL would override the language of messages too, so LANG is pinned and all that outranks it is removed."""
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
    """One missing locale makes `setlocale` give up on every category, which would undo the pins."""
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
