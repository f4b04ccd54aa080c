"""Looks on disk for what an action depends on and its record does not describe. A bundle brings its own answers."""

import os
import stat
from contextlib import suppress

from launcher.log.bundle.archive import DiskFacts, Listing
from launcher.log.bundle.contents import Recording, file_digest
from launcher.log.history.state_location import STATE_NAME
from launcher.log.records import Version

MAX_PROBED_BYTES = 1 << 20  # a larger file that was never opened is restored as an empty one of its size
_MAX_HOPS = 40


class DiskProbe:
    def __init__(self, recording: Recording) -> None:
        self.roots = recording.roots
        self._packed = recording.bundle.facts if recording.bundle else None
        self.facts = DiskFacts()  # the answers so far

    def file(self, path: str, opened: bool = False) -> Version | None:
        known = self.facts.files.get(path)
        if known is None or (opened and known.sha256 is None):
            found = self._packed.files.get(path) if self._packed else self._file(path, opened)
            if found is None:
                return None
            self.facts.files[path] = found
        return self.facts.files[path]

    def listing(self, path: str) -> Listing | None:
        if path not in self.facts.listings:
            found = self._packed.listings.get(path) if self._packed else self._listing(path)
            if found is None:
                return None
            self.facts.listings[path] = found
        return self.facts.listings[path]

    def loaders(self, program: str) -> tuple[Version, ...]:
        """The `#!` interpreter and the dynamic loader, which the kernel opens with no system call to watch."""
        if program not in self.facts.loaders:
            if self._packed:
                self.facts.links = self._packed.links
            found = self._packed.loaders.get(program, ()) if self._packed else self._loaders(program)
            self.facts.loaders[program] = found
        return self.facts.loaders[program]

    def _file(self, path: str, opened: bool) -> Version | None:
        absolute = self.roots.expand(path)
        with suppress(OSError):
            if stat.S_ISREG((status := os.stat(absolute)).st_mode):
                digest = file_digest(absolute) if opened or status.st_size <= MAX_PROBED_BYTES else None
                return _version(path, digest, status)
        return None

    def _listing(self, path: str) -> Listing | None:
        files, directories, links = [], [], {}
        try:
            own = os.stat(absolute := self.roots.expand(path))
            for entry in list(os.scandir(absolute)):
                name = self.roots.path(entry.path)
                if entry.is_symlink():
                    links[name] = self.roots.normalize(os.readlink(entry))
                elif entry.is_file():
                    files.append(_version(name, None, entry.stat()))
                elif entry.is_dir() and entry.name != STATE_NAME:
                    directories.append(name)
        except OSError:
            return None
        return Listing(stat.S_IMODE(own.st_mode), own.st_mtime_ns, tuple(files), tuple(directories), links)

    def _loaders(self, program: str) -> tuple[Version, ...]:
        found: list[Version] = []
        absolute = self.roots.expand(program)
        while len(found) < _MAX_HOPS and (interpreter := _interpreter(absolute)):
            absolute = self._resolve(interpreter)
            if not (version := self.file(self.roots.path(absolute), opened=True)):
                break
            found.append(version)
        return tuple(found)

    def _resolve(self, absolute: str) -> str:
        """Like realpath, noting each symlink on the way."""
        resolved, names, hops = "/", absolute.split("/"), 0
        while names and hops < _MAX_HOPS:
            step = os.path.normpath(os.path.join(resolved, names.pop(0)))
            if os.path.islink(step):
                text, hops = os.readlink(step), hops + 1
                self.facts.links[self.roots.path(step)] = self.roots.normalize(text)
                resolved, names = "/" if text.startswith("/") else resolved, text.split("/") + names
            else:
                resolved = step
        return resolved


def _version(path: str, digest: str | None, status: os.stat_result) -> Version:
    return Version(path, digest, status.st_size, stat.S_IMODE(status.st_mode), status.st_mtime_ns)


def _interpreter(program: str) -> str | None:
    from elftools.common.exceptions import ELFError  # slow to import, and needed only to pack tools
    from elftools.elf.elffile import ELFFile
    from elftools.elf.segments import InterpSegment

    with suppress(OSError, ELFError, IndexError), open(program, "rb") as file:
        if (line := file.readline(256)).startswith(b"#!"):
            return os.fsdecode(line[2:].split()[0])
        segments = ELFFile(file).iter_segments()
        return next((each.get_interp_name() for each in segments if isinstance(each, InterpSegment)), None)
    return None
