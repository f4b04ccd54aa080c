"""Builds and installs the seccomp filter that stops what read-only mounts and Landlock let through."""

import ctypes
import errno
import os
import socket
import struct
from collections.abc import Iterable
from contextlib import suppress

# Each call's number on x86-64 and on AArch64.
_TABLE = """
    add_key 248 217  capset 126 91  chmod 90 -  chown 92 -  connect 42 203  fchmod 91 52  fchmodat 268 53
    fchmodat2 452 452  fchown 93 55  fchownat 260 54  file_setattr 469 469  fremovexattr 199 16  fsetxattr 190 7
    futimesat 261 -  io_uring_setup 425 425  ioctl 16 29  keyctl 250 219  kill 62 129  lchown 94 -  lremovexattr 198 15
    lsetxattr 189 6  mq_open 240 180  mq_unlink 241 181  msgctl 71 187  msgget 68 186  msgrcv 70 188  msgsnd 69 189
    prctl 157 167  removexattr 197 14  removexattrat 466 466  seccomp 317 277  semctl 66 191  semget 64 190
    semop 65 193  semtimedop 220 192  setxattr 188 5  setxattrat 463 463  shmat 30 196  shmctl 31 195  shmget 29 194
    socket 41 198  socketpair 53 199  truncate 76 45  utime 132 -  utimensat 280 88  utimes 235 -
    creat 85 -  open 2 -  openat 257 56  openat2 437 437
    clock_gettime 228 113  clock_nanosleep 230 115  fstat 5 80  futex 202 98  getdents64 217 61  getrandom 318 278
    gettimeofday 96 169  lstat 6 -  nanosleep 35 101  newfstatat 262 79  read 0 63  stat 4 -  statx 332 291  time 201 -
""".split()  # noqa: SIM905
# A machine's column there, its architecture, its 32-bit one, and the calls with which that one gets a socket.
_COLUMN, ARCH, _ARCH_32, _SOCKETS_32 = {
    "x86_64": (1, 0xC000003E, 0x40000003, (102, 359, 360, 425)),
    "aarch64": (2, 0xC00000B7, 0x40000028, (281, 288, 425)),
}.get(os.uname().machine, (0, 0, 0, ()))
NUMBERS = {name: int(text) for name, text in zip(_TABLE[::3], _TABLE[_COLUMN::3], strict=True) if text.isdigit()}

Instruction = tuple[int, int, int, int]  # the operation, how many to skip if true and if false, and a value
LOAD, AND, EQUAL, _AT_LEAST, RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
NUMBER, ARCHITECTURE = 0, 4
FIRST_ARGUMENT, SECOND_ARGUMENT, THIRD_ARGUMENT, FOURTH_ARGUMENT = 16, 24, 32, 40  # the low half comes first
ALLOW, _ASK, _KILL = ((RETURN, 0, 0, action) for action in (0x7FFF0000, 0x7FC00000, 0x80000000))
_DENY, _ABSENT = ((RETURN, 0, 0, 0x50000 | number) for number in (errno.EACCES, errno.ENOSYS))

_X32 = 0x40000000  # set in the numbers of x32's calls
_SET_FILE_FLAGS = (0x40086602, 0x401C5820)  # the ioctls of chattr
_IPC = ("shm", "sem", "msg", "mq_")
_NO_NEW_PRIVILEGES, _SET_FILTER, _NEW_LISTENER, _WAIT_KILLABLE = 38, 1, 8, 32

_libc = ctypes.CDLL(None, use_errno=True)


def confine_thread(sandboxed: bool, supervised: Iterable[str]) -> int | None:
    """Put the calling thread under the filter, for good, and return the descriptor on which `supervised` calls arrive.

    A process tree can have only one such descriptor. If it is taken, as inside a guarded build, those calls just fail.
    """
    for flags in (_NEW_LISTENER | _WAIT_KILLABLE, _NEW_LISTENER):  # from Linux 5.19, signals need not interrupt a call
        with suppress(OSError):
            return install(_program(sandboxed, supervised, _ASK), flags)
    install(_program(sandboxed, supervised, _DENY))
    return None


def install(program: bytes, flags: int = 0) -> int:
    """Put the calling thread under any filter."""
    code = ctypes.create_string_buffer(program)
    syscall(NUMBERS["prctl"], _NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    return syscall(NUMBERS["seccomp"], _SET_FILTER, flags, struct.pack("HP", len(program) // 8, ctypes.addressof(code)))


def syscall(*arguments: int | bytes) -> int:
    result = int(_libc.syscall(*(ctypes.c_long(each) if isinstance(each, int) else each for each in arguments)))
    if result < 0:
        raise OSError(number := ctypes.get_errno(), os.strerror(number))
    return result


def when(value: int, code: list[Instruction]) -> list[Instruction]:
    """Instructions that run if what was last loaded equals a value. They must end in a return."""
    return [(EQUAL, 0, len(code), value), *code]


def assemble(code: list[Instruction]) -> bytes:
    return b"".join(struct.pack("HBBI", *step) for step in code)


def _program(sandboxed: bool, supervised: Iterable[str], ask: Instruction) -> bytes:
    # A datagram socket can send to any address with no `connect`, even if it is one of a pair.
    connected = [(LOAD, 0, 0, SECOND_ARGUMENT), (AND, 0, 0, 0xF)]
    connected += [*_any_of((socket.SOCK_STREAM, socket.SOCK_SEQPACKET), ALLOW), ask]
    own_network = _any_of((socket.AF_INET, socket.AF_INET6, socket.AF_NETLINK) if sandboxed else (), ALLOW)
    sockets = [(LOAD, 0, 0, FIRST_ARGUMENT), *when(socket.AF_UNIX, connected), *own_network, ask]
    rules = {name: [ask] for name in supervised} | {"socket": sockets, "socketpair": sockets}
    rules |= {name: [_ABSENT] for name in ("io_uring_setup", "add_key", "keyctl")}
    if sandboxed and ask == _ASK:  # a named pipe can be written even on a read-only mount
        writes = [(AND, 0, 0, os.O_ACCMODE | os.O_EXCL), *_any_of((os.O_WRONLY, os.O_RDWR), ask), ALLOW]
        rules |= {"open": [(LOAD, 0, 0, SECOND_ARGUMENT), *writes], "openat": [(LOAD, 0, 0, THIRD_ARGUMENT), *writes]}
        rules |= {"creat": [ask], "openat2": [ask]}
    if not sandboxed:
        rules |= {name: [_ABSENT] for name in ("setxattrat", "removexattrat", "file_setattr")}
        rules |= {name: [_DENY] for name in NUMBERS if name.startswith(_IPC)}
        rules["ioctl"] = [(LOAD, 0, 0, SECOND_ARGUMENT), *_any_of(_SET_FILE_FLAGS, _DENY), ALLOW]
    code = [(LOAD, 0, 0, ARCHITECTURE)]
    if sandboxed:
        code += when(_ARCH_32, [(LOAD, 0, 0, NUMBER), *_any_of(_SOCKETS_32, _DENY), ALLOW])
    code += [(EQUAL, 1, 0, ARCH), _KILL, (LOAD, 0, 0, NUMBER), (_AT_LEAST, 0, 1, _X32), _ABSENT]
    for name in sorted(rules.keys() & NUMBERS.keys()):
        code += when(NUMBERS[name], rules[name])
    return assemble([*code, ALLOW])


def _any_of(values: Iterable[int], result: Instruction) -> list[Instruction]:
    return [step for value in values for step in when(value, [result])]
