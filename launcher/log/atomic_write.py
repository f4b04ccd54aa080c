"""Writes a log or a bundle to a path that the user gave, and keeps the old file if that fails."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from launcher.errors import UserError
from launcher.log.history.log_dir import SUFFIX


def names_a_log(output: str, log: str) -> bool:
    """Whether writing there would lose the log that is being read, or may lose another."""
    return output.endswith(SUFFIX) or (os.path.exists(output) and os.path.exists(log) and os.path.samefile(output, log))


@contextmanager
def replacing(destination: str, noun: str) -> Iterator[BinaryIO]:
    """A new file, which takes the destination's place once it is whole."""
    place = os.path.realpath(destination)
    if os.path.exists(place) and not os.path.isfile(place):
        raise UserError(f"{destination}: not a regular file; give the name of the {noun} to write")
    try:
        with tempfile.TemporaryDirectory(prefix=".inkdry-", dir=os.path.dirname(place)) as directory:
            with open(f"{directory}/{noun}", "w+b") as file:
                yield file
            os.replace(file.name, place)
    except OSError as error:
        raise UserError(f"{destination}: {error.strerror}") from error
