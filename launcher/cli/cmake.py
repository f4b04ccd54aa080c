"""`inkdry cmake`."""

from launcher.cli.base import Subcommand
from launcher.errors import UserError
from launcher.setup.cmake import run_cmake


class Command(Subcommand):
    """Run cmake so that every compile, link and custom command is guarded from then on.

    The arguments are CMake's own. Build as you always do afterwards: the setting survives
    reconfiguration. `cmake -U CMAKE_PROJECT_INCLUDE_BEFORE BUILD` takes it out again.
    """

    EXAMPLES = ("inkdry cmake -S . -B build -G Ninja", "inkdry cmake --preset release", "inkdry cmake build")
    PASS_THROUGH = True
    USAGE = "CMAKE-ARGUMENT..."

    def main(self, *arguments: str) -> int:
        if not arguments:
            raise UserError(f"give cmake's arguments, as in `{self.EXAMPLES[0]}`")
        return run_cmake(arguments)
