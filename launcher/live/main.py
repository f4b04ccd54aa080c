"""The entry point of `inkdry-coordinator ADDRESS DIRECTORY PID`, which a build's first launcher starts.

It listens on descriptor 3. PID is the topmost make or ninja, or 0; on a worker it is `node` or `remote`. After a crash,
launchers refuse reads of files that may be unfinished, and run the rest unchecked.
"""

import gc
import os
import resource
import socket
import sys
import traceback
from collections.abc import Collection

from launcher.log.roots import Roots

_LISTENER = 3


def main() -> None:
    if sys.argv[1:2] == ["--remake"]:
        from launcher.incremental.main import remake

        remake(sys.argv[2:], _left_unfinished)
        return
    if len(sys.argv) != 4:
        sys.exit("inkdry-coordinator: only inkdry-launch starts this program")
    address, directory, top = sys.argv[1:]
    os.set_inheritable(_LISTENER, False)
    os.umask(os.umask(0) | 0o022)
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    sys.setswitchinterval(0.0003)  # how long the recorder's thread can keep a launcher waiting
    try:
        if not top.isdecimal():
            from launcher.live.remote.server import serve_worker

            serve_worker(socket.socket(fileno=_LISTENER), address, directory, top)
            os._exit(0)
        gc.disable()
        from launcher.live.server import Server

        server = Server(socket.socket(fileno=_LISTENER), address, directory, int(top))
        gc.freeze()
        gc.set_threshold(20_000, 5, 5)
        gc.enable()
        server.serve()
    except Exception:
        with open(os.path.join(os.path.dirname(address), "last-crash.txt"), "w") as report:
            traceback.print_exc(file=report)
        os._exit(1)
    os._exit(0)


def _left_unfinished(state: str, roots: Roots) -> Collection[str]:
    from launcher.live.guard.failed_writes import left_unfinished  # a first build does not wait for its imports

    return left_unfinished(state, roots)
