"""Looks up which action wrote which file. Actions are named by their index, since a rule may have run twice."""

import os
from collections.abc import Iterator
from itertools import chain

from launcher.analysis.outputs import OutputFilter, is_bookkeeping
from launcher.log.records import Action, Log, Version
from launcher.log.roots import is_under_root
from launcher.tools.programs import is_tool


def is_library(path: str) -> bool:
    """Whether it is named as a shared library is, with or without a version."""
    return ".so" in path[-16:]


def _last_resumed(action: Action) -> float:
    """When it started, or when the guard last let it go on."""
    return max([action.start, *(hold.end for hold in action.holds if hold.outcome == "released")])


class WriteHistory:
    def __init__(self, log: Log) -> None:
        self.actions = log.actions
        self.results = OutputFilter(log)
        self.end = max((action.end for action in log.actions), default=0.0)
        self._writers: dict[str, list[tuple[int, Version]]] = {}
        self._children: dict[str, list[int]] = {}
        self._first_made: dict[str, float] = {}
        for index, action in enumerate(log.actions):
            for version in action.outputs:
                if is_under_root(version.path) or version.path not in self.results.shared:
                    self._writers.setdefault(version.path, []).append((index, version))
            for path in (*(version.path for version in action.outputs), *action.made_links, *action.new_directories):
                self._first_made[path] = min(action.start, self._first_made.get(path, action.start))
            if action.parent is not None:
                self._children.setdefault(action.parent, []).append(index)

    def is_build_file(self, path: str) -> bool:
        """Whether a file belongs to the build, and not to the machine."""
        return is_under_root(path) or path in self._writers

    def came_later(self, path: str, action: Action) -> bool:
        """Whether the build first made something too late for an action to find it."""
        if (made := self._first_made.get(path)) is None:
            return False
        if made == action.start or made >= _last_resumed(action):
            return True
        listed = action.entries and os.path.dirname(path) in action.listed
        return bool(listed) and path not in action.entries and path not in action.erased and path not in action.removed

    def as_found(self, path: str, action: Action) -> Version | None:
        """The version that the build had last written when an action started or last resumed."""
        writers, moment = self._writers.get(path, ()), _last_resumed(action)
        earlier = [version for index, version in writers if self.actions[index].end <= moment]
        return earlier[-1] if earlier else None

    def last_written(self, path: str) -> Version | None:
        return self._writers[path][-1][1] if path in self._writers else None

    def producer(self, version: Version, reader: int) -> int | None:
        """The last action before the reader that wrote this content there, or else the first one after it."""
        found = [
            index
            for index, written in self._writers.get(version.path, ())
            if written.sha256 == version.sha256 and index != reader
        ]
        return max((index for index in found if index < reader), default=min(found, default=None))

    def earlier_outputs(self, action: Action) -> list[Version]:
        """The versions that other actions had left at this one's outputs. It may add to them without reading them."""
        contested = (each.path for each in action.outputs if action.kind == "custom" and self._is_reworked(each.path))
        return [version for path in contested if (version := self.as_found(path, action))]

    def _is_reworked(self, path: str) -> bool:
        """Whether a file's writers build on each other's work. Those of a journal, who only append, do not."""
        writers = self._writers.get(path, ())
        return len(writers) > 1 and any(path not in self.actions[index].appended for index, _ in writers)

    def generated_inputs(self, index: int) -> Iterator[tuple[Version, int]]:
        for version in chain(self.actions[index].inputs, self.earlier_outputs(self.actions[index])):
            if version.path in self._writers and (producer := self.producer(version, index)) is not None:
                yield version, producer

    def descendants(self, index: int) -> list[int]:
        """The jobs of the builds that are nested in an action."""
        family, seen = [index], {index}
        for member in family:
            fresh = [child for child in self._children.get(self.actions[member].id, ()) if child not in seen]
            seen.update(fresh)
            family += fresh
        return family[1:]

    def only_runs_nested_build(self, index: int) -> bool:
        """Whether an action ran a nested build, and made nothing itself but stamps and the build tool's own files."""
        action = self.actions[index]
        had_nothing_to_do = not action.exit and any(is_tool(os.path.basename(path)) for path in action.executed)
        if action.id not in self._children and not had_nothing_to_do:
            return False
        theirs = {(each.path, each.sha256) for job in self.descendants(index) for each in self.actions[job].outputs}
        own = (version for path, version in self.results.of(action).items() if not is_bookkeeping(action, path))
        return not any(version.size and (version.path, version.sha256) not in theirs for version in own)
