"""Intersects and subtracts the file sets of actions, without unpacking them.

Making objects of the 100 million members of a large log takes over half a minute. Nearly all are of no interest.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Set
from functools import cache, cached_property, lru_cache
from itertools import compress, count

from launcher.log.records import Action, Version
from launcher.log.sets.packed import Chunks, PathSet, VersionSet, split

_REMEMBERED_CHUNKS = 4096  # the compiles of one target run together, and share most of theirs


class PathFilter:
    """Picks some paths out of sets. It serves any number of logs, and sets that come from none."""

    def __init__(self, wanted: Set[str]) -> None:
        self.wanted = wanted
        self._directories = cache(self._number_directories)
        self._versions = cache(self._number_versions)
        self._chunks: dict[Chunks[Version], dict[int, tuple[str, ...]]] = defaultdict(dict)
        self._names = lru_cache(_REMEMBERED_CHUNKS)(self._pick_names)

    def inputs(self, versions: Collection[Version]) -> set[str]:
        if not isinstance(versions, VersionSet):
            return {version.path for version in versions if version.path in self.wanted}
        table, known = versions.table, self._chunks[versions.table]
        path_of = self._versions(table).get
        for chunk in set(versions.chunks).difference(known):
            known[chunk] = tuple(filter(None, map(path_of, table.members(chunk))))
        return set().union(*map(known.__getitem__, versions.chunks))

    def read(self, action: Action) -> set[str]:
        """Among an action's inputs, and what its depfile lists."""
        unlisted = _logged_unlisted(action)
        return self.paths(action.depends) | (self.inputs(action.inputs) if unlisted is None else self.paths(unlisted))

    def paths(self, paths: Collection[str]) -> set[str]:
        if not paths or not self.wanted:
            return set()
        if type(paths) is not PathSet:  # `isinstance` is slow for an abstract class
            return set(filter(self.wanted.__contains__, paths))
        table, found = paths.table, set[str]()
        numbers = list(paths.directories())
        for directory in self._directories(table).intersection(numbers):
            found.update(self._names(table, directory, paths.chunks[bisect_left(numbers, directory)]))
        return found

    def _pick_names(self, table: Chunks[str], directory: int, chunk: int) -> tuple[str, ...]:
        return tuple(filter(None, map(self._by_directory[table.entries[directory]].get, table.entries_of(chunk))))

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

    def _number_directories(self, table: Chunks[str]) -> set[int]:
        return set(compress(count(), map(self._by_directory.__contains__, table.entries)))


class Unlisted:
    """Finds the inputs of an action, among the paths that matter, that its depfile does not list."""

    def __init__(self, matters: Callable[[str], bool]) -> None:
        self._matters = cache(matters)
        self._answers: dict[Hashable, frozenset[str]] = {}  # most compiles have the same few, such as the compiler

    def of(self, action: Action) -> frozenset[str]:
        if (paths := _logged_unlisted(action)) is None:
            read = frozenset(filter(self._matters, [version.path for version in action.inputs]))
            return read and read.difference(action.depends)
        if (key := (paths.table, paths.chunks.tobytes(), *paths.directories())) not in self._answers:
            self._answers[key] = frozenset(filter(self._matters, paths))
        return self._answers[key]


def _logged_unlisted(action: Action) -> PathSet | None:
    """The inputs that an action's depfile lacks, if its log has them, and the action is still as it was logged."""
    logged = action.depends.unlisted if isinstance(action.depends, PathSet) else None
    return logged[1] if logged and logged[0] is action.inputs else None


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
