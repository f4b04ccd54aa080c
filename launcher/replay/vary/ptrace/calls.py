"""The system calls that are trapped, and the seccomp filter that traps them."""

import os
import struct

ARCH, _NUMBERS = {
    "x86_64": (
        0xC000003E,
        "read=0 stat=4 fstat=5 lstat=6 nanosleep=35 gettimeofday=96 time=201 futex=202 getdents64=217 "
        "clock_gettime=228 clock_nanosleep=230 newfstatat=262 getrandom=318 statx=332",
    ),
    "aarch64": (
        0xC00000B7,
        "getdents64=61 read=63 newfstatat=79 fstat=80 futex=98 nanosleep=101 clock_gettime=113 "
        "clock_nanosleep=115 gettimeofday=169 getrandom=278 statx=291",
    ),
}.get(os.uname().system_files, (0, ""))
CALLS = {int(number): name for name, number in (pair.split("=") for pair in _NUMBERS.split())}


_LOAD, _AND, _EQUAL, _RETURN = 0x20, 0x54, 0x15, 0x06
_NUMBER, _ARCHITECTURE, _SECOND_ARGUMENT, _FOURTH_ARGUMENT = 0, 4, 24, 40  # offsets; each argument's low half is first
_ALLOW, _TRACE = (_RETURN, 0, 0, 0x7FFF0000), (_RETURN, 0, 0, 0x7FF00000)
_FUTEX_OPERATION, _FUTEX_WAIT_BITSET = 0x7F, 9
# Steps are (operation, steps to skip if true, if false, value). Of a futex, only a wait with a deadline matters.
_HAS_DEADLINE = [
    (_LOAD, 0, 0, _SECOND_ARGUMENT),
    (_AND, 0, 0, _FUTEX_OPERATION),
    (_EQUAL, 0, 3, _FUTEX_WAIT_BITSET),
    (_LOAD, 0, 0, _FOURTH_ARGUMENT),
    (_EQUAL, 1, 0, 0),
    _TRACE,
    _ALLOW,
]


def seccomp_filter(reads: bool) -> bytes:
    """`reads` are many, and matter only if they come from a random device."""
    program = [(_LOAD, 0, 0, _ARCHITECTURE), (_EQUAL, 1, 0, ARCH), _ALLOW, (_LOAD, 0, 0, _NUMBER)]
    for number, name in CALLS.items():
        steps = _HAS_DEADLINE if name == "futex" else [_TRACE if reads or name != "read" else _ALLOW]
        program += [(_EQUAL, 0, len(steps), number), *steps]
    return b"".join(struct.pack("HBBI", *step) for step in [*program, _ALLOW])
