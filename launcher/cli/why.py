"""`inkdry why`."""

import os

from plumbum import cli

from launcher.analysis.rebuilds.causes import why_ran
from launcher.analysis.why import why
from launcher.cli.base import Subcommand, format_switch
from launcher.errors import UserError
from launcher.plan.refresh import load_with_latest_plans
from launcher.report.actions import warn_if_incomplete
from launcher.report.json import print_json
from launcher.report.why import print_last_build, print_story


class WhyCommand(Subcommand):
    """Tell who wrote a file, from what, why its rule ran, and who read it.

    LOG is a log file, a bundle, or a build directory. PATH may be given from here, from the source
    or build root, or by its last components if only one file has them. With no PATH, sum up what
    caused the work of a build directory's last build.
    """

    EXAMPLES = ("inkdry why build include/Ops.h.inc", "inkdry why build Ops.h.inc --format json", "inkdry why build")

    format = format_switch()
    everything = cli.Flag("--all", help="List every input, reader and cause, system files included")

    def main(self, log: str, path: str = "") -> None:
        loaded = load_with_latest_plans(log)
        warn_if_incomplete(loaded)
        if path:
            story = why(loaded, path, log)
            return print_json(story) if self.format == "json" else print_story(story, self.everything)
        if not os.path.isdir(log):
            raise UserError(f"{log} holds no earlier build to compare with: give its build directory, or add a PATH")
        last = why_ran(loaded, log)
        if self.format != "json":
            return print_last_build(last, self.everything)
        totals = {"actions": len(last.reasons), "seconds": last.seconds, "unchanged": last.unchanged}
        return print_json(totals | {"causes": last.causes})
