"""Finds the paths that two unordered actions both create, where one of them may mind finding it there.

`mkdir d` and `mkdir -p d` make the same calls, as do a lock and a scratch file. Only an experiment tells them apart:
given the path, the action does the same, fails, or waits. If it waits, the path is its lock.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import islice

from msgspec.structs import replace

from launcher.analysis.races.accesses import lineage
from launcher.analysis.races.conflicts import WRITERS, Conflict
from launcher.analysis.races.order import Relation, RuleOrder
from launcher.analysis.races.writers import Writer
from launcher.race_model import share_lock

_MOST_LOCKS = 3  # to try for two actions, which may share any number of scratch files
_NEIGHBOURS = 8  # users of a path are in a total order if each is ordered with those just before it


class CreationRaces:
    def __init__(self, order: RuleOrder) -> None:
        self._order = order
        self._passing = cache(self._passing_paths)

    def possible_locks(self, one: int, other: int) -> list[str]:
        """The paths that both actions make and remove again, without those that lie in another of them."""
        shared = self._passing(one) & self._passing(other)
        return sorted(path for path in shared if len(shared.intersection(lineage(path))) == 1)[:_MOST_LOCKS]

    def lock_doubts(self, conflicts: Iterable[Conflict]) -> Iterator[Conflict]:
        """Yield a doubt for each side of a conflict that a lock may settle, and of a shared scratch file."""
        certain = [(one.reader, one.producer) for one in conflicts if not one.unconfirmed]
        for pair in dict.fromkeys([*certain, *self._scratch_sharers()]):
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

    def _scratch_sharers(self) -> Iterator[tuple[int, int]]:
        """Yield unordered actions that use one name for a file, which at least one creates exclusively and reads back.

        `cp` does so, and overwrites a file that is there. Another program may take the next free name instead.
        """
        order, actions = self._order, self._order.actions
        names = {path for action in actions.values() for path in action.scratch_files}
        users = defaultdict(list)
        for node, action in actions.items() if names else ():
            for path in names.intersection((*action.temporaries, *action.removed)):
                users[path].append(node)
        for path in sorted(users):
            nodes = sorted(users[path], key=order.position)
            for index, node in enumerate(nodes):
                rivals = (other for other in nodes[max(0, index - _NEIGHBOURS) : index] if self._overlap(other, node))
                yield from ((node, other) for other in islice(rivals, 1))

    def _overlap(self, one: int, other: int) -> bool:
        """Whether two rules can run at once, with no lock in common."""
        actions = self._order.actions
        locks = [actions[node].locks if node in actions else () for node in (one, other)]
        return self._order.can_overlap(one, other) and not share_lock(*locks)

    def _rival(self, node: int, directory: str, makers: Sequence[int]) -> int | None:
        """A rule that may make a directory before another does, or after."""
        order = self._order
        others = [maker for maker in makers if maker not in order.copies(node)]
        if directory in order.directories_by_ninja(node) or (others and order.best(others, node) <= Relation.FAMILY):
            return None
        return next((other for other in others if self._overlap(other, node)), None)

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
