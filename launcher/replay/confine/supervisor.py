"""Answers the calls that the seccomp filter cannot decide alone, since they depend on a path, and notes refusals."""

import ctypes
import errno
import fcntl
import os
import re
import select
import socket
import stat
import struct
import threading
from contextlib import suppress

from launcher.replay.confine.seccomp import NUMBERS, syscall

# The calls that change a file without opening it for writing, with the positions of their descriptor, path and flags.
FILE_CHANGES: dict[str, tuple[int | None, int | None, int | None]] = {
    **dict.fromkeys(("chmod", "chown", "utime", "utimes", "truncate", "setxattr", "removexattr"), (None, 0, None)),
    **dict.fromkeys(("lchown", "lsetxattr", "lremovexattr"), (None, 0, None)),
    **dict.fromkeys(("fchmod", "fchown", "fsetxattr", "fremovexattr"), (0, None, None)),
    **dict.fromkeys(("fchmodat", "futimesat"), (0, 1, None)),
    **dict.fromkeys(("fchmodat2", "utimensat"), (0, 1, 3)),
    "fchownat": (0, 1, 4),
}
_OPENS = ("creat", "open", "openat", "openat2")
_OPEN_IN_ROOT = struct.pack("QQQ", os.O_PATH | os.O_CLOEXEC, 0, 0x10)  # an open_how with RESOLVE_IN_ROOT
_NAMES = {number: name for name, number in NUMBERS.items()}
_RECEIVE, _SEND, _CONTINUE = 0xC0502100, 0xC0182101, 1
_CALL, _ANSWER = struct.Struct("QI4xi12x6Q"), struct.Struct("QqiI")
_AT_FDCWD, _AT_SYMLINK_NOFOLLOW = -100, 0x100
_OWN_PROCESS = re.compile(r"^/proc/(?:thread-)?self(?=/)|^/dev(?=/fd/)")
# The C library asks these about users and hosts, and reads /etc if they do not answer.
_NAME_SERVICES = re.compile(r"/(?:nscd|userdb|sss|nslcd|winbindd)/")
_NETWORK = "use the network"


