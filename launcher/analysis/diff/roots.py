"""Traces the differences between two builds to their roots.

An action differs if its results or its exit status do. It is derived if it read what another differing action wrote,
and a root otherwise. Only differing actions have their inputs looked at, which keeps large logs quick.
"""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from msgspec import Struct

from launcher.analysis.diff.compare_runs import ActionPair, DiffCause, Explanation
from launcher.analysis.diff.contents import MAX_BYTES, FileDifference, contrast, is_text
from launcher.analysis.outputs import OutputFilter, is_bookkeeping, is_depfile, portable_digest
from launcher.analysis.wording import some
from launcher.errors import UserError
from launcher.log.bundle.contents import Recording
from launcher.log.records import Action, Version
from launcher.log.secrets import Secrets
from launcher.log.select_actions import matching
from launcher.log.sets.differing_inputs import InputComparer

EXPLAINED_ROOTS = 50  # only so many have their files opened


class Root(Struct):
    action: str
    kind: str
    target: str | None
    outputs: list[str]
    cause: DiffCause
    details: list[str]
    derived: list[str] = []
    contrasts: dict[str, FileDifference] = {}  # by path, for outputs and changed sources that are at hand


class Differences(Struct):
    roots: list[Root]
    derived: list[str]
    compared: int
    unchecked: list[str]  # outputs that have no digest in one of the logs
    only_in_first: list[str]  # actions that the other build lacks, and that explain no difference
    only_in_second: list[str]

    @property
    def differ(self) -> bool:
        """Whether the builds differ. A part of a build does not differ from the whole."""
        lone = self.only_in_first, self.only_in_second
        return bool(self.roots or all(lone) or (any(lone) and not self.compared))


@dataclass(eq=False, slots=True)
class _Change:
    """An action that differs. It lacks a pair if only one build ran it."""

    action: Action
    outputs: list[str]
    pair: ActionPair | None = None
    lone_cause: DiffCause = "unknown"
    readers: list["_Change"] = field(default_factory=list)
    writers: list["_Change"] = field(default_factory=list)


_Writers = dict[str, list[tuple[_Change, list[str | None]]]]  # of each path, with the digests that each gave it


def differences(first: Recording, second: Recording, only: Sequence[str] = ()) -> Differences:
    """Compare two builds. With `only`, the actions that match are traced to their roots, wherever those are."""
    return _Comparison(first, second).result(only)


