"""Replays one action with some paths present and with them absent, to tell whether its result depends on them.

`check` settles in this way whether a lookup or a listing is a race.
"""

import math
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Literal, Self

from msgspec import Struct
from msgspec.structs import replace

from launcher.analysis.critical_path import work_seconds
from launcher.analysis.diff.contents import contrast
from launcher.analysis.outputs import is_depfile
from launcher.analysis.wording import short, some
from launcher.errors import UserError
from launcher.log.bundle.contents import Recording, file_digest
from launcher.log.records import Action, Log
from launcher.log.roots import Roots, is_under_root
from launcher.log.secrets import Secrets
from launcher.replay.execute.compare import RunResult
from launcher.replay.execute.runner import Runner
from launcher.replay.execute.worker import Worker
from launcher.replay.inputs import verify
from launcher.replay.inputs.altered import PLACEHOLDER, PLACEHOLDER_TEXT, add_nearby_files, with_paths
from launcher.replay.inputs.required import RequiredFiles, required_files
from launcher.replay.inputs.writers import WriteHistory
from launcher.replay.results import Doubt
from launcher.replay.schedule import with_producers
from launcher.replay.session import ReplaySession
from launcher.replay.tree.layout import parents
from launcher.replay.tree.validate_paths import refuse_escapes
from launcher.replay.vary.conditions import Conditions

_REPEATS = 4  # of each side, before a difference is believed
_REPEAT_SECONDS = 2.0  # a slower action is repeated only once
_SLOWER = 4  # a run may take so many times as long as the action has before
_SHOWN_BYTES = 16 << 20
_SHOWN_FILES = 3
_TEMPORARY = {"/", "/tmp", "/var/tmp"}  # what is left in these is no result
_DELETED = "deleted"  # in place of a digest


class FlipResult(Struct, frozen=True):
    verdict: Literal["same", "different", "impossible"]
    reason: str = ""  # why it is impossible
    difference: tuple[str, ...] = ()  # lines to show, with the control's side first
    out_of_time: bool = False  # it is impossible only within this budget
    waits: bool = False  # it is impossible because one side does not end, though the other has
    agreed: bool = False  # it is impossible only because the two runs, which agree, are unlike the record


@dataclass
class _Trial:
    """One run, with all that it wrote."""

    run: RunResult
    as_recorded: bool
    digests: dict[str, str | None]  # of each file that it wrote
    contents: dict[str, bytes]  # of those, unless they are large

    def differences(self, other: "_Trial") -> list[str]:
        paths = self.digests.keys() | other.digests.keys()
        return sorted(path for path in paths if self.digests.get(path) != other.digests.get(path))

    def agrees_with(self, other: "_Trial") -> bool:
        """Whether two runs have the same result. What they print counts only if they fail."""
        same_failure = not self.run.exit or self.run.printed == other.run.printed
        return self.run.exit == other.run.exit and same_failure and not self.differences(other)


class _Impossible(Exception):
    pass


class _Waits(Exception):
    pass


