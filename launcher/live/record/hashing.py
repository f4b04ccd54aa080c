"""Hashes each version of a file once. A digest is given only if the file was that very version before and after."""

import hashlib
import io
import os
import stat
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from launcher.live.ipc.access_buffer import Stamp
from launcher.log.records import Version
from launcher.log.roots import Roots, is_under_root

_BLOCK = 1 << 20
_AT_ONCE = 128 << 10  # up to this size, reading a file costs less than keeping it open
_MAX_CONTENTS = 400  # that wait for the recorder
_MAX_KEPT_OPEN = 16
_MAX_REMEMBERED = 2000
_SETTLED_SECONDS = 10  # a file that is younger could change again within its timestamps' precision

Secured = dict[tuple[str, Stamp], Version | bytes]  # for each version of a file, its digests or its content
Content = tuple[str | None, tuple[str, ...], str | None]  # `sha256`, `embeds` and `portable`


class Digests:
    def __init__(self, roots: Roots) -> None:
        self._roots = roots
        self._overlap = max(map(len, map(os.fsencode, roots.spellings)), default=0)
        self._versions: dict[tuple[str, Stamp], Version] = {}
        self._linked: dict[tuple[int, ...], Content] = {}

    def version(self, path: str, stamp: Stamp, through: str | None = None) -> Version:
        """`through` is another way to open the file, which works after it has been deleted."""
        if (found := self._versions.get((path, stamp))) is None:
            found = self._hash(path, stamp, through)
            if found.sha256:
                self._versions[path, stamp] = found
        return found

    def _hash(self, path: str, stamp: Stamp, through: str | None) -> Version:
        name = self._roots.path(path)
        digests: Content = None, (), None
        with suppress(OSError):
            descriptor = os.open(through or path, os.O_RDONLY | os.O_NONBLOCK)
            with open(descriptor, "rb", buffering=0) as file:
                if stat.S_ISREG(stamp.mode) and _is_version(descriptor, stamp):
                    read = self._read_once(file, under_root=is_under_root(name))
                    digests = read if _is_version(descriptor, stamp) else digests
        return _version(name, stamp, digests)

    def _read_once(self, file: BinaryIO, under_root: bool) -> Content:
        """One large program may have a hundred names, and its ctime changes with each."""
        status = os.fstat(file.fileno())
        if status.st_nlink < 2 or status.st_size <= _AT_ONCE:
            return self._read(file, under_root)
        key = status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, under_root
        if key not in self._linked:
            self._linked[key] = self._read(file, under_root)
        return self._linked[key]

    def _read(self, file: BinaryIO, under_root: bool) -> Content:
        digest, embeds, tail = hashlib.sha256(), set[str](), b""
        while block := file.read(_BLOCK):
            digest.update(block)
            if under_root:
                embeds.update(self._roots.embedded(tail + block))
                tail = block[-self._overlap :]
        if not embeds:
            return digest.hexdigest(), (), None
        file.seek(0)
        portable, rest = hashlib.sha256(), b""
        while block := file.read(_BLOCK):
            whole, end, rest = (rest + block).rpartition(b"\0")  # no path has a NUL in it
            portable.update(self._roots.substitute(whole + end))
        portable.update(self._roots.substitute(rest))
        return digest.hexdigest(), tuple(sorted(embeds)), portable.hexdigest()


