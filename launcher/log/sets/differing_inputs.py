"""Finds the inputs that two runs of a rule, in two builds, do not have in common.

Two large logs have 50 million inputs between them. What differs is nearly always a version that the other build has
nowhere, which each chunk is searched for once. The rest of the two sets is then compared by fingerprint:
the sum of its members' hashes, modulo a prime. Two unlike sets have the same one about once in 10**15 times.
"""

from array import array
from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from itertools import chain

from launcher.log.records import Action, Version
from launcher.log.sets.intersect import read_versions
from launcher.log.sets.packed import MAX_MEMBERS, Chunks, VersionSet

PRIME = 2**53 - 111  # small enough that a chunk's sum stays in a machine word, which Python adds fastest
_STRANGER = -PRIME * MAX_MEMBERS  # a weight that adds nothing to a fingerprint, and makes any sum negative

_Content = tuple[str, str | None]  # a path and a digest


class InputComparer:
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


class _Summaries:
    """Of the chunks of one table. A stranger is a version that the two builds do not have in common."""

    def __init__(self, table: Chunks[Version], common: set[_Content]) -> None:
        self._table = table
        contents = ((version.path, version.sha256) for version in table.entries)
        weights = [hash(content) % (PRIME - 1) + 1 if content in common else _STRANGER for content in contents]
        self._strangers = {entry for entry, own in enumerate(weights) if own < 0}
        # Still negative where there is a stranger.
        self._sums = array("q", (total % PRIME - PRIME * (total < 0) for total in table.sums(weights)))

    def of(self, versions: VersionSet) -> tuple[int, list[Version]]:
        """The fingerprint of a set's common versions, and its strangers."""
        table, sums = self._table, self._sums
        members = chain.from_iterable([table.members(chunk) for chunk in versions.chunks if sums[chunk] < 0])
        strangers = [table.entries[entry] for entry in filter(self._strangers.__contains__, members)]
        return sum(map(sums.__getitem__, versions.chunks)) % PRIME, strangers


def _contents(versions: Iterable[Version]) -> set[_Content]:
    return {(version.path, version.sha256) for version in versions if version.sha256}


def _without_like(left: list[Version], right: list[Version]) -> tuple[list[Version], list[Version]]:
    common = _contents(left) & _contents(right)
    ours, theirs = ([one for one in side if (one.path, one.sha256) not in common] for side in (left, right))
    return ours, theirs
