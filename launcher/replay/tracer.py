"""Runs a command with the clock, file times, randomness and directory order that an experiment asks for.

A preload library would miss static programs, and Go. So this is a ptrace supervisor: a seccomp filter stops only the
calls that matter, each runs as usual, and its result is then rewritten. The vDSO is hidden from every new program, or
the clock would be read with no system call. A thread of the replayer cannot do this work, because the filter has to be
installed between fork and exec. This file runs as a script, and imports little so that it starts quickly:

    python -I -S tracer.py DESCRIPTOR

The descriptor holds the marshalled (argv, environment, settings). `conditions.Tracing` documents the settings.
"""

import ctypes
import marshal
import os
import struct
import sys
from _signal import SIG_DFL, SIGPIPE, SIGTRAP, SIGXFSZ, signal  # type: ignore[import-not-found]

UNAVAILABLE = 125  # the exit status if the command cannot be traced

_ARCH, _NUMBERS = {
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
_CALLS = {int(number): name for name, number in (pair.split("=") for pair in _NUMBERS.split())}

_POKEUSER, _CONT, _SYSCALL, _SEIZE, _GET_SYSCALL_INFO = 6, 7, 24, 0x4206, 0x420E
_OPTIONS = 0x1 | 0x2 | 0x4 | 0x8 | 0x10 | 0x80 | 0x100000  # SYSGOOD, FORK, VFORK, CLONE, EXEC, SECCOMP, EXITKILL
_EVENT_EXEC, _EVENT_SECCOMP = 4, 7
_WAIT_ALL = 0x40000000
_RAX = 80
_AT_IGNORE, _AT_RANDOM, _AT_SYSINFO_EHDR = 1, 25, 33
_SECOND = 10**9
_CALENDAR_CLOCKS = (0, 5, 8, 11)  # REALTIME, and its COARSE, ALARM and TAI forms
_PATIENCE = 1000  # a thread that reads a frozen clock more often than this is waiting for it, so it creeps on
_RANDOM_DEVICES = (os.makedev(1, 8), os.makedev(1, 9))
_HASH_SEED_REQUESTS = ((24, 1), (16, 4))  # (size, flags) with which Python and Rust ask getrandom for their hash keys
# For each form of stat: the argument that points to its result, and where the timestamps lie in that.
_TIMESTAMPS = dict.fromkeys(("stat", "fstat", "lstat"), (1, 72, 3)) | {"newfstatat": (2, 72, 3), "statx": (4, 64, 4)}

_libc = ctypes.CDLL(None, use_errno=True)
_libc.ptrace.argtypes = (ctypes.c_long,) * 4
_libc.prctl.argtypes = (ctypes.c_long,) * 5


def _address(buffer: "ctypes.Array[ctypes.c_char]") -> int:
    return ctypes.addressof(buffer)


class Thread:
    """A traced thread. Its memory and registers may be used while it is stopped."""

    def __init__(self, tid: int) -> None:
        self.tid = tid
        self.call = ""
        self.arguments: tuple[int, ...] = ()
        self.clock_reads = 0

    def _transfer(self, function: str, address: int, buffer: "ctypes.Array[ctypes.c_char]") -> int:
        local, remote = (struct.pack("QQ", start, len(buffer)) for start in (_address(buffer), address))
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
        _libc.ptrace(_GET_SYSCALL_INFO, self.tid, len(buffer), _address(buffer))
        return struct.unpack_from("4xI8xQq6Q", buffer)


class Rewriter:
    """Gives each trapped call the result that the settings ask for."""

    def __init__(self, settings: dict[str, int]) -> None:
        self.settings = settings
        self.slept = 0
        self.draws: dict[tuple[bytes, int], int] = {}

    def started(self, thread: Thread) -> None:
        """Edit a new program's auxiliary vector, which follows its arguments and environment on the stack."""
        arch, stack, *_ = thread.state()
        if arch != _ARCH:
            return
        words = memoryview(thread.read(stack, 1 << 18)).cast("Q").tolist()
        start = words.index(0, words[0] + 2) + 1
        for index in range(start, len(words), 2):
            if words[index] == 0:
                break
            if words[index] == _AT_SYSINFO_EHDR:
                thread.write(stack + 8 * index, struct.pack("Q", _AT_IGNORE))
            elif words[index] == _AT_RANDOM and not self.settings["random"]:
                thread.write(words[index + 1], bytes(range(1, 17)))

    def wants(self, thread: Thread) -> bool:
        """Whether a call that is about to run has a result to rewrite."""
        if thread.call != "read":
            return True
        return os.stat(f"/proc/{thread.tid}/fd/{thread.arguments[0]}").st_rdev in _RANDOM_DEVICES

    def returned(self, thread: Thread, result: int) -> None:
        call, (first, second, third, *_) = thread.call, thread.arguments
        if call in _TIMESTAMPS:
            self._file_times(thread, *_TIMESTAMPS[call])
        elif call == "getdents64":
            thread.write(second, self._reorder(thread.read(second, result)))
        elif call == "getrandom" and (second, third) in _HASH_SEED_REQUESTS:
            thread.write(first, _noise(("hash", self.settings["hash_seed"]), result))
        elif call in ("getrandom", "read") and not self.settings["random"]:
            thread.write(second if call == "read" else first, self._draw(thread, result))
        elif call == "nanosleep" or (call == "clock_nanosleep" and not second):
            seconds, nanoseconds = struct.unpack("qq", thread.read(first if call == "nanosleep" else third, 16))
            self.slept += seconds * _SECOND + nanoseconds
        elif call == "clock_gettime":
            thread.write(second, struct.pack("qq", *self._now(thread, first in _CALENDAR_CLOCKS)))
        elif call == "gettimeofday" and first:
            seconds, nanoseconds = self._now(thread)
            thread.write(first, struct.pack("qq", seconds, nanoseconds // 1000))
        elif call == "time":
            seconds, _nanoseconds = self._now(thread)
            _libc.ptrace(_POKEUSER, thread.tid, _RAX, seconds)
            thread.write(first, struct.pack("q", seconds))

    def _now(self, thread: Thread, calendar: bool = True) -> tuple[int, int]:
        thread.clock_reads += 1
        crept = max(0, thread.clock_reads - _PATIENCE) * 10**6
        elapsed = self.slept + crept + thread.clock_reads * self.settings["tick"]
        return divmod(elapsed + (self.settings["clock"] if calendar else _SECOND), _SECOND)

    def _file_times(self, thread: Thread, argument: int, offset: int, count: int) -> None:
        address = thread.arguments[argument] + offset
        stamps = [
            divmod(self.settings["written"], _SECOND) if seconds * _SECOND + rest >= self.settings["fresh"] else stamp
            for stamp in struct.iter_unpack("qI4x", thread.read(address, 16 * count))
            for seconds, rest in [stamp]
        ]
        thread.write(address, b"".join(struct.pack("qI4x", *stamp) for stamp in stamps))

    def _reorder(self, batch: bytes) -> bytes:
        """Order directory entries by name, backwards or shuffled. Each place keeps its offset, for telldir."""
        entries, position = [], 0
        while position < len(batch):
            (length,) = struct.unpack_from("H", batch, position + 16)
            entries.append(batch[position : position + length])
            position += length
        order = self.settings["order"]
        names = {entry: entry[19:].partition(b"\0")[0] for entry in entries}
        keys = names if order < 2 else {entry: _noise((order, name), 8) for entry, name in names.items()}
        moved = sorted(entries, key=keys.__getitem__, reverse=order == 1)
        return b"".join(new[:8] + old[8:16] + new[16:] for new, old in zip(moved, entries, strict=True))

    def _draw(self, thread: Thread, size: int) -> bytes:
        """Each program has a stream of its own, so that the timing in a pipeline does not matter."""
        with open(f"/proc/{thread.tid}/comm", "rb") as name:
            stream = (name.read(), size)
        self.draws[stream] = self.draws.get(stream, 0) + 1
        return _noise((stream, self.draws[stream]), size)


def _noise(seed: object, size: int) -> bytes:
    from _random import Random

    return Random(int.from_bytes(repr(seed).encode())).getrandbits(8 * size).to_bytes(size)


def _install_filter(numbers: list[int]) -> bool:
    load, equal, give, allow, trace = 0x20, 0x15, 0x06, 0x7FFF0000, 0x7FF00000
    program = [(load, 0, 0, 4), (equal, 0, len(numbers) + 1, _ARCH), (load, 0, 0, 0)]
    program += [(equal, len(numbers) - index, 0, number) for index, number in enumerate(numbers)]
    program += [(give, 0, 0, allow), (give, 0, 0, trace)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
    header = ctypes.create_string_buffer(struct.pack("HP", len(program), _address(code)))
    no_new_privileges, set_seccomp, filter_mode = 38, 22, 2
    failed = _libc.prctl(no_new_privileges, 1, 0, 0, 0) or _libc.prctl(set_seccomp, filter_mode, _address(header), 0, 0)
    return not failed


def _start(argv: list[str], environment: dict[str, str], numbers: list[int]) -> int:
    gate, opener = os.pipe()
    if child := os.fork():
        if not _ARCH or _libc.ptrace(_SEIZE, child, 0, _OPTIONS):
            sys.exit(UNAVAILABLE)
        os.write(opener, b"\n")
        return child
    os.close(opener)
    if not os.read(gate, 1) or not _install_filter(numbers):
        os._exit(UNAVAILABLE)
    for number in (SIGPIPE, SIGXFSZ):
        signal(number, SIG_DFL)
    try:
        os.execvpe(argv[0], argv, environment)
    except OSError as error:
        print(f"{argv[0]}: {error.strerror}", file=sys.stderr, flush=True)
        os._exit(127)


def _serve(thread: Thread, status: int, rewriter: Rewriter) -> None:
    """Deal with one stop, and let the thread go on."""
    request, delivered, event = _CONT, 0, status >> 16
    try:
        if event == _EVENT_SECCOMP:
            _arch, _stack, number, *arguments = thread.state()
            thread.call, thread.arguments = _CALLS[number], tuple(arguments)
            request = _SYSCALL if rewriter.wants(thread) else _CONT
        elif event == _EVENT_EXEC:
            rewriter.started(thread)
        elif os.WSTOPSIG(status) == SIGTRAP | 0x80:
            if (result := thread.state()[2]) >= 0:
                rewriter.returned(thread, result)
        elif not event:
            delivered = os.WSTOPSIG(status)
    except (OSError, LookupError, ValueError, struct.error):
        pass  # the thread was killed meanwhile, or passed a bad descriptor or address
    _libc.ptrace(request, thread.tid, 0, delivered)


def main() -> int:
    with open(int(sys.argv[1]), "rb") as file:
        argv, environment, settings = marshal.load(file)
    numbers = [number for number, name in _CALLS.items() if name != "read" or not settings["random"]]
    child = _start(argv, environment, numbers)
    rewriter = Rewriter(settings)
    threads: dict[int, Thread] = {}
    while True:
        tid, status = os.waitpid(-1, _WAIT_ALL)
        if os.WIFSTOPPED(status):
            _serve(threads.setdefault(tid, Thread(tid)), status, rewriter)
        elif tid == child:
            return os.WEXITSTATUS(status) if os.WIFEXITED(status) else 128 + os.WTERMSIG(status)
        else:
            threads.pop(tid, None)


if __name__ == "__main__":
    sys.exit(main())
