"""Wraps the requests of ptrace."""

import ctypes
import struct

_POKEUSER, _CONT, _KILL, _SYSCALL, _SEIZE, _INTERRUPT, _GET_SYSCALL_INFO = 6, 7, 8, 24, 0x4206, 0x4207, 0x420E
_OPTIONS = 0x1 | 0x2 | 0x4 | 0x8 | 0x10 | 0x80 | 0x100000  # SYSGOOD, FORK, VFORK, CLONE, EXEC, SECCOMP, EXITKILL
_RAX = 80

_libc = ctypes.CDLL(None)
_libc.ptrace.argtypes = (ctypes.c_long,) * 4


class Thread:
    """A traced thread. Its memory and registers may be used while it is stopped."""

    def __init__(self, tid: int) -> None:
        self.tid = tid
        self.call = ""
        self.arguments: tuple[int, ...] = ()
        self.clock_reads = 0
        self.deadline = b""  # of the present wait, as the thread gave it
        self.waited = {True: 0, False: 0}  # for deadlines by the calendar, and by the other clocks

    def _transfer(self, function: str, address: int, buffer: "ctypes.Array[ctypes.c_char]") -> int:
        local, remote = (struct.pack("QQ", start, len(buffer)) for start in (ctypes.addressof(buffer), address))
        one, none = ctypes.c_ulong(1), ctypes.c_ulong(0)
        return int(getattr(_libc, function)(self.tid, local, one, remote, one, none))

    def read(self, address: int, size: int) -> bytes:
        buffer = ctypes.create_string_buffer(size)
        length = self._transfer("process_vm_readv", address, buffer)
        return buffer.raw[: max(length, 0)]

    def write(self, address: int, content: bytes) -> None:
        self._transfer("process_vm_writev", address, ctypes.create_string_buffer(content, len(content)))

    def state(self) -> tuple[int, ...]:
        """The architecture, the stack pointer, then the call's number and arguments, or its result."""
        buffer = ctypes.create_string_buffer(88)
        _libc.ptrace(_GET_SYSCALL_INFO, self.tid, len(buffer), ctypes.addressof(buffer))
        return struct.unpack_from("4xI8xQq6Q", buffer)

    def set_result(self, value: int) -> None:
        """Change the result of the call, on x86-64 alone."""
        _libc.ptrace(_POKEUSER, self.tid, _RAX, value)

    def seize(self) -> bool:
        """Trace it, and all that it starts."""
        return not _libc.ptrace(_SEIZE, self.tid, 0, _OPTIONS)

    def interrupt(self) -> None:
        _libc.ptrace(_INTERRUPT, self.tid, 0, 0)

    def kill(self) -> None:
        _libc.ptrace(_KILL, self.tid, 0, 0)

    def resume(self, until_return: bool, signal: int) -> None:
        _libc.ptrace(_SYSCALL if until_return else _CONT, self.tid, 0, signal)
