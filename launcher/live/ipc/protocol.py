"""The messages between a launcher and the coordinator: a 32-bit size, a 32-bit type, and fields that each end in a NUL.

From a launcher                                  From the coordinator
  S  start: see `Start`; brings the notes          R  run: argv, variables, token, journal, fixed addresses, kind,
  A  ask: number, question, path                      declared outputs, files that it may create; brings the table
  W  withdraw: number                              U  run untouched: argv, variables
  B  blind: why its calls cannot be watched        G  grant: number, or 0 for a command that cannot be watched
  U  the command runs unwatched after all          P  print on stderr: text
  E  end: status, why unchecked, nested jobs       O  print on stdout: the text of an early run
From the runner of an early run                    H  host an early run; brings the runner's socket
  O  output: text                                  X  refuse: text, exit status
  E  end: status                                   D  done: the launcher may exit; with a status if nothing is to run
From a reader of the log                         To a runner
  Y  write what has ended, and hang up             R  run: directory, streams, environment, commands

A list is its length and then its items. A variable is `NAME=VALUE`, or a name alone to remove it.
"""

import functools
import os
import socket
import struct
import sys
from collections.abc import Callable, Iterator, Sequence

from msgspec import Struct

MAX_MESSAGE = 64 << 20  # the kernel allows a command line and its environment far less
_HEAD = struct.Struct("<II")
_DESCRIPTOR = struct.Struct("i")
_ROOM_FOR_DESCRIPTOR = socket.CMSG_LEN(_DESCRIPTOR.size)
_RECEIVING = int(socket.MSG_CMSG_CLOEXEC)
_ENCODING = sys.getfilesystemencoding()


class ProtocolError(Exception):
    """The peer is not a launcher of this version."""


class Start(Struct, frozen=True):
    """A launcher's account of its command."""

    way: str  # how it got in: `plain`, `step` (the step script), `job` (the jobs library) or `wrapper` (`inkdry run`)
    target: str  # make's `$@`, if known
    parent: str  # the token of the action that it runs inside, if any
    cwd: str
    umask: int
    pid: int
    job: int  # the process that the nearest build tool started, or 0
    tool: int  # that tool
    tool_start: int
    argv: tuple[str, ...]
    env: dict[str, str]


def parse_start(fields: Sequence[str]) -> Start:
    try:
        way, target, parent, cwd = fields[:4]
        umask, pid, job, tool, tool_start, count = map(int, fields[4:10])
    except ValueError as error:
        raise ProtocolError from error
    if not 0 < count < len(fields) - 10:
        raise ProtocolError
    env = _environment("\0".join(fields[11 + count :]))
    return Start(way, target, parent, cwd, umask, pid, job, tool, tool_start, tuple(fields[10 : 10 + count]), env)


@functools.lru_cache(maxsize=64)
def _environment(entries: str) -> dict[str, str]:
    """Parses an environment. Nearly all jobs have the same one, and so share the result."""
    return dict(entry.split("=", 1) for entry in entries.split("\0") if "=" in entry)


def counted(items: Sequence[str]) -> tuple[str, ...]:
    return str(len(items)), *items


def encode(kind: str, *fields: str) -> bytes:
    payload = "\0".join((*fields, "")).encode(_ENCODING, "surrogateescape")
    return _HEAD.pack(len(payload), ord(kind)) + payload


def take_messages(buffer: bytearray) -> Iterator[tuple[str, list[str]]]:
    """Removes and decodes each whole message at the front of a buffer."""
    while len(buffer) >= _HEAD.size:
        size, kind = _HEAD.unpack_from(buffer)
        if size > MAX_MESSAGE or kind > ord("Z"):
            raise ProtocolError
        if len(buffer) < _HEAD.size + size:
            return
        text = buffer[_HEAD.size : _HEAD.size + size].decode(_ENCODING, "surrogateescape")
        del buffer[: _HEAD.size + size]
        yield chr(kind), text.split("\0")[:-1]


class Connection:
    """One peer. Sending never blocks, so a stopped launcher delays nobody else."""

    def __init__(self, peer: socket.socket, on_backlog: Callable[["Connection"], None] | None = None) -> None:
        """`on_backlog` is called when some of a message is left for a later `flush`."""
        peer.setblocking(False)
        self.socket, self._on_backlog = peer, on_backlog
        self.descriptors: list[int] = []
        self.incoming = bytearray()
        self.unsent = bytearray()
        self.is_surplus = False  # there are too few descriptors to serve it
        self.is_dismissed = False  # it will say no more

    @property
    def is_closed(self) -> bool:
        return self.socket.fileno() < 0

    def receive(self) -> bool:
        """Reads what has come, and returns whether the peer is still there."""
        try:
            data, rights, _, _ = self.socket.recvmsg(1 << 16, _ROOM_FOR_DESCRIPTOR, _RECEIVING)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        for _, _, numbers in rights:
            self.descriptors += _DESCRIPTOR.unpack_from(numbers)
        self.incoming += data
        return bool(data)

    def send(self, kind: str, *fields: str, descriptor: int | None = None) -> None:
        self.unsent += encode(kind, *fields)
        self.flush(descriptor)

    def dismiss(self) -> None:
        self.is_dismissed = True
        self.send("D")

    def flush(self, descriptor: int | None = None) -> None:
        rights = () if descriptor is None else ((socket.SOL_SOCKET, socket.SCM_RIGHTS, _DESCRIPTOR.pack(descriptor)),)
        try:
            sent = self.socket.sendmsg((self.unsent,), rights)
        except OSError as error:
            sent = 0 if isinstance(error, BlockingIOError) else len(self.unsent)
        del self.unsent[:sent]
        if self.unsent and self._on_backlog:
            self._on_backlog(self)

    def close(self) -> None:
        self.socket.close()
        while self.descriptors:
            os.close(self.descriptors.pop())
