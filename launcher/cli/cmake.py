"""`inkdry cmake`."""

from plumbum import cli

from launcher.cli.base import REPRODUCIBLE_HELP, Subcommand
from launcher.errors import UserError
from launcher.setup.cmake import run_cmake


class CmakeCommand(Subcommand):
    """Run cmake so that every compile, link and custom command is guarded from then on.

    The other arguments are CMake's own. Build as you always do afterwards. The directory remembers
    --reproducible and the INKDRY_ variables that are set now.
    `cmake -U CMAKE_PROJECT_INCLUDE_BEFORE BUILD` takes inkdry out again.
    """

    EXAMPLES = (
        "inkdry cmake -S . -B build -G Ninja",
        "inkdry cmake --reproducible --preset release",
        "inkdry cmake build",
    )
    PASS_THROUGH = True
    USAGE = "[--reproducible] CMAKE-ARGUMENT..."

    reproducible = cli.Flag("--reproducible", help=REPRODUCIBLE_HELP)  # run_cmake finds it among the arguments

    def main(self, *arguments: str) -> int:
        if not arguments:
            raise UserError(f"give cmake's arguments, as in `{self.EXAMPLES[0]}`")
        return run_cmake(arguments)
