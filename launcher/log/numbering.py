"""Sets of numbers in place of sets of versions, for whoever must look at every input of every action."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from functools import cache, lru_cache
from itertools import count

from launcher.log.records import Version
from launcher.log.sets import Chunks, VersionSet

_REMEMBERED_CHUNKS = 50_000


class Renumbering:
    """A set from a log goes from number to number, a chunk at a time, and never touches most of its versions."""

    def __init__(self, number_of: Callable[[Version], int]) -> None:
        self._number_of = number_of
        self._readers = cache(self._chunk_reader)

    def of(self, versions: Collection[Version]) -> set[int]:
        if not isinstance(versions, VersionSet):
            return set(map(self._number_of, versions))
        return set[int]().union(*map(self._readers(versions._chunks), versions._numbers))

    def _chunk_reader(self, chunks: Chunks[Version]) -> Callable[[int], tuple[int, ...]]:
        by_entry = cache(lambda entry: self._number_of(chunks.entries[entry]))
        return lru_cache(_REMEMBERED_CHUNKS)(lambda chunk: tuple(map(by_entry, chunks.members(chunk))))


class Files(defaultdict[str, int]):
    """Numbers each path when it is first asked for."""

    def __init__(self, paths: Iterable[str] = ()) -> None:
        numbers = count()
        super().__init__(numbers.__next__, zip(paths, numbers, strict=False))
        self.of = Renumbering(lambda version: self[version.path]).of