class EarlyDigests(Digests):
    """The coordinator's, of files that may be gone or changed before the recorder comes to them."""

    def __init__(self, roots: Roots) -> None:
        super().__init__(roots)
        # The recorder's thread takes from these two.
        self._found: deque[tuple[tuple[str, Stamp], Version | bytes]] = deque()
        self._kept: deque[tuple[tuple[str, Stamp], int]] = deque()

    @property
    def is_filling_up(self) -> bool:
        return len(self._kept) > _MAX_KEPT_OPEN // 4 or len(self._found) > _MAX_CONTENTS // 2

    def secure(self, path: str, stamp: Stamp, at_once: bool = False) -> bytes | None:
        """Make sure of a digest, although the build tool may delete the file as soon as its action is over.

        A small file's content is left for the recorder to hash, and is also returned.
        """
        try:
            if stamp.size <= _AT_ONCE and len(self._found) < _MAX_CONTENTS:
                if (content := _content(path, stamp)) is not None:
                    self._found.append(((path, stamp), content))
                return content
            if at_once or stamp.size <= _AT_ONCE:
                self.version(path, stamp)
            elif len(self._kept) < _MAX_KEPT_OPEN:
                self._kept.append(((path, stamp), os.open(path, os.O_RDONLY | os.O_NONBLOCK)))
        except OSError:
            pass
        return None

    def take_found(self) -> Secured:
        return dict(self._found.popleft() for _ in range(len(self._found)))

    @contextmanager
    def take_kept(self) -> Iterator[dict[tuple[str, Stamp], int]]:
        """The descriptors of large files, which are closed afterwards."""
        kept = [self._kept.popleft() for _ in range(len(self._kept))]
        try:
            yield dict(kept)
        finally:
            for _, descriptor in kept:
                os.close(descriptor)

    def _hash(self, path: str, stamp: Stamp, through: str | None) -> Version:
        if len(self._versions) > _MAX_REMEMBERED:
            self._versions.clear()
        if (found := super()._hash(path, stamp, through)).sha256:
            self._found.append(((path, stamp), found))
        return found


class LateDigests(Digests):
    """The recorder's. If a file has changed, the coordinator may have hashed it before it let that happen."""

    def __init__(self, roots: Roots, ask: Callable[[], Secured], cache: str) -> None:
        """`cache` is a directory that all the user's builds share. It has a symlink to the digest of each large file
        outside the roots, since hashing a compiler takes longer than a small rebuild."""
        super().__init__(roots)
        self._ask, self._cache = ask, cache

    def learn(self, secured: Secured) -> None:
        for (path, stamp), found in secured.items():
            if isinstance(found, bytes):
                name = self._roots.path(path)
                found = _version(name, stamp, self._read(io.BytesIO(found), is_under_root(name)))
            self._versions[path, stamp] = found

    def _hash(self, path: str, stamp: Stamp, through: str | None) -> Version:
        if not (found := super()._hash(path, stamp, through)).sha256:
            self.learn(self._ask())
        return self._versions.get((path, stamp), found)

    def _read_once(self, file: BinaryIO, under_root: bool) -> Content:
        status = os.fstat(file.fileno())
        if under_root or status.st_size <= _AT_ONCE or status.st_ctime > time.time() - _SETTLED_SECONDS:
            return super()._read_once(file, under_root)
        entry = os.path.join(self._cache, "-".join(f"{number:x}" for number in (status.st_dev, *Stamp.of(status))))
        with suppress(OSError):
            return os.readlink(entry), (), None
        digest = self._read(file, under_root)[0] or ""
        with suppress(OSError):  # should the file have changed meanwhile, its new stamp names another entry
            os.makedirs(self._cache, 0o700, exist_ok=True)
            os.symlink(digest, entry)
        return digest, (), None


def _version(name: str, stamp: Stamp, digests: Content) -> Version:
    return Version(name, digests[0], stamp.size, stat.S_IMODE(stamp.mode), stamp.mtime_ns, *digests[1:])


def _content(path: str, stamp: Stamp) -> bytes | None:
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        content = os.read(descriptor, stamp.size)
        return content if len(content) == stamp.size and _is_version(descriptor, stamp) else None
    finally:
        os.close(descriptor)


def _is_version(descriptor: int, stamp: Stamp) -> bool:
    """Deleting a file, or giving it another name, changes its ctime, but not what it holds."""
    status = os.fstat(descriptor)
    now = Stamp.of(status)
    return now == stamp or (status.st_nlink != 1 and now[:3] == stamp[:3])
