"""`inkdry replay`."""

import os
import signal
import sys
from collections.abc import Iterable
from typing import get_args

from plumbum import cli

from launcher.cli.base import Subcommand, format_switch, only_switch
from launcher.errors import UserError
from launcher.log.bundle.contents import open_recording
from launcher.replay.main import ReplayOptions, replay
from launcher.replay.results import VaryCause
from launcher.replay.vary import baseline
from launcher.report import replay as view
from launcher.report.actions import warn_if_incomplete
from launcher.report.json import print_json
from launcher.report.text import printable, warn


class ReplayCommand(Subcommand):
    """Run recorded actions again in a scratch directory, and compare their outputs with the record.

    LOG is a bundle, a build directory, or a log file whose trees still exist. This runs the commands
    that the log holds: replay only logs that you trust. The scratch directory is made in TMPDIR.
    The status is 1 if an action diverged, or could not be checked.
    """

    EXAMPLES = (
        "inkdry replay build.inkdry",
        "inkdry replay build --vary --only tablegen",
        "inkdry replay build --vary --only=-gen-rewriters --ignore path --baseline vary-baseline.txt",
        "inkdry replay build --only Flip.cpp.o --keep",
    )

    format = format_switch()
    only = only_switch()
    vary = cli.Flag(
        "--vary", help="Also run each action under other conditions, and name those that its outputs follow"
    )
    ignore = cli.SwitchAttr(
        "--ignore", list=True, argname="CAUSE", help="With --vary, accept these causes, such as path or path,time"
    )
    baseline = cli.SwitchAttr("--baseline", argname="FILE", help="With --vary, accept the causes that this file lists")
    write_baseline = cli.SwitchAttr(
        "--write-baseline",
        argname="FILE",
        excludes=["--baseline"],
        help="With --vary, write the causes found to this file",
    )
    keep = cli.Flag("--keep", help="Keep the directories of actions that fail or differ, or that --only names")
    unconfined = cli.Flag(
        "--unconfined",
        help="Let commands use the network and sockets, and run them even where nothing can confine them",
    )
    jobs = cli.SwitchAttr(["-j", "--jobs"], int, argname="N", help="Run so many at once; by default one for each core")

    def main(self, log: str) -> int:
        jobs = len(os.sched_getaffinity(0)) if self.jobs is None else self.jobs
        if jobs < 1:
            raise UserError("--jobs takes a number from 1 up")
        if not self.vary and (self.ignore or self.baseline is not None or self.write_baseline is not None):
            raise UserError(
                "--ignore, --baseline and --write-baseline are about causes, which only --vary finds: add it"
            )
        options = ReplayOptions(
            only=self.only,
            vary=bool(self.vary),
            keep=bool(self.keep),
            jobs=jobs,
            confined=not self.unconfined,
            ignore=_causes(self.ignore),
            baseline=frozenset() if self.baseline is None else baseline.read_baseline(self.baseline),
        )
        earlier = frozenset() if self.write_baseline is None else baseline.entries_to_keep(self.write_baseline)
        recording = open_recording(log)
        warn_if_incomplete(recording.log)
        for number in (signal.SIGTERM, signal.SIGHUP):  # unwind, so that commands end and the scratch directory goes
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, signal.default_int_handler)
        with view.progress_bar() as progress:
            result = replay(recording, options, progress)
        if result.no_sandbox and any(action.ran for action in result.results):
            warn(view.fallback_warning(result))
        if self.format == "json":
            print_json(view.as_json(result))
        else:
            view.print_replay(result)
        if self.write_baseline is not None:
            baseline.write_baseline(self.write_baseline, earlier, result.results)
            print(f"wrote the baseline to {printable(self.write_baseline)}", file=sys.stderr)
        return 1 if result.having("unchecked") or (result.having("divergent") and self.write_baseline is None) else 0


def _causes(values: Iterable[str]) -> list[VaryCause]:
    known: tuple[VaryCause, ...] = get_args(VaryCause)
    words = {word for value in values for word in value.replace(",", " ").split()}
    if unknown := words.difference(known):
        raise UserError(f"`{min(unknown)}` is no value for --ignore: choose from {', '.join(known)}")
    return [cause for cause in known if cause in words]