class Supervisor:
    """Serves one listener in a thread of its own."""

    def __init__(self, listener: int, scratch: str, sandboxed: bool) -> None:
        self.tree = scratch  # under bubblewrap, what the present command sees as `/`
        self.blocked: list[str] = []  # each ends the sentence "it tried to ..."
        self._listener, self._scratch, self._sandboxed = listener, scratch, sandboxed
        self._stopped, self._stop = os.pipe()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Stop serving. From now on the supervised calls fail."""
        os.write(self._stop, b"\n")
        self._thread.join()
        for descriptor in (self._listener, self._stopped, self._stop):
            os.close(descriptor)

    def _serve(self) -> None:
        events = select.poll()
        for descriptor in (self._listener, self._stopped):
            events.register(descriptor, select.POLLIN)
        while events.poll() == [(self._listener, select.POLLIN)]:
            with suppress(OSError):  # the caller was killed meanwhile
                cookie, thread, number, *arguments = _CALL.unpack(fcntl.ioctl(self._listener, _RECEIVE, bytes(80)))
                try:
                    error = self._decide(thread, _NAMES[number], arguments)
                except (OSError, ValueError, OverflowError):  # a bad descriptor or address
                    error = errno.EACCES
                fcntl.ioctl(self._listener, _SEND, _ANSWER.pack(cookie, 0, -error, 0 if error else _CONTINUE))

    def _decide(self, thread: int, call: str, arguments: list[int]) -> int:
        """The error to give, or 0 to let the call run."""
        if call in _OPENS:
            pipe = _outside_pipe(thread, call, arguments)
            return self._block(f"write to the named pipe {pipe}") if pipe else 0
        if call in FILE_CHANGES:
            file = _changed_file(thread, call, arguments)
            return 0 if self._in_scratch(file) else self._block(f"change {file}")
        if call == "connect":
            return self._connect(thread, _read(thread, arguments[1], min(arguments[2] & 0xFFFFFFFF, 128)))
        if call == "kill":
            target = _signed(arguments[0])
            own = not (target and arguments[1]) or (target != -1 and _same_session(thread, abs(target)))
            return 0 if own else self._block("signal another process")
        if arguments[0] == socket.AF_NETLINK:  # the C library asks for the machine's addresses, and does without
            return errno.EACCES
        if os.readlink(f"/proc/{thread}/exe").endswith("/bwrap"):  # it looks up `lo`, and then uses another family
            return errno.EACCES
        return self._block("open a datagram socket" if arguments[0] == socket.AF_UNIX else _NETWORK)

    def _connect(self, thread: int, address: bytes) -> int:
        if int.from_bytes(address[:2], "little") != socket.AF_UNIX:
            self._block(_NETWORK)
            return 0  # only a sandbox has such a socket, and its network leads nowhere
        if not (name := os.fsdecode(address[2:].partition(b"\0")[0])):
            self._block("connect to an abstract socket")
            return 0 if self._sandboxed else errno.EACCES
        path = os.path.join(os.readlink(f"/proc/{thread}/cwd"), name)
        # Seen from here, the tree has none of the machine's directories that are mounted in it.
        own = os.path.realpath(self.tree + path if self._sandboxed else path)
        if self._in_scratch(own) and os.path.exists(own):
            return 0
        if _NAME_SERVICES.search(path):
            return errno.ENOENT
        return self._block(f"connect to {path}")

    def _in_scratch(self, path: str) -> bool:
        return path.startswith(f"{self._scratch}/")

    def _block(self, attempt: str) -> int:
        if not self.blocked:
            self.blocked.append(attempt)
        return errno.EACCES


def _changed_file(thread: int, call: str, arguments: list[int]) -> str:
    """The real path of the file that a call would change."""
    descriptor, address, flags = (None if place is None else arguments[place] for place in FILE_CHANGES[call])
    name = _read_path(thread, address) if address else ""
    path = os.path.join(_start_directory(thread, descriptor), _OWN_PROCESS.sub(f"/proc/{thread}", name))
    directory, last = os.path.split(path)
    if last not in ("", ".", "..") and (call.startswith("l") or (flags or 0) & _AT_SYMLINK_NOFOLLOW):
        return os.path.join(os.path.realpath(directory), last)
    return os.path.realpath(path)


def _outside_pipe(thread: int, call: str, arguments: list[int]) -> str | None:
    """The path that a call in a sandbox would open for writing, if that is a named pipe on a read-only mount."""
    descriptor, address = arguments[:2] if call.startswith("openat") else (None, arguments[0])
    with suppress(OSError, ValueError, OverflowError):  # usually a new file; any real error is the kernel's to give
        if call == "openat2" and not _read(thread, arguments[2], 1)[0] & os.O_ACCMODE:
            return None
        if not (path := _read_path(thread, address)).startswith("/"):
            path = os.path.join(os.readlink(_start_directory(thread, descriptor)), path)
        file = _open_in_root(thread, path)
        try:
            return path if stat.S_ISFIFO(os.fstat(file).st_mode) and os.fstatvfs(file).f_flag & os.ST_RDONLY else None
        finally:
            os.close(file)
    return None


def _open_in_root(thread: int, path: str) -> int:
    """An O_PATH descriptor for an absolute path, with its symlinks resolved as that thread would see them."""
    root = os.open(f"/proc/{thread}/root", os.O_PATH)
    try:
        while True:
            with suppress(BlockingIOError):  # a rename or a mount, anywhere, came in between
                return syscall(NUMBERS["openat2"], root, os.fsencode(path), _OPEN_IN_ROOT, len(_OPEN_IN_ROOT))
    finally:
        os.close(root)


def _start_directory(thread: int, descriptor: int | None) -> str:
    """The link in /proc to where a call's relative path begins."""
    number = _AT_FDCWD if descriptor is None else _signed(descriptor)
    return f"/proc/{thread}/cwd" if number == _AT_FDCWD else f"/proc/{thread}/fd/{number}"


def _same_session(one: int, other: int) -> bool:
    """Whether two processes belong to one replayed command, each of which leads a session."""
    try:
        return os.getsid(one) == os.getsid(other)
    except ProcessLookupError:
        return False


def _read(thread: int, address: int, size: int) -> bytes:
    with open(f"/proc/{thread}/mem", "rb", buffering=0) as memory:
        return os.pread(memory.fileno(), size, address)


def _read_path(thread: int, address: int) -> str:
    return os.fsdecode(_read(thread, address, 4096).partition(b"\0")[0])


def _signed(argument: int) -> int:
    return ctypes.c_int(argument).value
