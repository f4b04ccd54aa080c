"""Filters and unites the sets of many actions, without making an object of every member."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from functools import cache

from launcher.log.records import Version
from launcher.log.sets.packed import Chunks, PathSet, VersionSet


class VersionFilter:
    """Actions share most chunks of their sets, so each chunk is looked at once."""

    def __init__(self, accepts: Callable[[Version], bool]) -> None:
        self._accepts = accepts
        self._of_chunk = cache(self._pick)

    def of(self, versions: Collection[Version]) -> list[Version]:
        if not isinstance(versions, VersionSet):
            return list(filter(self._accepts, versions))
        return [version for chunk in versions.chunks for version in self._of_chunk(versions.table, chunk)]

    def _pick(self, table: Chunks[Version], chunk: int) -> tuple[Version, ...]:
        return tuple(filter(self._accepts, map(table.entries.__getitem__, table.members(chunk))))


def united(sets: Iterable[Collection[str]]) -> set[str]:
    found: set[str] = set()
    groups: dict[Chunks[str], set[tuple[int, int]]] = defaultdict(set)
    for paths in sets:
        if isinstance(paths, PathSet):
            groups[paths.table].update(zip(paths.directories(), paths.chunks, strict=True))
        else:
            found.update(paths)
    for table, pairs in groups.items():
        found.update(table.entries[at] + table.entries[name] for at, chunk in pairs for name in table.members(chunk))
    return found
