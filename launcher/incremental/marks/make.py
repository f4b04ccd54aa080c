"""Tells make which rules to run though their times look current. No output is touched.

The marks lie in `remake/` in the state directory, in a folder named after the inode of the directory that make runs in:

  INODE-MTIME   for each stale output, and holding its path. shims/incremental/remake.c gives make the oldest of times
                for that very version of the file, and renames the mark when the job starts. A rule's further outputs
                have symlinks to the mark of its first.
  rules         text for make to evaluate, which gives a rule with no prerequisites one to be older than

Beside those folders, `untold` has the line to print when the first marked job starts, if the goals seemed to need none.

A bare make under `inkdry cmake` has no preloaded library. There each stale rule gets a forcing prerequisite from a
small makefile, which its target includes and which removes itself.
"""

import os
import re
import shutil
import zlib
from collections.abc import Sequence
from contextlib import suppress

from launcher.incremental.marks import NAME, append

_FORCING = "CMakeFiles/inkdry/forcing"


def clear(state: str, build: str) -> None:
    for directory in (os.path.join(state, NAME), os.path.join(build, _FORCING)):
        shutil.rmtree(directory, ignore_errors=True)


def tell_later(state: str, text: str) -> None:
    append(os.path.join(state, NAME, "untold"), text)


def mark_for_preload(state: str, directory: str, outputs: Sequence[str], name: str) -> None:
    """`name` is make's own for the first output, or empty."""
    marks = os.path.join(state, NAME, f"{os.stat(directory).st_ino:x}")
    first, *others = (_mark_name(path) for path in outputs if path == outputs[0] or os.path.exists(path))
    append(os.path.join(marks, first), outputs[0])
    for other in others:
        with suppress(FileExistsError):
            os.symlink(first, os.path.join(marks, other))
    # The empty rule keeps make from stopping if the real one has been taken out of the makefile.
    text = f"{_escape(name)}: .EXTRA_PREREQS += /dev/null\n{_escape(name)}:\n.DEFAULT_GOAL :=\n"
    append(os.path.join(marks, "rules"), text if name else "")


def _mark_name(path: str) -> str:
    status = os.stat(path)
    return f"{status.st_ino:x}-{status.st_mtime_ns % 2**64:x}"


def force_in_cmake(build: str, name: str, makefiles: Sequence[str]) -> None:
    """`name` is the output as the `makefiles` spell it, which are the build.make of each copy of its rule."""
    groups = [f"{_FORCING}/{zlib.crc32(os.fsencode(makefile)):x}" for makefile in makefiles]
    pieces = [f"{group}-{len(os.fsencode(name)):x}-{zlib.crc32(os.fsencode(name)):x}.make" for group in groups]
    for makefile, group, piece in zip(makefiles, groups, pieces, strict=True):
        force = piece.removesuffix(".make")
        rules = f".PHONY: {force}\n{_escape(name)}: {force}\n{force}: ; $(shell rm -f {' '.join(pieces)})\n"
        append(os.path.join(build, piece), rules)
        # Every build.make includes this file, and no rule depends on it.
        with open(os.path.join(build, os.path.dirname(makefile), "progress.make"), "r+b") as file:
            if (line := f"-include $(wildcard {group}-*.make)\n".encode()) not in file.read():
                file.write(line)


def _escape(name: str) -> str:
    return re.sub(r"[ :#;%]", r"\\\g<0>", name.replace("$", "$$")).replace("=", "$(or =)").replace("\n", "")
