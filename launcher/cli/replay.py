"""`inkdry replay`."""

import os
import signal

from plumbum import cli

from launcher.cli.base import Subcommand, format_switch
from launcher.errors import UserError
from launcher.log.bundle.contents import open_recording
from launcher.replay.main import ReplayOptions, replay
from launcher.report import replay as view
from launcher.report.actions import warn_if_incomplete
from launcher.report.json import print_json
from launcher.report.text import warn


class ReplayCommand(Subcommand):
    """Run recorded actions again in a scratch directory, and compare their outputs with the record.

    LOG is a bundle, a build directory, or a log file whose trees still exist. This runs the commands
    that the log holds: replay only logs that you trust. The scratch directory is made in TMPDIR.
    The status is 1 if an action diverged, or could not be checked.
    """

    EXAMPLES = (
        "inkdry replay build.inkdry",
        "inkdry replay build --vary --only tablegen",
        "inkdry replay build --only Flip.cpp.o --keep",
    )

    format = format_switch()
    only = cli.SwitchAttr(
        "--only", list=True, argname="GLOB", help="Only actions with such an id, target, kind or output"
    )
    vary = cli.Flag(
        "--vary", help="Also run each action under other conditions, and name those that its outputs follow"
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
        recording = open_recording(log)
        warn_if_incomplete(recording.log)
        for number in (signal.SIGTERM, signal.SIGHUP):  # unwind, so that commands end and the scratch directory goes
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, signal.default_int_handler)
        with view.progress_bar() as progress:
            options = ReplayOptions(self.only, bool(self.vary), bool(self.keep), jobs, confined=not self.unconfined)
            result = replay(recording, options, progress)
        if result.no_sandbox and any(outcome.ran for outcome in result.outcomes):
            warn(view.fallback_warning(result))
        if self.format == "json":
            print_json(view.as_json(result))
        else:
            view.print_replay(result)
        return 0 if len(result.having("identical")) == len(result.outcomes) else 1
