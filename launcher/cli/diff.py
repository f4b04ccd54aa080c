"""`inkdry diff`."""

from launcher.analysis.diff.roots import differences
from launcher.cli.base import Subcommand, format_switch, only_switch
from launcher.log.bundle.contents import open_recording
from launcher.log.pause_gc import uncollected
from launcher.report.actions import warn_if_incomplete
from launcher.report.differences import print_differences
from launcher.report.json import print_json


class DiffCommand(Subcommand):
    """Trace the differences between two builds to their roots.

    Each LOG is a log file, a bundle or a build directory. A root is an action whose outputs differ
    although it read nothing from another such action. The status is 1 if there is any, or if each
    build has actions that the other lacks.
    """

    EXAMPLES = ("inkdry diff stage2 stage3", "inkdry diff build theirs.inkdry --format json | jq '.roots[].cause'")
    USAGE = "LOG LOG [OPTION]..."

    format = format_switch()
    only = only_switch()

    def main(self, first: str, second: str) -> int:
        with uncollected(for_good=True):
            recordings = open_recording(first, brief=True), open_recording(second, brief=True)
            for recording in recordings:
                warn_if_incomplete(recording.log)
            found = differences(*recordings, self.only)
        if self.format == "json":
            print_json(found)
        else:
            print_differences(found)
        return int(found.differ)
