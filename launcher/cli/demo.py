"""`inkdry demo`."""

import sys
import tempfile
from pathlib import Path

from plumbum import cli

from launcher.cli.base import Subcommand
from launcher.errors import UserError
from launcher.setup.demo import DemoFailed, demonstrate


class DemoCommand(Subcommand):
    """Build a small racy project plainly, where it fails, and then guarded, where it passes.

    It needs cmake, ninja or make, and a C compiler.
    """

    EXAMPLES = ("inkdry demo", "inkdry demo --keep demo && inkdry why demo/guarded colours.h")

    keep = cli.SwitchAttr(
        "--keep", argname="DIR", help="Work in this new or empty directory, and leave the files there"
    )

    def main(self) -> int:
        if self.keep is None:
            with tempfile.TemporaryDirectory(prefix="inkdry-demo-", ignore_cleanup_errors=True) as scratch:
                status = _run_demo(Path(scratch))
            print("The demo's files are gone; `inkdry demo --keep DIR` leaves them to look at.")
            return status
        directory = Path(self.keep).absolute()
        if directory.exists() and any(directory.iterdir()):
            raise UserError(f"{self.keep} is not empty: give --keep a new directory")
        return _run_demo(directory)


def _run_demo(directory: Path) -> int:
    try:
        demonstrate(directory)
    except DemoFailed as error:
        print(f"inkdry: {error}; `inkdry doctor` says what works on this machine", file=sys.stderr)
        return 1
    return 0
