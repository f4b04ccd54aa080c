"""Makes the line that `inkdry run` prints after a build, and the exit status that goes with it.

The checker is imported late, so that a build with nothing to do does not wait for it.
"""

import shlex
from collections.abc import Iterable, Sequence
from importlib import import_module
from typing import TYPE_CHECKING

from launcher.errors import UserError
from launcher.log.history.state_location import state_directory, state_of_log
from launcher.log.roots import BUILD
from launcher.report.text import counted, printable

if TYPE_CHECKING:
    from launcher.analysis.check import CheckResult
    from launcher.analysis.findings import Finding
    from launcher.log.records import Log

_FOUND, _INCOMPLETE = 1, 3
_UNGUARDED = "nothing was guarded: no dynamically linked make or ninja ran, or inkdry could not start"
_IDLE = "0 actions were recorded, so there is no new log"


def prepare() -> None:
    """Import the checker while the build runs."""
    import_module("launcher.analysis.races.search")
    import_module("launcher.incremental.watch_list")
    import_module("launcher.log.load")


def closing(
    logs: Sequence[str] | None,
    status: int,
    *,
    gate: bool = False,
    allow_incomplete: bool = False,
    directories: Sequence[str] = (),
) -> tuple[str, int]:
    """Return the closing line and the exit status, given the build's own.

    `logs` are the new ones, or None if nothing was watched. `gate` has a build that passed judged as `inkdry check`
    judges its directory, so that a rebuild of one file hides no fault elsewhere. `directories` are those that were
    built, for when there is no new log.
    """
    gate = gate and not status
    try:
        if logs is None:
            line, verdict = _UNGUARDED, _INCOMPLETE
        elif gate:
            line, verdict = _judge(logs, directories)
        else:
            line, verdict = "; ".join(map(_summary, logs)) or _IDLE, 0
    except UserError as error:
        line, verdict = f"{'the log cannot be read' if logs else _IDLE}; {error}", _INCOMPLETE
    except Exception as error:  # a good build keeps its status
        line, verdict = f"the log was not checked, through a bug in inkdry: {error!r}", _INCOMPLETE
    if gate and verdict == _INCOMPLETE:
        verdict = 0 if allow_incomplete else verdict
        line += "; failing, because the check is incomplete (--allow-incomplete accepts that)" * bool(verdict)
    return f"inkdry: {printable(line)}", verdict if gate else status


def _summary(path: str) -> str:
    """Describe one run by its own log. It looks only for races, and runs no experiment."""
    from launcher.analysis.races.order import RuleOrder
    from launcher.analysis.races.search import search_conflicts
    from launcher.log.load import load

    log = load(path)
    unchecked = sum(bool(action.unchecked) for action in log.actions)
    order, findings = RuleOrder(log), 0
    conflicts = [one for one in search_conflicts(log, order, brief=True).conflicts if one.severity != "note"]
    if races := [one for one in conflicts if not one.unconfirmed]:
        from launcher.analysis.fixes.race_findings import RaceFindings

        findings = RaceFindings(order).count(races)
    doubts = 0 if races else len({one.reader for one in conflicts})  # the cure of a race may end them too
    parts = [_activity(log), counted(findings, "finding")]
    parts += [f"{counted(doubts, 'doubt')} for `inkdry check` to settle"] * bool(doubts)
    parts += [f"{unchecked} unchecked"] * bool(unchecked) + ["incomplete"] * bool(log.gaps or log.truncated)
    return f"{', '.join(parts)}; log: {path}"


def _judge(logs: Sequence[str], directories: Sequence[str]) -> tuple[str, int]:
    from launcher.log.load import load

    loaded = {path: load(path, brief=True) for path in logs}
    places = sorted({_place_to_check(path, log) for path, log in loaded.items()})
    results = {place: _check(place) for place in places or directories or ["."]}
    parts = [_activity(log) for log in loaded.values()] or [_IDLE]
    line = ", ".join([*parts, *_counts(finding for result in results.values() for finding in result.findings)])
    line += "".join(f"; log: {path}" for path in logs)
    for place, result in results.items():
        if result.failed:
            return f"{line}; failing, because `{shlex.join(['inkdry', 'check', place])}` has errors or warnings", _FOUND
    limits = [limit for result in results.values() for limit in result.coverage.limits]
    return (f"{line}; incomplete: {limits[0]}", _INCOMPLETE) if limits else (line, 0)


def _place_to_check(path: str, log: "Log") -> str:
    """Return a log's build directory, or its state directory if the other does not lead to it."""
    state, build = state_of_log(path), log.roots.directories[BUILD]
    return build if state_directory(build) == state else state


def _check(place: str) -> "CheckResult":
    from launcher.analysis.check import check
    from launcher.experiments.doubts.settle import settler
    from launcher.plan.refresh import load_with_latest_plans
    from launcher.report.findings import ExperimentProgress

    return check(load_with_latest_plans(place), settle=settler(place, progress=ExperimentProgress()), place=place)


def _activity(log: "Log") -> str:
    holds = sum(hold.outcome != "reported" for action in log.actions for hold in action.holds)
    counts = f"{counted(len(log.actions), 'action')}, {counted(holds, 'hold')}"
    return counts if log.header.build_argv else f"the command started no make or ninja, so it is recorded as {counts}"


def _counts(findings: Iterable["Finding"]) -> list[str]:
    severities = [finding.severity for finding in findings]
    notes = severities.count("note")
    return [counted(len(severities) - notes, "finding"), *[counted(notes, "note")] * bool(notes)]
