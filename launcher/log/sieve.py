"""Questions that are put to the sets of every action, answered on their numbers.

Making objects of the 100 million members of a large log takes over half a minute. Nearly all are of no interest.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Set
from functools import cache
from itertools import accumulate, chain, compress

from launcher.log.records import Action, Version
from launcher.log.sets import Chunks, PathSet, VersionSet


class Sieve:
    """Picks some paths out of sets. It serves any number of logs, and sets that come from none."""

    def __init__(self, wanted: Set[str]) -> None:
        self._wanted = wanted
        directories = {_split(path)[0] for path in wanted}
        self._directories = cache(lambda chunks: _numbers(map(directories.__contains__, chunks.entries)))

    def paths(self, paths: Collection[str]) -> set[str]:
        if not self._wanted or not paths:
            return set()
        if not isinstance(paths, PathSet):
            return set(filter(self._wanted.__contains__, paths))
        chunks, directories = paths._chunks, list(accumulate(paths._directories))
        chosen = map(self._directories(chunks).__contains__, directories)
        groups, strings = compress(zip(directories, paths._numbers, strict=True), chosen), chunks.entries
        found = [strings[directory] + strings[name] for directory, number in groups for name in chunks.members(number)]
        return set(filter(self._wanted.__contains__, found))


class Unlisted:
    """Finds the inputs of an action, among the paths that matter, that its depfile does not list."""

    def __init__(self, matters: Callable[[str], bool]) -> None:
        self._matters = matters
        self._tables = cache(self._tabulate)

    def of(self, action: Action) -> set[str]:
        inputs, depends = action.inputs, action.depends
        if not isinstance(inputs, VersionSet) or not isinstance(depends, PathSet):
            return set(filter(self._matters, (version.path for version in inputs))).difference(depends)
        mattering, by_directory = self._tables(inputs._chunks, depends._chunks)
        left = mattering.intersection(chain.from_iterable(map(inputs._chunks.members, inputs._numbers)))
        for directory, number in zip(accumulate(depends._directories), depends._numbers, strict=True):
            if directory in by_directory:
                left.difference_update(map(by_directory[directory].get, depends._chunks.members(number)))
        # The table has one version of each path, so a few of these may be listed after all.
        paths = {inputs._chunks.entries[number].path for number in left}
        return paths.difference(depends) if paths else paths

    def _tabulate(self, versions: Chunks[Version], names: Chunks[str]) -> tuple[set[int], dict[int, dict[int, int]]]:
        """The versions that matter, and each of them by the numbers of its directory and its base name."""
        mattering = _numbers(self._matters(version.path) for version in versions.entries)
        parts = {number: _split(versions.entries[number].path) for number in mattering}
        needed = set(chain.from_iterable(parts.values()))
        strings = {text: number for number, text in enumerate(names.entries) if text in needed}
        by_directory: dict[int, dict[int, int]] = defaultdict(dict)
        for number, (directory, name) in parts.items():
            if directory in strings and name in strings:
                by_directory[strings[directory]][strings[name]] = number
        return mattering, by_directory


def known_versions(actions: Iterable[Action]) -> set[Version]:
    """Every version that the actions read, and perhaps others of the same logs."""
    tables: dict[Chunks[Version], None] = {}
    found: set[Version] = set()
    for action in actions:
        if isinstance(action.inputs, VersionSet):
            tables[action.inputs._chunks] = None
        else:
            found.update(action.inputs)
    return found.union(*(chunks.entries for chunks in tables))


def _numbers(chosen: Iterator[bool]) -> set[int]:
    return {number for number, is_chosen in enumerate(chosen) if is_chosen}


def _split(path: str) -> tuple[str, str]:
    directory, slash, name = path.rpartition("/")
    return directory + slash, name
