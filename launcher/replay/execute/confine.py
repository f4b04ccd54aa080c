"""Settings of the calling thread, which the commands that it starts inherit."""

import ctypes
import os
import struct
from collections.abc import Iterable
from contextlib import suppress

_libc = ctypes.CDLL(None)

_ADDR_NO_RANDOMIZE, _QUERY = 0x0040000, 0xFFFFFFFF
_SET_SECCOMP, _FILTER_MODE, _NO_NEW_PRIVILEGES = 22, 2, 38
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446  # Landlock's calls, the same on every architecture
_WRITES = 0x3FF2  # writing, removing, making and moving, and neither reading nor executing
_TRUNCATE = 0x4000


def fix_addresses(fixed: bool) -> bool:
    """Turn address randomization off or on. False where that is forbidden, as in Docker's default profile."""
    present = _libc.personality(ctypes.c_ulong(_QUERY))
    wanted = present | _ADDR_NO_RANDOMIZE if fixed else present & ~_ADDR_NO_RANDOMIZE
    return bool(present != -1 and (wanted == present or _libc.personality(ctypes.c_ulong(wanted)) != -1))


def can_confine() -> bool:
    """Before its second version, in Linux 5.19, Landlock forbids every rename from one directory to another."""
    return _landlock_version() >= 2


def confine_writes(directories: Iterable[str]) -> None:
    """Forbid this thread, for good, to write anywhere else."""
    writes = _WRITES | (_TRUNCATE if _landlock_version() >= 3 else 0)
    ruleset = _call(_CREATE_RULESET, struct.pack("Q", writes), 8, 0)
    for directory in directories:
        with suppress(FileNotFoundError):
            descriptor = os.open(directory, os.O_PATH)
            _call(_ADD_RULE, ruleset, 1, struct.pack("=Qi", writes, descriptor), 0)
            os.close(descriptor)
    _prctl(_NO_NEW_PRIVILEGES, 1, 0)
    if _call(_RESTRICT_SELF, ruleset, 0):
        raise OSError("the kernel would not confine writes to the scratch directory")
    os.close(ruleset)


def install_filter(program: bytes) -> bool:
    """Put this thread under a seccomp filter, for good."""
    code = ctypes.create_string_buffer(program)
    header = ctypes.create_string_buffer(struct.pack("HP", len(program) // 8, ctypes.addressof(code)))
    return _prctl(_NO_NEW_PRIVILEGES, 1, 0) and _prctl(_SET_SECCOMP, _FILTER_MODE, ctypes.addressof(header))


def _prctl(option: int, first: int, second: int) -> bool:
    return not _libc.prctl(option, *map(ctypes.c_ulong, (first, second, 0, 0)))


def _landlock_version() -> int:
    return _call(_CREATE_RULESET, 0, 0, 1)


def _call(*arguments: int | bytes) -> int:
    return int(_libc.syscall(*(ctypes.c_long(each) if isinstance(each, int) else each for each in arguments)))
