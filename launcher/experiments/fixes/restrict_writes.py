"""Runs a command that can write only below some directories. Arguments: DIRECTORY... -- COMMAND...

It runs inside bubblewrap, whose read-only mounts do not stop a write to a named pipe.
"""

import os
import signal
import sys

from launcher.replay.confine import landlock


def main(words: list[str]) -> None:
    directories, command = words[: words.index("--")], words[words.index("--") + 1 :]
    if landlock.version() >= landlock.MOVES_FILES:
        landlock.restrict(*filter(os.path.isdir, directories))
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these
        signal.signal(number, signal.SIG_DFL)
    os.execvp("env", ["env", "--", *command])  # which words the failure to find a program


if __name__ == "__main__":
    main(sys.argv[1:])
