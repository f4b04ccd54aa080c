"""Says which rules the build tool finishes before which, for a running build and for the analysis of a log.

Rules that wait for the same rules, such as the objects of one target, form a group. Ancestors are kept as bitsets over
groups, which are ten times fewer than rules: one rule precedes another if a group above the second waits for the first.
"""

from array import array
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import accumulate, chain

from msgspec import Struct

MAX_REMEMBERED = 20_000
_FEW = 8  # so many bits are quicker to test one by one than to keep as a set


class PackedLists(Struct):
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
    awaited: PackedLists  # by group: the rules that it waits for
    waiting: PackedLists  # by rule: the groups that wait for it


def group(afters: Sequence[tuple[int, ...]]) -> Groups:
    numbers: dict[tuple[int, ...], int] = {}
    of_rule = array("I", [numbers.setdefault(after, len(numbers)) for after in afters])
    waiting: list[list[int]] = [[] for _ in afters]
    for after, number in numbers.items():
        for rule in set(after):
            waiting[rule].append(number)
    return Groups(of_rule.tobytes(), _flatten(list(numbers)), _flatten(waiting))


def _flatten(lists: Sequence[Sequence[int]]) -> PackedLists:
    starts = array("I", accumulate(map(len, lists), initial=0))
    return PackedLists(starts.tobytes(), array("I", chain.from_iterable(lists)).tobytes())


class Reachability:
    """Answers whether one rule precedes another. It works lazily, so a graph that was grouped before opens at once."""

    def __init__(self, groups: Groups) -> None:
        self._groups = groups
        self._of_rule = array("I", groups.of_rule)
        self._added: list[tuple[int, ...]] = []
        self._added_waiting: dict[int, list[int]] = {}
        self._above: dict[int, int] = {}
        self._waiting: dict[int, int] = {}

    def before(self, first: int, then: int) -> bool:
        """Whether `then` waits for `first`, directly or not."""
        number = self._of_rule[then]
        return self.precedes(first, self._above.get(number) or self._climb(number))

    def above(self, rules: Iterable[int]) -> int:
        """The groups of these rules and of all their ancestors, for `precedes`."""
        found = 0
        for number in {self._of_rule[rule] for rule in rules}:
            found |= self._above.get(number) or self._climb(number)
        return found

    def precedes(self, rule: int, groups: int) -> bool:
        if (waiting := self._waiting.get(rule)) is None:
            numbers = [*self._groups.waiting[rule], *self._added_waiting.get(rule, ())]
            if len(numbers) <= _FEW:
                return any(groups >> number & 1 for number in numbers)
            if len(self._waiting) > MAX_REMEMBERED:
                self._waiting.clear()
            waiting = self._waiting[rule] = sum(1 << number for number in numbers)
        return bool(waiting & groups)

    def replace(self, rule: int, after: tuple[int, ...]) -> None:
        """Give a rule more to wait for."""
        number = self._of_rule[rule] = len(self._groups.awaited) + len(self._added)
        self._added.append(after)
        for awaited in set(after):
            self._added_waiting.setdefault(awaited, []).append(number)
        self._above.clear()
        self._waiting.clear()

    def _parents(self, number: int) -> set[int]:
        stored = len(self._groups.awaited)
        awaited = self._groups.awaited[number] if number < stored else self._added[number - stored]
        return set(map(self._of_rule.__getitem__, awaited))

    def _climb(self, start: int) -> int:
        """Computes a group's ancestors without recursion. An edge that closes a cycle is dropped, as make drops it."""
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


class Dependencies:
    """A sorted graph, where `after[rule]` are the rules that it waits for. An edge that closes a cycle is ignored."""

    def __init__(self, after: Sequence[Sequence[int]]) -> None:
        self.after = after
        self.sorted = _postorder(after)
        self.rank = [0] * len(after)
        for rank, rule in enumerate(self.sorted):
            self.rank[rule] = rank

    def before(self, first: int, then: int) -> bool:
        return self.rank[first] < self.rank[then] and self._reachability.before(first, then)

    @cached_property
    def acyclic(self) -> list[list[int]]:
        """What each rule waits for directly."""
        rank = self.rank
        return [[other for other in after if rank[other] < own] for own, after in zip(rank, self.after, strict=True)]

    @cached_property
    def _reachability(self) -> Reachability:
        return Reachability(group(list(map(tuple, self.acyclic))))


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
