"""Tells, after a build has passed, whether it changed a file too late for a rule that uses it, or deleted a goal."""

import os
import sys
from collections.abc import Iterator
from functools import cached_property

from launcher.incremental import watch_list
from launcher.incremental.before_build import forget_marks, save_watch_list
from launcher.incremental.messages import names, spelled
from launcher.incremental.stale.changing_outputs import changing_producers
from launcher.incremental.stale.history import RuleKey
from launcher.incremental.stale.search import StaleSearch
from launcher.log.load import load
from launcher.log.printable import printable
from launcher.log.records import Action, Log, Rule
from launcher.saved_settings import with_saved_settings


def report_stale(path: str, state: str, build: str) -> bool:
    """Print what is wrong with the result of the build that wrote a log. Returns whether to fail for it."""
    size = watch_list.size_of_list(state)
    search = StaleSearch(load(build))
    lines = list(_Outcome(search, load(path, brief=True)).problems())
    # A gap may be a killed build, which has left something that no action tells of.
    if search.is_settled and not changing_producers(search, state, remember=False) and not search.history.log.gaps:
        forget_marks(state, build)
        save_watch_list(search, state, build, size)
    for line in lines:
        print(f"inkdry: {line}", file=sys.stderr)
    return bool(lines) and with_saved_settings(build, os.environ).get("INKDRY_GUARD") != "report"


class _Outcome:
    """Of the one build whose log is `last`."""

    def __init__(self, search: StaleSearch, last: Log) -> None:
        self._search, self._history, self._last = search, search.history, last
        self._ran = {action.id for action in last.actions}

    def problems(self) -> Iterator[str]:
        roots = self._history.roots
        if late := list(self._late_writes()):
            _, writer, path = late[0]
            readers = names((next(iter(self._history.targets(reader)), reader.id) for reader, _, _ in late), roots)
            yield (
                f"stale: {readers} used {spelled(path, roots)} before {printable(writer.id)} changed it; build again "
                "to remake what is stale, and see `inkdry check` for the missing dependency"
            )
        if deleted := list(self._deleted_goals()):
            yield (
                f"stale: {printable(deleted[0][0].id)} deleted {names((path for _, path in deleted), roots)}, which "
                "this build was to make; build again, and give that goal a run of its own"
            )

    def _late_writes(self) -> Iterator[tuple[Action, Action, str]]:
        history, search = self._history, self._search
        left_alone = {stale.action.id for stale in search.stale if stale.edited}
        for name, changes in search.changes.items():
            reader = history.by_id[name]
            if reader.exit or name in left_alone or search.is_skipped(reader) or not self._counts(reader):
                continue
            for change in changes:
                writer = history.writer(change.path)
                if writer and change.how == "changed" and self._is_late(reader, writer, change.path):
                    yield reader, writer, change.path

    def _counts(self, reader: Action) -> bool:
        targets = self._history.targets(reader)
        if reader.id in self._ran:
            return True
        # A build without inkdry may have remade it, and make deletes its intermediate files.
        is_stale = any(stale.action is reader for stale in self._search.stale)
        unchanged = targets and 0 < self._search.disk.mtime(targets[0]) / 1e9 <= reader.end + 1
        return bool(is_stale or unchanged)

    def _is_late(self, reader: Action, writer: Action, path: str) -> bool:
        history = self._history
        if writer.id not in self._ran or path in writer.unchanged or writer.end < reader.start:
            return False
        if not self._search.disk.holds(history.written[path][1], writer.end) or history.is_before(reader, writer):
            return False
        if self._is_serial and not (history.targets(reader) and history.targets(writer)):
            return False
        return any(reader.rule in wanted and writer.rule in wanted for wanted in self._wanted)

    def _deleted_goals(self) -> Iterator[tuple[Action, str]]:
        history = self._history
        erasers = {path: it for it in self._last.actions for path in it.erased if path in it.removed}
        for plan, goals in self._tops if erasers and not self._is_serial else ():
            for place in history.needed(plan, goals, through=self._is_mere_name):
                rule = history.rule(place)
                for path in rule.outputs[:1] if rule and not self._is_mere_name(rule) else ():
                    eraser = erasers.get(path)
                    if eraser and not self._search.disk.status(path) and not self._is_in_turn(place, eraser):
                        yield eraser, path

    def _is_in_turn(self, goal: RuleKey, eraser: Action) -> bool:
        history = self._history
        around = history.ancestors(goal)
        plans = {goal.plan, *(step.plan for step in around)}
        own = (step for step in (eraser, *history.ancestors(eraser)) if not any(step is it for it in around))
        same_plan = any(step.plan in plans for step in own)  # or else one recipe has run both, one after the other
        return eraser.rule == goal.rule or not same_plan or history.is_before(goal, eraser)

    @cached_property
    def _tops(self) -> list[tuple[str, list[int]]]:
        """The goals of each top make or ninja, numbered as the whole plan has them."""
        found = []
        for use in self._last.uses:
            if use.parent not in self._ran and use.plan in self._last.plans and use.plan in self._history.log.plans:
                asked = {self._last.plans[use.plan].rules[goal].id for goal in use.goals}
                goals = [at for at, rule in enumerate(self._history.log.plans[use.plan].rules) if rule.id in asked]
                # A script may have run the tool once for each, and CMake's Makefiles take their goals one by one.
                is_apart = use.parent is not None and "ninja" in self._last.plans[use.plan].system
                is_apart |= self._last.plans[use.plan].system == "cmake-make"
                found += [(use.plan, [goal]) for goal in goals] if is_apart else [(use.plan, goals)]
        return found

    @cached_property
    def _wanted(self) -> list[set[str | None]]:
        return [{place.rule for place in self._history.needed(*top)} for top in self._tops]

    @cached_property
    def _is_serial(self) -> bool:
        """Whether hand-written makefiles ran one job at a time, and so in their authors' order."""
        return all(use.serial for use in self._last.uses)

    def _is_mere_name(self, rule: Rule) -> bool:
        return rule.phony or rule.always or not rule.outputs or rule.id in self._fileless

    @cached_property
    def _fileless(self) -> set[str | None]:
        """With the goals that a makefile has not declared phony."""
        return {action.rule for action in self._history.current if not self._history.targets(action)}
