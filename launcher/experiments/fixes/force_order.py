"""Forces the bad order of each kind of `Reproduction` on the plain build tool, and says what came of it."""

import os
import re
import shlex
import tempfile
import time
from abc import ABC, abstractmethod
from pathlib import Path
from typing import NamedTuple

from launcher.analysis.findings import Reproduction
from launcher.analysis.fixes.tool_command import withheld
from launcher.analysis.wording import it, short, some
from launcher.experiments.fixes.scratch_copy import BuildResult, CannotTry, ScratchCopy
from launcher.log.roots import escape

_ERROR = re.compile(
    r"^(?!FAILED|\[\d+/\d+\]).*(?:\berror(?::| )|No such file|No rule to|not found|cannot|\*\*\*).*", re.I | re.M
)
_QUOTED = 200

# Make runs this for each line of a recipe, as GATE DIRECTORY TARGET SHELL -c LINE. The first job for one of the listed
# targets waits until a second comes, or until the time is up.
_GATE = """\
gate=$1 target=$2
shift 2
if [ -n "$target" ] && [ ! -e "$gate/open" ] && grep -qxF -- "$(realpath -m -- "$target")" "$gate/targets"; then
  if mkdir "$gate/first" 2>/dev/null; then
    left=$(cat "$gate/tenths")
    while [ ! -e "$gate/open" ] && [ "$left" -gt 0 ]; do sleep 0.1; left=$((left - 1)); done
  else
    : > "$gate/met"
  fi
  : > "$gate/open"
fi
exec "$@"
"""


class TrialResult(NamedTuple):
    right: bool
    words: str


class ForcedOrder(ABC):
    """`prepare` builds the two rules in their right order. `force` is then called without the fix, and with it."""

    def __init__(self, scratch: ScratchCopy, trial: Reproduction) -> None:
        self._scratch, self._trial = scratch, trial
        self._path = short(trial.path)
        # Make's variables whose values the log lacks come from the environment, or are left out.
        self._tool = [word for word in trial.tool if not withheld(word)]
        self._tool += [f"{name}={escape(os.environ[name])}" for name in _withheld(trial) if name in os.environ]
        self._expected: dict[str, str | None] = {}
        self._produced: dict[str, str | None] = {}

    def prepare(self) -> str | None:
        """Return what went wrong, if the right order fails too."""
        self._reset()
        if (ran := self._build(*self._trial.producer)).status:
            return self._failure(ran, self._trial.producer)
        self._produced = self._scratch.digests([self._trial.path])
        self._make_reader_due()
        if (ran := self._build(*self._trial.reader)).status:
            return self._failure(ran, self._trial.reader)
        self._expected = self._scratch.digests(self._trial.results)
        return None

    @abstractmethod
    def force(self) -> TrialResult: ...

    def _reset(self) -> None:
        self._scratch.remove(self._trial.produced)
        if self._trial.way == "rewriting":
            self._scratch.write(self._trial.path, "")
        self._make_reader_due()

    def _make_reader_due(self) -> None:
        trial = self._trial
        self._scratch.remove(path for path in trial.results if path not in trial.touched)
        (self._scratch.remove if trial.by_ninja else self._scratch.empty)(trial.depfiles)  # a makefile may need them
        self._scratch.touch(trial.touched)

    def _build(self, *goals: str) -> BuildResult:
        """Two jobs, since one would give a makefile's prerequisites an order that they do not have."""
        tool = map(self._scratch.roots.expand, self._tool)
        return self._scratch.build([*tool, "-j2", *goals], self._trial.directory)

    def _command(self, goals: tuple[str, ...]) -> str:
        program, *options = (word for word in self._trial.tool if not withheld(word))
        return f"`{shlex.join([os.path.basename(program), *options, *goals])}`"

    def _failure(self, ran: BuildResult, goals: tuple[str, ...]) -> str:
        words = f"{self._command(goals)} fails: {short(self._scratch.roots.normalize(complaint(ran)))}"
        unset = [name for name in _withheld(self._trial) if name not in os.environ]
        return f"{words} (the build was given {some(unset)}: export {it(unset)} for --prove)" if unset else words


class EarlyReader(ForcedOrder):
    """Asks for the reader alone, when the file is missing or cut short. Only an edge would bring the producer in."""

    _failed = False

    def force(self) -> TrialResult:
        scratch, trial = self._scratch, self._trial
        self._reset()
        state = (
            f"{self._path} emptied, as while it is rewritten" if trial.way == "rewriting" else f"no {self._path} yet"
        )
        if (ran := self._build(*trial.reader)).status:
            self._failed = True
            return TrialResult(False, f"with {state}, {self._failure(ran, trial.reader)}")
        command = self._command(trial.reader)
        is_made = scratch.read(trial.path) if trial.way == "rewriting" else scratch.exists(trial.path)
        if self._failed and is_made:
            if self._is_made_otherwise():
                return TrialResult(
                    False, f"{command} makes another {self._path} than {self._command(trial.producer)} does"
                )
            return TrialResult(True, f"{command} makes {self._path} first, and succeeds")
        results = scratch.digests(self._expected)
        if not (wrong := [path for path in results if results[path] != self._expected[path]]):
            return TrialResult(
                bool(results) or bool(is_made), f"{command} gives the same results as in the right order"
            )
        if is_made:
            raise CannotTry(f"{some(wrong)} differs from one run to the next, so the results cannot be compared")
        return TrialResult(
            False, f"with {state}, {command} succeeds, but {some(wrong)} differs from that of the right order"
        )

    def _is_made_otherwise(self) -> bool:
        """Whether the new edge has changed the producer's work, as a variable that it inherits from the reader can."""
        if self._scratch.digests(self._produced) == self._produced:
            return False
        self._reset()
        self._build(*self._trial.producer)
        return self._scratch.digests(self._produced) == self._produced  # else it differs in every run


