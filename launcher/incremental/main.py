"""What runs before and after a build. Whatever goes wrong here, the build keeps its own result.

The imports are late, so that `inkdry run` does not wait for them when there is nothing to do.
"""

import gc
import signal
import sys
from collections.abc import Callable, Collection

from launcher.errors import UserError
from launcher.incremental.settings import Skipped
from launcher.log.history.state_location import state_of_log
from launcher.log.printable import printable
from launcher.log.roots import BUILD, Roots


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


def left_stale(log: str) -> bool:
    """Print what the build that wrote a log has left stale. Returns whether to fail for it."""
    from launcher.incremental.watch_list import is_unchanged
    from launcher.log.history.log_dir import await_coordinators
    from launcher.log.reader import read_header

    try:
        await_coordinators(state := state_of_log(log))
        with open(log, "rb") as file:
            build = read_header(file).roots[BUILD]
        if Skipped(build).everything or is_unchanged(state, build):
            return False
        from launcher.incremental.after_build import report_stale

        return report_stale(log, state, build)
    except (UserError, OSError):
        return False  # the closing line says why the log cannot be read
    except Exception as error:  # a good build keeps its status
        _warn(error)
        return False


def _warn(error: Exception) -> None:
    why = str(error) if isinstance(error, UserError | OSError) else f"a bug in inkdry: {error!r}"
    print(f"inkdry: warning: stale outputs are not looked for: {printable(why)}", file=sys.stderr)
