"""Grades the conflicts that are no race for certain, by the verdicts of experiments."""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from launcher.analysis.findings import Severity
from launcher.analysis.races.accesses import listed_directories, missed
from launcher.analysis.races.conflicts import DIRECTORY, REVERSED, Conflict
from launcher.analysis.races.order import RuleOrder
from launcher.log.records import Action, Log, Verdict

_MOST_UNCONFIRMED = 8  # for one action: a listing may have thousands, and they are one finding
_UNTRIED = "no experiment has shown whether that matters; `inkdry check --confirm` runs one"


class DoubtfulAction(NamedTuple):
    """The paths whose mere presence may matter to one action, and which unordered rules make."""

    action: Action
    paths: tuple[str, ...]
    seen: frozenset[str]  # those that were there for it, as far as the log tells
    recipe: Hashable  # the same for the actions of one place in the build files

    @property
    def seconds(self) -> float:
        """How long it ran, less its longest hold."""
        held = max((hold.end - hold.start for hold in self.action.holds), default=0.0)
        return self.action.end - self.action.start - held


class Doubts:
    """The doubts of a log, and what is known of them.

    An action that has not been tried takes the verdict of the others of its recipe, as long as they all agree.
    """

    def __init__(self, order: RuleOrder, conflicts: Sequence[Conflict], verdicts: Iterable[Verdict]) -> None:
        self._certain = [conflict for conflict in conflicts if not conflict.unconfirmed]
        # One edge cures all that there is between two rules.
        at_fault = {(one.reader, one.producer) for one in self._certain if one.severity == "error"}
        self._doubtful = [one for one in conflicts if one.unconfirmed and (one.reader, one.producer) not in at_fault]
        by_action: dict[str, list[Conflict]] = defaultdict(list)
        for conflict in sorted(self._doubtful, key=lambda one: unconfirmed_severity(one) != "warning"):
            assert conflict.action
            by_action[conflict.action.id].append(conflict)
        self._doubts = {name: _doubt(order, same) for name, same in by_action.items()}
        self._own: dict[tuple[str, str], Verdict] = {}
        self._of_recipe: dict[tuple[Hashable, str], dict[str, Verdict]] = defaultdict(dict)
        self.add(verdicts)

    def __iter__(self) -> Iterator[DoubtfulAction]:
        """Yield the doubts, first those that would be warnings if left unsettled."""
        return iter(self._doubts.values())

    def add(self, verdicts: Iterable[Verdict]) -> None:
        for verdict in verdicts:
            if (doubt := self._doubts.get(verdict.action)) and doubt.action.end == verdict.end:
                for path in verdict.paths:
                    self._own[verdict.action, path] = verdict
                    self._of_recipe[doubt.recipe, path].setdefault(verdict.result, verdict)

    def forget_unknown(self) -> None:
        self._own = {key: verdict for key, verdict in self._own.items() if verdict.result != "unknown"}
        for by_result in self._of_recipe.values():
            by_result.pop("unknown", None)

    def untried(self, doubt: DoubtfulAction) -> list[str]:
        return [path for path in doubt.paths if (doubt.action.id, path) not in self._own]

    def unsettled(self, doubt: DoubtfulAction) -> list[str]:
        return [path for path in doubt.paths if not self._verdict(doubt, path)]

    def _verdict(self, doubt: DoubtfulAction, path: str) -> Verdict | None:
        if own := self._own.get((doubt.action.id, path)):
            return own
        by_result = self._of_recipe.get((doubt.recipe, path), {})
        known = [verdict for result, verdict in by_result.items() if result != "unknown"] or list(by_result.values())
        return known[0] if len(known) == 1 else None

    def graded(self) -> list[Conflict]:
        """All the conflicts, less those that were shown to be harmless."""
        found = list(self._certain)
        unsettled: dict[str, list[tuple[Severity, Conflict, Verdict | None]]] = defaultdict(list)
        proven = {action for (action, _), verdict in self._own.items() if verdict.result == "differs"}
        for conflict in self._doubtful:
            assert conflict.action
            verdict = self._verdict(self._doubts[conflict.action.id], conflict.path)
            if verdict and verdict.result == "differs":
                found.append(replace(conflict, unconfirmed=False, proof=verdict.proof))
            elif conflict.action.id in proven:
                continue  # it has its finding; what is left in doubt is tried again once that is mended
            elif (not verdict or verdict.result == "unknown") and (severity := unconfirmed_severity(conflict)):
                unsettled[conflict.action.id].append((severity, conflict, verdict))
        for same in unsettled.values():
            same.sort(key=lambda one: (one[0] != "warning", one[1].path))
            for severity, conflict, verdict in same[:_MOST_UNCONFIRMED]:
                found.append(replace(conflict, severity=severity, proof=verdict.proof if verdict else (_UNTRIED,)))
        return found


Settle = Callable[[Log, Doubts], None]  # adds verdicts


def _doubt(order: RuleOrder, conflicts: Sequence[Conflict]) -> DoubtfulAction:
    action, rule = conflicts[0].action, order.rules[conflicts[0].reader]
    assert action
    place = rule.location or (action.id if action.kind == "custom" else None)
    if all(one.kind == DIRECTORY and one.access == "write" for one in conflicts):
        place = None  # whether a missing directory gets made is up to the programs, such as libtool, and not the rule
    paths, seen = {one.path for one in conflicts}, frozenset(one.path for one in conflicts if _was_there(one, action))
    return DoubtfulAction(action, tuple(sorted(paths)), seen, (place, action.kind, frozenset(action.executed)))


def _was_there(conflict: Conflict, action: Action) -> bool:
    writer = conflict.writer
    if conflict.access != "list":
        return conflict.path not in action.missing if conflict.kind == DIRECTORY else not missed(action, conflict.path)
    looked = max((hold.end for hold in action.holds), default=action.start)
    return not writer.transient and (writer.action is None or writer.action.end <= looked) != writer.erases


def unconfirmed_severity(conflict: Conflict) -> Severity | None:
    """The severity of a doubt that no experiment has settled. None if it does not deserve even a note."""
    writer, action = conflict.writer, conflict.action
    assert action
    if writer.erases or writer.transient or writer.appends:
        return None
    if conflict.kind == REVERSED and action.kind != "compile":
        return None  # the two are ordered, so at least it is no race
    if conflict.access == "list" and not conflict.by_tool:
        directory = posixpath.dirname(conflict.path)
        if conflict.kind == DIRECTORY or not (directory in listed_directories(action) or directory in action.missing):
            return None
    return "warning" if writer.declared and conflict.severity != "note" else "note"
