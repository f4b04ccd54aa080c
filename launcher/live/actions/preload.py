"""Finds the libraries that commands load, and puts the jobs library into LD_PRELOAD for build tools."""

import functools
import os
import re
from collections.abc import Mapping

from launcher.native import shared_file

LIBRARY_PREFIX = "libinkdry-"
_JOBS = f"{LIBRARY_PREFIX}jobs.so"


def interpose_library() -> str:
    return shared_file(f"{LIBRARY_PREFIX}interpose.so")


def preload_value(env: Mapping[str, str], links: str) -> str:
    """LD_PRELOAD for a build tool. `links` is a directory of the user's own, with a plain name."""
    library, own = loadable(_JOBS, links), _own_preload(env)
    return f"{library}:{own}" if own else library


def without_preload(env: Mapping[str, str]) -> dict[str, str]:
    cleaned = {name: value for name, value in env.items() if name != "LD_PRELOAD"}
    return cleaned | {"LD_PRELOAD": own} if (own := _own_preload(env)) else cleaned


def _own_preload(env: Mapping[str, str]) -> str:
    return ":".join(entry for entry in env.get("LD_PRELOAD", "").split(":") if entry and not entry.endswith(_JOBS))


@functools.cache
def loadable(name: str, links: str) -> str:
    """A library's path for LD_PRELOAD, which cannot hold a space or a colon. Such a path gets a link."""
    library = shared_file(name)
    if not re.search(r"[\s:]", library):
        return library
    os.symlink(library, draft := f"{links}/{os.getpid()}-{name}")
    os.replace(draft, link := f"{links}/{LIBRARY_PREFIX}{os.stat(library).st_ino}-{name}")
    return link
