"""Grades the conflicts that are no race for certain, by the verdicts of experiments."""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import NamedTuple

from msgspec.structs import replace

from launcher.analysis.findings import Severity
from launcher.analysis.races.accesses import listed_directories, missed
from launcher.analysis.races.conflicts import DIRECTORY, REVERSED, Conflict
from launcher.analysis.races.listings import ListedFiles, Narrow
from launcher.analysis.races.order import RuleOrder
from launcher.log.records import Action, Log, Verdict

MOST_UNCONFIRMED = 8  # for one action: a listing may have thousands, and they are one finding
IS_LOCK = "it waits while the path is there"  # the proof of a verdict `same` on a path that the action creates
_UNTRIED = "no experiment has shown whether that matters; `inkdry check --confirm` runs one"

_Results = Mapping[str, Verdict]  # on one path, for the actions of one recipe: the first verdict with each result


class DoubtfulAction(NamedTuple):
    """The paths whose mere presence may matter to one action, and which unordered rules make."""

    action: Action
    paths: tuple[str, ...]
    seen: frozenset[str]  # those that were there for it, as far as the log tells
    created: frozenset[str] = frozenset()  # those that it makes itself


class Doubts:
    """The actions of a log that are in doubt, and what is known of them.

    An action that has not been tried takes the verdict of the others of its recipe, as long as they all agree.
    """

    def __init__(
        self,
        order: RuleOrder,
        conflicts: Sequence[Conflict],
        listings: Iterable[ListedFiles],
        verdicts: Iterable[Verdict],
    ) -> None:
        self._certain = [conflict for conflict in conflicts if not conflict.unconfirmed]
        self._at_fault = {(one.reader, one.producer) for one in self._certain if one.severity == "error"}
        self._listings = {listing.action.id: listing for listing in listings}
        self._by_name: dict[str, list[Conflict]] = defaultdict(list)  # those that come from no listing
        for conflict in filter(self._is_doubt, conflicts):
            assert conflict.action
            self._by_name[conflict.action.id].append(conflict)
        self._actions: dict[str, Action] = {}
        self._recipes: dict[str, Hashable] = {}
        self._urgent: set[str] = set()
        for name in dict.fromkeys([*self._by_name, *self._listings]):
            self._admit(order, name)
        self._own: dict[str, dict[str, Verdict]] = defaultdict(dict)
        self._of_recipe: dict[Hashable, dict[str, dict[str, Verdict]]] = defaultdict(dict)
        self._narrowed: dict[Hashable, list[str]] = {}
        self.excuses: dict[str, str] = {}  # by action: why it was not tried
        self.add(verdicts)

    def _admit(self, order: RuleOrder, name: str) -> None:
        first = [*self._by_name[name], *islice(self._listed(name, iter), 1)]
        if first and (action := first[0].action):
            place, kind, programs = order.recipe(first[0].reader, action)
            # Whether a missing directory gets made is up to the programs, such as libtool, and not the rule.
            by_programs = all(one.kind == DIRECTORY and one.access == "write" for one in first)
            self._actions[name], self._recipes[name] = action, (None if by_programs else place, kind, programs)
            if any((one.creates and self._is_at_fault(one)) or _severity(one) == "warning" for one in first):
                self._urgent.add(name)

    def __iter__(self) -> Iterator[Action]:
        """Yield the actions, first those that would fail the check if left unsettled."""
        return iter(sorted(self._actions.values(), key=lambda action: action.id not in self._urgent))

    def add(self, verdicts: Iterable[Verdict]) -> None:
        self._narrowed.clear()
        for verdict in verdicts:
            if (action := self._actions.get(verdict.action)) and action.end == verdict.end:
                for path in verdict.paths:
                    self._own[action.id][path] = verdict
                    self._of_recipe[self._recipes[action.id]].setdefault(path, {}).setdefault(verdict.result, verdict)

    def forget_unknown(self) -> None:
        self._narrowed.clear()
        for name, own in self._own.items():
            self._own[name] = {path: verdict for path, verdict in own.items() if verdict.result != "unknown"}
        for results in (results for by_path in self._of_recipe.values() for results in by_path.values()):
            results.pop("unknown", None)

    def has_untried(self, action: Action) -> bool:
        return any(one.path not in self._own[action.id] for one in self._conflicts(action.id, iter))

    def is_unsettled(self, action: Action) -> bool:
        conflicts = self._conflicts(action.id, self._where(action.id, _is_unsettled))
        return any(not self._verdict(action.id, conflict.path) for conflict in conflicts)

    def untried(self, action: Action) -> DoubtfulAction:
        conflicts = [one for one in self._conflicts(action.id, iter) if one.path not in self._own[action.id]]
        seen = frozenset(one.path for one in conflicts if _was_there(one, action))
        created = frozenset(one.path for one in conflicts if one.creates)
        return DoubtfulAction(action, tuple(sorted({one.path for one in conflicts})), seen, created)

    def graded(self, most: int) -> list[Conflict]:
        """All the conflicts, less those shown to be harmless. An action has at `most` so many unconfirmed ones."""
        found = list(self._certain)
        for name, action in self._actions.items():
            for conflict in self._conflicts(name, self._where(name, _differs)):
                verdict = self._verdict(name, conflict.path)
                if verdict and verdict.result == "differs" and not (conflict.creates and self._is_at_fault(conflict)):
                    found.append(replace(conflict, unconfirmed=False, proof=verdict.proof))
            # If it has its finding, what is left in doubt is tried again once that is mended.
            if all(verdict.result != "differs" for verdict in self._own[name].values()):
                found += self._unconfirmed(action, most)
        locks = {name: self._locks(name) for name in self._actions}
        return _without_mirrors([one for one in found if not _take_turns(one, locks)])

    def _unconfirmed(self, action: Action, most: int) -> list[Conflict]:
        def graded(conflicts: Iterable[Conflict]) -> Iterator[Conflict]:
            for conflict in filter(self._is_doubt, conflicts):
                verdict = self._verdict(action.id, conflict.path)
                if (not verdict or verdict.result == "unknown") and (severity := _severity(conflict)):
                    proof = verdict.proof if verdict else (self.excuses.get(action.id, _UNTRIED),)
                    yield replace(conflict, severity=severity, proof=proof)

        found = list(graded(self._by_name[action.id]))
        if listing := self._listings.get(action.id):
            for conflicts in listing.gravest(self._where(action.id, _is_not_harmless)):
                found += islice(graded(conflicts), most)
        return sorted(found, key=lambda one: (one.severity != "warning", one.path))[:most]

    def _locks(self, name: str) -> set[str]:
        verdicts = {one.path: self._verdict(name, one.path) for one in self._by_name[name] if one.creates}
        return {path for path, verdict in verdicts.items() if verdict and verdict.proof == (IS_LOCK,)}

    def _is_at_fault(self, conflict: Conflict) -> bool:
        return not self._at_fault.isdisjoint([pair := (conflict.reader, conflict.producer), pair[::-1]])

    def _is_doubt(self, conflict: Conflict) -> bool:
        """One edge cures all that there is between two rules. But a lock may show that they need none."""
        return conflict.unconfirmed and (conflict.creates or (conflict.reader, conflict.producer) not in self._at_fault)

    def _conflicts(self, name: str, narrow: Narrow) -> Iterator[Conflict]:
        return chain(self._by_name[name], self._listed(name, narrow))

    def _listed(self, name: str, narrow: Narrow) -> Iterator[Conflict]:
        listing = self._listings.get(name)
        return filter(self._is_doubt, listing.conflicts(narrow) if listing else ())

    def _where(self, name: str, test: Callable[[_Results], bool]) -> Narrow:
        """Picks paths by the verdicts of an action's recipe, once for all the actions of that recipe."""
        recipe = self._recipes[name]
        known = self._of_recipe[recipe]

        def narrow(paths: list[str]) -> list[str]:
            if not known:
                return paths if test({}) else []
            if (key := (recipe, test, id(paths))) not in self._narrowed:
                self._narrowed[key] = [path for path in paths if test(known.get(path, {}))]
            return self._narrowed[key]

        return narrow

    def _verdict(self, name: str, path: str) -> Verdict | None:
        return self._own[name].get(path) or _agreed(self._of_recipe[self._recipes[name]].get(path, {}))


