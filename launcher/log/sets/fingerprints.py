"""Computes fingerprints of sets, so that two sets can be compared without reading their members.

Each member has a weight that is as good as random, and a set's fingerprint is the sum of those, modulo a prime. Equal
members cancel, so the difference of two fingerprints stands for how two sets differ. Two unlike differences are taken
for one about once in 10**15 times. A chunk is summed once, however many sets have it. A path weighs the product of its
directory and its base name, so that a chunk of names has one sum for all the directories in which it occurs.
"""

from array import array
from collections.abc import Hashable, Iterable
from operator import mul
from typing import Any

from launcher.log.sets.packed import Chunks, PathSet, VersionSet

PRIME = 2**53 - 111  # small enough that a chunk's sum stays in a machine word, which Python adds fastest


def weight(value: Hashable) -> int:
    """Never 0."""
    return hash(value) % (PRIME - 1) + 1


class Fingerprints:
    """Those of the sets of one table, given a weight for each of its entries."""

    def __init__(self, table: Chunks[Any], weights: Iterable[int]) -> None:
        self._sums = array("q", (total % PRIME for total in table.sums(weights)))

    def of_versions(self, versions: VersionSet) -> int:
        return sum(map(self._sums.__getitem__, versions.chunks)) % PRIME

    def of_paths(self, paths: PathSet, directory_weights: list[int]) -> int:
        directories = map(directory_weights.__getitem__, paths.directories())
        return int(sum(map(mul, directories, map(self._sums.__getitem__, paths.chunks)))) % PRIME
