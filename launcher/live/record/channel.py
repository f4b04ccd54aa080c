"""Carries Python values between the coordinator and its own child."""

import pickle
import select
import socket
from typing import Any


class Channel:
    """`send` and `receive` block. They raise OSError or EOFError once the other side is gone."""

    def __init__(self, connection: socket.socket) -> None:
        self._socket = connection
        self._incoming = connection.makefile("rb")

    def send(self, value: Any) -> None:
        data = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
        self._socket.sendall(len(data).to_bytes(8))
        self._socket.sendall(data)

    def receive(self) -> Any:
        size = int.from_bytes(self._incoming.read(8))
        if not size or len(data := self._incoming.read(size)) < size:
            raise EOFError
        return pickle.loads(data)

    def has_message(self, timeout: float | None) -> bool:
        """The two sides take turns, so no message waits in this side's buffer."""
        waiting = select.poll()
        waiting.register(self._socket, select.POLLIN)
        return bool(waiting.poll(timeout and timeout * 1000))

    def close(self) -> None:
        self._incoming.close()
        self._socket.close()
