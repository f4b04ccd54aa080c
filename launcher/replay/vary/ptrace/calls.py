"""The system calls that are trapped, and the seccomp filter that traps them."""

import os

from launcher.replay.confine import seccomp
from launcher.replay.confine.seccomp import ALLOW, AND, EQUAL, LOAD, RETURN

_NUMBERS = {
    "x86_64": "read=0 stat=4 fstat=5 lstat=6 nanosleep=35 gettimeofday=96 time=201 futex=202 getdents64=217 "
    "clock_gettime=228 clock_nanosleep=230 newfstatat=262 getrandom=318 statx=332",
    "aarch64": "getdents64=61 read=63 newfstatat=79 fstat=80 futex=98 nanosleep=101 clock_gettime=113 "
    "clock_nanosleep=115 gettimeofday=169 getrandom=278 statx=291",
}.get(os.uname().machine, "")
CALLS = {int(number): name for name, number in (pair.split("=") for pair in _NUMBERS.split())}

_TRACE = (RETURN, 0, 0, 0x7FF00000)
_FUTEX_OPERATION, _FUTEX_WAIT_BITSET = 0x7F, 9
# Of a futex, only a wait with a deadline matters.
_HAS_DEADLINE = [
    (LOAD, 0, 0, seccomp.SECOND_ARGUMENT),
    (AND, 0, 0, _FUTEX_OPERATION),
    (EQUAL, 0, 3, _FUTEX_WAIT_BITSET),
    (LOAD, 0, 0, seccomp.FOURTH_ARGUMENT),
    (EQUAL, 1, 0, 0),
    _TRACE,
    ALLOW,
]


def seccomp_filter(reads: bool) -> bytes:
    """Build the filter. `reads` are many, and are worth trapping only to catch those of a random device."""
    program = [(LOAD, 0, 0, seccomp.ARCHITECTURE), (EQUAL, 1, 0, seccomp.ARCH), ALLOW, (LOAD, 0, 0, seccomp.NUMBER)]
    for number, name in CALLS.items():
        steps = _HAS_DEADLINE if name == "futex" else [_TRACE if reads or name != "read" else ALLOW]
        program += seccomp.when(number, steps)
    return seccomp.assemble([*program, ALLOW])
