"""Intersects and subtracts the file sets of actions, without unpacking them.

Making objects of the 100 million members of a large log takes over half a minute. Nearly all are of no interest.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Set
from functools import cache, cached_property
from itertools import compress

from launcher.log.records import Action, Version
from launcher.log.sets.packed import Chunks, PathSet, VersionSet, split


class Sieve:
    """Picks some paths out of sets. It serves any number of logs, and sets that come from none."""

    def __init__(self, wanted: Set[str]) -> None:
        self.wanted = wanted
        self._directories = cache(self._number_directories)
        self._versions = cache(self._number_versions)
        self._chunks: dict[Chunks[Version], dict[int, tuple[str, ...]]] = defaultdict(dict)

    def inputs(self, versions: Collection[Version]) -> set[str]:
        if not isinstance(versions, VersionSet):
            return {version.path for version in versions if version.path in self.wanted}
        table, known = versions.table, self._chunks[versions.table]
        path_of = self._versions(table).get
        for chunk in set(versions.chunks).difference(known):
            known[chunk] = tuple(filter(None, map(path_of, table.members(chunk))))
        return set().union(*map(known.__getitem__, versions.chunks))

    def paths(self, paths: Collection[str]) -> set[str]:
        if not self.wanted or not paths:
            return set()
        if not isinstance(paths, PathSet):
            return set(filter(self.wanted.__contains__, paths))
        table, directories = paths.table, self._directories(paths.table)
        if directories.keys().isdisjoint(numbers := list(paths.directories())):
            return set()
        return {
            path
            for directory, chunk in compress(zip(numbers, paths.chunks, strict=True), map(directories.get, numbers))
            for name in table.members(chunk)
            if (path := directories[directory].get(table.entries[name])) is not None
        }

    @cached_property
    def _by_directory(self) -> dict[str, dict[str, str]]:
        """And then by base name."""
        found: dict[str, dict[str, str]] = defaultdict(dict)
        for path in self.wanted:
            directory, name = split(path)
            found[directory][name] = path
        return found

    def _number_versions(self, table: Chunks[Version]) -> dict[int, str]:
        return {number: version.path for number, version in enumerate(table.entries) if version.path in self.wanted}

    def _number_directories(self, table: Chunks[str]) -> dict[int, dict[str, str]]:
        wanted = self._by_directory
        return {number: wanted[text] for number, text in enumerate(table.entries) if text in wanted}


class Unlisted:
    """Finds the inputs of an action, among the paths that matter, that its depfile does not list."""

    def __init__(self, matters: Callable[[str], bool]) -> None:
        self._matters = cache(matters)
        self._answers: dict[Hashable, frozenset[str]] = {}  # most compiles have the same few, such as the compiler

    def of(self, action: Action) -> frozenset[str]:
        written = action.depends.unlisted if isinstance(action.depends, PathSet) else None
        if not written or written[0] is not action.inputs:
            read = frozenset(filter(self._matters, [version.path for version in action.inputs]))
            return read and read.difference(action.depends)
        paths = written[1]
        if (key := (paths.table, paths.chunks.tobytes(), *paths.directories())) not in self._answers:
            self._answers[key] = frozenset(filter(self._matters, paths))
        return self._answers[key]


def known_versions(actions: Iterable[Action]) -> set[Version]:
    """Every version that the actions read, and perhaps others of the same logs."""
    return set(read_versions(actions))


def read_versions(actions: Iterable[Action]) -> Iterator[Version]:
    """The same, with repeats."""
    tables: dict[Chunks[Version], None] = {}
    for action in actions:
        if isinstance(action.inputs, VersionSet):
            tables[action.inputs.table] = None
        else:
            yield from action.inputs
    for table in tables:
        yield from table.entries
