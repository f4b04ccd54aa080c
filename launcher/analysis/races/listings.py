"""Finds the written files that a listing or a pattern could have shown.

If N rules write into a directory and list it, there are N squared conflicts. So the listers of a directory share its
lists of files, and a file is judged for a lister only when somebody asks.
"""

import fnmatch
import math
import posixpath
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property
from itertools import chain, filterfalse, takewhile
from typing import NamedTuple

from launcher.analysis.races.accesses import lineage, listed_directories
from launcher.analysis.races.conflicts import Conflict
from launcher.analysis.races.order import RuleOrder
from launcher.analysis.races.writers import Writers
from launcher.log.records import Action
from launcher.log.sets.intersect import PathFilter

_CROWD = 8  # so many rules must wait for a rule before it pays to work out what it leaves in doubt

Narrow = Callable[[list[str]], Iterable[str]]  # picks some paths of a shared list, in their order


class _Directory(NamedTuple):
    lasting: list[str]  # the files that stay there, the declared ones first
    passing: list[str]  # its other files, and its new directories
    below: list[str]  # the files in its subdirectories, the latest subdirectory first
    begun: dict[str, float]  # for each of those: a time by which that subdirectory was surely there


class ListedFiles(NamedTuple):
    """All that one action listed."""

    action: Action
    directories: list[_Directory]
    judge: Callable[[str], Iterable[Conflict]]

    def conflicts(self, narrow: Narrow) -> Iterator[Conflict]:
        """Those in the listed directories, and in the subdirectories that came too late for it."""
        seen = set()
        for directory in self.directories:
            for path in chain(narrow(directory.lasting), narrow(directory.passing), self._late(directory, narrow)):
                if path not in seen:
                    seen.add(path)
                    yield from self.judge(path)

    def gravest(self, narrow: Narrow) -> Iterator[Iterator[Conflict]]:
        """For each directory, the conflicts that deserve a finding even with no experiment, the gravest first."""
        return (chain.from_iterable(map(self.judge, narrow(directory.lasting))) for directory in self.directories)

    def _late(self, directory: _Directory, narrow: Narrow) -> Iterator[str]:
        return takewhile(lambda path: directory.begun[path] >= self.action.start, narrow(directory.below))


class Listings:
    def __init__(self, order: RuleOrder, writers: Writers, new_directories: Iterable[str]) -> None:
        self._order, self._writers = order, writers
        self._new_inside: dict[str, list[str]] = defaultdict(list)
        for path in new_directories:
            self._new_inside[posixpath.dirname(path)].append(path)
        self._directory, self._after = cache(self._contents), cache(self._contents_after)
        self.matches = cache(self._matches)

    def directories(self, node: int, action: Action) -> list[_Directory]:
        """What an action listed, less the files that are finished before it and many others begin."""
        listed = listed_directories(action)
        if action.kind == "custom" and action.missing:  # a pattern for a directory that is not there matches nothing
            listed |= self._written_directories.paths(action.missing)
        awaited = self._order.graph.acyclic[node] if listed and len(self._order.copies(node)) == 1 else ()
        hub = max(awaited, key=lambda one: (self._waiters[one], self._order.graph.rank[one]), default=None)
        if hub is None or self._waiters[hub] < _CROWD:
            return list(map(self._directory, sorted(listed)))
        return [self._after(directory, hub) for directory in sorted(listed)]

    def _contents(self, directory: str) -> _Directory:
        writers, first_write = self._writers, self._first_writes
        files = sorted(self._files(directory), key=lambda path: (path not in writers.declared, path))
        passing = {path for path in files if all(one.is_passing for one in writers.of(path))}
        begun: dict[str, float] = {}
        for top in sorted(self._subdirectories.get(directory, ()), key=lambda top: -first_write.get(top, math.inf)):
            pending = [top]
            for place in pending:
                begun |= dict.fromkeys(writers.by_directory.get(place, ()), first_write.get(top, math.inf))
                pending += self._subdirectories.get(place, ())
        lasting = [path for path in files if path not in passing]
        return _Directory(lasting, [*passing, *self._new_inside.get(directory, ())], list(begun), begun)

    def _files(self, directory: str) -> Iterator[str]:
        return filterfalse(self._writers.is_shared, self._writers.by_directory.get(directory, ()))

    def _contents_after(self, directory: str, node: int) -> _Directory:
        whole = self._directory(directory)
        return whole._replace(lasting=[path for path in whole.lasting if not self._writers.precede(path, node)])

    def _matches(self, pattern: str) -> list[str]:
        """The files that one of make's patterns stands for. Its `*` matches no slash and no leading dot."""
        head, _, tail = pattern.rpartition("/")
        return [
            path
            for directory, paths in self._writers.by_directory.items()
            if directory.count("/") == head.count("/") and (directory == head or fnmatch.fnmatchcase(directory, head))
            for path in paths
            if fnmatch.fnmatchcase(name := path[len(directory) + 1 :], tail) and (name[0] != "." or tail[:1] == ".")
        ]

    @cached_property
    def _waiters(self) -> Counter[int]:
        return Counter(chain.from_iterable(self._order.graph.acyclic))

    @cached_property
    def _subdirectories(self) -> dict[str, set[str]]:
        found = defaultdict(set)
        for directory in self._writers.by_directory:
            for place in lineage(directory):
                found[place.rpartition("/")[0]].add(place)
        return found

    @cached_property
    def _written_directories(self) -> PathFilter:
        return PathFilter(set[str]().union(*self._subdirectories.values()))

    @cached_property
    def _first_writes(self) -> dict[str, float]:
        """For each directory, the end of the first action to leave a file below it."""
        found: dict[str, float] = {}
        for action in sorted(self._order.actions.values(), key=lambda action: action.end):
            for output in action.outputs:
                for place in takewhile(lambda place: place not in found, lineage(output.path.rpartition("/")[0])):
                    found[place] = action.end
        return found
