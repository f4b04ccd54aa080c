"""Which rules the build tool finishes before which.

Rules that wait for the same rules, such as the objects of one target, form a group. Ancestors are kept as bitsets over
groups, which are ten times fewer than rules: one rule precedes another if a group above the second waits for the first.
"""

from array import array
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import accumulate, chain

from msgspec import Struct

MAX_REMEMBERED = 20_000


class Lists(Struct):
    """Lists of numbers, end to end."""

    starts: bytes
    items: bytes

    def __getitem__(self, index: int) -> Sequence[int]:
        starts = memoryview(self.starts).cast("I")
        return memoryview(self.items).cast("I")[starts[index] : starts[index + 1]]

    def __len__(self) -> int:
        return len(self.starts) // 4 - 1


class Groups(Struct):
    of_rule: bytes
    awaited: Lists  # by group: the rules that it waits for
    waiting: Lists  # by rule: the groups that wait for it


def group(afters: Sequence[tuple[int, ...]]) -> Groups:
    numbers: dict[tuple[int, ...], int] = {}
    of_rule = array("I", [numbers.setdefault(after, len(numbers)) for after in afters])
    waiting: list[list[int]] = [[] for _ in afters]
    for after, number in numbers.items():
        for rule in after:
            waiting[rule].append(number)
    return Groups(of_rule.tobytes(), _flatten(list(numbers)), _flatten(waiting))


def _flatten(lists: Sequence[Sequence[int]]) -> Lists:
    starts = array("I", accumulate(map(len, lists), initial=0))
    return Lists(starts.tobytes(), array("I", chain.from_iterable(lists)).tobytes())


class Order:
    def __init__(self, groups: Groups) -> None:
        self._groups = groups
        self._of_rule = array("I", groups.of_rule)
        self._added: list[tuple[int, ...]] = []
        self._added_waiting: dict[int, list[int]] = {}
        self._above: dict[int, int] = {}
        self._waiting: dict[int, int] = {}

    def ordered(self, first: int, then: int) -> bool:
        return self.precedes(first, self.above((then,)))

    def above(self, rules: Iterable[int]) -> int:
        """The groups of these rules and of all their ancestors, for `precedes`."""
        found = 0
        for number in {self._of_rule[rule] for rule in rules}:
            found |= self._above.get(number) or self._climb(number)
        return found

    def precedes(self, rule: int, groups: int) -> bool:
        if (waiting := self._waiting.get(rule)) is None:
            if len(self._waiting) > MAX_REMEMBERED:
                self._waiting.clear()
            numbers = chain(self._groups.waiting[rule], self._added_waiting.get(rule, ()))
            waiting = self._waiting[rule] = sum(1 << number for number in numbers)
        return bool(waiting & groups)

    def replace(self, rule: int, after: tuple[int, ...]) -> None:
        """Give a rule more to wait for."""
        number = self._of_rule[rule] = len(self._groups.awaited) + len(self._added)
        self._added.append(after)
        for awaited in after:
            self._added_waiting.setdefault(awaited, []).append(number)
        self._above.clear()
        self._waiting.clear()

    def _parents(self, number: int) -> set[int]:
        stored = len(self._groups.awaited)
        awaited = self._groups.awaited[number] if number < stored else self._added[number - stored]
        return set(map(self._of_rule.__getitem__, awaited))

    def _climb(self, start: int) -> int:
        """Depth first, without recursion. An edge that closes a cycle is dropped, as make drops it."""
        above = self._above
        if len(above) > 3 * MAX_REMEMBERED:
            above.clear()
        entered: dict[int, set[int]] = {}
        pending = [start]
        while pending:
            number = pending[-1]
            if number in above:
                pending.pop()
            elif number in entered:
                found = 1 << number
                for parent in entered.pop(number):
                    found |= above.get(parent, 0)
                above[number] = found
            else:
                parents = entered[number] = self._parents(number)
                pending += [parent for parent in parents if parent not in above and parent not in entered]
        return above[start]


# Reachability in a large graph of dependencies.
#
# All pairs of 100,000 rules would take over 1 GB. But most rules are objects, with one successor, and whatever comes
# after such a rule is that successor or comes after it. So only forks get a bit, and a node that adds nothing to what
# its predecessor knows shares that predecessor's integer.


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
