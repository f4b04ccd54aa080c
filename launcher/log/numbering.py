"""Numbers for the files of a log, for a view that must name every input of every action."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import cache
from itertools import chain, count

from launcher.log.records import Version
from launcher.log.sets import Chunks, VersionSet


class Files(defaultdict[str, int]):
    """Numbers each path when it is first asked for."""

    def __init__(self, paths: Iterable[str] = ()) -> None:
        numbers = count()
        super().__init__(numbers.__next__, zip(paths, numbers, strict=False))
        self._tables = cache(lambda chunks: _ByVersion(self, chunks))

    def of(self, versions: Collection[Version]) -> set[int]:
        """A set from a log goes from number to number, which takes under half the time of going through its paths."""
        if not isinstance(versions, VersionSet):
            return {self[version.path] for version in versions}
        members = chain.from_iterable(map(versions._chunks.members, versions._numbers))
        return set(map(self._tables(versions._chunks).__getitem__, members))


class _ByVersion(dict[int, int]):
    def __init__(self, files: Files, chunks: Chunks[Version]) -> None:
        self._files = files
        self._versions = chunks.entries

    def __missing__(self, version: int) -> int:
        number = self[version] = self._files[self._versions[version].path]
        return number
