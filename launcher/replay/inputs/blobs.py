"""Stores the contents of inputs by digest, in the scratch directory."""

import hashlib
import os
import shutil
import threading
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

from launcher.log.bundle.contents import Recording
from launcher.log.records import Version


class BlobStore:
    """Files that match their digests. No file is a link to an original, which a command could then write to."""

    def __init__(self, directory: str, recording: Recording) -> None:
        self._directory = directory
        self._recording = recording
        self._stored: dict[str | None, tuple[str, Version]] = {}  # the file, and the version whose mode and time it has
        self._locks: defaultdict[str | None, threading.Lock] = defaultdict(threading.Lock)
        os.mkdir(directory)

    def obtain(self, version: Version) -> str | None:
        """The file that holds a content, taken from the bundle or the original tree if no action has remade it."""
        if version.sha256 is not None and version.sha256 not in self._stored:
            with self._locks[version.sha256]:
                if version.sha256 not in self._stored:
                    self._write(version, self._recording.pieces(version))
        return self._stored[version.sha256][0] if version.sha256 in self._stored else None

    def adopt(self, version: Version, file: str, final: bool) -> None:
        """Take in a replayed output that has its recorded digest. It is `final` if nothing can write to it any more."""
        with self._locks[version.sha256]:
            if version.sha256 not in self._stored:
                _copy(file, self._name(version), link=final)
                self._register(version)

    def offer(self, version: Version, content: bytes) -> None:
        """Store some bytes if they match a version's digest."""
        with self._locks[version.sha256]:
            if version.sha256 not in self._stored:
                self._write(version, [content])

    def place(self, version: Version, destination: str, shared: bool) -> None:
        """Restore an obtained version. It is `shared`, as a hard link, with commands that will only read it."""
        file, holder = self._stored[version.sha256]
        if not _copy(file, destination, link=shared and holder == version):
            set_attributes(destination, version)

    def _name(self, version: Version) -> str:
        """A content's file in the store. A digest from a log is untrusted, so it is not used as the name."""
        return os.path.join(self._directory, hashlib.sha256(ascii(version.sha256).encode()).hexdigest())

    def _write(self, version: Version, pieces: Iterable[bytes]) -> None:
        digest = hashlib.sha256()
        with open(self._name(version), "wb") as file:
            for piece in pieces:
                digest.update(piece)
                file.write(piece)
        if digest.hexdigest() == version.sha256:
            self._register(version)
        else:
            os.unlink(file.name)

    def _register(self, version: Version) -> None:
        set_attributes(self._name(version), version)
        self._stored[version.sha256] = self._name(version), version


def _copy(file: str, destination: str, link: bool) -> bool:
    """Copy a file, or with `link` try a hard link first. Return whether it was linked."""
    if link:
        with suppress(OSError):
            os.link(file, destination)
            return True
    shutil.copyfile(file, destination)
    return False


def set_attributes(file: str, version: Version) -> None:
    os.chmod(file, version.mode & 0o777 | 0o400)
    os.utime(file, ns=(version.mtime_ns, version.mtime_ns))
