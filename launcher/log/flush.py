"""Makes the logs of a state directory complete, even a moment after their build has returned."""

import os
import socket
import struct
from contextlib import suppress

from launcher.log.history.log_dir import log_paths

_FLUSH = struct.pack("<II", 0, ord("Y"))
_FLUSH_SECONDS = 30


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
