"""Reachability in a large graph of dependencies.

All pairs of 100,000 rules would take over 1 GB. But most rules are objects, with one successor, and whatever comes
after such a rule is that successor or comes after it. So only forks get a bit, and a node that adds nothing to what
its predecessor knows shares that predecessor's integer.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property

_LONGEST_WALK = 16  # along nodes that have no bit


class Graph:
    """Nodes are numbers, and `after[node]` are those that it waits for. An edge that closes a cycle is ignored."""

    def __init__(self, after: Sequence[Sequence[int]]) -> None:
        self.after = after
        self.sorted = _postorder(after)
        self.rank = [0] * len(after)
        for rank, node in enumerate(self.sorted):
            self.rank[node] = rank

    def before(self, first: int, then: int) -> bool:
        """Whether `then` waits for `first`, directly or not."""
        if self.rank[first] >= self.rank[then]:
            return False
        only_successor, bits = self._forks
        while first in only_successor:
            first = only_successor[first]
            if first == then:
                return True
        return first in bits and self._ancestors[then] >> bits[first] & 1 == 1

    @cached_property
    def acyclic(self) -> list[list[int]]:
        """What each node waits for directly."""
        rank = self.rank
        return [[other for other in after if rank[other] < own] for own, after in zip(rank, self.after, strict=True)]

    @cached_property
    def _forks(self) -> tuple[dict[int, int], dict[int, int]]:
        """The only successor of each node that has no bit, and the bit of each other node that has a successor."""
        successor: dict[int, int] = {}
        forks: set[int] = set()
        for node, earlier in enumerate(self.acyclic):
            for other in earlier:
                if successor.setdefault(other, node) != node:
                    forks.add(other)
        bits: dict[int, int] = {}
        walk = [0] * len(self.after)
        for node in filter(successor.__contains__, self.sorted):
            if node in forks or walk[node] >= _LONGEST_WALK:
                bits[node] = len(bits)
                del successor[node]
            elif walk[successor[node]] <= walk[node]:
                walk[successor[node]] = walk[node] + 1
        return successor, bits

    @cached_property
    def _ancestors(self) -> list[int]:
        ancestors, passed_on, bits = [0] * len(self.after), [0] * len(self.after), self._forks[1]
        for node in self.sorted:
            earlier = self.acyclic[node]
            known = passed_on[earlier[0]] if len(earlier) == 1 else _union(map(passed_on.__getitem__, earlier))
            ancestors[node] = known
            passed_on[node] = known | 1 << bits[node] if node in bits else known
        return ancestors


def _union(sets: Iterable[int]) -> int:
    """The same object, and no copy, where all are one."""
    distinct = iter({id(bits): bits for bits in sets if bits}.values())
    union = next(distinct, 0)
    for bits in distinct:
        union |= bits
    return union


def _postorder(after: Sequence[Sequence[int]]) -> list[int]:
    seen, result = [False] * len(after), []
    for start in range(len(after)):
        if seen[start]:
            continue
        seen[start], stack = True, [(start, iter(after[start]))]
        while stack:
            for other in stack[-1][1]:
                if not seen[other]:
                    seen[other] = True
                    stack.append((other, iter(after[other])))
                    break
            else:
                result.append(stack.pop()[0])
    return result
