"""What the rest of inkdry needs to know of a CMake build directory and of its jobs."""

import os
import re
from collections.abc import Sequence

from launcher.plan.match_job import text_of
from launcher.plan.paths import optional_text

TOP = "CMakeFiles/Makefile2"
_CMAKE = r"""(?:cd (?>(?:"[^"]*"|\\.|[^\s"\\])+) && )?(?:"[^"]*"|[^"&|;<>]*?cmake\S*) """
_BOOKKEEPING = re.compile(
    _CMAKE + r"(?:-E cmake_(?:echo_color|progress_start|progress_report|depends|copy_f90_mod) "
    r"|-E touch .*\.provides\.build\"?$|-S.* --check-build-system )"
)
_SUB_MAKE = re.compile(r" -f \"?(?:CMakeFiles/Makefile2|.*CMakeFiles/[^/]+\.dir/build\.make)\"? ")


def cache_entry(build: str, name: str) -> str | None:
    cache = optional_text(os.path.join(build, "CMakeCache.txt"))
    found = re.search(rf"^{name}:[A-Z]+=(.*?)\r?$", cache, re.MULTILINE)
    return found[1] if found else None


def source_directory(build: str) -> str | None:
    """The top of the source tree, as CMake spells it."""
    return cache_entry(build, "CMAKE_HOME_DIRECTORY")


def is_bookkeeping(argv: Sequence[str]) -> bool:
    """Whether a job of CMake's Makefiles only prints progress, tracks dependencies or checks for regeneration."""
    return _BOOKKEEPING.match(text_of(argv)) is not None


def is_sub_make(argv: Sequence[str]) -> bool:
    """Whether a job of CMake's Makefiles only runs make on another of them."""
    return _SUB_MAKE.search(text_of(argv)) is not None
