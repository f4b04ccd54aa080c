"""Runs a program in the foreground, and passes on its streams, signals and exit status."""

import os
import shutil
import signal
import sys
from collections.abc import Callable, Mapping, Sequence

from launcher.report.text import printable

_FROM_TERMINAL = (signal.SIGINT, signal.SIGQUIT)  # the terminal gives these to the program too
_PASSED_ON = (signal.SIGTERM, signal.SIGHUP)
_AWAITED = (*_FROM_TERMINAL, *_PASSED_ON, signal.SIGCHLD)
_PAUSE_SECONDS = 0.02
_NOT_FOUND, _NOT_RUNNABLE = 127, 126


def is_missing(program: str) -> int:
    """Return 0 if a program can be run. Otherwise print why not, and return the status that a shell would give."""
    if shutil.which(program):
        return 0
    exists = "/" in program and os.path.exists(program)
    print(f"inkdry: {printable(program)}: {'cannot be run' if exists else 'command not found'}", file=sys.stderr)
    return _NOT_RUNNABLE if exists else _NOT_FOUND


def run_in_foreground(argv: Sequence[str], env: Mapping[str, str], meanwhile: Callable[[], bool] | None = None) -> int:
    """Run a program, and return its exit status or minus its signal. It inherits a jobserver's descriptors.

    `meanwhile` is called now and then, until it returns True.
    """
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # where the caller ignores it, the status would be lost
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)
    try:
        pid = os.posix_spawnp(argv[0], list(argv), env, setsigmask=mask, setsigdef=(signal.SIGPIPE, signal.SIGXFSZ))
        while not (ended := os.waitpid(pid, os.WNOHANG))[0]:
            came = signal.sigtimedwait(_AWAITED, _PAUSE_SECONDS) if meanwhile else signal.sigwaitinfo(_AWAITED)
            if came and came.si_signo in _PASSED_ON:
                os.kill(pid, came.si_signo)
            elif not came and meanwhile and meanwhile():
                meanwhile = None
        return os.waitstatus_to_exitcode(ended[1])
    finally:
        while signal.sigtimedwait(_AWAITED, 0):
            pass
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def end_like(status: int) -> int:
    if status < 0:
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    return status
