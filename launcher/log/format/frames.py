"""Reads the lines of whole zstd frames, within bounded memory, and converts between lines and values.

A line is one JSON value. A byte 0xNN that is not UTF-8 is written `\\udcNN`, as Python keeps it. That is valid JSON,
which jq and Python read, but which orjson refuses both ways.
"""

import json
from collections.abc import Callable, Iterator
from io import BytesIO
from typing import Any, BinaryIO

import orjson
import zstandard

from launcher.errors import UserError
from launcher.log.format.limits import MemoryBudget

MAX_LINE_BYTES = 128 << 20

_MAGIC = zstandard.FRAME_HEADER
_SKIPPABLE = b"\x2a\x4d\x18"  # after a byte from 0x50 to 0x5f
_STEP = 1024  # zstd cannot be told how much to put out, but this much input gives at most 32 MiB


def to_line(value: Any) -> bytes:
    try:
        return orjson.dumps(value, option=orjson.OPT_APPEND_NEWLINE)
    except orjson.JSONEncodeError:
        return json.dumps(value, separators=(",", ":")).encode() + b"\n"


def from_line(line: bytes) -> Any:
    try:
        return orjson.loads(line)
    except orjson.JSONDecodeError:
        if b"\\udc" not in line:
            raise
        return json.loads(line)


def changed_strings(line: bytes, change: Callable[[str], str]) -> bytes:
    """A line with a function applied to each of its strings, but not to the names of its fields."""

    def changed(value: Any) -> Any:
        if isinstance(value, dict):
            return {key if key.isidentifier() else change(key): changed(member) for key, member in value.items()}
        if isinstance(value, list):
            return list(map(changed, value))
        return change(value) if isinstance(value, str) else value

    return to_line(changed(from_line(line)))


class Frames:
    """Iterates over lines. It stops at a frame that is cut, damaged or skippable, and gives none of its lines."""

    def __init__(self, file: BinaryIO) -> None:
        self.damage: str | None = None
        self._file = file
        self._decompressor = zstandard.ZstdDecompressor(max_window_size=1 << 27)
        self._unused = b""
        self.allowance = MemoryBudget()

    def __iter__(self) -> Iterator[bytes]:
        unfinished = bytearray()
        while (content := self._frame()) is not None:
            end = content.rfind(b"\n") + 1
            if end and unfinished:
                content, end = b"".join((unfinished, content)), end + len(unfinished)
                unfinished.clear()
            unfinished += content[end:]
            longest = max(map(len, BytesIO(content))) - len(b"\n") if len(content) > MAX_LINE_BYTES else 0
            if max(longest, len(unfinished)) > MAX_LINE_BYTES:
                raise UserError(f"it has a line of more than {MAX_LINE_BYTES >> 20} MiB")
            yield from BytesIO(content[:end])

    def _frame(self) -> bytes | None:
        offset = self.allowance.size - len(self._unused)
        piece = self._unused if len(self._unused) >= len(_MAGIC) else self._unused + self._read()
        if not piece or piece[1:4] == _SKIPPABLE:
            return None
        if offset == 0 and piece.startswith(b'{"format"'):
            raise UserError("the log is not compressed: compress it again with `zstd`")
        if not _MAGIC.startswith(piece[: len(_MAGIC)]):
            self.damage = f"no zstd frame begins at byte {offset}"
            return None
        try:
            return self._decompress(piece, offset)
        except zstandard.ZstdError:
            self.damage = f"the frame at byte {offset} is damaged"
            return None

    def _decompress(self, piece: bytes, offset: int) -> bytes | None:
        stream, parts, allowance = self._decompressor.decompressobj(), [], self.allowance
        while piece:
            parts.append(stream.decompress(piece))
            allowance.text += len(parts[-1])
            allowance.check()
            if stream.eof:
                self._unused, content = stream.unused_data, b"".join(parts)
                allowance.count_values(content, allowance.size - len(self._unused) - offset)
                allowance.check()
                return content
            piece = self._read()
        return None

    def _read(self) -> bytes:
        piece = self._file.read(_STEP)
        self.allowance.size += len(piece)
        return piece
