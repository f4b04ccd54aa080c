"""The files as they are now, each looked at once. Paths are normalized."""

import hashlib
import os
import stat
import time
from contextlib import suppress
from functools import cache

from launcher.log.records import Version
from launcher.log.roots import Roots


class Snapshot:
    def __init__(self, roots: Roots) -> None:
        self._expand = roots.expand
        self.began_ns = time.time_ns()
        self.status = cache(self._status)
        self.digest = cache(self._digest)
        self.names = cache(self._names)

    def mtime(self, path: str) -> int:
        """In nanoseconds, or 0 for a missing file."""
        return status.st_mtime_ns if (status := self.status(path)) else 0

    def changed_at(self, path: str) -> float:
        """When a file last changed, or for a missing one the directory that would hold it."""
        while not (status := self.status(path)) and "/" in path:
            path = path.rpartition("/")[0]
        return status.st_ctime if status else 0

    def is_directory(self, path: str) -> bool:
        return (status := self.status(path)) is not None and stat.S_ISDIR(status.st_mode)

    def link(self, path: str) -> str | None:
        with suppress(OSError, ValueError):
            return os.readlink(self._expand(path))
        return None

    def is_untouched(self, version: Version, since: float) -> bool:
        """Whether a file is the very version that it was at some time, which needs no reading."""
        status = self.status(version.path)
        same = status is not None and (status.st_size, status.st_mtime_ns) == (version.size, version.mtime_ns)
        return same and self.changed_at(version.path) <= since

    def holds(self, version: Version, since: float) -> bool:
        """Whether a file has the bytes that it had at some time."""
        if not (status := self.status(version.path)) or status.st_size != version.size:
            return False
        if version.sha256 is None:
            return status.st_mtime_ns == version.mtime_ns
        return self.is_untouched(version, since) or self.digest(version.path) == version.sha256

    def _status(self, path: str) -> os.stat_result | None:
        try:
            return os.stat(self._expand(path))
        except (OSError, ValueError):
            return None

    def _digest(self, path: str) -> str | None:
        if (status := self.status(path)) and stat.S_ISREG(status.st_mode):
            with suppress(OSError), open(self._expand(path), "rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
        return None

    def _names(self, directory: str) -> list[str]:
        with suppress(OSError, ValueError):
            return sorted(f"{directory}/{name}" for name in os.listdir(self._expand(directory)))
        return []
