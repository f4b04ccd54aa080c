"""Holds the file sets of actions that were read from a log, as numbers until someone iterates.

50,000 actions have some 100 million members in millions of chunks, so neither may be an object of its own.
"""

from array import array
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import accumulate, chain, repeat
from operator import itemgetter
from typing import Annotated, Generic, TypeVar

import msgspec

from launcher.errors import UserError
from launcher.log.records import Version

MAX_MEMBERS = 5_000_000  # numbers let a short line stand for a great deal
MAX_CHARACTERS = 256 << 20  # of a list, or of a set of paths

Member = TypeVar("Member")
Number = Annotated[int, msgspec.Meta(ge=0)]  # of an entry in a table
Chunk = Annotated[list[Number], msgspec.Meta(min_length=1)]

_parse = msgspec.json.Decoder(Chunk).decode
_NO_ENTRY = "a chunk names an entry that no table has"


class Chunks(Generic[Member]):
    """A table of chunks, whose numbers name the entries of another table.

    It keeps their text, end to end, and parses a chunk only when it is asked for. Most never are.
    """

    def __init__(self, entries: Sequence[Member]) -> None:
        self.entries = entries
        self._text = bytearray()
        self._starts = array("I", [0])
        self._sizes: list[int] = []
        self.longest_entry = 0  # of a table of strings; its owner keeps this up to date

    def extend(self, chunks: list[list[int]]) -> None:
        if max(map(sum, chunks), default=-1) >= len(self.entries):
            raise ValueError(_NO_ENTRY)
        self.extend_unparsed(msgspec.json.encode(chunks)[1:-1])

    def extend_unparsed(self, text: bytes) -> None:
        """Add chunks as a log has them: `[7,1,3],[2]`."""
        pieces = (text + b",").split(b"[")[1:]
        self._text += b"".join(pieces)
        self._sizes += map(bytes.count, pieces, repeat(ord(",")))
        self._starts.fromlist(list(accumulate(map(len, pieces), initial=self._starts.pop())))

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
        try:
            differences = _parse(b"[" + self._text[self._starts[number] : self._starts[number + 1] - 1])
        except msgspec.DecodeError as error:
            raise UserError(f"the log has a malformed record ({error})") from error
        if sum(differences) >= len(self.entries):
            raise UserError(f"the log has a malformed record ({_NO_ENTRY})")
        return accumulate(differences)

    def entries_of(self, number: int) -> Iterator[Member]:
        return map(self.entries.__getitem__, self.members(number))

    def sums(self, weights: Iterable[int]) -> Iterator[int]:
        """Of each chunk, given a weight for each entry."""
        weight = list(weights).__getitem__
        return (sum(map(weight, self.members(number))) for number in range(len(self._sizes)))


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
        return chain.from_iterable(map(self.table.entries_of, self.chunks))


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
        names = self.table.entries_of
        if 2 * self._size * self.table.longest_entry > MAX_CHARACTERS:
            lengths = (len(parent) + len(name) for parent, chunk in self._groups() for name in names(chunk))
            if sum(lengths) > MAX_CHARACTERS:
                raise UserError(f"the log has a set of paths of more than {MAX_CHARACTERS} characters")
        return iter([directory + name for directory, chunk in self._groups() for name in names(chunk)])

    def __contains__(self, path: object) -> bool:
        directory, name = split(str(path))
        chunk = dict(self._groups()).get(directory)
        return chunk is not None and name in self.table.entries_of(chunk)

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
