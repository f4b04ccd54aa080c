"""`inkdry show`."""

from typing import get_args

from plumbum import cli

from launcher.cli.base import Subcommand, format_switch, one_of, only_switch
from launcher.log.load import load
from launcher.log.records import Action, Kind
from launcher.log.select_actions import matching, of_targets
from launcher.report import actions as view
from launcher.report.json import print_json


class ShowCommand(Subcommand):
    """List the actions of a build, in the order in which they ended.

    LOG is a log file, a bundle, or a build directory, which stands for the latest action of each
    rule. An action must pass every filter, and any one value of a filter that is repeated.
    """

    EXAMPLES = (
        "inkdry show build",
        "inkdry show build --held --details",
        "inkdry show build --only 'lib/*.o' --normalization",
        "inkdry show build --kind tablegen --format json | jq -r '.inputs[].path'",
    )

    format = format_switch()
    kinds = cli.SwitchAttr("--kind", one_of(*get_args(Kind)), list=True, help="Only actions of this kind")
    targets = cli.SwitchAttr("--target", list=True, argname="GLOB", help="Only actions of these CMake targets")
    only = only_switch()
    failed = cli.Flag("--failed", help="Only actions that failed or were refused")
    held = cli.Flag("--held", help="Only actions that the guard held, warned of or refused")
    unchecked = cli.Flag("--unchecked", help="Only actions that could not be watched in full")
    details = cli.Flag("--details", help="Show commands, files and holds. In JSON, add failed lookups and the like")
    normalization = cli.Flag("--normalization", help="Show what normalization added to each command")

    def main(self, log: str) -> None:
        loaded = load(log)
        chosen = list(filter(self._passes, matching(of_targets(loaded.actions, self.targets), self.only)))
        view.warn_if_incomplete(loaded)
        if self.format == "json":
            for action in chosen:
                print_json(view.as_json(action, self.details))
        elif self.details or self.normalization:
            view.print_blocks(chosen, self.details)
        else:
            view.print_table(chosen, len(loaded.actions))

    def _passes(self, action: Action) -> bool:
        return bool(
            (not self.kinds or action.kind in self.kinds)
            and (not self.failed or action.exit)
            and (not self.held or action.holds)
            and (not self.unchecked or action.unchecked)
        )
