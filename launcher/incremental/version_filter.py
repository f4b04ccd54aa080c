"""Picks versions out of the inputs of many actions, without making an object of every member."""

from collections.abc import Callable, Collection
from functools import cache

from launcher.log.records import Version
from launcher.log.sets.packed import Chunks, VersionSet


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
