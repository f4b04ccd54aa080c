"""`inkdry pack`."""

from plumbum import cli
from rich.filesize import decimal

from launcher.analysis.wording import each
from launcher.cli.base import Subcommand, format_switch, only_switch
from launcher.log.bundle.contents import open_recording
from launcher.replay.pack.write import PackOptions, pack
from launcher.report.actions import warn_if_incomplete
from launcher.report.differences import named
from launcher.report.json import print_json
from launcher.report.text import counted, printable, warn


class PackCommand(Subcommand):
    """Write one file with a log and the contents that replaying it needs.

    The bundle holds your sources and generated files, as far as the packed actions read them. Private
    files and secrets are left out, and named. The bundle is written even if some input is no longer
    at hand, with a warning and the status 1.
    """

    EXAMPLES = ("inkdry pack build -o build.inkdry", "inkdry pack build --only FlipOps.h.inc -o bug.inkdry")

    format = format_switch()
    output = cli.SwitchAttr(["-o", "--output"], argname="FILE", mandatory=True, help="The bundle to write")
    only = only_switch()
    include = cli.SwitchAttr("--include", list=True, argname="GLOB", help="Pack these files even if they are private")
    tools = cli.Flag("--tools", help="Also pack the tools, libraries and system headers that the actions used")

    def main(self, log: str) -> int:
        recording = open_recording(log)
        warn_if_incomplete(recording.log)
        packed = pack(recording, self.output, PackOptions(self.only, bool(self.tools), self.include))
        if packed.lacking:
            warn(f"changed or deleted since the build, and so not in the bundle: {named(packed.lacking)}")
        for reason in dict.fromkeys(packed.left_out.values()):
            paths = printable(each(path for path, own in packed.left_out.items() if own == reason))
            warn(f"left out, as {reason}: {paths}; `--include NAME` packs a file all the same")
        if self.format == "json":
            print_json(packed)
        else:
            held = f"{counted(packed.actions, 'action')} and {counted(packed.contents, 'file')}"
            print(f"{printable(self.output)}: {held} in {decimal(packed.size)}")
        return 1 if packed.lacking else 0
