"""`inkdry node`."""

import shlex
import socket

from plumbum import cli

from launcher.cli.base import Subcommand, format_switch
from launcher.errors import UserError
from launcher.log.history.worker_dir import DEFAULT_PORT, Settings
from launcher.report.json import print_json
from launcher.report.text import counted, printable
from launcher.setup.node import set_up, size_of


class NodeCommand(Subcommand):
    """Set up the launcher on a distcc worker, and print how to start distccd with it.

    DIRECTORY gets a wrapper for each compiler, and later the node's logs. A COMPILER is a program,
    or NAME=PROGRAM to serve it under another name. By default it is every GCC and Clang on PATH.
    A remote action needs no setup: run it as `inkdry-launch --log FILE COMMAND...`.
    """

    USAGE = "DIRECTORY [COMPILER]... [OPTION]..."
    EXAMPLES = (
        "inkdry node /var/lib/inkdry-node --listen 10.0.0.7 --allow 10.0.0.0/24",
        "inkdry node node cc c++ gcc g++ clang=clang-19 --name rack1 --max-size 1G",
    )

    format = format_switch()
    node_name = cli.SwitchAttr("--name", argname="NAME", help="What logs call this node; the default is its host name")
    user = cli.SwitchAttr("--user", argname="USER", help="The daemon's user: you, or for root distccd")
    size = cli.SwitchAttr("--max-size", argname="SIZE", default="256M", help="Of all its logs together")
    listen = cli.SwitchAttr("--listen", argname="IP", default="127.0.0.1", help="The daemon's address")
    port = cli.SwitchAttr("--port", cli.Range(1, 65535), argname="PORT", default=DEFAULT_PORT, help="Its port")
    allow = cli.SwitchAttr("--allow", list=True, argname="NETWORK", help="Where clients may connect from")

    def main(self, directory: str, *compilers: str) -> None:
        name = (self.node_name or socket.gethostname()).strip()
        if not (name and name.isprintable() and len(name) < 256):
            raise UserError("--name takes one short line of text")
        settings = Settings(name, f"{self.listen}:{self.port}", size_of(self.size))
        node = set_up(directory, settings, compilers, self.user, self.allow)
        if self.format == "json":
            print_json(node)
            return
        variables = [f"{variable}={shlex.quote(value)}" for variable, value in node.environment.items()]
        lines = (
            f"Node {name} serves {counted(len(node.compilers), 'compiler')}: {', '.join(node.compilers)}",
            "Start its daemon:",
            f"  {' '.join(variables)} {shlex.join(node.command)}",
            "After a build, copy this directory to the client, and there:",
            f"  inkdry merge BUILD {shlex.quote(node.directory)} -o merged.jsonl.zst",
        )
        print(*map(printable, lines), sep="\n")
