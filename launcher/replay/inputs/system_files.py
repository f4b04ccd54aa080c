"""Checks that the machine's own files, such as tools, libraries and headers, are still the recorded ones."""

import os
import threading
from collections import defaultdict
from collections.abc import Iterable

from launcher.log.bundle.contents import Recording, file_digest
from launcher.log.records import Version


class SystemFiles:
    """Compares the machine's files with the record, each only once."""

    def __init__(self, recording: Recording) -> None:
        header = recording.log.header
        self._roots = recording.roots
        self._recorded_here = header.start if header.host == os.uname().nodename else 0.0
        self._untouched: set[Version] = set()
        self._digests: dict[str, str | None] = {}
        self._locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)

    def touched(self, versions: Iterable[Version]) -> list[Version]:
        """Leaves out those whose inode has not changed since before the build. Reading a toolchain takes a while."""
        others = [version for version in versions if version not in self._untouched]
        self._untouched.update(filter(self._is_untouched, others))
        return [version for version in others if version not in self._untouched]

    def changed(self, versions: Iterable[Version]) -> list[Version]:
        """Those that are missing, or have another content."""
        return [each for each in versions if each.sha256 is not None and self._digest(each.path) != each.sha256]

    def _is_untouched(self, version: Version) -> bool:
        if version.path in self._digests:
            return self._digests[version.path] == version.sha256
        try:
            status = os.stat(self._roots.expand(version.path))
        except OSError:
            return False
        as_recorded = (status.st_size, status.st_mtime_ns) == (version.size, version.mtime_ns)
        return as_recorded and status.st_ctime < self._recorded_here

    def _digest(self, path: str) -> str | None:
        if path not in self._digests:
            with self._locks[path]:
                if path not in self._digests:
                    self._digests[path] = file_digest(self._roots.expand(path))
        return self._digests[path]
