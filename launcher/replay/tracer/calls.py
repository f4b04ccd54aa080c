"""The system calls that are trapped, and the seccomp filter that traps them."""

import os
import struct

ARCH, _NUMBERS = {
    "x86_64": (
        0xC000003E,
        "read=0 stat=4 fstat=5 lstat=6 nanosleep=35 gettimeofday=96 time=201 getdents64=217 clock_gettime=228 "
        "clock_nanosleep=230 newfstatat=262 getrandom=318 statx=332",
    ),
    "aarch64": (
        0xC00000B7,
        "getdents64=61 read=63 newfstatat=79 fstat=80 nanosleep=101 clock_gettime=113 clock_nanosleep=115 "
        "gettimeofday=169 getrandom=278 statx=291",
    ),
}.get(os.uname().machine, (0, ""))
CALLS = {int(number): name for name, number in (pair.split("=") for pair in _NUMBERS.split())}


def seccomp_filter(reads: bool) -> bytes:
    """`reads` are many, and matter only if they come from a random device."""
    numbers = [number for number, name in CALLS.items() if name != "read" or reads]
    load, equal, give, allow, trace = 0x20, 0x15, 0x06, 0x7FFF0000, 0x7FF00000
    program = [(load, 0, 0, 4), (equal, 0, len(numbers) + 1, ARCH), (load, 0, 0, 0)]
    program += [(equal, len(numbers) - index, 0, number) for index, number in enumerate(numbers)]
    program += [(give, 0, 0, allow), (give, 0, 0, trace)]
    return b"".join(struct.pack("HBBI", *step) for step in program)
