"""Holds the file sets of actions that were read from a log, as numbers until someone iterates.

50,000 actions have some 100 million members in millions of chunks, so neither may be an object of its own.
"""

from array import array
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import accumulate, chain, repeat
from operator import itemgetter
from typing import Generic, TypeVar

from launcher.errors import UserError
from launcher.log.records import Version

MAX_MEMBERS = 5_000_000  # numbers let a short line stand for a great deal
MAX_CHARACTERS = 256 << 20  # of a list, or of a set of paths

Member = TypeVar("Member")


class Chunks(Generic[Member]):
    """A table of chunks, end to end as they are written, whose numbers name the entries of another table."""

    def __init__(self, entries: Sequence[Member]) -> None:
        self.entries = entries
        self._differences = array("I")
        self._starts = array("I", [0])
        self._sizes: list[int] = []
        self.longest_entry = 0  # of a table of strings; its owner keeps this up to date

    def extend(self, chunks: list[list[int]]) -> None:
        if not chunks:
            return
        if max(map(sum, chunks)) >= len(self.entries):
            raise ValueError("a chunk names an entry that no table has")
        deque(map(self._differences.fromlist, chunks), 0)
        self._sizes += (sizes := list(map(len, chunks)))
        self._starts.fromlist(list(accumulate(sizes, initial=self._starts.pop())))

    def size(self, numbers: Sequence[int]) -> int:
        """Of a set that is made of these chunks."""
        try:
            size = sum(picked(self._sizes, numbers))
        except IndexError:
            raise ValueError("a set names a chunk that no table has") from None
        if size > MAX_MEMBERS:
            raise ValueError(f"a set has more than {MAX_MEMBERS} members")
        return size

    def members(self, number: int) -> Iterator[int]:
        return accumulate(self._differences[self._starts[number] : self._starts[number + 1]])

    def sums(self, weights: Iterable[int]) -> Iterator[int]:
        """Of each chunk, given a weight for each entry."""
        chunks = map(self._differences.__getitem__, map(slice, self._starts, self._starts[1:]))
        return map(sum, map(map, repeat(list(weights).__getitem__), map(accumulate, chunks)))


class _Chunked(Collection[Member]):
    """Equal to any collection with the same members."""

    __slots__ = ("_size", "chunks", "table")

    def __init__(self, table: Chunks[Member], chunks: list[int]) -> None:
        self.table = table
        self.chunks = array("I", chunks)  # numbers in that table
        self._size = table.size(chunks)

    def __len__(self) -> int:
        return self._size

    def __contains__(self, member: object) -> bool:
        return any(member == own for own in self)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Collection) and len(self) == len(other) and set(self) == set(other)

    def __repr__(self) -> str:
        return repr(tuple(self))


class VersionSet(_Chunked[Version]):
    __slots__ = ()

    def __iter__(self) -> Iterator[Version]:
        return map(self.table.entries.__getitem__, chain.from_iterable(map(self.table.members, self.chunks)))


class PathSet(_Chunked[str]):
    """Each chunk holds the base names in one directory."""

    __slots__ = ("_directories", "unlisted")

    def __init__(self, table: Chunks[str], written: Sequence[list[int]]) -> None:
        directories, chunks = written
        if len(directories) != len(chunks) or (directories and sum(directories) >= len(table.entries)):
            raise ValueError("a set of paths lacks the directory of a chunk")
        super().__init__(table, chunks)
        self._directories = array("I", directories)
        # Of a depfile's paths, from format 2 on: its action's inputs, and the paths of those that are not in this set.
        self.unlisted: tuple[Collection[Version], PathSet] | None = None

    def __iter__(self) -> Iterator[str]:
        strings, members = self.table.entries, self.table.members
        if 2 * self._size * self.table.longest_entry > MAX_CHARACTERS:
            lengths = (len(parent) + len(strings[name]) for parent, chunk in self._groups() for name in members(chunk))
            if sum(lengths) > MAX_CHARACTERS:
                raise UserError(f"the log has a set of paths of more than {MAX_CHARACTERS} characters")
        return iter([directory + strings[name] for directory, chunk in self._groups() for name in members(chunk)])

    def __contains__(self, path: object) -> bool:
        directory, name = split(str(path))
        chunk = dict(self._groups()).get(directory)
        return chunk is not None and name in map(self.table.entries.__getitem__, self.table.members(chunk))

    def directories(self) -> Iterator[int]:
        """As numbers of strings."""
        return accumulate(self._directories)

    def _groups(self) -> Iterator[tuple[str, int]]:
        return zip(map(self.table.entries.__getitem__, self.directories()), self.chunks, strict=True)


def picked(table: Sequence[Member], numbers: Sequence[int]) -> tuple[Member, ...]:
    """Some entries of a table. `itemgetter` is twice as fast as a loop, but gives no tuple of fewer than two."""
    return itemgetter(*numbers)(table) if len(numbers) > 1 else tuple([table[number] for number in numbers])


def split(path: str) -> tuple[str, str]:
    """A path's directory, with its final slash, and its base name."""
    directory, slash, name = path.rpartition("/")
    return directory + slash, name
