"""Numbers the files, for the page's tables."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from functools import cache, lru_cache
from itertools import count

from launcher.log.records import Version
from launcher.log.sets.packed import Chunks, VersionSet

_REMEMBERED_CHUNKS = 4096


class Files(defaultdict[str, int]):
    """Numbers each path when it is first asked for."""

    def __init__(self, paths: Iterable[str] = ()) -> None:
        numbers = count()
        super().__init__(numbers.__next__, zip(paths, numbers, strict=False))
        self._readers = cache(self._chunk_reader)

    def of(self, versions: Collection[Version]) -> set[int]:
        """The numbers of some files. A log's set is mapped a chunk at a time, without touching most versions."""
        if not isinstance(versions, VersionSet):
            return {self[version.path] for version in versions}
        return set[int]().union(*map(self._readers(versions.table), versions.chunks))

    def _chunk_reader(self, table: Chunks[Version]) -> Callable[[int], list[int]]:
        known: list[int | None] = [None] * len(table.entries)

        def learn(entry: int) -> int:
            number = known[entry] = self[table.entries[entry].path]
            return number

        return lru_cache(_REMEMBERED_CHUNKS)(lambda chunk: [known[one] or learn(one) for one in table.members(chunk)])
