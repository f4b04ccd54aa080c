"""Reads a node's settings, and writes its logs within a size limit."""

import hashlib
import os
import time
from contextlib import suppress
from typing import Annotated, BinaryIO

import msgspec

from launcher.errors import UserError
from launcher.log.history.log_dir import log_paths, new_log
from launcher.log.history.state_location import STATE_NAME
from launcher.log.records import Action, Header
from launcher.log.roots import Roots, is_under_root
from launcher.log.writer import LogWriter

SETTINGS = "node.json"
ASKED_FOR = "INKDRY_COMPILER"  # a wrapper passes on the name by which the client called it
DEFAULT_PORT = 3632
SMALLEST_LIMIT = 64 << 10
_PARTS = 8  # a log is closed once it has this share of the limit


class Settings(msgspec.Struct, frozen=True):
    name: str
    address: str  # HOST:PORT, where the daemon listens
    limit: Annotated[int, msgspec.Meta(ge=SMALLEST_LIMIT)]  # bytes


def read_settings(directory: str) -> Settings:
    path = os.path.join(directory, SETTINGS)
    try:
        with open(path, "rb") as file:
            return msgspec.json.decode(file.read(1 << 16), type=Settings)
    except (OSError, ValueError, msgspec.MsgspecError) as error:
        raise UserError(f"{path} cannot be read; run `inkdry node` again") from error


def node_header(name: str, roots: Roots | None = None) -> Header:
    """Each job has roots of its own, so a log of many has none."""
    return Header(roots=roots.directories if roots else {}, host=name, start=time.time(), role="node")


def compiler_name(action: Action) -> str:
    return action.notes.get("compiler") or os.path.basename("".join(action.command.argv[:1]))


def job_key(action: Action) -> str:
    """What the client sent: the arguments, and the content of the job's own files. Not where the compiler is."""
    arguments = action.command.argv[1:]
    named = {os.path.join(action.command.cwd, word) for word in arguments}
    sent = sorted(
        f"{version.path}={version.sha256 or os.urandom(8).hex()}"
        for version in action.inputs
        if is_under_root(version.path) or version.path in named
    )
    return hashlib.sha256(os.fsencode("\0".join((compiler_name(action), *arguments, *sent)))).hexdigest()


class RotatingLog:
    """Every job is on disk as soon as it is added, so the files can be copied, and the node killed, at any moment."""

    def __init__(self, directory: str) -> None:
        self._state = os.path.join(directory, STATE_NAME)
        self._open: tuple[BinaryIO, LogWriter, Settings] | None = None

    def add(self, action: Action, settings: Settings) -> None:
        if self._open and (self._open[2] != settings or not os.fstat(self._open[0].fileno()).st_nlink):
            self.close()
        try:
            file, writer, _ = self._open = self._open or self._begin(settings)
            writer.action(action)
            writer.flush()
        except OSError:
            self.close()  # the next job tries a new file
            raise
        self._trim(settings.limit, file)
        if file.tell() >= settings.limit // _PARTS:
            self.close()

    def close(self) -> None:
        if self._open:
            (file, writer, _), self._open = self._open, None
            with suppress(OSError), file:
                writer.close()

    def _begin(self, settings: Settings) -> tuple[BinaryIO, LogWriter, Settings]:
        _, file = new_log(self._state)
        return file, LogWriter(file, node_header(settings.name)), settings

    def _trim(self, limit: int, current: BinaryIO) -> None:
        """The open log is kept by its name, since the clock may have been set back."""
        room = limit - current.tell() - 1024  # for its end record
        for path in reversed(log_paths(self._state)):
            if path != current.name:
                with suppress(FileNotFoundError):
                    if (room := room - os.path.getsize(path)) < 0:
                        os.unlink(path)
