"""Does one piece of work in a forked process. That has the log already, so only the result is sent."""

import multiprocessing
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from typing import TypeVar, cast

Result = TypeVar("Result")


@contextmanager
def in_background(work: Callable[[], Result]) -> Iterator[Callable[[], Result]]:
    """Start the work, and yield a function that waits for its result. If the child fails, the work is redone here."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def serve(connection: Connection) -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        receiver.close()
        with suppress(Exception):
            connection.send(work())

    def result() -> Result:
        with suppress(EOFError, OSError):
            return cast(Result, receiver.recv())
        return work()

    process = context.Process(target=serve, args=(sender,))
    with sender:
        process.start()
    try:
        yield result
    finally:
        process.kill()
        process.join()
        receiver.close()
