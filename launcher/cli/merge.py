"""`inkdry merge`."""

import os
from collections import Counter

from plumbum import cli

from launcher.analysis.distributed.merge import NO_LOG, merge
from launcher.cli.base import Subcommand, format_switch
from launcher.errors import UserError
from launcher.log.atomic_write import replacing
from launcher.log.history.worker_logs import node_logs
from launcher.log.load import load
from launcher.log.records import Log
from launcher.log.writer import write_log
from launcher.report.actions import warn_if_incomplete
from launcher.report.json import print_json
from launcher.report.text import counted, printable, warn


class MergeCommand(Subcommand):
    """Join a client's log with those of its nodes, so that it tells where each action ran.

    Each LOG is the client's build directory or log, a node's directory or one of its logs, or the log
    of a remote action, in any order. `show`, `check` and `diff` take the result.
    """

    USAGE = "LOG... -o FILE [OPTION]..."
    EXAMPLES = ("inkdry merge build rack1 rack2 -o merged.jsonl.zst",)

    format = format_switch()
    output = cli.SwitchAttr(["-o", "--output"], argname="FILE", mandatory=True, help="The log to write")

    def main(self, first: str, *others: str) -> None:
        paths = (first, *others)
        merged = merge([log for path in paths for log in _logs_at(path)])
        _write(merged.log, self.output, paths)
        actions = merged.log.actions
        hosts = Counter(action.host for action in actions)
        missing = Counter(action.host for action in actions if action.unchecked == NO_LOG)
        warn_if_incomplete(merged.log)
        for host, number in missing.items():
            warn(f"{counted(number, 'action')} ran on {host}, but no log has them: they count as unchecked")
        if self.format == "json":
            print_json({"actions": len(actions), "hosts": hosts, "missing": missing, "foreign": merged.foreign})
            return
        places = "".join(f", {number:,} on {host}" for host, number in hosts.items())
        foreign = f"; left out {counted(merged.foreign, 'job')} of other builds" if merged.foreign else ""
        print(printable(f"{self.output}: {counted(len(actions), 'action')}{places}{foreign}"))


def _logs_at(path: str) -> list[Log]:
    found = node_logs(path)
    return [load(path)] if found is None else found


def _write(log: Log, destination: str, sources: tuple[str, ...]) -> None:
    """Write the merged log. Of the logs that were merged, it may overwrite only an earlier result."""
    with replacing(destination, "log") as file:
        if (
            os.path.realpath(destination) in map(os.path.realpath, sources)
            and load(destination).header.role != "merged"
        ):
            raise UserError(f"{destination}: it is one of the logs to merge; give another name")
        write_log(log, file)
