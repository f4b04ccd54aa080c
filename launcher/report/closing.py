"""The one line that `inkdry run` prints after a build."""

import sys
from collections.abc import Sequence

from launcher.errors import UserError
from launcher.log.records import Log
from launcher.report.text import counted, printable


def print_closing_line(paths: Sequence[str] | None) -> None:
    line = "nothing was guarded: no dynamically linked make or ninja ran, or inkdry could not start"
    try:
        if paths is not None:
            line = "; ".join(map(_summary, paths)) or "0 actions were recorded, so there is no new log"
    except UserError as error:
        line = f"the log cannot be read: {error}"
    print(f"inkdry: {printable(line)}", file=sys.stderr, flush=True)


def has_findings(directory: str) -> bool:
    """In its present state, so that a rebuild of one file does not hide a fault elsewhere."""
    from launcher.analysis.check import check
    from launcher.plan.latest import load_with_latest_plans

    return check(load_with_latest_plans(directory)).failed


def _summary(path: str) -> str:
    from launcher.analysis.check import check  # a build with nothing to do need not wait for these
    from launcher.log.load import load

    log = load(path)
    result = check(log)
    holds = sum(hold.outcome != "reported" for action in log.actions for hold in action.holds)
    notes = sum(finding.severity == "note" for finding in result.findings)
    parts = [_actions(log), counted(holds, "hold"), counted(len(result.findings) - notes, "finding")]
    parts += [counted(notes, "note")] * bool(notes) + [f"{result.unchecked} unchecked"] * bool(result.unchecked)
    return f"{', '.join(parts)}; log: {path}"


def _actions(log: Log) -> str:
    if log.header.build_argv:
        return counted(len(log.actions), "action")
    return f"the command started no make or ninja, so it is recorded as {counted(len(log.actions), 'action')}"
