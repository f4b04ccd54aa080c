"""Directories that one rule makes and another, with no order after it, needs."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import filterfalse

from launcher.analysis.races.conflicts import DIRECTORY, MISSING, Conflict
from launcher.analysis.races.order import Order, Relation
from launcher.analysis.races.writers import Writer, Writers
from launcher.log.records import Action
from launcher.log.sets.intersect import Sieve

_MAKES_DIRECTORIES = re.compile(r"mkdir|make_directory|libtool")
_ONLY_LOOKS = r"(?<![\w.-])(?:cd|cp|mv|ln|install|tar|protoc) [^;&|]*(?<![\w.-]){}/?(?![\w./-])"


class Directories:
    """Knows the directories that were not there when the build began, and who makes them."""

    def __init__(self, order: Order, writers: Writers) -> None:
        self._order = order
        self._writers = writers
        new = {path for action in order.actions.values() for path in action.new_directories}
        self.paths = {path for path in new if not writers.is_shared(path)}
        self._sieve = Sieve(self.paths)
        self._makers: dict[str, list[int]] = defaultdict(list)
        self._users: dict[str, list[int]] = defaultdict(list)
        self._able: dict[str, list[int]] = defaultdict(list)
        for node, action in order.actions.items() if self.paths else ():
            for directory in self._made_by(node, action):
                self._makers[directory] += order.copies(node)
            for directory in self._filled_by(node, action):
                self._users[directory].append(node)
            for directory in self.paths.intersection(action.tested_directories):
                if _would_make(action, directory):
                    self._able[directory].append(node)

    def conflicts(self) -> Iterator[Conflict]:
        order = self._order
        for directory, users in self._users.items():
            makers, able = self._makers[directory], self._able[directory]
            witnesses = users + able
            for user in set(users).difference(makers, able):
                # Whatever wrote into it earlier shows that it is there by now, and takes the blame.
                if all(order.relation(maker, user) > Relation.FAMILY for maker in makers) and not any(
                    order.relation(other, user) == Relation.BEFORE for other in witnesses
                ):
                    yield from self._against_makers(directory, user)

    def hidden_lookups(self, node: int, action: Action) -> Iterator[Conflict]:
        """A compiler drops an include directory that is not there yet, and so never looks for the header in it."""
        for directory in self._sieve.paths(action.missing):
            names = {posixpath.basename(version.path) for version in action.inputs}
            for path in filterfalse(self._writers.is_shared, self._writers.by_directory.get(directory, ())):
                if (action.exit and action.kind == "compile") or posixpath.basename(path) in names:
                    for writer in self._writers.of(path):
                        if self._order.best(writer.nodes, node) == Relation.UNORDERED:
                            yield Conflict(MISSING, "error", path, "lookup", node, writer.nodes[0], writer, action)

    def _against_makers(self, directory: str, user: int) -> Iterator[Conflict]:
        order = self._order
        loose = [maker for maker in self._makers[directory] if order.relation(maker, user) == Relation.UNORDERED]
        if loose:
            maker = min(loose, key=lambda node: (directory not in order.rules[node].outputs, order.rules[node].id))
            declared = directory in order.rules[maker].outputs
            writer = Writer((maker,), declared, order.actions.get(maker), wrote=True)
            yield Conflict(DIRECTORY, "error", directory, "write", user, maker, writer, order.actions[user])

    def _made_by(self, node: int, action: Action) -> set[str]:
        """With `mkdir -p` of a directory inside. Ninja makes the directories of a rule's outputs for it."""
        made = list(action.made_directories)
        if self._order.build_of[node].plan.system.endswith("ninja"):
            made += map(posixpath.dirname, self._order.rules[node].outputs)
        return {parent for path in made for parent in _lineage(path)} & self.paths

    def _filled_by(self, node: int, action: Action) -> set[str]:
        """Where an action writes or works, or would have, had it not failed."""
        files = [*(output.path for output in action.outputs), *action.removed, *action.made_links]
        if action.exit:
            files += self._order.rules[node].outputs
        places = {*map(posixpath.dirname, files), *(command.cwd for command in action.commands), *action.listed}
        if action.exit and action.kind != "compile":
            places |= self._sieve.paths(action.missing)
        return places & self.paths


def _would_make(action: Action, directory: str) -> bool:
    """Whether its look was the first half of `test -d gen || mkdir gen`, as in libtool and in many generators.

    The log cannot show the second half. Compilers, `cp` and the like look at a directory that they never make.
    """
    text = action.text
    if _MAKES_DIRECTORIES.search(text):
        return True
    if action.kind != "custom" or any(command.cwd == directory for command in action.commands):
        return False
    return not re.search(_ONLY_LOOKS.format(re.escape(posixpath.basename(directory))), text)


def _lineage(path: str) -> Iterator[str]:
    while path:
        yield path
        path = path.rpartition("/")[0]
