"""Finds the conditions that one action's outputs follow.

A few runs change everything at once, and a generator then gets more in which only chance differs. Most actions are
cleared by those. For the others everything is frozen (the clock, file times, randomness, addresses, directory
order, hash seeds), and one thing at a time is changed.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import zip_longest

from launcher.replay.environment import other_values
from launcher.replay.execute.compare import RunResult
from launcher.replay.execute.runner import Runner
from launcher.replay.results import EXPERIMENTS, VaryCause
from launcher.replay.vary.conditions import DRAWS, Variation, frozen, randomized, variations

_ROUNDS = {"custom": 4, "tablegen": 3}  # for generators; other tools get one
_MAX_VARIABLES = 3
_HOST_NAME, _USER_ID = "(host name)", "(user id)"  # searched along with the variables
_ASKS_FOR_USER = ("/id", "/whoami")  # for others the user id stays, or every archive would be blamed for its owners


@dataclass
class SearchResult:
    causes: list[VaryCause] = field(default_factory=list)
    variables: list[str] = field(default_factory=list)
    not_run: dict[VaryCause, str] = field(default_factory=dict)
    differing_runs: list[tuple[RunResult, RunResult]] = field(default_factory=list)  # pairs of runs that differ


class CauseSearch:
    def __init__(self, runner: Runner, control: RunResult, ignored: set[VaryCause], vary_paths: bool) -> None:
        self._ignored = ignored
        session, command = runner.session, runner.action.command
        self._runner, self._control, self._base = runner, control, control
        self._frozen = frozen(command, session.traceable)
        self._values = other_values(command, runner.texts(), control.layout)
        self._names = [*self._values, _HOST_NAME]
        if any(program.endswith(_ASKS_FOR_USER) for program in runner.action.executed):
            self._names.append(_USER_ID)
        self._variations = variations(command, session.language)
        self._variations["environment"] = [self._with_variables(self._names)]
        if not vary_paths:
            del self._variations["path"]
        self._draws = DRAWS if runner.action.kind in _ROUNDS else 0
        self._result = SearchResult(not_run=dict(session.impossible))
        self._rounds = range(_ROUNDS.get(runner.action.kind, 1))
        self._tried: set[tuple[VaryCause, int]] = set()
        self._failure = ""

    def run(self) -> SearchResult:
        control, result = self._control, self._result
        first = next((run for run in self._first_runs() if run is None or run.differences(control)), control)
        if first is not control:
            self._narrow()
            if first and not result.causes:  # it was seen to differ, so it must not pass
                result.causes, result.differing_runs = ["unknown"], [(control, first)]
        return result

    def _first_runs(self) -> Iterator[RunResult | None]:
        """Runs that should be like the control. None stands for any other reason to look closer."""
        if self._control.mismatched:
            yield None
        causes = [cause for cause in self._variations if cause not in self._ignored]
        yield from (self._round(number, causes) for number in self._rounds)
        for _ in range(self._draws):
            run = self._runner.run(randomized(self._runner.action.command))
            yield run if run.exit == self._control.exit else None

    def _run(self, *changes: Variation) -> RunResult | None:
        """Run with some changes. None if the command then fails, which says nothing of its outputs."""
        try:
            run = self._runner.run(self._frozen.varied(*changes))
        except TimeoutError as error:
            self._failure = str(error)
            return None
        last_line = run.printed.strip().rpartition("\n")[2]
        self._failure = f"the command then fails with status {run.exit}{last_line and ': '}{last_line[:200]}"
        return run if run.exit == self._control.exit else None

    def _round(self, number: int, causes: Iterable[VaryCause]) -> RunResult | None:
        return self._run(*(self._variations[cause][number % len(self._variations[cause])] for cause in causes))

    def _narrow(self) -> None:
        result = self._result
        if (base := self._run()) is None:
            reason = f"with the clock frozen and inkdry's pins undone, {self._failure}"
            result.not_run |= dict.fromkeys(EXPERIMENTS, reason)
            return
        self._base = base
        causes = self._causes() if self._try_few_mounts() or self._is_steady(1) else []
        # A difference that comes now and then by itself would be blamed on whichever experiment met it. If that cause
        # is ignored, the action would pass.
        repeats = self._draws if self._ignored.issuperset(causes) or "address" in result.not_run else 0
        if result.differing_runs and not (causes and self._is_steady(repeats or 1)):
            all_frozen = not {"time", "address"} & self._runner.session.impossible.keys()
            causes, result.variables = ["random" if all_frozen else "unknown"], []
        result.causes = causes

    def _differs(self, run: RunResult | None) -> bool:
        if run is None or not run.differences(self._base):
            return False
        self._result.differing_runs.append((self._base, run))
        return True

    def _is_steady(self, repeats: int) -> bool:
        return not any(self._differs(self._run()) for _ in range(repeats))

    def _try_few_mounts(self) -> bool:
        """Use fewer mounts from now on, if the outputs stay the same, and say so. Mounts dominate a short run."""
        few = {"few_mounts": True}
        if (run := self._run(few)) is None or run.differences(self._base):
            return False
        self._frozen = self._frozen.varied(few)
        return True

    def _causes(self) -> list[VaryCause]:
        tries = len(self._rounds) + self._draws
        if any(self._matters("address", number) for number in range(tries)):
            return self._behind_address()
        found: dict[VaryCause, RunResult] = {}
        for number in self._rounds:
            suspects: list[VaryCause] = [
                cause for cause in self._variations if cause != "address" and cause not in found
            ]
            found |= self._bisect(suspects, number)
        for number in range(self._draws if found.keys() <= self._ignored else 0):  # chance may have hidden the rest
            if self._matters("address", tries + number):
                return self._behind_address()
            found |= self._bisect([cause for cause in ("hashseed", "random") if cause not in found], number)
        if not found and self._result.differing_runs:
            return ["unknown"]  # only several changes together bring it out
        shown = sorted(found, key=self._ignored.__contains__)
        self._result.differing_runs = [(self._base, found[cause]) for cause in shown]
        return [cause for cause in self._variations if cause in found and not self._only_formats_a_time(cause, found)]

    def _bisect(
        self, suspects: list[VaryCause], number: int, known_to_differ: bool = False
    ) -> dict[VaryCause, RunResult]:
        """Find the suspects that matter, each with a run that shows it. A group that fails the command is split too."""
        if len(suspects) <= 1:
            return {cause: self._result.differing_runs[-1][1] for cause in suspects if self._matters(cause, number)}
        if not known_to_differ and (run := self._round(number, suspects)) and not self._differs(run):
            return {}
        found = self._bisect(suspects[: len(suspects) // 2], number)
        return found | self._bisect(suspects[len(suspects) // 2 :], number, known_to_differ=not found)

    def _only_formats_a_time(self, cause: VaryCause, found: dict[VaryCause, RunResult]) -> bool:
        """Whether the zone or the locale changes only the lines of a timestamp, which is no further fault."""
        if cause not in ("timezone", "locale"):
            return False
        stamps = (self._lost_lines(run) for other, run in found.items() if other in ("time", "mtime"))
        return any(set() < self._lost_lines(found[cause]) <= lines for lines in stamps)

    def _lost_lines(self, run: RunResult) -> set[tuple[str, int]]:
        """The lines of the outputs of the frozen run that another run does not have in their place."""
        lost = set()
        for path in run.differences(self._base):
            sides = (self._runner.content(each, path) or b"" for each in (self._base, run))
            pairs = zip_longest(*map(bytes.splitlines, sides))
            lost |= {(path, number) for number, (one, other) in enumerate(pairs) if one != other}
        return lost

    def _behind_address(self) -> list[VaryCause]:
        """The one cause to report when addresses matter. Any change shifts the heap, so others cannot be told."""
        if not self._differs(self._run({"fixed_addresses": False})):
            return ["environment" if self._copies_variables() else "address"]
        # bash's $RANDOM is seeded with an address and the process id; mkstemp with an address and a running clock.
        if self._matters("random", 0):
            return ["random"]
        moved = self._variations["time"][0]
        seeded = self._differs(self._run(moved)) and not self._differs(self._run(moved, {"tick": 0}))
        return ["random" if seeded else "address"]

    def _copies_variables(self) -> bool:
        """Whether the output holds the whole environment, and so the variable through which the heap is varied."""
        one, other = (self._run({"env": {f"UNRELATED_{word}": word}}) for word in ("ONE", "TWO"))
        return bool(one and other and one.differences(other)) and self._differs(one)

    def _matters(self, cause: VaryCause, number: int) -> bool:
        if (attempt := (cause, number % len(self._variations[cause]))) in self._tried:
            return False
        self._tried.add(attempt)
        if cause == "environment":
            self._find_variables(self._names)
            return bool(self._result.variables)
        if (run := self._round(number, [cause])) is None:
            self._result.not_run[cause] = self._failure
        elif self._differs(run):
            self._result.not_run.pop(cause, None)
            return True
        return False

    def _with_variables(self, names: list[str]) -> Variation:
        env = {name: self._values[name] for name in names if name in self._values}
        return {"env": env, "other_host": _HOST_NAME in names, "other_user": _USER_ID in names}

    def _find_variables(self, names: list[str]) -> None:
        """Find the variables that matter by bisection, also where some value makes the command fail."""
        if len(self._result.variables) >= _MAX_VARIABLES:
            return
        run = self._run(self._with_variables(names))
        if run is not None and not run.differences(self._base):
            return
        if len(names) > 1:
            self._find_variables(names[: len(names) // 2])
            self._find_variables(names[len(names) // 2 :])
        elif self._differs(run):
            self._result.variables += names
        else:
            self._result.not_run["environment"] = f"with another {names[0]}, {self._failure}"
