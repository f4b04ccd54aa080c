"""Checks that the machine's tools, libraries and headers are the recorded ones, and replaces them from a bundle."""

import os
import threading
from collections import defaultdict
from collections.abc import Iterable

from launcher.analysis.diff.compare_runs import is_volatile
from launcher.log.bundle.contents import Recording, file_digest
from launcher.log.records import Version
from launcher.log.roots import is_under_root
from launcher.replay.inputs.probe_disk import DiskProbe
from launcher.replay.inputs.required import RequiredFiles


class SystemFiles:
    """Compares the machine's files with the record, each only once."""

    def __init__(self, recording: Recording) -> None:
        header = recording.log.header
        self._recording, self._roots = recording, recording.roots
        self._recorded_here = header.start if header.host == os.uname().nodename else 0.0
        self._untouched: set[Version] = set()
        self._digests: dict[str, str | None] = {}
        self._locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)

    def touched(self, versions: Iterable[Version]) -> list[Version]:
        """Those whose inode may have changed since the build began. This saves reading a whole toolchain."""
        others = [version for version in versions if version not in self._untouched]
        self._untouched.update(filter(self._is_untouched, others))
        return [version for version in others if version not in self._untouched]

    def changed(self, versions: Iterable[Version]) -> list[Version]:
        """Those that are missing, or have another content."""
        return [each for each in versions if each.sha256 is not None and self._digest(each.path) != each.sha256]

    def add_packed_tools(self, needs: RequiredFiles, disk: DiskProbe) -> None:
        """Have the bundle's tools take the place of those that are missing or different. That needs a sandbox."""
        recording = self._recording
        if not (recording.bundle and recording.bundle.facts.loaders):
            return
        loaders = {each.path: each for program in needs.action.executed for each in disk.loaders(program)}
        needs.system = {path: each for path, each in loaders.items() if not is_under_root(path)} | needs.system
        needs.files |= {each.path: each for each in self.changed(needs.system.values()) if recording.packed(each)}
        needs.system_links = disk.facts.links | needs.system_links
        for path, text in needs.system_links.items():
            link, wanted = self._roots.expand(path), self._roots.expand(text)
            if not is_volatile(path) and not (os.path.islink(link) and os.readlink(link) == wanted):
                needs.links[path] = text
        for path in needs.system_paths - needs.system.keys():
            if not os.path.exists(self._roots.expand(path)) and (version := disk.file(path)):
                needs.stand_ins[path] = version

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
