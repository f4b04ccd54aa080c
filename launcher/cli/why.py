"""`inkdry why`."""

from plumbum import cli

from launcher.analysis.why import why
from launcher.cli.base import Subcommand, format_switch
from launcher.plan.refresh import load_with_latest_plans
from launcher.report.actions import warn_if_incomplete
from launcher.report.json import print_json
from launcher.report.why import print_story


class WhyCommand(Subcommand):
    """Tell who wrote a file, from what, and who read it.

    LOG is a log file, a bundle, or a build directory. PATH may be given from here, from the source
    or build root, or by its last components if only one file has them.
    """

    EXAMPLES = ("inkdry why build include/Ops.h.inc", "inkdry why build Ops.h.inc --format json")

    format = format_switch()
    everything = cli.Flag("--all", help="List every input and reader, system files included")

    def main(self, log: str, path: str) -> None:
        loaded = load_with_latest_plans(log)
        warn_if_incomplete(loaded)
        story = why(loaded, path)
        if self.format == "json":
            print_json(story)
        else:
            print_story(story, self.everything)
