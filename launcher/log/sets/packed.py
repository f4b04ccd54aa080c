"""The sets of an action that was read from a log. They stay as numbers until someone iterates.

50,000 actions have some 100 million members in millions of chunks, so neither may be an object of its own.
"""

from array import array
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import accumulate, chain, repeat
from typing import Generic, TypeVar

from launcher.log.records import Version

MAX_MEMBERS = 5_000_000  # numbers let a short line stand for a great deal

Member = TypeVar("Member")


class Chunks(Generic[Member]):
    """A table of chunks, end to end as they are written, whose numbers name the entries of another table."""

    def __init__(self, entries: Sequence[Member]) -> None:
        self.entries = entries
        self._differences = array("I")
        self._starts = array("I", [0])
        self._longest = 0

    def extend(self, chunks: list[list[int]]) -> None:
        if not chunks:
            return
        if max(map(sum, chunks)) >= len(self.entries):
            raise ValueError("a chunk names an entry that no table has")
        differences, starts = self._differences, self._starts
        for chunk in chunks:
            differences.fromlist(chunk)
            starts.append(len(differences))
            if len(chunk) > self._longest:
                self._longest = len(chunk)

    def checked(self, numbers: list[int]) -> Sequence[int]:
        """The numbers of one set's chunks."""
        if numbers and max(numbers) >= len(self._starts) - 1:
            raise ValueError("a set names a chunk that no table has")
        packed = array("I", numbers)
        if len(packed) * self._longest > MAX_MEMBERS and self.size(packed) > MAX_MEMBERS:
            raise ValueError(f"a set has more than {MAX_MEMBERS} members")
        return packed

    def size(self, numbers: Iterable[int]) -> int:
        starts = self._starts
        return sum([starts[number + 1] - starts[number] for number in numbers])

    def members(self, number: int) -> Iterator[int]:
        return accumulate(self._differences[self._starts[number] : self._starts[number + 1]])

    def sums(self, weights: Iterable[int]) -> Iterator[int]:
        """Of each chunk, given a weight for each entry."""
        chunks = map(self._differences.__getitem__, map(slice, self._starts, self._starts[1:]))
        return map(sum, map(map, repeat(list(weights).__getitem__), map(accumulate, chunks)))


class _Chunked(Collection[Member]):
    """Equal to any collection with the same members."""

    __slots__ = ("chunks", "table")

    table: Chunks[Member]
    chunks: Sequence[int]  # numbers in that table

    def __len__(self) -> int:
        return self.table.size(self.chunks)

    def __bool__(self) -> bool:
        return bool(self.chunks)

    def __contains__(self, member: object) -> bool:
        return any(member == own for own in self)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Collection) and len(self) == len(other) and set(self) == set(other)

    def __repr__(self) -> str:
        return repr(tuple(self))


class VersionSet(_Chunked[Version]):
    __slots__ = ()

    def __init__(self, table: Chunks[Version], chunks: list[int]) -> None:
        self.table = table
        self.chunks = table.checked(chunks)

    def __iter__(self) -> Iterator[Version]:
        return map(self.table.entries.__getitem__, chain.from_iterable(map(self.table.members, self.chunks)))


class PathSet(_Chunked[str]):
    """Each chunk holds the base names in one directory."""

    __slots__ = ("_directories",)

    def __init__(self, table: Chunks[str], written: Sequence[list[int]]) -> None:
        directories, chunks = written
        if len(directories) != len(chunks) or (directories and sum(directories) >= len(table.entries)):
            raise ValueError("a set of paths lacks the directory of a chunk")
        self.table = table
        self.chunks = table.checked(chunks)
        self._directories = array("I", directories)

    def __iter__(self) -> Iterator[str]:
        strings, members = self.table.entries, self.table.members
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


def split(path: str) -> tuple[str, str]:
    """A path's directory, with its final slash, and its base name."""
    directory, slash, name = path.rpartition("/")
    return directory + slash, name
