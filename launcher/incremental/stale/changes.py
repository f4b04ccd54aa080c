"""Compares what each action used with the disk: its files, failed lookups, symlinks and listings."""

import posixpath
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice
from typing import Literal, NamedTuple

from launcher.incremental.stale.history import RuleHistory
from launcher.incremental.stale.ignored import Ignored, source_of_module
from launcher.incremental.stale.listings import RecordedListing
from launcher.incremental.stale.snapshot import Snapshot
from launcher.log.records import Action, Version
from launcher.log.roots import is_under_root
from launcher.log.sets.intersect import PathFilter, known_versions
from launcher.log.sets.select import VersionFilter, united
from launcher.race_model import share_lock

_MOST_WALKED = 10_000  # entries below a directory that was missing

How = Literal["changed", "gone", "appeared", "failed", "pending"]
_WORDS = {
    "changed": "{} has changed",
    "gone": "{} is gone",
    "appeared": "{} has appeared",
    "failed": "the last run failed or was killed",
    "pending": "{} is about to change",
}


class Change(NamedTuple):
    how: How
    path: str

    def words(self, spelled: str) -> str:
        return _WORDS[self.how].format(spelled)


class Comparison:
    """Each distinct path is looked at once, and only those that differ are then sought in each action."""

    def __init__(self, history: RuleHistory, disk: Snapshot, ignored: Ignored) -> None:
        self._history, self._disk, self._ignored = history, disk, ignored
        actions = history.current
        self.versions = known_versions(actions)
        earliest = min((action.end for action in actions), default=0)
        self._suspects = {
            version
            for version in self.versions
            if self.matters(version.path) and not disk.is_untouched(version, self._settled(version, earliest))
        }
        self.modules = {
            version: source
            for version in self.versions
            if (source := source_of_module(version.path)) and self.matters(source)
        }
        self._suspects.update(one for one, source in self.modules.items() if disk.changed_at(source) > earliest)
        self._suspected = VersionFilter(self._suspects.__contains__)
        self.missing = set(filter(self.matters, united(action.missing for action in actions)))
        self.probed = set(filter(self.matters, united(action.probed for action in actions)))
        self._appeared = PathFilter(set(filter(disk.status, self.missing)))
        self._vanished = PathFilter({path for path in self.probed if not disk.status(path) and not disk.link(path)})
        self.walked: set[str] = set()  # the directories whose entries were looked at

    def matters(self, path: str) -> bool:
        return path not in self._ignored and path not in self._history.bookkeeping

    def changes(self, action: Action) -> list[Change]:
        found = (*self._of_files(action), *self._of_lookups(action), *self._of_listings(action))
        if action.made_links and not action.outputs:  # a new `ln` gives the same link, and may fail on the old one
            found = tuple(change for change in found if is_under_root(change.path))
        return sorted(set(found), key=lambda change: (not is_under_root(change.path), change.path))

    def _settled(self, version: Version, earliest: float) -> float:
        """A time at which a version is known to have been on the disk."""
        writer, written = self._history.written.get(version.path, (None, None))
        return writer.end if writer and written == version else earliest

    # Files

    def _of_files(self, action: Action) -> Iterator[Change]:
        disk = self._disk
        for version in self._suspected.of(action.inputs) if self._suspects else ():
            path = self.modules.get(version, version.path)
            if self._is_own(action, path) or (path != version.path and not self._module_changed(action, path)):
                continue
            if not disk.status(path):
                if path not in self._history.generated:
                    yield Change("gone", path)
            elif (path != version.path or not disk.holds(version, action.end)) and not self._is_in_turn(
                action, version
            ):
                yield Change("changed", path)
        for path, text in action.links.items():
            if self.matters(path) and path not in self._history.generated:
                yield from self._of_link(action, path, self._history.roots.expand(text))

    def _of_link(self, action: Action, path: str, text: str) -> Iterator[Change]:
        now = self._disk.link(path)
        if now != text and (now is None or not self._leads_to_same_bytes(action, path, text)):
            yield Change("changed" if now or self._disk.status(path) else "gone", path)

    def _leads_to_same_bytes(self, action: Action, link: str, old_text: str) -> bool:
        roots = self._history.roots
        old = roots.path(posixpath.normpath(posixpath.join(posixpath.dirname(roots.expand(link)), old_text)))
        digests = {version.sha256 for version in action.inputs if version.path == old}
        return bool(digests) and self._disk.digest(link) in digests - {None}

    def _is_own(self, action: Action, path: str) -> bool:
        own = path in action.removed or any(output.path == path for output in action.outputs)
        return own or any(path in command.responses for command in action.commands)

    def _is_in_turn(self, reader: Action, read: Version) -> bool:
        """Whether a file holds what a later step of the same build wrote, as it would after a clean one."""
        history = self._history
        writer, written = history.written.get(read.path, (None, None))
        if not writer or not written or not self._disk.holds(written, writer.end):
            return False
        if share_lock(reader.locks, writer.locks):
            return True
        # The rules of a serial makefile may hand each other data through one scratch file.
        if history.is_serial(reader) and self._makers.get((read.path, read.sha256), writer) is not writer:
            return True
        if history.is_family(reader, writer):
            line = [writer, *history.ancestors(writer)]
            return any(step.start <= reader.start <= step.end for step in line) or any(it is reader for it in line)
        rule = history.rule(writer)
        return bool(rule and (rule.in_all or not rule.always)) and history.is_before(reader, writer)

    @cached_property
    def _makers(self) -> dict[tuple[str, str | None], Action]:
        return {(one.path, one.sha256): action for action in self._history.current for one in action.outputs}

    def _module_changed(self, action: Action, source: str) -> bool:
        if self._disk.changed_at(source) <= action.end:
            return False
        earlier = [one for one in self._by_path.get(source, ()) if one.mtime_ns <= action.end * 1e9]
        return not earlier or max(earlier, key=lambda one: one.mtime_ns).sha256 != self._disk.digest(source)

    @cached_property
    def _by_path(self) -> dict[str, list[Version]]:
        sources, found = set(self.modules.values()), dict[str, list[Version]]()
        for version in self.versions:
            if version.path in sources:
                found.setdefault(version.path, []).append(version)
        return found

    # Names

    def _of_lookups(self, action: Action) -> Iterator[Change]:
        for path in self._vanished.paths(action.probed):
            if path not in self._history.generated and self._disk.changed_at(path) > action.start:
                yield Change("gone", path)
        for path in self._appeared.paths(action.missing):
            if self._disk.is_directory(path):
                yield from (Change("appeared", it) for it in islice(self._found_below(action, path), 1))
            elif self._is_new_to(action, path):
                yield Change("appeared", path)

    def _found_below(self, action: Action, directory: str) -> Iterator[str]:
        """A compiler drops a missing include directory, so it never looked for the files that are there now."""
        files = [path for path in islice(self._walk(directory), _MOST_WALKED) if self._is_new_to(action, path)]
        if action.kind == "custom":
            made = directory in self._history.generated or directory in action.made_directories
            yield from files if made or files or self._disk.names(directory) else [directory]
        elif files:
            sought = {*(version.path for version in action.inputs), *action.missing}
            names = {path.rpartition("/")[2] for path in sought}
            for path in files:
                ending = path.removeprefix(directory)
                if path.rpartition("/")[2] in names and any(other.endswith(ending) for other in sought):
                    yield path

    def _walk(self, top: str) -> Iterator[str]:
        pending = [top]
        for directory in pending:
            self.walked.add(directory)
            for path in filter(self.matters, self._disk.names(directory)):
                if self._disk.is_directory(path) and not self._disk.link(path):
                    pending.append(path)
                else:
                    yield path

    def _is_new_to(self, action: Action, path: str) -> bool:
        """What the build makes was not there in a clean build either, unless its producer comes first."""
        if path not in self._history.generated:
            return True
        writer = self._history.writer(path)
        return writer is not None and writer.end > action.start and self._history.is_before(writer, action)

    def _of_listings(self, action: Action) -> Iterator[Change]:
        disk, generated = self._disk, self._history.generated
        for directory in action.listed:
            if not is_under_root(directory) or not self.matters(directory) or directory in action.new_directories:
                continue
            self.walked.add(directory)
            if disk.changed_at(directory) <= action.start - 0.02:
                continue
            before = set(self._entries(action.entries, directory))
            now = set(filter(self.matters, disk.names(directory)))
            new = [it for it in now - before if self._is_new_to(action, it) and disk.changed_at(it) > action.start]
            gone = before - now - generated
            if new or gone:
                listing = RecordedListing(action, directory, before, generated, self._history.roots)
                yield from (Change("appeared", it) for it in new if listing.would_notice(it, disk.is_directory(it)))
                yield from (Change("gone", path) for path in gone if listing.would_miss(path))

    def _entries(self, entries: Iterable[str], directory: str) -> Iterator[str]:
        return (path for path in entries if path.rpartition("/")[0] == directory and self.matters(path))
