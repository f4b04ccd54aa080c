"""What `inkdry run` prints after a build. A build with nothing to do does not wait for the checker to be imported."""

import shlex
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING

from launcher.errors import UserError
from launcher.report.text import counted, printable

if TYPE_CHECKING:
    from launcher.log.records import Log


def prepare() -> None:
    """For a build that lasts, and so is likely to have something to do."""
    import_module("launcher.analysis.check")


def print_closing_line(paths: Sequence[str] | None) -> None:
    line = "nothing was guarded: no dynamically linked make or ninja ran, or inkdry could not start"
    try:
        if paths is not None:
            line = "; ".join(map(_summary, paths)) or "0 actions were recorded, so there is no new log"
    except UserError as error:
        line = f"the log cannot be read: {error}"
    print(f"inkdry: {printable(line)}", file=sys.stderr, flush=True)


def print_why_failing(directory: str) -> None:
    """The closing line counts one run's findings, which may be none."""
    command = printable(shlex.join(["inkdry", "check", directory]))
    print(f"inkdry: failing, because `{command}` has errors or warnings", file=sys.stderr)


def has_findings(directory: str) -> bool:
    """In its present state, so that a rebuild of one file does not hide a fault elsewhere."""
    from launcher.analysis.check import check
    from launcher.plan.refresh import load_with_latest_plans

    return check(load_with_latest_plans(directory)).failed


def _summary(path: str) -> str:
    from launcher.analysis.check import check
    from launcher.log.load import load

    log = load(path)
    result = check(log)
    holds = sum(hold.outcome != "reported" for action in log.actions for hold in action.holds)
    notes = sum(finding.severity == "note" for finding in result.findings)
    parts = [_actions(log), counted(holds, "hold"), counted(len(result.findings) - notes, "finding")]
    parts += [counted(notes, "note")] * bool(notes) + [f"{result.unchecked} unchecked"] * bool(result.unchecked)
    return f"{', '.join(parts)}; log: {path}"


def _actions(log: "Log") -> str:
    if log.header.build_argv:
        return counted(len(log.actions), "action")
    return f"the command started no make or ninja, so it is recorded as {counted(len(log.actions), 'action')}"
