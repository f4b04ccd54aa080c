"""Reads build files within limits, and resolves the paths that they mention."""

import hashlib
import os
import re
import stat
from collections.abc import Mapping

from launcher.errors import UserError
from launcher.log.roots import Roots

# LLVM with all its projects has 60 MB of manifests and 40,000 rules; Android has 1.5 GB.
MAX_BYTES = 2 << 30  # of all the files of one plan, and again of all the text that their variables expand to
MAX_VALUE = 64 << 20  # of one expanded value
MAX_FILES = 500_000
MAX_NESTING = 64  # of includes, and of variables that refer to variables

Stamp = tuple[str, int, int, int]


def stamp(path: str) -> Stamp:
    """Returns a file's path, inode, size and mtime. The numbers are 0 if it is missing."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return path, 0, 0, 0
    return path, status.st_ino, status.st_size, status.st_mtime_ns


def mtime(path: str) -> int:
    """Returns a file's mtime in nanoseconds, or 0 if it is missing."""
    return stamp(path)[3]


def in_real_directory(path: str) -> str:
    """Resolves all but the last name. The kernel does in three calls what `realpath` does in one for each name."""
    directory, _, name = path.rpartition("/")
    try:
        descriptor = os.open(directory or "/", os.O_PATH)
    except (OSError, ValueError):
        return os.path.join(os.path.realpath(directory), name)
    try:
        return f"{os.readlink(f'/proc/self/fd/{descriptor}').rstrip('/')}/{name}"
    finally:
        os.close(descriptor)


def content(path: str, limit: int = MAX_BYTES, start: int = 0) -> bytes:
    """The bytes of a regular file. Anything else could block, or never end."""
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            raise UserError(f"{path!r} is not a regular file")
        if status.st_size > limit:
            raise UserError(f"{path!r} takes the build files past the limit of {MAX_BYTES >> 30} GiB")
        with open(path, "rb") as file:
            file.seek(start)
            return file.read()
    except (OSError, ValueError) as error:
        raise UserError(f"cannot read {path!r}: {getattr(error, 'strerror', error)}") from error


def optional_content(path: str, start: int = 0) -> bytes:
    try:
        return content(path, start=start)
    except UserError:
        return b""


def optional_text(path: str) -> str:
    return os.fsdecode(optional_content(path))


def unescape(text: str) -> str:
    """Take away each backslash that quotes the next character."""
    return re.sub(r"(?s)\\(.)", r"\1", text)


def have_same_content(digests: Mapping[str, str]) -> bool:
    return all(_digest_now(path) == digest for path, digest in digests.items())


def _digest_now(path: str) -> str:
    if path.endswith("*"):
        return _digest(os.fsencode("/".join(_names(*os.path.split(path[:-1])))))
    return _digest(optional_content(path))


def _digest(found: bytes) -> str:
    return hashlib.sha256(found).hexdigest()[:24]


def _names(directory: str, prefix: str) -> list[str]:
    names = os.listdir(directory) if os.access(directory, os.R_OK | os.X_OK) else ()
    return sorted(name for name in names if name.startswith(prefix))


class Sources:
    """The files that one plan is read from, and what is left of the limits.

    Each build file is stamped before it is read. The digests tell whether a new stamp means new content.
    """

    def __init__(self) -> None:
        self.stamps: list[Stamp] = []
        self.digests: dict[str, str] = {}  # by path, or by `DIRECTORY/PREFIX*` for a listing
        self._unread = MAX_BYTES
        self._unexpanded = MAX_BYTES

    def _watch(self, path: str) -> None:
        if len(self.stamps) >= MAX_FILES:
            raise UserError(f"the plan is spread over more than {MAX_FILES} files")
        self.stamps.append(stamp(path))

    def read(self, path: str) -> str:
        self._watch(path)
        found = content(path, self._unread)
        self._unread -= len(found)
        if b"\0" in found:
            raise UserError(f"{path!r} holds a NUL byte, so it is no build file")
        self.digests[path] = _digest(found)
        return os.fsdecode(found)

    def consult(self, path: str) -> str:
        """Reads a file that may be missing, and whose changes matter only once the build files are regenerated."""
        found = optional_content(path)
        self.digests[path] = _digest(found)
        return os.fsdecode(found)

    def listing(self, directory: str, prefix: str) -> list[str]:
        self._watch(directory)
        self.digests[f"{directory}/{prefix}*"] = _digest_now(f"{directory}/{prefix}*")
        return _names(directory, prefix)

    def join(self, parts: list[str]) -> str:
        """Join the parts of an expanded value, unless that would pass a limit."""
        size = sum(map(len, parts))
        self._unexpanded -= size + 64 * len(parts)
        if size > MAX_VALUE or self._unexpanded < 0:
            raise UserError(f"variables expand to more than {MAX_VALUE >> 20} MiB each or {MAX_BYTES >> 30} GiB in all")
        return "".join(parts)


class Paths:
    """Turns the names in the build files of one directory into absolute paths and ids."""

    def __init__(self, directory: str, roots: Roots) -> None:
        self.directory = directory
        self.roots = roots
        self._directories: dict[str, str] = {}
        self._sources: dict[str, str] = {}

    def forget(self) -> None:
        """Drops what has been resolved. It lies scattered among all else that reading a plan took, and pins that."""
        self._directories, self._sources = {}, {}

    def output(self, name: str) -> str:
        """Resolves a name's directory only: a rule that makes a symlink does not produce what it points to."""
        parent, slash, base = name.rpartition("/")
        if base in ("", ".", ".."):
            return os.path.realpath(os.path.join(self.directory, name))
        if (resolved := self._directories.get(parent + slash)) is None:
            resolved = os.path.realpath(os.path.join(self.directory, parent + slash)).rstrip("/")
            self._directories[parent + slash] = resolved
        return f"{resolved}/{base}"

    def source(self, name: str) -> str:
        """Resolves the name of a file that no rule makes, through all symlinks."""
        if (path := self._sources.get(name)) is None:
            path = self.output(name)
            path = self._sources[name] = os.path.realpath(path) if os.path.islink(path) else path
        return path

    def id(self, name: str) -> str:
        return self.short(self.output(name), "BUILD")

    def location(self, name: str, line: int) -> str:
        return f"{self.short(self.output(name), 'SOURCE')}:{line}"

    def short(self, path: str, root: str) -> str:
        """A path from one root if it lies there, and otherwise in its normalized form."""
        normalized = self.roots.path(path)
        top = self.roots.path(self.roots.directories.get(root, "/"))
        return "." if normalized == top else normalized.removeprefix(f"{top}/")
