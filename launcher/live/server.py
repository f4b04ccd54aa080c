"""The coordinator's event loop: accepts launchers, reads their messages, and ends with the build."""

import os
import resource
import select
import socket
import struct
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from launcher.live.actions import procfs
from launcher.live.ipc.protocol import Connection, ProtocolError, take_messages
from launcher.live.wiring import assemble
from launcher.syscalls import pidfd_open

IDLE_SECONDS = 2.0  # with no build tool, the coordinator ends after this long without a command
_POLL_TOP_SECONDS = 0.1  # where there is no pidfd
_SPARE_DESCRIPTORS = 36
_MAX_SURPLUS = 4  # connections past the capacity, which are only there to be turned away
_CREDENTIALS = struct.Struct("3i")


class Server:
    def __init__(self, listener: socket.socket, address: str, directory: str, top: int) -> None:
        self._listener, self._address = listener, address
        self._top = procfs.process(top)
        self._has_tool = top != 0
        self._poll = select.epoll()
        self._connections: dict[int, Connection] = {}
        self._readers: list[Connection] = []  # those waiting for the log to be closed
        self._posted: deque[Callable[[], None]] = deque()
        self._wakeup = os.eventfd(0, os.EFD_NONBLOCK)
        self._top_ended = self._watch_top(top)
        self._coordinator, self._recording = assemble(address, directory, top, self._post, self._connect)
        # Each launcher costs a socket and its notes.
        self._capacity = max((resource.getrlimit(resource.RLIMIT_NOFILE)[0] - _SPARE_DESCRIPTORS) // 2, 1)
        listener.setblocking(False)
        self._poll.register(listener, select.EPOLLIN)
        self._poll.register(self._wakeup, select.EPOLLIN)

    def serve(self) -> None:
        last_event = next_tick = time.monotonic()
        while self._connections or not self._is_over(last_event) or self._stop_listening():
            pause = self._coordinator.pause()
            now = time.monotonic()
            if pause is not None:
                next_tick = min(next_tick, now + pause) if next_tick > now else self._tick(pause)
            if events := self._poll.poll(self._timeout(None if pause is None else next_tick - now)):
                for descriptor, mask in events:
                    self._handle(descriptor, mask)
                last_event = time.monotonic()
        self._shut_down()

    def _tick(self, pause: float) -> float:
        """Runs a tick, and returns when the next is due. Ticks take at most a fifth of the time."""
        began = time.monotonic()
        self._coordinator.tick()
        ended = time.monotonic()
        return ended + max(pause, 4 * (ended - began))

    def _timeout(self, until_tick: float | None) -> float:
        longest = _POLL_TOP_SECONDS if self._top_ended is None else 60
        return longest if until_tick is None else min(max(until_tick, 0), longest)

    def _handle(self, descriptor: int, mask: int) -> None:
        if connection := self._connections.get(descriptor):
            if mask & select.EPOLLOUT:
                self._poll.modify(descriptor, select.EPOLLIN)
                connection.flush()
            if mask & ~select.EPOLLOUT:
                self._read(connection)
        elif descriptor == self._listener.fileno():
            self._accept()
        elif descriptor == self._wakeup:
            os.eventfd_read(descriptor)
            while self._posted:
                self._posted.popleft()()
        elif descriptor == self._top_ended:
            self._poll.unregister(descriptor)
            self._top_ended = None
            self._coordinator.tick()

    def _accept(self) -> bool:
        try:
            peer, _ = self._listener.accept()
        except OSError:
            return False
        _, user, _ = _CREDENTIALS.unpack(peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size))
        if user != os.geteuid():
            peer.close()
            return True
        connection = self._connect(peer)
        is_full = len(self._connections) > self._capacity
        served = sum(not other.is_surplus for other in self._connections.values()) if is_full else 0
        connection.is_surplus = served > self._capacity
        self._read(connection)
        return True

    def _connect(self, peer: socket.socket) -> Connection:
        self._connections[peer.fileno()] = connection = Connection(peer, self._await_room)
        self._poll.register(peer, select.EPOLLIN)
        if len(self._connections) == self._capacity + _MAX_SURPLUS:
            self._poll.modify(self._listener, 0)
        return connection

    def _await_room(self, connection: Connection) -> None:
        self._poll.modify(connection.socket, select.EPOLLIN | select.EPOLLOUT)

    def _read(self, connection: Connection) -> None:
        try:
            still_there = connection.receive()
            for kind, fields in take_messages(connection.incoming):
                if kind == "Y":
                    return self._sync(connection)
                self._coordinator.hear(connection, kind, fields)
        except ProtocolError:
            still_there = False
        if not still_there or (connection.is_dismissed and not connection.unsent):
            self._forget(connection)
            connection.close()
            self._coordinator.lose(connection)
        return None

    def _forget(self, connection: Connection) -> None:
        if len(self._connections) == self._capacity + _MAX_SURPLUS:
            self._poll.modify(self._listener, select.EPOLLIN)
        self._poll.unregister(connection.socket)
        del self._connections[connection.socket.fileno()]

    def _sync(self, reader: Connection) -> None:
        self._forget(reader)
        if self._has_tool and not self._connections and self._is_over(0):
            self._readers.append(reader)
        else:
            self._coordinator.tick()
            self._recording.recorder.flush(reader.close)

    def _post(self, call: Callable[[], None]) -> None:
        self._posted.append(call)
        os.eventfd_write(self._wakeup, 1)

    def _watch_top(self, top: int) -> int | None:
        with suppress(OSError):
            descriptor = pidfd_open(top)
            self._poll.register(descriptor, select.EPOLLIN)
            return descriptor
        return None

    def _is_over(self, last_event: float) -> bool:
        if not self._has_tool:
            return time.monotonic() - last_event > IDLE_SECONDS and not self._recording.recorder.unhashed
        if self._top_ended is not None and last_event:
            return False
        return not self._top or not procfs.is_alive(self._top.pid, self._top.start)

    def _stop_listening(self) -> bool:
        """Gives up the address, and returns whether a launcher connected at the last moment."""
        if self._has_tool:
            return self._accept()
        if self._address:
            self._recording.recorder.flush((flushed := threading.Event()).set)  # later readers cannot ask for that
            flushed.wait()
            with suppress(OSError):
                os.unlink(self._address)
            self._address = ""
        return self._accept()

    def _shut_down(self) -> None:
        self._coordinator.finish()
        self._recording.close()
        for leftover in (self._address, f"{self._address}.warned") if self._address else ():
            with suppress(OSError):
                os.unlink(leftover)
        self._listener.close()
        for reader in self._readers:
            reader.close()
        self._recording.state.prune()
