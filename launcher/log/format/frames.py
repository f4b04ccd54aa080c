"""Reads the lines of whole zstd frames, within bounded memory."""

import json
from collections.abc import Iterator
from io import BytesIO
from typing import Any, BinaryIO

import orjson
import zstandard

from launcher.errors import UserError
from launcher.log.format.fields import MAX_EXPANSION

# One JSON value a line, with bytes that are not UTF-8 kept as Python keeps them.
#
# Byte 0xNN is written `\\udcNN`. That is valid JSON, which jq and Python read, but which orjson refuses both ways.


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


MAX_LINE_BYTES = 128 << 20
_FREE_BYTES = 8 << 20  # beyond these, MAX_EXPANSION holds

_MAGIC = zstandard.FRAME_HEADER
_SKIPPABLE = b"\x2a\x4d\x18"  # after a byte from 0x50 to 0x5f
_STEP = 1024  # zstd cannot be told how much to put out, but this much input gives at most 32 MiB


class Frames:
    """Iterates over lines. It stops at a frame that is cut, damaged or skippable, and gives none of its lines."""

    def __init__(self, file: BinaryIO) -> None:
        self.damage: str | None = None
        self._file = file
        self._decompressor = zstandard.ZstdDecompressor(max_window_size=1 << 27)
        self._unused = b""
        self._consumed = 0
        self._produced = 0

    def __iter__(self) -> Iterator[bytes]:
        unfinished = b""
        while (content := self._frame()) is not None:
            content = unfinished + content
            if len(content) > MAX_LINE_BYTES and max(map(len, BytesIO(content))) > MAX_LINE_BYTES + len(b"\n"):
                raise UserError(f"it has a line of more than {MAX_LINE_BYTES >> 20} MiB")
            end = content.rfind(b"\n") + 1
            unfinished = content[end:]
            yield from BytesIO(content[:end])

    def _frame(self) -> bytes | None:
        offset = self._consumed - len(self._unused)
        piece = self._unused if len(self._unused) >= len(_MAGIC) else self._unused + self._read()
        if not piece or piece[1:4] == _SKIPPABLE:
            return None
        if offset == 0 and piece.startswith(b'{"format"'):
            raise UserError("the log is not compressed: compress it again with `zstd`")
        if not _MAGIC.startswith(piece[: len(_MAGIC)]):
            self.damage = f"no zstd frame begins at byte {offset}"
            return None
        try:
            return self._decompress(piece)
        except zstandard.ZstdError:
            self.damage = f"the frame at byte {offset} is damaged"
            return None

    def _decompress(self, piece: bytes) -> bytes | None:
        stream, parts = self._decompressor.decompressobj(), []
        while piece:
            parts.append(stream.decompress(piece))
            self._produced += len(parts[-1])
            if self._produced > _FREE_BYTES + MAX_EXPANSION * self._consumed:
                raise UserError(f"it expands more than {MAX_EXPANSION} times, as no log does")
            if stream.eof:
                self._unused = stream.unused_data
                return b"".join(parts)
            piece = self._read()
        return None

    def _read(self) -> bytes:
        piece = self._file.read(_STEP)
        self._consumed += len(piece)
        return piece
