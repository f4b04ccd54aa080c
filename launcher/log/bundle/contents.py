"""Opens a log, and reads its files' contents from its bundle or from the original trees."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import suppress

from launcher.errors import UserError
from launcher.log.bundle.archive import Bundle, has_trailer, pieces_of
from launcher.log.load import load
from launcher.log.records import Log, Version


class Recording:
    def __init__(self, log: Log, bundle: Bundle | None = None) -> None:
        self.log = log
        self.roots = log.roots
        self.bundle = bundle

    def packed(self, version: Version) -> bool:
        return self.bundle is not None and version.sha256 in self.bundle.contents

    def pieces(self, version: Version) -> Iterator[bytes]:
        """What may be this version's content. Unless it is packed, the caller has to check the digest."""
        if self.bundle and version.sha256 in self.bundle.contents:
            yield from self.bundle.pieces(version.sha256)
        elif os.path.isfile(path := self.roots.expand(version.path)):
            with suppress(OSError), open(path, "rb") as file:
                yield from pieces_of(file)

    def read(self, version: Version, limit: int) -> bytes | None:
        """A version's content, if it is at hand and has at most `limit` bytes."""
        content = bytearray()
        for piece in self.pieces(version) if version.size <= limit else ():
            content += piece
            if len(content) > limit:
                return None
        return bytes(content) if hashlib.sha256(content).hexdigest() == version.sha256 else None


def open_recording(path: str, brief: bool = False) -> Recording:
    """Open any LOG, and refuse a damaged bundle."""
    bundle = _bundle(path, expected=False)
    log = load(path, brief)
    return Recording(log, bundle or _bundle(path, expected=log.header.packed))


def _bundle(path: str, expected: bool) -> Bundle | None:
    if not os.path.isfile(path):
        return None
    try:
        with open(path, "rb") as file:
            return Bundle(file) if expected or has_trailer(file) else None
    except UserError as error:
        raise UserError(f"{path}: {error}") from error
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from error


def file_digest(path: str) -> str | None:
    """The digest of a regular file, or None if there is none to read."""
    if os.path.isfile(path):
        with suppress(OSError), open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    return None
