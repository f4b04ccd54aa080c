"""The system calls that are trapped, and the seccomp filter that traps them."""

from launcher.replay.confine import seccomp
from launcher.replay.confine.seccomp import ALLOW, AND, EQUAL, LOAD, RETURN

_TRAPPED = (
    *("clock_gettime", "gettimeofday", "time", "clock_nanosleep", "nanosleep", "futex"),
    *("stat", "fstat", "lstat", "newfstatat", "statx", "getdents64", "getrandom", "read"),
)
CALLS = {number: name for name, number in seccomp.NUMBERS.items() if name in _TRAPPED}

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
        code = _HAS_DEADLINE if name == "futex" else [_TRACE if reads or name != "read" else ALLOW]
        program += seccomp.when(number, code)
    return seccomp.assemble([*program, ALLOW])