Settle = Callable[[Log, Doubts], None]  # adds verdicts


def _agreed(results: _Results) -> Verdict | None:
    known = [verdict for result, verdict in results.items() if result != "unknown"] or list(results.values())
    return known[0] if len(known) == 1 else None


def _is_unsettled(results: _Results) -> bool:
    return not _agreed(results)


def _differs(results: _Results) -> bool:
    return "differs" in results


def _is_not_harmless(results: _Results) -> bool:
    return results.keys() != {"same"}


def _without_mirrors(conflicts: list[Conflict]) -> list[Conflict]:
    """Two actions that overwrite each other's scratch file have one conflict."""
    shared = {(one.path, one.reader, one.producer) for one in conflicts if one.creates and not one.minds_existing}
    mirrored = {(path, one, other) for path, one, other in shared if one < other and (path, other, one) in shared}
    return [one for one in conflicts if (one.path, one.reader, one.producer) not in mirrored]


def _take_turns(conflict: Conflict, locks: Mapping[str, set[str]]) -> bool:
    one, other = conflict.action, conflict.writer.action
    return bool(one and other and locks.get(one.id, set()) & locks.get(other.id, set()))


def _was_there(conflict: Conflict, action: Action) -> bool:
    writer = conflict.writer
    if conflict.access != "list":
        return conflict.path not in action.missing if conflict.kind == DIRECTORY else not missed(action, conflict.path)
    looked = max((hold.end for hold in action.holds), default=action.start)
    return not writer.transient and (writer.action is None or writer.action.end <= looked) != writer.erases


def _severity(conflict: Conflict) -> Severity | None:
    """The severity of a doubt that no experiment has settled. None if it does not deserve even a note."""
    writer, action = conflict.writer, conflict.action
    assert action
    if writer.is_passing or conflict.creates:
        return None
    if conflict.kind == REVERSED and action.kind != "compile":
        return None  # the two are ordered, so at least it is no race
    if conflict.access == "list" and not conflict.by_tool:
        directory = posixpath.dirname(conflict.path)
        if conflict.kind == DIRECTORY or not (directory in listed_directories(action) or directory in action.missing):
            return None
    return "warning" if writer.declared and conflict.severity != "note" else "note"
