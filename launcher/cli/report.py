"""`inkdry report`."""

import os
import sys
from functools import partial
from pathlib import Path

from plumbum import cli

from launcher.analysis.check import CheckResult, check
from launcher.analysis.races.order import RuleOrder
from launcher.cli.base import NO_CONFIRM_HELP, Subcommand, one_of
from launcher.errors import UserError
from launcher.experiments.doubts.settle import settler
from launcher.log.atomic_write import names_a_log
from launcher.log.format.frames import to_line
from launcher.log.pause_gc import uncollected
from launcher.log.records import Log
from launcher.plan.refresh import load_with_latest_plans
from launcher.report.actions import warn_if_incomplete
from launcher.report.findings import ExperimentProgress
from launcher.report.page.render import as_page, verdict
from launcher.report.text import printable
from launcher.report.timeline import Timeline
from launcher.report.trace import as_trace


class ReportCommand(Subcommand):
    """Write a build's findings and timeline as one page.

    LOG is a log file, a bundle, or a build directory. The page needs no network and no other file.
    If FILE ends in .json, it gets a trace for Perfetto instead. The exit status is 0 once FILE is
    written, whatever the findings: use `inkdry check` to fail a job on them.
    """

    EXAMPLES = ("inkdry report build -o build.html", "inkdry report build -o trace.json")

    output = cli.SwitchAttr(
        ["-o", "--output"], argname="FILE", mandatory=True, help="The file to write, or - for standard output"
    )
    format = cli.SwitchAttr("--format", one_of("html", "trace"), help="What to write, whatever the name of FILE")
    no_confirm = cli.Flag("--no-confirm", help=NO_CONFIRM_HELP)

    def main(self, log: str) -> int:
        _check_output_name(self.output, log)
        with uncollected(for_good=True):
            loaded = load_with_latest_plans(log)
            warn_if_incomplete(loaded)
            content, result = self._render(loaded, log)
        if self.output == "-":
            sys.stdout.buffer.write(content)
        else:
            Path(self.output).write_bytes(content)
            print(f"wrote {printable(self.output)}: {verdict(loaded, result, tally=True)}")
        return 0

    def _render(self, log: Log, path: str) -> tuple[bytes, CheckResult]:
        order = RuleOrder(log)
        timeline = Timeline(log.actions, order)
        settle = None if self.no_confirm else settler(path, progress=ExperimentProgress())
        checked = partial(check, log, order=order, settle=settle, place=path)
        if self.format == "trace" or (self.format is None and self.output.lower().endswith(".json")):
            result = checked()
            return to_line(as_trace(timeline, result.findings)), result
        page, result = as_page(log, path, timeline, order, checked)
        return page.encode(), result


def _check_output_name(output: str, log: str) -> None:
    """Refuse a name that cannot or must not be written. This comes first, since a large log takes a while."""
    if not output or os.path.isdir(output) or output.endswith("/"):
        raise UserError(f"-o needs the name of a file, such as {os.path.join(output, 'build.html')}")
    if not os.path.isdir(directory := os.path.dirname(output) or "."):
        raise UserError(f"{directory}: no such directory")
    if names_a_log(output, log):
        raise UserError(f"{output} is the name of a log: name a new file, such as build.html")
