"""Reads a CMake build directory's cache, and recognizes CMake's own directories and jobs."""

import os
import re
from collections.abc import Sequence

from launcher.plan.match_job import text_of
from launcher.plan.paths import optional_text

TOP = "CMakeFiles/Makefile2"
OWN_TARGET = "inkdry-check"  # which `inkdry cmake` adds, to look for stale outputs
# The directory of a target's objects and makefiles. The second form is that of CMAKE_INTERMEDIATE_DIR_STRATEGY=SHORT.
TARGET_DIRECTORY = r"(?:CMakeFiles/[^/]+\.dir|\.o/[0-9a-f]{8})"
_IN_TARGET_DIRECTORY = re.compile(rf"(?:^|/){TARGET_DIRECTORY}/")
_CMAKE = r"""(?:cd (?>(?:"[^"]*"|\\.|[^\s"\\])+) && )?(?:"[^"]*"|[^"&|;<>]*?cmake\S*) """
_BOOKKEEPING = re.compile(
    _CMAKE + r"(?:-E cmake_(?:echo_color|progress_start|progress_report|depends|copy_f90_mod) "
    r"|-E touch .*\.provides\.build\"?$|-S.* --check-build-system )"
)
_SUB_MAKE = re.compile(rf" -f \"?(?:CMakeFiles/Makefile2|.*{TARGET_DIRECTORY}/build\.make)\"? ")


def cache_entry(build: str, name: str) -> str | None:
    cache = optional_text(os.path.join(build, "CMakeCache.txt"))
    found = re.search(rf"^{name}:[A-Z]+=(.*?)\r?$", cache, re.MULTILINE)
    return found[1] if found else None


def source_directory(build: str) -> str | None:
    """The top of the source tree, as CMake spells it."""
    return cache_entry(build, "CMAKE_HOME_DIRECTORY")


def is_in_target_directory(path: str) -> bool:
    return _IN_TARGET_DIRECTORY.search(path) is not None


def is_bookkeeping(argv: Sequence[str]) -> bool:
    """Whether a job of CMake's Makefiles only prints progress, tracks dependencies or checks for regeneration."""
    return _BOOKKEEPING.match(text_of(argv)) is not None


def is_sub_make(argv: Sequence[str]) -> bool:
    """Whether a job of CMake's Makefiles only runs make on another of them."""
    return _SUB_MAKE.search(text_of(argv)) is not None
