"""Remembers from earlier builds who writes undeclared outputs, and the files of a nested build that has not started.

`<state>/producers` has one JSON array a line, and is only appended to during a build:

  [RULES, WRITTEN, GONE]    RULES is a rule and then those whose nested builds led to it, each as [DIRECTORY, ID]

What it says may be out of date, so every obstacle from here is doubtful: it costs a wait, and never a refusal.
"""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress

from launcher.live.actions.action import LiveAction, Run, live
from launcher.live.guard.decide import Call, Obstacle
from launcher.live.guard.planned_producers import PlannedProducer, PlannedProducers, Progress, keeps_authors_order
from launcher.live.ipc.wet_table import WetTable
from launcher.log.format.frames import from_line, to_line
from launcher.log.history.state_location import private

_MOST_PATHS = 500_000  # past these, nothing more is remembered
_SPARE_LINES = 1000  # beyond one for each rule, before the file is written anew

_Name = tuple[str, str]  # the directory of a build tool, and the id of its rule
_Chain = tuple[_Name, ...]
_DECLARED: _Name = ("", "")  # heads the chain of a nested build's declared outputs, whose own plan will name the rule


class EarlierProducers:
    """Holds the readers of files that earlier builds saw a rule write."""

    def __init__(self, planned: PlannedProducers, table: WetTable, counts: Callable[[str], bool]) -> None:
        """`counts` says whether the producer of an undeclared file is to be remembered."""
        self._planned, self._table, self._counts = planned, table, counts
        self._file: str | None = None
        self._written: dict[_Chain, set[str]] = {}
        self._writers: dict[str, list[_Chain]] = {}
        self._marked: set[str] = set()
        self._running: dict[_Name, LiveAction] = {}

    def load(self, state: str) -> None:
        """Reads what earlier builds have learned, and marks those files as wet. Later calls do nothing."""
        if self._file:
            return
        self._file, lines = os.path.join(state, "producers"), 0
        with suppress(OSError), open(self._file, "rb") as file:
            for line in file:
                lines += 1
                with suppress(ValueError, TypeError):  # a line that was cut short
                    rules, written, gone = from_line(line)
                    chain = tuple((str(directory), str(name)) for directory, name in rules)
                    self._update(chain, map(str, written), gone)
        if lines > len(self._written) + _SPARE_LINES:
            with suppress(OSError):
                with open(draft := f"{self._file}-{os.getpid()}", "wb", opener=private) as new:
                    new.writelines(to_line([chain, list(paths), []]) for chain, paths in self._written.items() if paths)
                os.replace(draft, self._file)
        self._marked = set(self._writers)
        for path in self._marked:
            self._table.mark(path)

    def started(self, action: LiveAction) -> None:
        if name := _name(action):
            self._running[name] = action

    def ended(self, action: LiveAction) -> None:
        if (name := _name(action)) and self._running.get(name) is action:
            del self._running[name]
        names = tuple(map(_name, action.chain()))
        if action.exit or not all(names):
            return
        chain = tuple(filter(None, names))
        declared = set(action.declared)
        changed = (path for path, before in action.before.items() if action.after.get(path) not in (None, before))
        others = (path for path in changed if path not in declared and path != action.depfile)
        undeclared = set(filter(self._counts, others))
        # A generator that writes only on a change is still the producer. One that leaves no such file is not.
        gone = [path for path in self._written.get(chain, set()) - undeclared if not os.path.lexists(path)]
        self._learn(chain, undeclared, gone)
        if chain[1:]:
            self._learn((_DECLARED, *chain[1:]), declared, [])

    def obstacle(self, call: Call, path: str) -> Obstacle | None:
        if path not in self._marked:
            return None
        action, chains = live(call.actor), self._writers.get(path, ())
        name, own = _name(action), tuple(filter(None, map(_name, action.chain())))
        if path in self._written.get(own, ()) or any(chain[0] == name for chain in chains):
            return None  # it writes the file too, as it may a scratch file or a log
        found = next(filter(None, (self._wait_for(chain, call, path) for chain in chains)), None)
        if not found or len(chains) == 1 or not isinstance(cause := found.cause, PlannedProducer):
            return found
        # Where rules use one file in turn, to wait for a later writer would give the reader the wrong turn's bytes.
        is_serial = cause.run.plan and cause.run.plan.is_serial_makefile
        return None if is_serial or any(self._precedes(chain, action) for chain in chains) else found

    def settle(self, action: LiveAction, path: str) -> None:
        """Takes a file out of the table once all its producers are over."""
        latest_first = reversed(self._writers.get(path, []))
        if path in self._marked and all(self._is_over(chain, action) for chain in latest_first):
            self._marked.remove(path)
            self._table.unmark(path)

    def _wait_for(self, chain: _Chain, call: Call, path: str) -> Obstacle | None:
        """Returns the obstacle for one known writer: the innermost of its rules that is running or wanted."""
        action = live(call.actor)
        if chain[0] == _DECLARED and self._nested_plan_knows(chain[1], path):
            return None
        for depth, name in enumerate(chain):
            if running := self._running.get(name):
                if running.is_kin_of(action) or not running.run or not running.place:
                    return None
                # A nested build is no blocker, so that the hold is looked at again when its plan has been read.
                blockers, cause = (
                    () if depth else (running,),
                    PlannedProducer(running.run, running.place, Progress.RUNNING),
                )
                return Obstacle("due" if depth else "running", path, blockers, cause, doubtful=True)
            for run, member in self._planned.runs_for(action):
                rule = run.plan.rule_named(name[1]) if run.plan and run.invocation.cwd == name[0] else None
                if not run.plan or not rule or not run.plan.wanted(rule):
                    continue
                own = member and member.place
                is_ordered = own and (
                    run.plan.ordered(own.index, rule.index) or run.plan.ordered(rule.index, own.index)
                )
                if is_ordered or rule.index in run.failed or (member and not own) or keeps_authors_order(run, call):
                    return None
                if run.plan.is_serial_makefile and member and not depth and not rule.outputs:
                    return None  # a phony rule keeps its place in the author's order
                is_due = run.plan.due(rule, run.finished) and run.is_alive()
                cause = PlannedProducer(run, rule, Progress.NOT_STARTED)
                return Obstacle("due", path, cause=cause, doubtful=True) if is_due else None
        return None

    def _precedes(self, chain: _Chain, action: LiveAction) -> bool:
        """Whether a plan orders a writer before an action."""
        return any(
            plan.ordered(rule.index, member.place.index)
            for member in action.chain()
            for directory, name in chain
            if member.place and member.run and member.run.invocation.cwd == directory
            if (plan := member.run.plan) and (rule := plan.rule_named(name))
        )

    def _nested_plan_knows(self, outer: _Name, path: str) -> bool:
        parent = self._running.get(outer)
        runs = (run for run in self._planned.runs if parent and run.parent is parent)
        return any(_wants(run, path) for run in runs)

    def _is_over(self, chain: _Chain, action: LiveAction) -> bool:
        directory, name = outermost = chain[-1]
        for run, _ in self._planned.runs_for(action):
            rule = run.plan.rule_named(name) if run.plan and run.invocation.cwd == directory else None
            if run.plan and rule and run.plan.due(rule, run.finished):
                return False
        return outermost not in self._running

    def _learn(self, chain: _Chain, written: set[str], gone: list[str]) -> None:
        new = written - self._written.get(chain, set()) if len(self._writers) < _MOST_PATHS else set()
        if self._file and (new or gone):
            self._update(chain, new, gone)
            with suppress(OSError), open(self._file, "ab", opener=private) as file:
                file.write(to_line([chain, list(new), gone]))

    def _update(self, chain: _Chain, written: Iterable[str], gone: Iterable[str]) -> None:
        if not chain or chain == (_DECLARED,):
            return
        paths = self._written.setdefault(chain, set())
        for path in set(written) - paths:
            paths.add(path)
            self._writers.setdefault(path, []).append(chain)
        for path in paths.intersection(gone):
            paths.remove(path)
            self._writers[path].remove(chain)


def _name(action: LiveAction) -> _Name | None:
    return (action.run.invocation.cwd, action.rule.id) if action.run and action.rule else None


def _wants(run: Run, path: str) -> bool:
    return run.plan is not None and any(map(run.plan.wanted, run.plan.producers(path)))
