"""The sets of an action that was read from a log. They stay as shared chunks of numbers until someone iterates."""

from collections.abc import Collection, Iterator, Sequence
from itertools import chain
from typing import TypeVar

from launcher.log.records import Version

Member = TypeVar("Member")


class _Chunked(Collection[Member]):
    """Equal to any collection with the same members."""

    __slots__ = ("_chunks",)
    _chunks: Sequence[Sequence[int]]

    def __len__(self) -> int:
        return sum(map(len, self._chunks))

    def __contains__(self, member: object) -> bool:
        return any(member == own for own in self)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Collection) and len(self) == len(other) and set(self) == set(other)

    def __repr__(self) -> str:
        return repr(tuple(self))


class VersionSet(_Chunked[Version]):
    __slots__ = ("_versions",)

    def __init__(self, versions: Sequence[Version], chunks: Sequence[Sequence[int]]) -> None:
        self._versions = versions
        self._chunks = chunks

    def __iter__(self) -> Iterator[Version]:
        return map(self._versions.__getitem__, chain.from_iterable(self._chunks))


class PathSet(_Chunked[str]):
    """Each chunk holds the base names in one directory."""

    __slots__ = ("_directories", "_strings")

    def __init__(self, strings: Sequence[str], directories: Sequence[str], chunks: Sequence[Sequence[int]]) -> None:
        self._strings = strings
        self._directories = directories
        self._chunks = chunks

    def __iter__(self) -> Iterator[str]:
        strings, groups = self._strings, zip(self._directories, self._chunks, strict=True)
        return iter([directory + strings[name] for directory, names in groups for name in names])

    def __contains__(self, path: object) -> bool:
        directory, slash, name = str(path).rpartition("/")
        if directory + slash not in self._directories:
            return False
        return name in map(self._strings.__getitem__, self._chunks[self._directories.index(directory + slash)])
