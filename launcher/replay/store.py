"""The contents that actions are fed, kept by digest in the scratch directory, and the state of the machine's files."""

import hashlib
import os
import shutil
import threading
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

from launcher.log.recording import Recording, file_digest
from launcher.log.records import Version


class Store:
    """Every content in it has been checked. None is a link to an original, which a command could then write to."""

    def __init__(self, directory: str, recording: Recording) -> None:
        self._directory = directory
        self._recording = recording
        self._held: dict[str | None, tuple[str, Version]] = {}  # the file, and the version whose mode and time it has
        self._digests: dict[str, str | None] = {}
        self._locks: defaultdict[str | None, threading.Lock] = defaultdict(threading.Lock)
        os.mkdir(directory)

    def obtain(self, version: Version) -> str | None:
        """The file that holds a content, taken from the bundle or the original tree if no action has remade it."""
        if version.sha256 is not None and version.sha256 not in self._held:
            with self._locks[version.sha256]:
                if version.sha256 not in self._held:
                    self._write(version, self._recording.pieces(version))
        return self._held[version.sha256][0] if version.sha256 in self._held else None

    def adopt(self, version: Version, file: str) -> None:
        """Take in a replayed output that has its recorded digest."""
        with self._locks[version.sha256]:
            if version.sha256 not in self._held:
                shutil.copyfile(file, self._name(version))
                self._hold(version)

    def offer(self, version: Version, content: bytes) -> None:
        """Take in what may be a version's content."""
        with self._locks[version.sha256]:
            if version.sha256 not in self._held:
                self._write(version, [content])

    def place(self, version: Version, destination: str, shared: bool) -> None:
        """Restore an obtained version. It is `shared`, as a hard link, with commands that will only read it."""
        file, holder = self._held[version.sha256]
        if shared and holder == version:
            with suppress(OSError):
                os.link(file, destination)
                return
        shutil.copyfile(file, destination)
        set_attributes(destination, version)

    def digest_now(self, absolute: str) -> str | None:
        """Of a file of the machine, which is read once."""
        if absolute not in self._digests:
            with self._locks[absolute]:
                if absolute not in self._digests:
                    self._digests[absolute] = file_digest(absolute)
        return self._digests[absolute]

    def _name(self, version: Version) -> str:
        """A digest in a log is a stranger's text, so it is not used as a name."""
        return os.path.join(self._directory, hashlib.sha256(ascii(version.sha256).encode()).hexdigest())

    def _write(self, version: Version, pieces: Iterable[bytes]) -> None:
        digest = hashlib.sha256()
        with open(self._name(version), "wb") as file:
            for piece in pieces:
                digest.update(piece)
                file.write(piece)
        if digest.hexdigest() == version.sha256:
            self._hold(version)
        else:
            os.unlink(file.name)

    def _hold(self, version: Version) -> None:
        set_attributes(self._name(version), version)
        self._held[version.sha256] = self._name(version), version


def set_attributes(file: str, version: Version) -> None:
    os.chmod(file, version.mode & 0o777 | 0o400)
    os.utime(file, ns=(version.mtime_ns, version.mtime_ns))