class _Comparison:
    def __init__(self, first: Recording, second: Recording) -> None:
        self._sides = first, second
        self._results = OutputFilter(first.log), OutputFilter(second.log)
        self._comparer = InputComparer(first.log.actions, second.log.actions)
        self._unchecked: list[str] = []

    def result(self, only: Sequence[str]) -> Differences:
        matches = list(_matches(self._sides[0].log.actions, self._sides[1].log.actions))
        changes = [change for match in matches if (change := self._change(*match))]
        _connect(changes)
        if only:
            matched = {id(action) for side in self._sides for action in matching(side.log.actions, only)}
            if not (matches := [match for match in matches if matched.intersection(map(id, match))]):
                raise UserError(f"no action matches {', '.join(only)}; `inkdry show` lists them")
            changes = _with_writers(changes, {id(action) for match in matches for action in match})
            outputs = {
                version.path for match in matches for action in filter(None, match) for version in action.outputs
            }
            self._unchecked = [path for path in self._unchecked if path in outputs]
        lone = [change for change in changes if not change.pair and not change.readers]
        followers = _followers([change for change in changes if change.pair or change.readers])
        # Without prefix maps, every object with debug information differs by its path. Those come last.
        brief = {change: self._root(change, explain=False) for change in followers}
        ranked = sorted(brief, key=lambda change: brief[change].cause == "path")
        roots = [self._root(one, True) if rank < EXPLAINED_ROOTS else brief[one] for rank, one in enumerate(ranked)]
        own = {path for root in roots for path in root.outputs}
        for root, change in zip(roots, ranked, strict=True):
            root.derived = [path for follower in followers[change] for path in follower.outputs if path not in own]
        return Differences(
            roots=roots,
            derived=list(dict.fromkeys(path for root in roots for path in root.derived)),
            compared=sum(map(all, matches)),
            unchecked=self._unchecked,
            only_in_first=[change.action.id for change in lone if change.lone_cause == "only in the first build"],
            only_in_second=[change.action.id for change in lone if change.lone_cause == "only in the second build"],
        )

    def _change(self, first: Action | None, second: Action | None) -> _Change | None:
        if first and second:
            outputs = self._differing_outputs(first, second)
            if outputs or first.exit != second.exit:
                return _Change(first, outputs, ActionPair(first, second, self._results[0].is_shared, self._comparer))
            return None
        action = first or second
        assert action
        paths = [path for path in self._results[0 if first else 1].of(action) if not is_bookkeeping(action, path)]
        cause: DiffCause = "only in the first build" if first else "only in the second build"
        return _Change(action, paths, lone_cause=cause) if paths else None

    def _differing_outputs(self, first: Action, second: Action) -> list[str]:
        """The outputs that differ, but no depfile. The build tools' files are named only if nothing else does."""
        left, right = {each.path: each for each in first.outputs}, {each.path: each for each in second.outputs}
        paths = (path for path in left | right if not is_depfile(first, path))
        suspects = [path for path in paths if not _surely_same(first, left.get(path), right.get(path))]
        differing = []
        for path in filter(partial(self._results[0].counts, first), suspects):
            if (path in left and left[path].sha256 is None) or (path in right and right[path].sha256 is None):
                self._unchecked.append(path)
            elif (path in left and path in right) or not is_bookkeeping(first, path):
                differing.append(path)
        if len(differing) < 2:
            return differing
        return [path for path in differing if not is_bookkeeping(first, path)] or differing

    def _root(self, change: _Change, explain: bool) -> Root:
        action, pair = change.action, change.pair
        if pair is None:
            return Root(action.id, action.kind, action.target, change.outputs, change.lone_cause, [])
        left, right = ({each.path: each for each in run.outputs} for run in (pair.first, pair.second))
        outputs = [(left[path], right[path]) for path in change.outputs if path in left and path in right]
        cause, details = self._cause(pair, outputs)
        shown = outputs + ([pair.versions(path) for path in details if path in pair.changed_inputs] if explain else [])
        if pair.first.exit != pair.second.exit:
            details = [*details, f"exit status {pair.first.exit} and {pair.second.exit}"]
        contrasts = dict(self._contrasts(shown)) if explain else {}
        return Root(action.id, action.kind, action.target, change.outputs, cause, details, contrasts=contrasts)

    def _cause(self, pair: ActionPair, outputs: list[tuple[Version, Version]]) -> Explanation:
        embedded = sorted({f"embeds ${{{name}}}" for versions in outputs for each in versions for name in each.embeds})
        if outputs and all(portable_digest(left) == portable_digest(right) for left, right in outputs):
            return "path", embedded
        evidence = pair.evidence()
        weak = not evidence or evidence[0] in ("argument order", "environment")
        if weak and outputs and all(self._moved_in_binary(pair.first, *versions) for versions in outputs):
            return "path", embedded
        if evidence:
            return evidence
        unlike = sorted(set(pair.first.command.env_names) ^ set(pair.second.command.env_names))
        return "same inputs, different outputs", [f"set in only one build: {some(unlike)}"] if unlike else []

    def _moved_in_binary(self, action: Action, left: Version, right: Version) -> bool:
        """Whether a binary output holds a root that has moved. That shifts offsets, so substitution cannot tell."""
        first, second = (side.roots.directories for side in self._sides)
        if all(first.get(name) == second.get(name) for name in left.embeds + right.embeds):
            return False
        if action.kind in ("compile", "link", "archive"):
            return True
        return not is_text(self._sides[0].read(left, MAX_BYTES) or b"")

    def _contrasts(self, files: list[tuple[Version, Version]]) -> Iterator[tuple[str, FileDifference]]:
        first, second = self._sides
        for left, right in files[:EXPLAINED_ROOTS]:
            one, other = first.read(left, MAX_BYTES), second.read(right, MAX_BYTES)
            if one is not None and other is not None:
                yield left.path, contrast(one, other, first.roots, second.roots, Secrets(os.environ))