class FlipExperiments:
    """The experiments on one log, which together may take `seconds`. Nothing is set up before the first."""

    def __init__(self, log: Log, seconds: float, patience: float = math.inf) -> None:
        """An action's first run gets `patience` seconds more than it should take, and later runs a fifth of that."""
        self.seconds_left = seconds
        self._log, self._patience = log, patience
        self._longest: dict[str, float] = {}  # by action, of the runs that have ended
        self._deadline = 0.0
        self._resources = ExitStack()
        self._index = -1  # of the last action, for which the next two are kept
        self._needs: RequiredFiles
        self._controls: list[tuple[RequiredFiles, _Trial]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def flip(self, action: Action, present: Mapping[str, bool]) -> FlipResult:
        """Compare a run in which each normalized path is `present` or not with one that has the opposite."""
        self._deadline = time.monotonic() + self.seconds_left
        try:
            if self.seconds_left <= 0:
                raise TimeoutError
            self._prepare(action)
            return self._compare(present)
        except TimeoutError:
            return FlipResult("impossible", "the time for experiments ran out", out_of_time=True)
        except _Waits:
            return FlipResult("impossible", "in one of the two orders it does not end, as if it waited", waits=True)
        except (_Impossible, UserError, OSError, ValueError, OverflowError) as error:
            return FlipResult("impossible", str(error))
        finally:
            self.seconds_left = max(0.0, self._deadline - time.monotonic())

    @cached_property
    def _session(self) -> ReplaySession:
        session = ReplaySession(Recording(self._log), WriteHistory(self._log))
        self._resources.callback(session.close)
        session.store.offer(PLACEHOLDER, PLACEHOLDER_TEXT)
        return session

    @cached_property
    def _worker(self) -> Worker:
        return self._resources.enter_context(self._session.worker())

    def _prepare(self, action: Action) -> None:
        """Find the action's files, and remake those that the build has deleted or overwritten since."""
        session, history = self._session, self._session.history
        index = next(index for index, each in enumerate(history.actions) if each is action)
        if index == self._index:
            return
        if history.descendants(index):
            raise _Impossible("it runs a nested build")
        chosen = with_producers([index], history, session.recording)
        refuse_escapes(Recording(replace(self._log, actions=[history.actions[each] for each in chosen])))
        session.awaited.update(version.sha256 for each in chosen for version, _ in history.generated_inputs(each))
        for producer in (each for each in chosen if each != index):
            self._run(required_files(producer, history, session.disk), is_control=True)
        needs = required_files(index, history, session.disk)
        add_nearby_files(needs, history, session.disk)
        self._index, self._needs, self._controls = index, needs, []

    def _compare(self, present: Mapping[str, bool]) -> FlipResult:
        session, began = self._session, time.monotonic()
        if not session.bubblewrap and (outside := [path for path in present if not is_under_root(path)]):
            raise _Impossible(f"{some(outside)} is outside the roots, and {session.no_sandbox}")
        opposite = {path: not there for path, there in present.items()}
        trees = [with_paths(self._needs, paths, session.history, session.disk) for paths in (opposite, present)]
        control, flipped = sides = self._control(trees[0]), self._run(trees[1])
        same = control.agrees_with(flipped)
        if same and control.as_recorded:
            return FlipResult("same")
        if blocked := [doubt for side in sides if not side.as_recorded for doubt in verify.blocked(side.run)]:
            raise _Impossible(_describe(blocked[0]))
        if same or self._needs.action.exit not in (control.run.exit, flipped.run.exit):
            return FlipResult("impossible", self._why_not_as_recorded(control), agreed=same)
        for _ in range(_REPEATS):
            if not all(self._run(tree).agrees_with(side) for tree, side in zip(trees, sides, strict=True)):
                raise _Impossible("its result changes from run to run")
            if time.monotonic() - began > _REPEAT_SECONDS:
                break
        return FlipResult("different", difference=tuple(_difference(control, flipped)))

    def _control(self, needs: RequiredFiles) -> _Trial:
        if not (known := [side for tree, side in self._controls if tree == needs]):
            self._controls.append((needs, self._run(needs, is_control=True)))
        return known[0] if known else self._controls[-1][1]

    def _run(self, needs: RequiredFiles, is_control: bool = False) -> _Trial:
        session = self._session
        if obstacles := verify.obstacles(needs, session):
            raise _Impossible(_describe(obstacles[0]))
        runner = Runner(session, self._worker, needs, f"{session.scratch}/flip")
        run = self._in_time(needs.action, partial(runner.run_as_recorded if is_control else runner.run, keep=True))
        side = _Trial(run, run.exit == needs.action.exit and not run.mismatched, dict(run.digests), {})
        for path, file in self._written(needs, run):
            if path not in side.digests:
                side.digests[path] = os.readlink(file) if os.path.islink(file) else file_digest(file)
            if run.layout.has_file(file) and os.path.getsize(file) <= _SHOWN_BYTES:
                side.contents[path] = Path(file).read_bytes()
        for path in needs.altered.intersection([*(each.path for each in needs.contents()), *needs.links]):
            if not os.path.lexists(run.layout.locate(path)):
                side.digests[path] = _DELETED
        return side

    def _in_time(self, action: Action, run: Callable[[Conditions], RunResult]) -> RunResult:
        """Ends a run that waits for ever, as one does that polls for a file or for a lock."""
        began, has_ended_before = time.monotonic(), action.id in self._longest
        longest = max(work_seconds(action), self._longest.get(action.id, 0.0))
        limit = _SLOWER * longest + self._patience / (5 if has_ended_before else 1)
        try:
            result = run(Conditions(deadline=min(self._deadline, began + limit)))
        except TimeoutError:
            if self._deadline <= began + limit:
                raise
            raise (_Waits if has_ended_before else _Impossible(f"it did not end within {limit:.0f} s")) from None
        self._longest[action.id] = max(longest, time.monotonic() - began)
        return result

    def _written(self, needs: RequiredFiles, run: RunResult) -> Iterator[tuple[str, str]]:
        """The files that a run wrote, with their places. It may write more than the record has."""
        layout, action = run.layout, needs.action
        restored = {version.path: version.mtime_ns for version in needs.contents()}
        restored |= dict.fromkeys((path for command in action.commands for path in command.responses), -1)
        written_into = {*action.made_directories, *(os.path.dirname(version.path) for version in action.outputs)}
        outside = {layout.inner.expand(path) for path in written_into if not is_under_root(path)} - _TEMPORARY
        for top in (*layout.tops, *(place for place in outside if outside.isdisjoint(parents(place)))):
            for directory, _, names in os.walk(layout.tree + top):
                for file in (f"{directory}/{name}" for name in names):
                    path = layout.inner.path(file.removeprefix(layout.tree))
                    untouched = path in needs.links or restored.get(path) in (-1, os.lstat(file).st_mtime_ns)
                    result = self._session.history.results.counts(action, path) and not is_depfile(action, path)
                    if path in run.digests or (result and not untouched and path not in needs.altered):
                        yield path, file

    def _why_not_as_recorded(self, control: _Trial) -> str:
        needs, session, run = self._needs, self._session, control.run
        doubts = verify.machine_doubts(needs, session, thorough=False) + verify.lesser_doubts(needs, session)
        if doubts := doubts + verify.moving_doubts(needs, run, run.mismatched):
            return _describe(doubts[0])
        if run.exit != needs.action.exit:
            return f"replayed as recorded, it ends with status {run.exit}{_last_line(run)}"
        return f"replayed as recorded, it does not give the recorded {some(run.mismatched)}"


def _difference(control: _Trial, flipped: _Trial) -> Iterator[str]:
    roots = control.run.layout.roots
    if control.run.exit != flipped.run.exit:
        failed = flipped.run if flipped.run.exit else control.run
        yield f"status {control.run.exit} becomes {flipped.run.exit}{_last_line(failed)}"
        return
    if control.run.exit and control.run.printed != flipped.run.printed:
        first, second = (os.fsencode(side.run.printed) for side in (control, flipped))
        yield from _lines("its error message", first, second, roots)
    for path in control.differences(flipped)[:_SHOWN_FILES]:
        if path in control.contents and path in flipped.contents:
            yield from _lines(short(path), control.contents[path], flipped.contents[path], roots)
        elif _DELETED in (control.digests.get(path), flipped.digests.get(path)):
            yield f"{short(path)}: deleted if it is there"
        elif control.digests.get(path) and flipped.digests.get(path):
            yield f"{short(path)}: differs"
        else:
            yield f"{short(path)}: {'no longer' if control.digests.get(path) else 'also'} written"


def _lines(name: str, first: bytes, second: bytes, roots: Roots) -> Iterator[str]:
    found = contrast(first, second, roots, roots, Secrets(os.environ))
    yield f"{name}: {found.summary}"
    yield from (f"- {roots.normalize(line)}" for line in found.first)
    yield from (f"+ {roots.normalize(line)}" for line in found.second)


def _last_line(run: RunResult) -> str:
    line = run.layout.roots.normalize(run.printed.strip().rpartition("\n")[2])
    return line and f": {line[:200]}"


def _describe(doubt: Doubt) -> str:
    return ": ".join(filter(None, (doubt.reason, some(doubt.paths), doubt.message)))
