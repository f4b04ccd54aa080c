"""Finds the inputs that two runs of a rule, in two builds, do not have in common.

Two large logs have 50 million inputs between them. What differs is nearly always a version that the other build has
nowhere, which each chunk is searched for once. The rest of the two sets is then compared by fingerprint.
"""

from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from itertools import compress
from operator import not_

from launcher.log.fingerprints import PRIME, weight
from launcher.log.records import Action, Version
from launcher.log.sets import Chunks, VersionSet
from launcher.log.sieve import read_versions

_Content = tuple[str, str | None]  # a path and a digest


class Unlike:
    """Two versions are alike if they have the same path and the same known digest."""

    def __init__(self, first: Sequence[Action], second: Sequence[Action]) -> None:
        self._builds = first, second
        self._summaries = cache(lambda table: _Summaries(table, self._common))

    def inputs(self, first: Action, second: Action) -> tuple[list[Version], list[Version]]:
        """Those of each that have no like in the other."""
        left, right = first.inputs, second.inputs
        if isinstance(left, VersionSet) and isinstance(right, VersionSet):
            ours, theirs = self._summaries(left.table).of(left), self._summaries(right.table).of(right)
            if ours[0] == theirs[0]:
                return ours[1], theirs[1]
        return _without_like(list(left), list(right))

    @cached_property
    def _common(self) -> set[_Content]:
        first, second = map(read_versions, self._builds)
        return _contents(first) & _contents(second)


class _Summaries(dict[int, int]):
    """The sum of the common versions in each chunk of a table, worked out when first asked for."""

    def __init__(self, table: Chunks[Version], common: set[_Content]) -> None:
        self._table = table
        contents = ((version.path, version.sha256) for version in table.entries)
        self._weight = [weight(content) if content in common else 0 for content in contents].__getitem__
        self._strangers: dict[int, list[Version]] = {}  # by chunk

    def __missing__(self, chunk: int) -> int:
        table = self._table
        weights = list(map(self._weight, table.members(chunk)))
        if not all(weights):
            self._strangers[chunk] = [table.entries[at] for at in compress(table.members(chunk), map(not_, weights))]
        total = self[chunk] = sum(weights)
        return total

    def of(self, versions: VersionSet) -> tuple[int, list[Version]]:
        """The fingerprint of a set's common versions, and the others."""
        fingerprint = sum(map(self.__getitem__, versions.chunks)) % PRIME
        return fingerprint, [one for some in filter(None, map(self._strangers.get, versions.chunks)) for one in some]


def _contents(versions: Iterable[Version]) -> set[_Content]:
    return {(version.path, version.sha256) for version in versions if version.sha256}


def _without_like(left: list[Version], right: list[Version]) -> tuple[list[Version], list[Version]]:
    common = _contents(left) & _contents(right)
    ours, theirs = ([one for one in side if (one.path, one.sha256) not in common] for side in (left, right))
    return ours, theirs
