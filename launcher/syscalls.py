"""Linux calls that `os` lacks in Pythons built against old headers, such as conda-forge's and uv's."""

import ctypes
import os

_LIBC = ctypes.CDLL(None, use_errno=True)
_PIDFD_OPEN = 434  # on every architecture
_MFD_CLOEXEC = 1


def pidfd_open(pid: int) -> int:
    return _checked(_LIBC.syscall(_PIDFD_OPEN, pid, 0))


def memfd_create(name: str) -> int:
    return _checked(_LIBC.memfd_create(name.encode(), _MFD_CLOEXEC))


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(number := ctypes.get_errno(), os.strerror(number))
    return result
