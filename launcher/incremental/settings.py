"""INKDRY_REMAKE_SKIP, which names the files that inkdry does not remake or remake for."""

import fnmatch
import os
import re
from collections.abc import Mapping

from launcher.log.history.state_location import state_directory
from launcher.saved_settings import with_saved_settings

VARIABLE = "INKDRY_REMAKE_SKIP"


class Skipped:
    """A glob is matched against the end of a path, from a slash on, and `*` also matches slashes."""

    def __init__(self, build: str, env: Mapping[str, str] = os.environ) -> None:
        entries = with_saved_settings(build, env).get(VARIABLE, "").replace(",", ":").split(":")
        globs = [glob for entry in entries if (glob := entry.strip().removeprefix("./").lstrip("/"))]
        self.everything = "*" in globs or globs == ["1"]
        self._pattern = re.compile(f"(?:^|/)(?:{'|'.join(map(fnmatch.translate, globs))})") if globs else None

    def __bool__(self) -> bool:
        return self._pattern is not None

    def __contains__(self, absolute: str) -> bool:
        return self.everything or (self._pattern is not None and self._pattern.search(absolute) is not None)


def hint(directory: str) -> dict[str, str]:
    """The variable that tells inkdry-watch where a directory's state is, which it cannot work out itself."""
    return {"INKDRY_STATE": os.path.abspath(state_directory(os.path.realpath(directory)))}
