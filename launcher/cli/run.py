"""`inkdry run`."""

import gc
import os
from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile

from plumbum import cli

from launcher.cli.base import Subcommand
from launcher.errors import UserError
from launcher.live.settings import check_settings, is_disabled
from launcher.setup.foreground import end_like, is_missing, run_in_foreground
from launcher.setup.run import guard_command, named_directory


class Command(Subcommand):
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

    strict = cli.Flag("--fail-on-findings", help="Exit with 1 if the build passes but has errors or warnings")

    def execute(self, arguments: Sequence[str]) -> int:
        own = list(takewhile(lambda word: word.startswith("-") and word != "--", arguments))
        command = list(arguments[len(own) :])
        return super().execute([*own, "--", *command[command[:1] == ["--"] :]])

    def main(self, *command: str) -> int:
        if not command:
            raise UserError(f"give a command, as in `{self.EXAMPLES[0]}`")
        check_settings(os.environ)
        if status := is_missing(command[0]):
            return status
        if is_disabled(os.environ):
            return end_like(run_in_foreground(command, os.environ))
        outcome = guard_command(command)

        from launcher.report.closing import has_findings, print_closing_line  # not before the build has begun

        gc.disable()  # a large plan is many objects and no garbage
        print_closing_line(outcome.logs)
        if self.strict and not outcome.status:
            states = {os.path.dirname(os.path.dirname(log)) for log in outcome.logs or ()}
            with suppress(*([] if states else [UserError])):  # nothing was ever built there
                return int(any(map(has_findings, states or [named_directory(command)])))
        return end_like(outcome.status)
