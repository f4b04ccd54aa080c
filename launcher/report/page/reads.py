"""Numbers the files, and packs the list of those that each action read, small enough for a page.

50,000 actions read 25 million files. Neighbours read much the same ones, so an action lists only the files in which it
differs from the action before it, unless its own list is shorter. A list is written as the gaps between ascending
file numbers. Nearly all gaps fit in a byte: with the four bytes of the gaps stored apart, three parts are mostly
zeros. `reads.js` undoes this.
"""

import struct
import zlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from functools import cache, lru_cache
from itertools import count
from operator import sub

from launcher.log.records import Action, Version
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


def packed_reads(actions: Iterable[Action], files: Files) -> tuple[list[int], bytes]:
    """The length of each action's list, as `~length` if it is the whole set, and all the lists compressed."""
    lengths, gaps = [], bytearray()
    previous: set[int] = set()
    for action in actions:
        own = _read_by(action, files)
        changed = own ^ previous
        whole = len(own) <= len(changed)
        listed = sorted(own if whole else changed)
        lengths.append(~len(listed) if whole else len(listed))
        gaps += struct.pack(f"<{len(listed)}I", *map(sub, listed, [0, *listed]))
        previous = own
    compressor = zlib.compressobj(strategy=zlib.Z_RLE)
    return lengths, b"".join([*(compressor.compress(gaps[byte::4]) for byte in range(4)), compressor.flush()])


def _read_by(action: Action, files: Files) -> set[int]:
    numbers = files.of(action.inputs)
    numbers.update(map(files.__getitem__, action.links))
    # On a hit, a compiler cache may open none of the headers that its depfile lists.
    if any(path.endswith("cache") for path in action.executed):
        numbers.update(map(files.__getitem__, action.depends))
    return numbers
