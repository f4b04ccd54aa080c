"""Chooses the source root of a CMake build: the top of the checkout, if the build uses files from beside its directory.

LLVM is configured in `llvm/`, and builds `mlir/` and `clang/` too.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress

from launcher.log.history.state_location import private, state_directory
from launcher.plan.paths import optional_content, stamp

_CHECKOUT_MARKS = (".git", ".hg", ".jj", ".sl")
_MAIN_FILES = ("CMakeFiles/Makefile.cmake", "build.ninja", "CMakeFiles/common.ninja")
_NAME = rb"[^\s\"';:|]"


def source_root(source: str, build: str) -> str:
    """Returns the source root. `source` and `build` are spelled as CMake spells them."""
    source = os.path.normpath(source)
    checkout = checkout_of(source)
    top = checkout or os.path.dirname(source)
    if top in (source, build) or _is_common_place(top):
        return source
    # The search reads every build file, so its result is kept beside the cached plans, where there are any.
    memo = f"{state_directory(build)}/plans/source-root"
    question = os.fsencode(repr((source, top, [stamp(f"{build}/{name}") for name in _MAIN_FILES])))
    asked, _, answer = optional_content(memo).rpartition(b" ")
    if asked != question or answer not in (b"0", b"1"):
        answer = b"%d" % _uses_files_beside(source, build, top, bool(checkout))
        with suppress(OSError), open(memo, "wb", opener=private) as file:
            file.write(b"%s %s" % (question, answer))
    return top if answer == b"1" else source


def _uses_files_beside(source: str, build: str, top: str, is_checkout: bool) -> bool:
    inside = b"|".join(re.escape(os.fsencode(os.path.relpath(path, top))) for path in (source, build))
    # Without version control, as in a release's tarball, only a part of the project proves that `top` is the project's.
    ending = b"" if is_checkout else rb"%s*/CMakeLists\.txt" % _NAME
    beside = re.compile(rb"%s/(?!(?:%s)(?:/(?!\.\./)|(?!%s)))%s" % (re.escape(os.fsencode(top)), inside, _NAME, ending))
    return any(beside.search(_unescaped(optional_content(path))) for path in _build_files(build, is_checkout))


def checkout_of(directory: str) -> str | None:
    while not any(os.path.lexists(f"{directory}/{mark}") for mark in _CHECKOUT_MARKS):
        if directory == (directory := os.path.dirname(directory)):
            return None
    return directory


def _is_common_place(directory: str) -> bool:
    """Whether a directory is a home directory, /tmp or /, none of which is a project's top."""
    return directory in ("/", "/tmp", os.path.expanduser("~"))


def _build_files(build: str, with_rules: bool) -> Iterator[str]:
    yield from (f"{build}/{name}" for name in _MAIN_FILES)
    if with_rules:
        for target in optional_content(f"{build}/CMakeFiles/TargetDirectories.txt").splitlines():
            yield from (f"{os.fsdecode(target)}/{name}" for name in ("build.make", "flags.make"))


def _unescaped(text: bytes) -> bytes:
    return text.replace(b"$ ", b" ").replace(b"\\ ", b" ")
