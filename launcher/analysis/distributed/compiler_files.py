"""Finds the files that make up a compiler, and compares those of two machines."""

import posixpath
import re
from collections.abc import Iterable

from launcher.log.records import Action, Version
from launcher.tools.cache_files import engine_of
from launcher.tools.programs import family_of

_PART = re.compile(r"(?:.*-)?(as)|(cc1\w*|f951|lto1)|(libLLVM|libclang-cpp)\b.*")
_UTILITIES = ("/bin", "/usr/bin")
_DRIVER = "driver"

Parts = dict[str, set[str]]  # the digests of a compiler's driver, its assembler and so on


def compiler_files(action: Action) -> tuple[Version, ...]:
    """Not the C library and its like, which differ between healthy machines and do not shape an object."""
    executed = set(action.executed)
    found = (version for version in action.inputs if version.path in executed or "/lib" in version.path)
    return tuple(
        version for version in found if version.sha256 and part_of(version.path, version.path in executed) is not None
    )


def part_of(path: str, executed: bool = True) -> str | None:
    folder, name = posixpath.split(path)
    if found := _PART.fullmatch(name):
        return found[found.lastindex or 0] if executed or found[3] else None
    is_compiler = family_of(name) in ("gcc", "clang", "nvcc") or (folder not in _UTILITIES and not engine_of(name))
    return _DRIVER if executed and is_compiler else None


def parts_of(files: Iterable[Version]) -> Parts:
    parts: Parts = {}
    for version in files:
        parts.setdefault(part_of(version.path) or "", set()).add(version.sha256 or "")
    return parts


def strangers(files: Iterable[Version], expected: Parts) -> list[Version]:
    """Those of a compiler's files that are not what is expected of their part."""
    return [one for one in files if one.sha256 not in expected.get(part_of(one.path) or "", (one.sha256,))]


def other_compilers(first: Action, second: Action) -> list[str]:
    """For `diff`: what differs between the compilers that made two actions' outputs, if a node made either."""
    used = [next((job for job in action.jobs if job.used), None) for action in (first, second)]
    if not any(used):
        return []
    left, right = (job.tools if job else compiler_files(one) for job, one in zip(used, (first, second), strict=True))
    gone, new = strangers(left, parts_of(right)), strangers(right, parts_of(left))
    return [f"- {one.path} on {first.host}" for one in gone] + [f"+ {one.path} on {second.host}" for one in new]
