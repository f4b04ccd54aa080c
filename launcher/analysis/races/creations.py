"""Finds the paths that two unordered actions both create, where one of them may mind finding it there.

`mkdir d` and `mkdir -p d` make the same calls, as do a lock and a scratch file. Only an experiment tells them apart:
given the path, the action does the same, fails, or waits. If it waits, the path is its lock.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache

from msgspec.structs import replace

from launcher.analysis.races.accesses import lineage
from launcher.analysis.races.conflicts import WRITERS, Conflict
from launcher.analysis.races.order import Relation, RuleOrder
from launcher.analysis.races.writers import Writer
from launcher.race_model import share_lock

_MOST_LOCKS = 3  # to try for two actions, which may share any number of scratch files


class CreationRaces:
    def __init__(self, order: RuleOrder) -> None:
        self._order = order
        self._passing = cache(self._passing_paths)

    def possible_locks(self, one: int, other: int) -> list[str]:
        """The paths that both actions make and remove again, without those that lie in another of them."""
        shared = self._passing(one) & self._passing(other)
        return sorted(path for path in shared if len(shared.intersection(lineage(path))) == 1)[:_MOST_LOCKS]

    def lock_doubts(self, conflicts: Iterable[Conflict]) -> Iterator[Conflict]:
        """Yield a doubt for each side of a conflict that a lock may settle."""
        for pair in dict.fromkeys((one.reader, one.producer) for one in conflicts if not one.unconfirmed):
            for path in self.possible_locks(*pair):
                yield from (self._doubt(path, *pair), self._doubt(path, *reversed(pair)))

    def directory_doubts(self, makers: Mapping[str, Sequence[int]]) -> Iterator[Conflict]:
        """Yield a doubt for each new directory that an action asks for, and that an unordered rule may make first.

        There is none for a recipe that has been seen to pass with its directories there, as most have.
        """
        order, actions = self._order, self._order.actions
        made_at = {
            directory: min((actions[node].end for node in nodes if node in actions), default=math.inf)
            for directory, nodes in makers.items()
            if len(nodes) > 1
        }
        untested: dict[int, list[str]] = {}
        tolerant = set()
        for node, action in actions.items() if made_at else ():
            if asked := [path for path in action.new_directories if path in made_at]:
                found = {path for path in asked if made_at[path] < action.start and not action.exit}
                found -= self._passing(node)
                untested[node] = [path for path in asked if path not in found]
                if len(found) == len(action.new_directories):
                    tolerant.add(order.recipe(node))
        for node, paths in untested.items():
            for path in paths if order.recipe(node) not in tolerant else ():
                if (rival := self._rival(node, path, makers[path])) is not None:
                    yield self._doubt(path, node, rival)

    def _rival(self, node: int, directory: str, makers: Sequence[int]) -> int | None:
        """A rule that may make a directory before another does, or after."""
        order, action = self._order, self._order.actions[node]
        others = [maker for maker in makers if maker not in order.copies(node)]
        if directory in order.directories_by_ninja(node) or (others and order.best(others, node) <= Relation.FAMILY):
            return None
        for other in others:
            locks = order.actions[other].locks if other in order.actions else ()
            if order.can_overlap(other, node) and not share_lock(action.locks, locks):
                return other
        return None

    def _doubt(self, path: str, node: int, other: int) -> Conflict:
        actions = self._order.actions
        writer = Writer((other,), False, actions.get(other), wrote=True)
        doubt = Conflict(WRITERS, "error", path, "write", node, other, writer, actions[node], curable=False)
        return replace(doubt, unconfirmed=True, creates=True)

    def _passing_paths(self, node: int) -> set[str]:
        """What an action made and removed again. A directory is taken to have gone with the last file in it."""
        action = self._order.actions.get(node)
        if not action or action.kind != "custom":
            return set()
        files = set(action.removed).difference(action.erased)
        emptied = _above(files).difference(_above(output.path for output in action.outputs)) if files else set()
        return files | emptied.intersection(action.new_directories) | set(action.temporaries)


def _above(paths: Iterable[str]) -> set[str]:
    return {place for path in paths for place in lineage(path)}
