"""Works out what an action observed of the files that the build writes.

A lookup counts whether it failed or not, and a listing counts for the files that would be in it, so that the answer
does not depend on who came first.
"""

import fnmatch
import posixpath
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cached_property

from launcher.analysis.races.writers import Writers
from launcher.log.records import Access, Action
from launcher.log.sets.intersect import Sieve


def needs(action: Action, written: Sieve, unlisted: Collection[str]) -> dict[str, Access]:
    """The files that an action read, ran or looked for by name.

    `unlisted` are the inputs that its depfile lacks. A depfile counts as read, since a cache may read nothing.
    """
    found: dict[str, Access] = dict.fromkeys(written.paths(action.missing), "lookup")
    for path in written.paths(action.probed):
        if posixpath.dirname(path) not in action.listed:  # `find` and `ls -l` look at every entry
            found[path] = "lookup"
    for hold in action.holds:
        in_passing = hold.access == "lookup" and posixpath.dirname(hold.path) in action.listed
        if hold.access in ("read", "exec", "lookup") and not in_passing and hold.path in written.wanted:
            found.setdefault(hold.path, hold.access)  # an exec of a missing file stays a lookup
    for path in (*written.paths(action.depends), *unlisted, *action.links):
        if path in written.wanted:
            found[path] = "read"
    for path in action.executed:
        if path in written.wanted:
            found[path] = "exec"
    return found


def missed_directories(action: Action) -> set[str]:
    """The directories above an action's failed lookups. One of them may be a symlink that was not there yet."""
    return {place for directory in set(map(posixpath.dirname, action.missing)) for place in lineage(directory)}


def missed(action: Action, path: str) -> bool:
    """Whether an action failed to find a path, or found nothing by way of it."""
    if path in action.missing:
        return True
    return path not in action.links and any(other.startswith(f"{path}/") for other in action.missing)


def listed_directories(action: Action) -> set[str]:
    """The directories that an action listed, or that the guard refused to let it list."""
    refused = (hold.path for hold in action.holds if hold.access == "list" and hold.outcome == "refused")
    return {*action.listed, *(place for path in refused for place in (path, posixpath.dirname(path)))}


class Listings:
    """Finds the written files that a listing or a pattern could have shown."""

    def __init__(self, writers: Writers) -> None:
        self._writers = writers

    def files(self, action: Action) -> Iterator[str]:
        """Yield the written files in the directories that an action listed, and in those that came too late for it."""
        listed = listed_directories(action)
        if action.kind == "custom" and action.missing:  # a pattern for a directory that is not there matches nothing
            listed |= self._directories.paths(action.missing)
        pending = list(listed)
        for directory in pending:
            yield from self._writers.by_directory.get(directory, ())
            for below in self._subdirectories.get(directory, ()):
                if below not in listed and self._first_writes.get(below, action.start) >= action.start:
                    pending.append(below)

    def matches(self, pattern: str) -> Iterator[str]:
        """The files that one of make's patterns stands for. Its `*` matches no slash and no leading dot."""
        head, _, tail = pattern.rpartition("/")
        for directory, paths in self._writers.by_directory.items():
            if directory.count("/") == head.count("/") and (directory == head or fnmatch.fnmatchcase(directory, head)):
                for path in paths:
                    name = path[len(directory) + 1 :]
                    if fnmatch.fnmatchcase(name, tail) and (name[0] != "." or tail[:1] == "."):
                        yield path

    @cached_property
    def _subdirectories(self) -> dict[str, set[str]]:
        found = defaultdict(set)
        for directory in self._writers.by_directory:
            for place in lineage(directory):
                found[place.rpartition("/")[0]].add(place)
        return found

    @cached_property
    def _directories(self) -> Sieve:
        return Sieve(set[str]().union(*self._subdirectories.values()))

    @cached_property
    def _first_writes(self) -> dict[str, float]:
        """For each directory, a time by which it was surely there: the end of the first action to write below it."""
        found: dict[str, float] = {}
        for directory, end in sorted(self._writers.first_writes().items(), key=lambda item: item[1]):
            for place in lineage(directory):
                found.setdefault(place, end)
        return found


def lineage(path: str) -> Iterator[str]:
    """A path, and each directory above it."""
    while path:
        yield path
        path = path.rpartition("/")[0]
