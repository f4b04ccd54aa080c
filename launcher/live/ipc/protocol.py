"""The messages between a launcher and the coordinator: a 32-bit size, a 32-bit type, and fields that each end in a NUL.

From a launcher                                  From the coordinator
  S  start: see `Start`; brings the notes          R  run: argv, variables, token, journal, fixed addresses; the table
  A  ask: number, question, path                   U  run untouched: argv, variables
  W  withdraw: number                              G  grant: number, or 0 to start a command that cannot be watched
  B  blind: why there is no filter                 P  print: text
  U  the command runs unwatched after all          X  refuse: text, exit status
  E  end: status, why unchecked, nested jobs       D  done: the launcher may exit
From a reader of the log
  Y  write what has ended, and hang up

A list is its length and then its items. A variable is `NAME=VALUE`, or a name alone to remove it.
"""

import functools
import os
import socket
import struct
from collections.abc import Iterator, Sequence

from msgspec import Struct

MAX_MESSAGE = 64 << 20  # the kernel allows a command line and its environment far less
_HEAD = struct.Struct("<II")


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
    """Nearly all jobs have the same one, and so share it."""
    return dict(entry.split("=", 1) for entry in entries.split("\0") if "=" in entry)


def counted(items: Sequence[str]) -> tuple[str, ...]:
    return str(len(items)), *items


def encode(kind: str, *fields: str) -> bytes:
    payload = os.fsencode("\0".join((*fields, "")))
    return _HEAD.pack(len(payload), ord(kind)) + payload


def take_messages(buffer: bytearray) -> Iterator[tuple[str, list[str]]]:
    """Remove and decode each whole message at the front of a buffer."""
    while len(buffer) >= _HEAD.size:
        size, kind = _HEAD.unpack_from(buffer)
        if size > MAX_MESSAGE or kind > ord("Z"):
            raise ProtocolError
        if len(buffer) < _HEAD.size + size:
            return
        payload = bytes(buffer[_HEAD.size : _HEAD.size + size])
        del buffer[: _HEAD.size + size]
        yield chr(kind), os.fsdecode(payload).split("\0")[:-1]


class Connection:
    """One peer. Sending never blocks, so a stopped launcher delays nobody else."""

    def __init__(self, peer: socket.socket) -> None:
        peer.setblocking(False)
        self.socket = peer
        self.descriptors: list[int] = []
        self.incoming = bytearray()
        self.unsent = bytearray()
        self.is_surplus = False  # there are too few descriptors to serve it

    @property
    def is_closed(self) -> bool:
        return self.socket.fileno() < 0

    def receive(self) -> bool:
        """Returns whether the peer is still there."""
        try:
            data, descriptors, _, _ = socket.recv_fds(self.socket, 1 << 16, 1)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        self.descriptors += descriptors
        self.incoming += data
        return bool(data)

    def send(self, kind: str, *fields: str, descriptor: int | None = None) -> None:
        self.unsent += encode(kind, *fields)
        self.flush(descriptor)

    def flush(self, descriptor: int | None = None) -> None:
        try:
            if descriptor is None:
                sent = self.socket.send(self.unsent)
            else:
                sent = socket.send_fds(self.socket, [self.unsent], [descriptor])
        except OSError as error:
            sent = 0 if isinstance(error, BlockingIOError) else len(self.unsent)
        del self.unsent[:sent]

    def close(self) -> None:
        self.socket.close()
        while self.descriptors:
            os.close(self.descriptors.pop())
