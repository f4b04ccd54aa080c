"""Builds the bundled racy project twice with the commands that a user would type, and shows what they print."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from plumbum import local

from launcher.errors import UserError
from launcher.report.text import printable, styled

_PROJECT = Path(__file__).with_name("demo_project")
_GENERATORS = {"ninja": "Ninja", "make": "Unix Makefiles"}
_SETTINGS = ("INKDRY_", "CMAKE_", "MAKEFLAGS", "MFLAGS", "MAKELEVEL")  # the user's own could change the outcome
_FINDINGS = 1


class DemoFailed(Exception):
    """A command did not end as the demo says it does."""


def demonstrate(directory: Path) -> None:
    configure = ("-G", _generator(), "-S", "palette", "-B")
    shutil.copytree(_PROJECT, directory / "palette", copy_function=shutil.copyfile)
    terminal = _Terminal(directory)
    print("app.c includes colours.h, which a slow script generates. CMakeLists.txt forgets to order the two.")

    _heading("1. A plain build loses the race")
    terminal.run("cmake", *configure, "plain", quiet=True)
    terminal.run("cmake", "--build", "plain", "-j4", status=None)
    print("The plain build failed: the compiler went for colours.h before it was finished.")

    _heading("2. The same project, guarded")
    terminal.run("inkdry", "cmake", *configure, "guarded", quiet=True)
    terminal.run("cmake", "--build", "guarded", "-j4")
    terminal.run("guarded/app")
    terminal.run("inkdry", "show", "guarded")
    print("The guarded build passed: inkdry held the compiler's read of colours.h until its producer had ended.")

    _heading("3. The log gives the cause, and the fix")
    terminal.run("inkdry", "check", "guarded", status=_FINDINGS)
    print("\nTo guard your own project, configure it with `inkdry cmake` in place of `cmake`, and build as usual.")


def _generator() -> str:
    if not shutil.which("cmake"):
        raise UserError("the demo needs cmake: install the package `cmake`")
    for program, generator in _GENERATORS.items():
        if shutil.which(program):
            return generator
    raise UserError("the demo needs ninja or make: install the package `ninja-build` or `make`")


def _heading(text: str) -> None:
    print(f"\n{styled(text, 'bold')}")


class _Terminal:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._programs = {
            "inkdry": local[sys.executable]["-P", "-m", "launcher.cli"],
            "guarded/app": local[str(directory / "guarded/app")],
            "cmake": local["cmake"],
        }

    def run(self, program: str, *arguments: str, status: int | None = 0, quiet: bool = False) -> None:
        """Show a command and run it. `status` is the one to expect, or None for any failure."""
        typed = shlex.join([program, *arguments])
        print(styled(f"$ {typed}", "cyan"), flush=True)
        with local.env():
            for name in [name for name in local.env.keys() if name.startswith(_SETTINGS)]:  # noqa: SIM118
                del local.env[name]
            process = self._programs[program][arguments].popen(
                cwd=str(self._directory), stdin=subprocess.DEVNULL, stderr=subprocess.STDOUT
            )
        lines = (f"  {printable(os.fsdecode(line).expandtabs().rstrip())}" for line in process.stdout or ())
        unshown = list(lines) if quiet else []
        for line in lines:
            print(line, flush=True)
        ended = process.wait()
        if (ended == 0) if status is None else (ended != status):
            print(*unshown, sep="\n")
            raise DemoFailed(f"`{typed}` ended with status {ended}, which the demo did not expect")