class BothAtOnce(ForcedOrder):
    """Asks for both rules with two jobs. Under Make the first to start is kept waiting for the other."""

    _seconds = 0.0

    def prepare(self) -> str | None:
        start = time.monotonic()
        trouble = super().prepare()
        self._seconds = 20 + 3 * (time.monotonic() - start)
        return trouble

    def force(self) -> TrialResult:
        trial, start = self._trial, time.monotonic()
        goals = (*trial.producer, *trial.reader)
        self._reset()
        ran, met = self._under_ninja(goals) if trial.by_ninja else self._under_make(goals)
        self._seconds = 1 + 2 * (time.monotonic() - start)  # ample for the second job to come, if it can
        if met:
            return TrialResult(
                False, f"{self._command(('-j2', *goals))} runs two commands that write {self._path} at once"
            )
        if ran.status:
            return TrialResult(False, self._failure(ran, ("-j2", *goals)))
        return TrialResult(True, f"{self._command(('-j2', *goals))} never has two writers of {self._path} running")

    def _under_make(self, goals: tuple[str, ...]) -> tuple[BuildResult, bool]:
        scratch, trial = self._scratch, self._trial
        gate = Path(tempfile.mkdtemp(dir=scratch.temporary))
        targets = "".join(f"{scratch.roots.expand(path)}\n" for path in (*trial.produced, *trial.results))
        (gate / "targets").write_bytes(os.fsencode(targets))
        (gate / "tenths").write_text(str(round(10 * self._seconds)))
        (gate / "gate.sh").write_text(_GATE)
        flags = shlex.join([f"{gate}/gate.sh", str(gate)])
        ran = self._build(f".SHELLFLAGS={flags} '$@' $(SHELL) -c", *goals)
        return ran, (gate / "met").exists()

    def _under_ninja(self, goals: tuple[str, ...]) -> tuple[BuildResult, bool]:
        """Ninja starts all that it can at once, and logs when each command began and ended."""
        trial = self._trial
        log = f"{trial.directory}/.ninja_log"
        ran = self._build(*goals)
        entries = (line.split("\t") for line in (self._scratch.read(log) or "").splitlines())
        spans = {entry[3]: (int(entry[0]), int(entry[1])) for entry in entries if len(entry) == 5}
        first, second = (spans.get(goal.removeprefix("./")) for goal in goals)
        if ran.status or not first or not second:
            return ran, False
        return ran, first[0] < second[1] and second[0] < first[1]


class OverwriteTrial(ForcedOrder):
    """Builds one writer and then the other, and looks whether the first one's file is still there."""

    def prepare(self) -> str | None:
        return None

    def force(self) -> TrialResult:
        scratch, trial = self._scratch, self._trial
        self._reset()
        versions = []
        for goals in (trial.producer, trial.reader):
            if (ran := self._build(*goals)).status:
                return TrialResult(False, self._failure(ran, goals))
            versions.append(scratch.digests([trial.path]))
        first, second = self._command(trial.producer), self._command(trial.reader)
        if versions[0] != versions[1]:
            return TrialResult(False, f"{second} replaces the {self._path} of {first} with another")
        return TrialResult(True, f"{second} leaves the files of {first} alone")


class EditTrial(ForcedOrder):
    """Touches the file, and looks whether the reader runs again."""

    def prepare(self) -> str | None:
        return None

    def force(self) -> TrialResult:
        scratch, trial = self._scratch, self._trial
        scratch.make_writable(trial.path)
        times = []
        for changed in ([], [trial.path]):
            scratch.touch(changed)
            if (ran := self._build(*trial.reader)).status:
                return TrialResult(False, self._failure(ran, trial.reader))
            times.append(scratch.modified(trial.results))
            time.sleep(0.05)  # past the tick of the clock that files are stamped by
        effect = "does nothing" if times[0] == times[1] else f"makes {some(trial.results)} again"
        return TrialResult(
            times[0] != times[1], f"after a change to {self._path}, {self._command(trial.reader)} {effect}"
        )


def forcing(scratch: ScratchCopy, trial: Reproduction) -> ForcedOrder:
    kinds: dict[str, type[ForcedOrder]] = {"together": BothAtOnce, "overwrite": OverwriteTrial, "edit": EditTrial}
    return kinds.get(trial.way, EarlyReader)(scratch, trial)


def _withheld(trial: Reproduction) -> list[str]:
    return list(filter(None, map(withheld, trial.tool)))


def complaint(ran: BuildResult) -> str:
    """The line of a failed command's output that is most likely to say why."""
    found = _ERROR.search(ran.output)
    line = (found[0] if found else ran.output.strip().rpartition("\n")[2]).strip() or f"status {ran.status}"
    return line if len(line) <= _QUOTED else f"...{line[-_QUOTED:]}"
