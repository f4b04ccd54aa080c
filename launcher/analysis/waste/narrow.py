"""Takes dependencies out of a graph of units, and adds the fewest that give each unit what it still needs."""

from collections.abc import Container, Sequence, Set
from functools import cache
from operator import getitem

from msgspec import Struct

from launcher.analysis.waste.units import Unit
from launcher.plan.reachability import Dependencies

Dependency = tuple[int, int]  # a unit, and one that it waits for


class Narrowed(Struct, frozen=True):
    added: list[Dependency]
    closures: list[int]  # as in Narrower


class Narrower:
    """A set of units is an integer, with a bit for each unit that lies behind a `doubtful` dependency."""

    def __init__(self, units: Sequence[Unit], seconds: Sequence[float], doubtful: Set[int]) -> None:
        graph = Dependencies([unit.depends for unit in units])
        self._sorted, self._depends = graph.sorted, graph.acyclic
        behind = set(doubtful)
        for number in reversed(self._sorted):
            if number in behind:
                behind.update(self._depends[number])
        self.numbered = [number for number in self._sorted if number in behind]
        self._bit = {number: at for at, number in enumerate(self.numbered)}
        weights = [seconds[number] for number in self.numbered]
        self._byte_seconds = [_sums(weights[at : at + 8]) for at in range(0, len(weights), 8)]
        self.seconds = cache(self._seconds)
        self.closures: list[int] = []  # of each unit: itself, and all that it waits for
        self._needs: Sequence[int] = [0] * len(units)

    def start(self, needs: Sequence[Set[int]], unknown: Container[int], opaque: Set[int]) -> None:
        """A unit that is `unknown` keeps all that it follows. An `opaque` one is kept by all that follow it."""
        self.closures = self.without(frozenset()).closures
        kept = self.mask(opaque)
        self._needs = [
            closure if number in unknown else closure & (self.mask(needs[number]) | kept)
            for number, closure in enumerate(self.closures)
        ]

    def mask(self, numbers: Set[int]) -> int:
        return sum(1 << self._bit[number] for number in numbers if number in self._bit)

    def spread(self, masks: list[int]) -> list[int]:
        """Gives each unit the masks of all that it waits for, besides its own."""
        for number in self._sorted:
            for other in self._depends[number]:
                masks[number] |= masks[other]
        return masks

    def without(self, dropped: Container[Dependency]) -> Narrowed:
        closures, added = [0] * len(self._sorted), []
        for number in self._sorted:
            closure = 1 << self._bit[number] if number in self._bit else 0
            for other in self._depends[number]:
                if (number, other) not in dropped:
                    closure |= closures[other]
            while lacking := self._needs[number] & ~closure:
                other = self.numbered[lacking.bit_length() - 1]  # the last to run, which may bring others with it
                added.append((number, other))
                closure |= closures[other]
            closures[number] = closure
        return Narrowed(added, closures)

    def _seconds(self, mask: int) -> float:
        return sum(map(getitem, self._byte_seconds, mask.to_bytes(len(self._byte_seconds), "little")))


def _sums(weights: Sequence[float]) -> list[float]:
    """The sum of each subset."""
    sums = [0.0]
    for weight in weights:
        sums += [total + weight for total in sums]
    return sums
