"""Runs a command confined, for the script beside a kept tree. Arguments: DIRECTORY sandboxed|moved COMMAND..."""

import signal
import subprocess
import sys
from contextlib import closing

from launcher.errors import BAD_INPUT
from launcher.replay.confine.thread import CannotConfine, ConfinedThread


def main(directory: str, way: str, *command: str) -> int:
    signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is for the command, which may be a shell or a debugger
    try:
        with closing(ConfinedThread(directory, way == "sandboxed")) as thread:
            thread.begin(f"{directory}/tree")
            status = thread.call(lambda: subprocess.call(command))
    except CannotConfine as error:
        print(f"inkdry: the command cannot be confined: {error}", file=sys.stderr)
        return BAD_INPUT
    return 128 - status if status < 0 else status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
