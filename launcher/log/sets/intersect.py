"""Intersects and subtracts the file sets of actions, without unpacking them.

Making objects of the 100 million members of a large log takes over half a minute. Nearly all are of no interest.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Set
from functools import cache, cached_property
from itertools import starmap

from launcher.log.records import Action, Version
from launcher.log.sets.fingerprints import PRIME, Fingerprints, weight
from launcher.log.sets.packed import Chunks, PathSet, VersionSet, split

_REMEMBERED_ANSWERS = 4096


class Sieve:
    """Picks some paths out of sets. It serves any number of logs, and sets that come from none."""

    def __init__(self, wanted: Set[str]) -> None:
        self.wanted = wanted
        self._directories = cache(self._number_directories)
        self._chunks: dict[Chunks[Version], dict[int, tuple[str, ...]]] = defaultdict(dict)

    def inputs(self, versions: Collection[Version]) -> set[str]:
        if not isinstance(versions, VersionSet):
            return {version.path for version in versions if version.path in self.wanted}
        table, known = versions.table, self._chunks[versions.table]
        for chunk in set(versions.chunks).difference(known):
            paths = (table.entries[number].path for number in table.members(chunk))
            known[chunk] = tuple(filter(self.wanted.__contains__, paths))
        return set().union(*map(known.__getitem__, versions.chunks))

    def paths(self, paths: Collection[str]) -> set[str]:
        if not self.wanted or not paths:
            return set()
        if not isinstance(paths, PathSet):
            return set(filter(self.wanted.__contains__, paths))
        table, directories = paths.table, self._directories(paths.table)
        return {
            path
            for directory, chunk in zip(paths.directories(), paths.chunks, strict=True)
            if directory in directories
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

    def _number_directories(self, table: Chunks[str]) -> dict[int, dict[str, str]]:
        wanted = self._by_directory
        return {number: wanted[text] for number, text in enumerate(table.entries) if text in wanted}


class Unlisted:
    """Finds the inputs of an action, among the paths that matter, that its depfile does not list.

    Most compiles have none, or the same few: a precompiled header, a compiler that the build made. So the answer is
    remembered by how the two sets differ.
    """

    def __init__(self, matters: Callable[[str], bool]) -> None:
        self._matters = cache(matters)
        self._scales = cache(lambda versions, names: _Scale(versions, names, matters))
        self._answers: dict[tuple[_Scale, int], frozenset[str]] = {}

    def of(self, action: Action) -> frozenset[str]:
        inputs, depends = action.inputs, action.depends
        if not isinstance(inputs, VersionSet) or not isinstance(depends, PathSet):
            return self._compare(action)
        scale = self._scales(inputs.table, depends.table)
        key = scale, scale.difference(inputs, depends)
        if key not in self._answers:
            if len(self._answers) > _REMEMBERED_ANSWERS:
                self._answers.clear()
            self._answers[key] = self._compare(action)
        return self._answers[key]

    def _compare(self, action: Action) -> frozenset[str]:
        read = frozenset(filter(self._matters, [version.path for version in action.inputs]))
        return read and read.difference(action.depends)


class _Scale:
    """Weighs inputs against a depfile's paths, in one log, and in the directories that hold a version that matters."""

    def __init__(self, versions: Chunks[Version], names: Chunks[str], matters: Callable[[str], bool]) -> None:
        paths = [version.path for version in versions.entries]
        counts = Counter(paths)
        directories = {text: weight(text) for text in {split(path)[0] for path in paths if matters(path)}}

        def weigh(number: int, path: str) -> int:
            directory, name = split(path)
            # Of several versions none cancels its path, or two that are listed would weigh as one that is not.
            return directories.get(directory, 0) * weight(name if counts[path] == 1 else f"{name}/{number}") % PRIME

        self._inputs = Fingerprints(versions, starmap(weigh, enumerate(paths)))
        self._depends = Fingerprints(names, map(weight, names.entries))
        self._directory_weights = [directories.get(text, 0) for text in names.entries]

    def difference(self, inputs: VersionSet, depends: PathSet) -> int:
        return (self._inputs.of_versions(inputs) - self._depends.of_paths(depends, self._directory_weights)) % PRIME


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