def _surely_same(action: Action, left: Version | None, right: Version | None) -> bool:
    if left is None or right is None or left.sha256 is None:
        return False
    if left.sha256 == right.sha256:
        return True
    return portable_digest(left) == portable_digest(right) and is_bookkeeping(action, left.path)


def _matches(first: list[Action], second: list[Action]) -> Iterator[tuple[Action | None, Action | None]]:
    """Pair the last run of each id. Those left over pair by an output, as when the generators were not the same."""
    left, right = {action.id: action for action in first}, {action.id: action for action in second}
    spare = {name: action for name, action in right.items() if name not in left}
    writers = {output.path: action.id for action in spare.values() for output in action.outputs}
    for name, action in left.items():
        others = (spare.pop(writers[each.path]) for each in action.outputs if writers.get(each.path) in spare)
        yield action, right.get(name) or next(others, None)
    yield from ((None, action) for action in spare.values())


def _with_writers(changes: list[_Change], chosen: set[int]) -> list[_Change]:
    """The changes of the chosen actions, and those that they follow from."""
    wanted = [change for change in changes if id(change.action) in chosen]
    seen = set(wanted)
    for change in wanted:
        wanted += [writer for writer in change.writers if writer not in seen]
        seen.update(change.writers)
    for change in seen:
        change.readers = [reader for reader in change.readers if reader in seen]
    return [change for change in changes if change in seen]


def _connect(changes: list[_Change]) -> None:
    writers: _Writers = {}
    for change in changes:
        written: dict[str, list[str | None]] = {path: [] for path in change.outputs}
        for version in change.pair.first.outputs + change.pair.second.outputs if change.pair else ():
            written.get(version.path, []).append(version.sha256)
        for path, digests in written.items():
            writers.setdefault(path, []).append((change, digests))
    for change in changes:
        feeding = dict.fromkeys(_feeding(change.pair, writers) if change.pair else ())
        change.writers = [writer for writer in feeding if writer is not change]
        for writer in change.writers:
            writer.readers.append(change)


def _feeding(pair: ActionPair, writers: _Writers) -> Iterator[_Change]:
    """The differing actions whose outputs this one read. Of several writers, that of the version read counts."""
    for path in filter(writers.__contains__, pair.changed_inputs):
        left, right = pair.versions(path)
        for writer, digests in writers[path]:
            if not writer.pair or left.sha256 in digests or right.sha256 in digests:
                yield writer
    for path in pair.unshared_inputs:
        yield from (writer for writer, _ in writers.get(path, ()))


def _followers(changes: list[_Change]) -> dict[_Change, list[_Change]]:
    """Each root, with what follows from it. What follows from several is folded under the first."""
    written = {path for change in changes for path in change.outputs}
    first = [change for change in changes if not change.writers]
    explained = {reason for change in first for reason in _own_reasons(change, written)}
    for change in changes:
        if change.writers and (reasons := _own_reasons(change, written) - explained):
            first.append(change)
            explained |= reasons
    followers: dict[_Change, list[_Change]] = {}
    seen, roots = set(first), set(first)
    for change in first + changes:  # any that the roots do not reach lie on a cycle
        if change not in followers and (change in roots or change not in seen):
            seen.add(change)
            followers[change] = _reach(change, seen)
    return followers


def _own_reasons(change: _Change, written: set[str]) -> set[str]:
    """An action's edited sources and changed flags, which must not hide behind a generated header that differs."""
    if not change.pair:
        return set()
    edited = {path for path in change.pair.changed_inputs if path.startswith("${SOURCE}/") and path not in written}
    return edited.union(change.pair.changed_arguments if change.action.kind == "compile" else ())


def _reach(start: _Change, seen: set[_Change]) -> list[_Change]:
    reached = [start]
    for change in reached:
        fresh = [reader for reader in change.readers if reader not in seen]
        seen.update(fresh)
        reached += fresh
    return reached[1:]
