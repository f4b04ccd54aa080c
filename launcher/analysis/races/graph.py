"""Reachability in a large graph of dependencies.

All pairs of 100,000 rules would take over 1 GB. But most rules are objects, with one successor, and whatever comes
after such a rule is that successor or comes after it. So only forks get a bit, and a node that adds nothing to what
its predecessor knows shares that predecessor's integer.
"""

from collections.abc import Iterable, Sequence

_LONGEST_WALK = 16  # along nodes that have no bit


class Graph:
    """Nodes are numbers, and `after[node]` are those that it waits for. An edge that closes a cycle is ignored."""

    def __init__(self, after: Sequence[Sequence[int]]) -> None:
        self.after = after
        self.sorted = _postorder(after)
        self.rank = [0] * len(after)
        for rank, node in enumerate(self.sorted):
            self.rank[node] = rank
        self._only_successor: dict[int, int] = {}
        self._bits: dict[int, int] = {}
        self._number_forks()
        self._ancestors = self._gather_ancestors()

    def before(self, first: int, then: int) -> bool:
        """Whether `then` waits for `first`, directly or not."""
        if self.rank[first] >= self.rank[then]:
            return False
        while first in self._only_successor:
            first = self._only_successor[first]
            if first == then:
                return True
        return first in self._bits and self._ancestors[then] >> self._bits[first] & 1 == 1

    def earlier(self, node: int) -> list[int]:
        """What a node waits for directly."""
        rank, own = self.rank, self.rank[node]
        return [other for other in self.after[node] if rank[other] < own]

    def _number_forks(self) -> None:
        successor: dict[int, int] = {}
        forks: set[int] = set()
        walk: dict[int, int] = {}
        for node in self.sorted:
            for other in self.earlier(node):
                if successor.setdefault(other, node) != node:
                    forks.add(other)
        for node in filter(successor.__contains__, self.sorted):
            if node in forks or walk.get(node, 0) >= _LONGEST_WALK:
                self._bits[node] = len(self._bits)
            else:
                self._only_successor[node] = successor[node]
                walk[successor[node]] = max(walk.get(successor[node], 0), walk.get(node, 0) + 1)

    def _gather_ancestors(self) -> list[int]:
        ancestors = [0] * len(self.after)
        passed_on = [0] * len(self.after)
        for node in self.sorted:
            ancestors[node] = known = _union(passed_on[other] for other in self.earlier(node))
            passed_on[node] = known | 1 << self._bits[node] if node in self._bits else known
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
        stack = [] if seen[start] else [(start, iter(after[start]))]
        seen[start] = True
        while stack:
            for other in stack[-1][1]:
                if not seen[other]:
                    seen[other] = True
                    stack.append((other, iter(after[other])))
                    break
            else:
                result.append(stack.pop()[0])
    return result
