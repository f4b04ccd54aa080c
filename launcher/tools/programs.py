"""Tells a tool's family by its name. It may have a cross prefix and a version: `aarch64-linux-gnu-g++-12`."""

import functools
import os
import re
import shutil
from typing import Literal

Family = Literal["gcc", "clang", "nvcc", "tablegen", "ar", "ld"]

# The first match counts, so that `gcc-ar` is an archiver. `protocol-cc` is no compiler.
NAMES: tuple[tuple[Family, str], ...] = (
    ("ar", "ar|ranlib"),
    ("clang", r"(?:amd|arm)?clang(?:\+\+)?|hipcc|icp?x|(?:amd|arm)?flang(?:-new)?"),
    ("gcc", r"gcc|g\+\+|gfortran|mpi(?:cc|c\+\+|cxx|fort|f77|f90)|c\+\+|(?:^|\w+-\w+-)(?:cc|f77|f95)"),
    ("ld", r"ld(?:\.(?:bfd|gold|lld|mold|wild))?|lld|mold|wild"),
    ("nvcc", "nvcc"),
    ("tablegen", "tblgen|tablegen"),
)
_NAME = re.compile(
    rf"(?:[\w.+]+-)*(?:{'|'.join(f'(?P<{family}>{names})' for family, names in NAMES)})"
    r"(?:-?[0-9][0-9.]*)?(?:-posix|-win32|\.mpich|\.openmpi)?"
)
_TOOL = re.compile(r"(?:g?make|ninja(?:-build)?|samu(?:rai)?)[-.0-9]*")  # as in shims/shared.h


def is_tool(name: str) -> bool:
    """Whether a program's base name is that of a build tool."""
    return _TOOL.fullmatch(name) is not None


@functools.lru_cache(maxsize=1024)
def family_of(program: str) -> Family | None:
    """`cc` and `gcc` count as Clang where they are symlinks to it."""
    family = _named(program)
    if family == "gcc" and (path := shutil.which(program)) and _named(os.path.realpath(path)) == "clang":
        return "clang"
    return family


def _named(program: str) -> Family | None:
    name = program.rpartition("/")[2]
    found = _NAME.fullmatch(name) if len(name) < 256 and "\0" not in program else None
    return next((family for family, _ in NAMES if found[family]), None) if found else None
