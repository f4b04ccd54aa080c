"""Runs another program as if it were this one: same streams, same signals, same ending."""

import os
import shutil
import signal
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress

from launcher.report.text import printable

_FROM_TERMINAL = (signal.SIGINT, signal.SIGQUIT)  # the terminal gives these to the program too
_PASSED_ON = (signal.SIGTERM, signal.SIGHUP)
_NOT_FOUND, _NOT_RUNNABLE = 127, 126


def is_missing(program: str) -> int:
    """The status that a shell would give for a program that it cannot run, after one line; otherwise 0."""
    if shutil.which(program):
        return 0
    exists = "/" in program and os.path.exists(program)
    print(f"inkdry: {printable(program)}: {'cannot be run' if exists else 'command not found'}", file=sys.stderr)
    return _NOT_RUNNABLE if exists else _NOT_FOUND


def run_in_foreground(argv: Sequence[str], env: Mapping[str, str]) -> int:
    """The exit status, or minus the signal. A jobserver's descriptors are inherited."""
    pid = os.posix_spawnp(argv[0], list(argv), env, setsigdef=(signal.SIGPIPE, signal.SIGXFSZ))

    def pass_on(number: int, _: object) -> None:
        with suppress(ProcessLookupError):
            os.kill(pid, number)

    before = {number: signal.signal(number, signal.SIG_IGN) for number in _FROM_TERMINAL}
    before |= {number: signal.signal(number, pass_on) for number in _PASSED_ON}
    try:
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def end_like(status: int) -> int:
    if status < 0:
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    return status
