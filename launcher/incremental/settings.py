"""Reads INKDRY_REMAKE_SKIP, and finds the build directory and the state that a check is for."""

import fnmatch
import os
import re
from collections.abc import Mapping

from launcher.log.history.state_location import state_directory
from launcher.saved_settings import globs_in, with_saved_settings

VARIABLE = "INKDRY_REMAKE_SKIP"


class Skipped:
    """A glob is matched against the end of a path, from a slash on, and `*` also matches slashes."""

    def __init__(self, build: str, env: Mapping[str, str] = os.environ) -> None:
        entries = globs_in(with_saved_settings(build, env), VARIABLE)
        globs = [glob for entry in entries if (glob := entry.removeprefix("./").lstrip("/"))]
        self.everything = "*" in globs or globs == ["1"]
        self._pattern = re.compile(f"(?:^|/)(?:{'|'.join(map(fnmatch.translate, globs))})") if globs else None

    def __bool__(self) -> bool:
        return self._pattern is not None

    def __contains__(self, absolute: str) -> bool:
        return self.everything or (self._pattern is not None and self._pattern.search(absolute) is not None)


def build_directory(cwd: str) -> str:
    """The top of the build that a tool in `cwd` belongs to, as shims/launch/build.c finds it."""
    for name in ("CMakeCache.txt", "build.ninja"):
        directory = cwd
        while directory != "/":
            if os.path.exists(os.path.join(directory, name)):
                return directory
            directory = os.path.dirname(directory)
    return cwd


def known_state(build: str) -> str:
    """The state directory, or for a source tree that has been renamed the one that it had before."""
    if os.path.isdir(state := state_directory(build)):
        return state
    from launcher.log.history.state_upkeep import state_outside  # only a first build waits for its imports

    return state_outside(build) or state


def hint(directory: str) -> dict[str, str]:
    """The variable that tells inkdry-watch where a directory's state is, which it cannot work out itself."""
    if not os.path.isdir(directory):
        return {}
    state = known_state(build_directory(os.path.realpath(directory)))
    return {"INKDRY_STATE": f"{os.stat(directory).st_ino}:{state}"}
