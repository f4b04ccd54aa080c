"""Limits with Landlock where the calling thread, and whatever it starts, may write. That needs no namespace."""

import os
import struct
from contextlib import suppress

from launcher.replay.confine.seccomp import syscall

MOVES_FILES, SCOPES_SIGNALS = 2, 6  # the versions of Linux 5.19 and 6.12

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446  # the same on every architecture
_WRITES = 0x3FF2  # writing, removing, making and moving, and neither reading nor executing
_WRITE_FILE, _TRUNCATE, _SIGNALS = 0x2, 0x4000, 0x2
_HARMLESS_DEVICES = ("/dev/null", "/dev/zero", "/dev/full")


def version() -> int:
    """The version of the kernel's Landlock, or 0 if it has none."""
    try:
        return syscall(_CREATE_RULESET, 0, 0, 1)
    except OSError:
        return 0


def restrict(*directories: str) -> None:
    """Forbid, for good, writes outside some directories and, if the kernel can, signals to other processes."""
    writes = _WRITES | (_TRUNCATE if version() >= 3 else 0)
    handled = struct.pack("QQQ", writes, 0, _SIGNALS if version() >= SCOPES_SIGNALS else 0)
    with open(syscall(_CREATE_RULESET, handled, len(handled), 0), "rb") as ruleset:
        for directory in directories:
            _allow(ruleset.fileno(), directory, writes)
        for device in _HARMLESS_DEVICES:
            with suppress(FileNotFoundError):
                _allow(ruleset.fileno(), device, _WRITE_FILE)
        syscall(_RESTRICT_SELF, ruleset.fileno(), 0)


def _allow(ruleset: int, path: str, rights: int) -> None:
    descriptor = os.open(path, os.O_PATH)
    try:
        syscall(_ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, descriptor), 0)
    finally:
        os.close(descriptor)
