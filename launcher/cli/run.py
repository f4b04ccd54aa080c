"""`inkdry run`."""

from collections.abc import Sequence
from itertools import takewhile

from plumbum import cli

from launcher.cli.base import REPRODUCIBLE_HELP, Subcommand
from launcher.errors import UserError
from launcher.setup.run import run_build


class RunCommand(Subcommand):
    """Guard one run of make or ninja, with no reconfiguration.

    COMMAND is the build tool, `cmake --build`, or any script that starts them. Each of their jobs
    becomes an action. No file of the project changes. The exit status is the command's.
    """

    EXAMPLES = (
        "inkdry run -- ninja -C build",
        "inkdry run -- make -j64",
        "inkdry run --fail-on-findings -- cmake --build build",
    )
    USAGE = "[OPTION]... -- COMMAND..."

    strict = cli.Flag("--fail-on-findings", help="If the build passes, exit as `inkdry check` would: 1 or 3")
    allow_incomplete = cli.Flag(
        "--allow-incomplete", help="With --fail-on-findings, pass a build that was not all checked"
    )
    reproducible = cli.Flag("--reproducible", help=REPRODUCIBLE_HELP)

    def execute(self, arguments: Sequence[str]) -> int:
        own = list(takewhile(lambda word: word.startswith("-") and word != "--", arguments))
        command = list(arguments[len(own) :])
        return super().execute([*own, "--", *command[command[:1] == ["--"] :]])

    def main(self, *command: str) -> int:
        if not command:
            raise UserError(f"give a command, as in `{self.EXAMPLES[0]}`")
        return run_build(
            command, gate=self.strict, allow_incomplete=self.allow_incomplete, reproducible=self.reproducible
        )
