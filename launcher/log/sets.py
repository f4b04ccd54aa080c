"""The sets of an action that was read from a log. They stay as numbers until someone iterates.

50,000 actions have some 100 million members in millions of chunks, so neither may be an object of its own.
"""

from array import array
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import accumulate, chain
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
        if max(map(sum, chunks), default=-1) >= len(self.entries):
            raise ValueError("a chunk names an entry that no table has")
        for chunk in chunks:
            self._differences.fromlist(chunk)
        self._longest = max([self._longest, *map(len, chunks)])
        self._starts.extend(accumulate(map(len, chunks), initial=self._starts.pop()))

    def checked(self, numbers: list[int]) -> Sequence[int]:
        """The numbers of one set's chunks."""
        if max(numbers, default=-1) >= len(self._starts) - 1:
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


class _Chunked(Collection[Member]):
    """Equal to any collection with the same members."""

    __slots__ = ("_chunks", "_numbers")

    def __init__(self, chunks: Chunks[Member], numbers: list[int]) -> None:
        self._chunks = chunks
        self._numbers = chunks.checked(numbers)

    def __len__(self) -> int:
        return self._chunks.size(self._numbers)

    def __bool__(self) -> bool:
        return bool(self._numbers)

    def __contains__(self, member: object) -> bool:
        return any(member == own for own in self)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Collection) and len(self) == len(other) and set(self) == set(other)

    def __repr__(self) -> str:
        return repr(tuple(self))


class VersionSet(_Chunked[Version]):
    __slots__ = ()

    def __iter__(self) -> Iterator[Version]:
        return map(self._chunks.entries.__getitem__, chain.from_iterable(map(self._chunks.members, self._numbers)))


class PathSet(_Chunked[str]):
    """Each chunk holds the base names in one directory."""

    __slots__ = ("_directories",)

    def __init__(self, names: Chunks[str], directories: list[int], numbers: list[int]) -> None:
        super().__init__(names, numbers)
        if len(directories) != len(numbers) or (directories and sum(directories) >= len(names.entries)):
            raise ValueError("a set of paths lacks the directory of a chunk")
        self._directories = array("I", directories)

    def __iter__(self) -> Iterator[str]:
        strings, members = self._chunks.entries, self._chunks.members
        return iter([directory + strings[name] for directory, number in self._groups() for name in members(number)])

    def __contains__(self, path: object) -> bool:
        directory, slash, name = str(path).rpartition("/")
        number = dict(self._groups()).get(directory + slash)
        return number is not None and name in map(self._chunks.entries.__getitem__, self._chunks.members(number))

    def _groups(self) -> Iterator[tuple[str, int]]:
        return zip(map(self._chunks.entries.__getitem__, accumulate(self._directories)), self._numbers, strict=True)
