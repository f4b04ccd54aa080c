"""What runs before and after a build. Whatever goes wrong here, the build keeps its own result.

The imports are late, so that `inkdry run` does not wait for them when there is nothing to do.
"""

import gc
import signal
import sys
from collections.abc import Callable, Collection, Sequence

from launcher.errors import UserError
from launcher.log.printable import printable
from launcher.log.roots import Roots


def remake(arguments: list[str], unfinished: Callable[[str, Roots], Collection[str]]) -> None:
    """`inkdry-coordinator --remake WAY PID`, which inkdry-watch runs when something may be stale.

    WAY is `tool` if the make or ninja PID has started it through the jobs library, and `step` if it is the first step
    of a directory that `inkdry cmake` has configured."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    gc.disable()
    try:
        from launcher.incremental.find_build import check_before_build

        way, pid = arguments
        check_before_build(int(pid), way == "step", unfinished)
    except Exception as error:
        _warn(error)


def left_stale(logs: Sequence[str]) -> bool:
    """Print what the builds that wrote these logs have left stale. Returns whether to fail for it."""
    from launcher.incremental.after_build import report_stale

    try:
        return report_stale(logs)
    except Exception as error:  # a good build keeps its status
        _warn(error)
        return False


def _warn(error: Exception) -> None:
    why = str(error) if isinstance(error, UserError | OSError) else f"a bug in inkdry: {error!r}"
    print(f"inkdry: warning: stale outputs are not looked for: {printable(why)}", file=sys.stderr)
