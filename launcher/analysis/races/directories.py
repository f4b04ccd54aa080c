"""Finds the directories that one rule makes and another, with no order after it, needs or looks for."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import filterfalse

from launcher.analysis.races.accesses import lineage
from launcher.analysis.races.conflicts import DIRECTORY, MISSING, Conflict
from launcher.analysis.races.order import Relation, RuleOrder
from launcher.analysis.races.writers import Writer, Writers
from launcher.log.records import Access, Action
from launcher.log.roots import is_under_root
from launcher.log.sets.intersect import PathFilter
from launcher.race_model import share_lock


class DirectoryConflicts:
    """Knows the directories that were not there when the build began, and who makes them."""

    def __init__(self, order: RuleOrder, writers: Writers) -> None:
        self._order = order
        self._writers = writers
        new = {path for action in order.actions.values() for path in action.new_directories}
        self.paths = {path for path in new if not writers.is_shared(path)}
        self._sieve = PathFilter(self.paths)
        self.makers: dict[str, list[int]] = defaultdict(list)
        self._users: dict[str, dict[int, Access]] = defaultdict(dict)
        for node, action in order.actions.items() if self.paths else ():
            for directory in self._made_by(node, action):
                self.makers[directory] += order.copies(node)
            for directory, access in self._used_by(node, action).items():
                self._users[directory][node] = access

    def conflicts(self) -> Iterator[Conflict]:
        for directory, users in self._users.items():
            for user, access in users.items():
                yield from self._against_makers(directory, user, access)

    def of_listed(self, directory: str, node: int) -> Iterable[Conflict]:
        """The conflict of an action that lists the parent of a new directory."""
        return () if node in self._users.get(directory, ()) else self._against_makers(directory, node, "list")

    def hidden_lookups(self, node: int, action: Action) -> Iterator[Conflict]:
        """Yield the headers that a compiler never looked for, because it dropped their missing include directory."""
        for directory in self._sieve.paths(action.missing) if action.kind != "custom" else ():
            names = {posixpath.basename(version.path) for version in action.inputs}
            for path in filterfalse(self._writers.is_shared, self._writers.by_directory.get(directory, ())):
                if (action.exit and action.kind == "compile") or posixpath.basename(path) in names:
                    for writer in self._writers.of(path):
                        if self._order.best(writer.nodes, node) == Relation.UNORDERED:
                            facts = (node, writer.nodes[0], writer, action)
                            yield Conflict(MISSING, "error", path, "lookup", *facts, unconfirmed=not action.exit)

    def _against_makers(self, directory: str, user: int, access: Access) -> Iterator[Conflict]:
        order, action = self._order, self._order.actions[user]
        makers = self.makers[directory]
        if user in makers or any(order.relation(maker, user) <= Relation.FAMILY for maker in makers):
            return
        # Whatever needed it earlier shows that it is there by now, and takes the blame.
        if any(order.relation(other, user) == Relation.BEFORE for other in self._users.get(directory, ())):
            return
        loose = [maker for maker in makers if order.relation(maker, user) == Relation.UNORDERED]
        if access != "write":
            loose = [maker for maker in loose if order.together(maker, user)]
        if not loose:
            return
        maker = min(loose, key=lambda node: (directory not in order.rules[node].outputs, order.rules[node].id))
        writer = Writer((maker,), directory in order.rules[maker].outputs, order.actions.get(maker), wrote=True)
        if access == "write" or not (writer.action and share_lock(action.locks, writer.action.locks)):
            doubtful = access != "write" or _may_make(action, directory)
            yield Conflict(DIRECTORY, "error", directory, access, user, maker, writer, action, unconfirmed=doubtful)

    def _made_by(self, node: int, action: Action) -> set[str]:
        """The new directories that an action makes, with their parents."""
        made = {parent for path in action.made_directories for parent in lineage(path)}
        return (made | self._order.directories_by_ninja(node)) & self.paths

    def _used_by(self, node: int, action: Action) -> dict[str, Access]:
        """How an action uses each new directory. `write` means that it writes or works there, or tried to."""
        found: dict[str, Access] = {}
        if action.kind == "custom":
            looked = (*action.tested_directories, *action.listed, *self._sieve.paths(action.missing))
            found = dict.fromkeys(self.paths.intersection(looked), "lookup")
        files = [*(output.path for output in action.outputs), *action.removed, *action.made_links]
        if action.exit:
            files += self._order.rules[node].outputs
        places = {*map(posixpath.dirname, files), *(command.cwd for command in action.commands)}
        if action.exit and action.kind != "compile":
            places |= self._sieve.paths(action.missing) | set(action.removed)  # `cp a gen/` tries to write `gen`
        return found | dict.fromkeys(places & self.paths, "write")


def _may_make(action: Action, directory: str) -> bool:
    """Whether an action might make the directory if it were missing, as `test -d gen || mkdir gen` does.

    Outside the roots the log has no such tests, so there any action might.
    """
    if directory in lineage(action.commands[0].cwd):
        return False
    if action.exit and (directory in action.missing or directory in action.removed):
        return False
    return directory in action.tested_directories or not is_under_root(directory)
