"""Traces each action of the last build back to its first causes, by comparing it with its rule's run before."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Literal, NamedTuple

from msgspec import Struct

from launcher.analysis.critical_path import work_seconds
from launcher.analysis.wording import some
from launcher.incremental.settings import Skipped
from launcher.incremental.stale.history import RuleHistory
from launcher.incremental.stale.ignored import Ignored
from launcher.incremental.stale.snapshot import Snapshot
from launcher.log.history.read_logs import read_logs
from launcher.log.load import load, log_files
from launcher.log.records import Action, Log
from launcher.log.roots import BUILD, is_under_root
from launcher.log.sets.intersect import known_versions
from launcher.log.sets.select import VersionFilter

CauseKind = Literal[
    "changed",
    "touched",
    "remade",
    "appeared",
    "gone",
    "command",
    "missing",
    "failed",
    "new",
    "always",
    "old",
    "unknown",
]
# Each of these files is a cause of its own.
_OF_INPUT = {
    "changed": "{} changed",
    "touched": "{} got a new time, with the same bytes",
    "remade": "{} was remade by an earlier build",
    "appeared": "{} appeared",
    "gone": "{} was removed",
}
# The rules that ran for one of these reasons share a cause.
_OF_RULE = {
    "command": "the command changed for {}",
    "missing": "there was no {}",
    "failed": "the run before failed for {}",
    "new": "no earlier run is recorded for {}",
    "always": "every build runs {}",
    "old": "the run before left {} older than an input",
    "unknown": "nothing recorded had changed for {}",
}


class Reason(Struct, frozen=True):
    """Why one action ran."""

    text: str
    after: str | None  # the action whose output made it run
    cause: int  # the index of its main first cause
    roots: tuple[tuple[CauseKind, str], ...]  # all its first causes, each with its file


class FirstCause(Struct, frozen=True):
    """An action that follows from several counts for each."""

    kind: CauseKind
    text: str
    paths: tuple[str, ...]
    actions: tuple[str, ...]
    seconds: float
    unchanged: int  # how many of the actions wrote the same bytes as before


class Rebuilds(Struct, frozen=True):
    reasons: dict[str, Reason] = {}  # by Action.id
    causes: list[FirstCause] = []  # the costliest first
    seconds: float = 0.0
    unchanged: int = 0
    is_first: bool = False  # no earlier build is recorded


class _Trigger(NamedTuple):
    kind: CauseKind
    path: str
    writer: Action | None = None  # in the same build


def why_ran(log: Log, place: str) -> Rebuilds:
    """`log` is the present state of the build directory `place`. A single log has no history, and gives nothing.

    A build with nothing to do leaves no log, so the last build is the last that ran anything."""
    files = log_files(place) if os.path.isdir(place) else []
    while files:
        if actions := load(files.pop(), plans=False).actions:
            earlier = read_logs(files).log
            return _Tracer(log, actions, earlier.actions if earlier else []).rebuilds()
    return Rebuilds()


def describe(kind: CauseKind, paths: list[str]) -> str:
    return (_OF_INPUT | _OF_RULE)[kind].format(some(paths))


class _Tracer:
    def __init__(self, log: Log, actions: list[Action], earlier: list[Action]) -> None:
        self._history, self._disk = RuleHistory(log), Snapshot(log.roots)
        self._ignored = Ignored(log.roots, log.header.shared, Skipped(log.roots.directories[BUILD]))
        self._actions, self._is_first = actions, not earlier
        self._earlier = {self._name(action): action for action in earlier}
        self._earlier_outputs = {version.path: version for action in earlier for version in action.outputs}
        self._writers: dict[str, list[Action]] = defaultdict(list)
        for action in actions:
            rule = self._history.rule(action)
            for path in {*(version.path for version in action.outputs), *(rule.outputs if rule else ())}:
                self._writers[path].append(action)
        counts = Counter(version.path for version in known_versions([*actions, *earlier]))
        self._varying = VersionFilter(lambda version: counts[version.path] > 1 and self._matters(version.path))

    def rebuilds(self) -> Rebuilds:
        triggers = {action.id: self._triggers(action) for action in self._actions}
        roots: dict[str, dict[tuple[CauseKind, str], None]] = {}
        for action in self._actions:  # a writer ends before its reader does
            found = roots[action.id] = {}
            for kind, path, writer in triggers[action.id]:
                found |= roots[writer.id] if writer else {(kind, path): None}
        causes = self._causes(roots)
        numbers = {(cause.kind, path): number for number, cause in enumerate(causes) for path in cause.paths}
        reasons = {}
        for name, own in triggers.items():
            after = own[0].writer.id if own[0].writer else None
            reasons[name] = Reason(_sentence(own), after, numbers[next(iter(roots[name]))], tuple(roots[name]))
        seconds = sum(map(self._seconds, self._actions))
        return Rebuilds(reasons, causes, seconds, sum(map(self._wrote_the_same, self._actions)), self._is_first)

    def _causes(self, roots: dict[str, dict[tuple[CauseKind, str], None]]) -> list[FirstCause]:
        groups: dict[tuple[CauseKind, str], tuple[set[str], dict[str, Action]]] = defaultdict(lambda: (set(), {}))
        for action in self._actions:
            for kind, path in roots[action.id]:
                paths, actions = groups[kind, path if kind in _OF_INPUT else ""]
                paths.add(path)
                actions[action.id] = action
        same = {action.id for action in self._actions if self._wrote_the_same(action)}
        causes = [
            FirstCause(
                kind,
                describe(kind, sorted(paths)),
                tuple(sorted(paths)),
                tuple(actions),
                sum(map(self._seconds, actions.values())),
                len(same.intersection(actions)),
            )
            for (kind, _), (paths, actions) in groups.items()
        ]
        return sorted(causes, key=lambda cause: (-cause.seconds, cause.paths))

    def _name(self, action: Action) -> str:
        """What the runs of one rule have in common, also if it has copies."""
        rule = self._history.rule(action)
        return rule.outputs[0] if rule and rule.outputs else action.id

    def _seconds(self, action: Action) -> float:
        """A rule that runs a build leaves the time to that build's actions."""
        return 0.0 if action.id in self._history.parents else work_seconds(action)

    def _matters(self, path: str) -> bool:
        return path not in self._ignored and path not in self._history.bookkeeping

    def _wrote_the_same(self, action: Action) -> bool:
        outputs = [version for version in action.outputs if self._matters(version.path)]
        before = (self._earlier_outputs.get(version.path) for version in outputs)
        same = all(old and old.sha256 and old.sha256 == new.sha256 for old, new in zip(before, outputs, strict=True))
        return bool(outputs) and not action.exit and same

    # The triggers of one action

    def _triggers(self, action: Action) -> list[_Trigger]:
        """The most telling one comes first."""
        name, rule = self._name(action), self._history.rule(action)
        before = self._earlier.get(name)
        if rule and (rule.always or not rule.outputs):
            return [_Trigger("always", name)]
        if before is None:
            return [_Trigger("new", name)]
        if before.exit:
            return [_Trigger("failed", name)]
        found = sorted(self._of_inputs(action, before), key=_rank)
        # Make does not compare commands, but CMake's Makefiles have each rule depend on a file that holds its flags.
        if _words(action) != _words(before) and (not rule or self._history.plan(action).system != "make"):
            found.append(_Trigger("command", name))
        if found := found or sorted(self._of_unread_inputs(action, before), key=_rank):
            return found
        made = {version.path for version in action.outputs}.union(action.made_links, action.made_directories)
        declared = rule.outputs if rule else ()
        if missing := [path for path in declared if path in action.created or (path not in made and not action.exit)]:
            return [_Trigger("missing", path) for path in missing]
        inputs = self._history.known_inputs(action) if name in before.unchanged else ()
        is_old = any(self._earlier_outputs[name].mtime_ns < self._disk.mtime(path) for path in inputs)
        return list(self._of_names(action, before)) or [_Trigger("old" if is_old else "unknown", name)]

    def _of_inputs(self, action: Action, before: Action) -> Iterator[_Trigger]:
        old = {version.path: version for version in self._varying.of(before.inputs)}
        own = {version.path for version in action.outputs}.union(*(command.responses for command in action.commands))
        for new in self._varying.of(action.inputs):
            was = old.get(new.path)
            if not was or new.path in own or (was.mtime_ns, was.sha256) == (new.mtime_ns, new.sha256):
                continue
            kind: CauseKind = "touched" if new.sha256 and new.sha256 == was.sha256 else "changed"
            if kind == "changed" or new.path in self._history.declared_inputs(action) or new.path in before.depends:
                yield self._traced(action, kind, new.path)

    def _of_unread_inputs(self, action: Action, before: Action) -> Iterator[_Trigger]:
        """The declared inputs that it never opened. No digest of those is recorded."""
        declared = self._history.declared_inputs(action)
        for path in declared.difference(version.path for version in action.inputs):
            trigger = self._traced(action, "changed", path)
            if trigger.writer or before.start < self._disk.mtime(path) / 1e9 <= action.start:
                yield trigger

    def _of_names(self, action: Action, before: Action) -> Iterator[_Trigger]:
        def used(one: Action) -> set[str]:
            return set(filter(self._matters, {version.path for version in one.inputs}.union(one.probed)))

        then, now = used(before), used(action)
        entries = [set(filter(self._matters, one.entries)) - self._history.generated for one in (before, action)]
        new = (now - then) | (entries[1] - entries[0])
        gone = then.intersection(action.missing) | (entries[0] - entries[1])
        # A new header brings others with it, which the run before had no cause to look for.
        for path in sorted(new.intersection(before.missing) or (() if gone else new)):
            yield self._traced(action, "appeared", path)
        yield from (_Trigger("gone", path) for path in sorted(gone))

    def _traced(self, action: Action, kind: CauseKind, path: str) -> _Trigger:
        writers = (one for one in reversed(self._writers.get(path, ())) if one.end < action.end and one is not action)
        if writer := next(writers, None):
            return _Trigger(kind, path, writer)
        made = self._earlier_outputs.get(path)
        is_as_made = made and (self._disk.mtime(path) == made.mtime_ns or made in action.inputs)
        return _Trigger("remade" if is_as_made else kind, path)


def _sentence(triggers: list[_Trigger]) -> str:
    """Of the first trigger, and those like it."""
    main = triggers[0]
    if not main.writer:
        return describe(main.kind, [one.path for one in triggers if one.kind == main.kind and not one.writer])
    paths = [one.path for one in triggers if one.writer]
    return f"{some(paths)} {'was' if len(paths) == 1 else 'were'} remade"


def _rank(trigger: _Trigger) -> tuple[bool, bool, str]:
    return trigger.kind == "touched", not is_under_root(trigger.path), trigger.path


def _words(action: Action) -> list[tuple[tuple[str, ...], dict[str, str]]]:
    return [(command.argv, command.responses) for command in action.commands]
