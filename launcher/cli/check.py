"""`inkdry check`."""

import os
import sys
from pathlib import Path

from msgspec.structs import replace
from plumbum import cli

from launcher.analysis.baseline import LARGEST, Baseline, format_baseline, parse_baseline
from launcher.analysis.check import CheckResult, check
from launcher.analysis.undeclared.inputs import INPUT
from launcher.cli.base import NO_CONFIRM_HELP, Subcommand, format_switch
from launcher.errors import UserError
from launcher.experiments.doubts.settle import settler
from launcher.log.atomic_write import names_a_log
from launcher.log.pause_gc import uncollected
from launcher.log.records import Log
from launcher.plan.refresh import load_with_latest_plans
from launcher.report import findings as view
from launcher.report.fix_file import write_fix_file
from launcher.report.json import print_json
from launcher.report.sarif import as_sarif
from launcher.report.text import printable

_BUILD_FILES = ("CMakeLists.txt", "GNUmakefile", "Makefile", "build.ninja", "makefile", "meson.build")


class CheckCommand(Subcommand):
    """Find the dependencies that a build lacks, and give their fixes.

    LOG is a log file, a bundle, or a build directory. Order comes from the build's plan, so a
    build that passed by luck shows its faults too. The exit status is 1 if there is an error or a
    warning; notes do not count. Otherwise it is 3 if part of the build could not be checked.
    """

    EXAMPLES = (
        "inkdry check build",
        "inkdry check build --fix edges.cmake",
        "inkdry check build --prove",
        "inkdry check build --write-baseline inkdry-baseline.txt",
        "inkdry check build --baseline inkdry-baseline.txt --format sarif > inkdry.sarif",
    )

    format = format_switch("sarif")
    fix = cli.SwitchAttr("--fix", argname="FILE", help="Add the fixes to a file for CMake, Make or Ninja to include")
    baseline = cli.SwitchAttr("--baseline", argname="FILE", help="Report only the findings that are not in this file")
    write_baseline = cli.SwitchAttr(
        "--write-baseline", argname="FILE", help="Accept the present errors and warnings: write them to this file"
    )
    strict_inputs = cli.Flag("--strict-inputs", help="Make an undeclared input a warning, and not a note")
    allow_incomplete = cli.Flag("--allow-incomplete", help="Exit with 0, not 3, if part of the build went unchecked")
    confirm = cli.Flag(
        "--confirm",
        excludes=["--no-confirm"],
        help="Run every experiment, however many, even for a foreign log",
    )
    no_confirm = cli.Flag("--no-confirm", help=NO_CONFIRM_HELP)
    prove = cli.Flag("--prove", help="In a scratch copy, see each fault break the plain build and its fix cure it")
    verbose = cli.Flag("--verbose", help="Show every note, with its evidence")

    def main(self, log: str) -> int:
        for output in filter(None, (self.fix, self.write_baseline)):
            _refuse_to_overwrite(output, log)
        if self.write_baseline is not None and os.path.isfile(self.write_baseline):
            _refuse_unless_baseline(self.write_baseline)
        accepted = _read_baseline(self.baseline) if self.baseline is not None else None
        settle = None if self.no_confirm else settler(log, self.confirm, view.ExperimentProgress())
        with uncollected(for_good=True):
            loaded = load_with_latest_plans(log)
            raised = [INPUT] if self.strict_inputs else []
            result = check(loaded, raised=raised, baseline=accepted, settle=settle, place=log)
        if self.prove:
            from launcher.experiments.fixes.prove import prove  # with all of replay, which is slow to import

            result = replace(result, findings=prove(result.findings, loaded))
        remarks = self._write_files(result, loaded)
        if self.format == "text":
            view.print_result(result, self.verbose)
        else:
            print_json(view.as_json(result) if self.format == "json" else as_sarif(result, loaded.roots))
        for remark in remarks:
            print(printable(remark), file=sys.stdout if self.format == "text" else sys.stderr)
        return result.status(self.allow_incomplete) if self.write_baseline is None else 0

    def _write_files(self, result: CheckResult, log: Log) -> list[str]:
        findings, remarks = result.findings + result.known, []
        if self.fix is not None:
            remarks.append(write_fix_file(self.fix, findings, log))
        if self.write_baseline is not None:
            Path(self.write_baseline).write_text(format_baseline(findings))
            remarks.append(f"wrote the baseline to {self.write_baseline}")
        return remarks


def _read_baseline(path: str) -> Baseline:
    with open(path, "rb") as file:
        content = file.read(LARGEST + 1)
    try:
        return parse_baseline(content)
    except UserError as error:
        raise UserError(f"{path}: {error}") from error


def _refuse_to_overwrite(path: str, log: str) -> None:
    """Refuse to write over a build file or a log. `--fix CMakeLists.txt` is an easy mistake."""
    if os.path.basename(path) in _BUILD_FILES or names_a_log(path, log):
        raise UserError(f"{path} would be overwritten: name a new file")


def _refuse_unless_baseline(path: str) -> None:
    try:
        _read_baseline(path)
    except UserError as error:
        raise UserError(f"{path} is not a baseline, and would be overwritten: name a new file, or delete it") from error
