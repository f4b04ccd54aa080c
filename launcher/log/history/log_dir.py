"""Creates and lists the logs of a state directory. Each is locked while it is being written."""

import fcntl
import os
import socket
import struct
import time
from contextlib import suppress
from typing import BinaryIO

from launcher.log.history.state_location import private

SUFFIX = ".jsonl.zst"
PRUNE_LOCK = "prune.lock"

KEPT_LOGS = 10  # the newest logs stay as they were written
MAX_LOGS = 20

_FLUSH = struct.pack("<II", 0, ord("Y"))
_FLUSH_SECONDS = 30


def new_log(state: str) -> tuple[str, BinaryIO]:
    """Create a log whose name sorts after those of earlier ones. It counts as in progress until the file is closed."""
    os.makedirs(os.path.join(state, "logs"), 0o700, exist_ok=True)
    seconds, nanoseconds = divmod(time.time_ns(), 10**9)
    name = f"{time.strftime('%Y%m%dT%H%M%S', time.gmtime(seconds))}.{nanoseconds:09}Z-{os.getpid()}{SUFFIX}"
    path = os.path.join(state, "logs", name)
    file = open(path, "xb", opener=private)  # noqa: SIM115
    with suppress(OSError):  # a file system without locks
        fcntl.flock(file, fcntl.LOCK_EX)
    return path, file


def log_paths(state: str) -> list[str]:
    """Oldest first."""
    directory = os.path.join(state, "logs")
    try:
        names = os.listdir(directory)
    except (FileNotFoundError, NotADirectoryError):
        return []
    return [os.path.join(directory, name) for name in sorted(names) if name.endswith(SUFFIX)]


def plan_marker(state: str, name: str) -> str:
    """A file with the digest of a plan's latest version, a space, and the name of the log that holds all of it."""
    return os.path.join(state, f"plan-{name}")


def in_progress(file: BinaryIO) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    fcntl.flock(file, fcntl.LOCK_UN)
    return False


def await_coordinators(state: str) -> None:
    """Have each live coordinator write what has ended, and close its log if the build is over."""
    live = os.path.join(state, "live")
    with suppress(OSError):
        for name in os.listdir(live) if log_paths(state) else ():
            with suppress(OSError), socket.socket(socket.AF_UNIX) as connection:
                # Through a descriptor, since the path may be too long for a socket address.
                descriptor = os.open(os.path.join(live, name), os.O_PATH)
                try:
                    connection.settimeout(_FLUSH_SECONDS)
                    connection.connect(f"/proc/self/fd/{descriptor}")
                finally:
                    os.close(descriptor)
                connection.sendall(_FLUSH)
                connection.recv(1)
