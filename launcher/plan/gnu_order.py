"""The order that GNU Make keeps besides that of prerequisites, and the prerequisites that it drops."""

from collections import Counter
from collections.abc import Iterable
from itertools import pairwise

from launcher.plan.graph import Node, distinct


def drop_cycles(nodes: list[Node], goals: Iterable[int]) -> list[int]:
    """Drop each edge that closes a cycle, and give the rules that the goals need, in the order of a serial build."""
    done: dict[int, None] = {}
    for goal in goals:
        entered = {} if goal in done else {goal: iter(nodes[goal].after)}
        while entered:
            index = next(reversed(entered))
            awaited = next(entered[index], None)
            if awaited is None:
                done[entered.popitem()[0]] = None
            elif awaited in entered:
                nodes[index].after = tuple(other for other in nodes[index].after if other != awaited)
                nodes[index].triggers = tuple(other for other in nodes[index].triggers if other != awaited)
            elif awaited not in done:
                entered[awaited] = iter(nodes[awaited].after)
    return list(done)


def serialize(nodes: list[Node], serial_order: list[int]) -> None:
    """`.NOTPARALLEL`"""
    for first, then in pairwise(serial_order):
        nodes[then].after = distinct([*nodes[then].after, first])


def wait(nodes: list[Node], reached: list[int], stages: dict[int, list[tuple[int, ...]]]) -> None:
    """`.WAIT` delays the rules to its right and their prerequisites, but not those that make reaches another way."""
    needs = {index: nodes[index].after for index in reached}
    users = Counter(awaited for after in needs.values() for awaited in after)
    for cut in stages.values():
        earlier: list[int] = []
        for stage in cut:
            pending = [index for index in stage if index not in earlier]
            # A rule that several stages need begins in the first of them.
            within: Counter[int] = Counter()
            while pending:
                index = pending.pop()
                within[index] += 1
                if within[index] == users[index]:
                    nodes[index].after = distinct([*nodes[index].after, *earlier])
                    pending += needs[index]
            earlier += stage
