"""Reads and writes bundles: a log, and the contents that replaying it needs, in one file.

    log | content ... | index | trailer

All that follows the log is in zstd skippable frames, so the reader and `zstd -dc` see an ordinary log. Each content,
and the index, is a run of such frames that each wrap one zstd frame of at most `CHUNK_BYTES`; so nothing is ever held
whole in memory. Contents are named by digest and never by path. The trailer has a fixed size. It says where the index
is, and ends with the SHA-256 of every byte before that digest, so that damage to the log is noticed too.
"""

import hashlib
import io
import os
import struct
import weakref
from collections.abc import Iterable, Iterator
from typing import BinaryIO

import msgspec
import zstandard
from msgspec import Struct
from msgspec.structs import replace

from launcher.errors import UserError
from launcher.log.format.frames import from_line, to_line
from launcher.log.format.limits import MemoryBudget
from launcher.log.records import Log, Version
from launcher.log.writer import write_log

FORMAT = 1
CHUNK_BYTES = 4 << 20
MAX_INDEX_BYTES = 256 << 20
FREE_BYTES = 1 << 30  # beyond these, the contents may be only so many times the bundle's size
MAX_EXPANSION = 200

_FRAME = struct.Struct("<II")  # a skippable frame's magic number, and its length
_CHUNK_MAGIC, _TRAILER_MAGIC = 0x184D2A5C, 0x184D2A5D
_SIGNATURE = b"inkdry bundle"
_TRAILER = struct.Struct(f"<II{len(_SIGNATURE)}sIQQ")  # then the signature, format, and the index's offset and size
_DIGEST_BYTES = 32
_TRAILER_BYTES = _TRAILER.size + _DIGEST_BYTES


class Listing(Struct, frozen=True):
    """A directory that an action listed. Its entries have whole paths, and no digests."""

    mode: int
    mtime_ns: int
    files: tuple[Version, ...] = ()
    directories: tuple[str, ...] = ()
    links: dict[str, str] = {}


class DiskFacts(Struct):
    """What actions depend on and the log does not describe, as it was found when the bundle was packed."""

    files: dict[str, Version] = {}  # those that were only probed, or that have no digest in the log
    listings: dict[str, Listing] = {}
    loaders: dict[str, tuple[Version, ...]] = {}  # for each packed tool, the interpreters that the kernel opens itself
    links: dict[str, str] = {}  # the symlinks on the way to those


class _Index(Struct):
    contents: dict[str, tuple[int, int]]  # digest: offset and size
    facts: DiskFacts = msgspec.field(name="survey")


class BundleWriter:
    """Writes to a file that can also be read and truncated."""

    def __init__(self, file: BinaryIO, log: Log) -> None:
        self.contents: dict[str, tuple[int, int]] = {}
        self._file = file
        self._compressor = zstandard.ZstdCompressor(level=6)
        write_log(replace(log, header=replace(log.header, packed=True)), file)

    def add(self, sha256: str, pieces: Iterable[bytes]) -> bool:
        """Store a content unless it is there already. False, and nothing stored, if it does not have that digest."""
        if sha256 not in self.contents:
            offset = self._file.tell()
            digest, size = self._write(pieces)
            if digest == sha256:
                self.contents[sha256] = offset, size
            else:
                self._file.truncate(self._file.seek(offset))
        return sha256 in self.contents

    def finish(self, facts: DiskFacts) -> None:
        offset = self._file.tell()
        _, size = self._write(pieces_of(io.BytesIO(to_line(msgspec.to_builtins(_Index(self.contents, facts))))))
        self._file.write(_TRAILER.pack(_TRAILER_MAGIC, _TRAILER_BYTES - _FRAME.size, _SIGNATURE, FORMAT, offset, size))
        self._file.write(_digest(self._file, self._file.tell()))

    def _write(self, pieces: Iterable[bytes]) -> tuple[str, int]:
        digest, size = hashlib.sha256(), 0
        for piece in pieces:
            digest.update(piece)
            size += len(piece)
            packed = self._compressor.compress(piece)
            self._file.write(_FRAME.pack(_CHUNK_MAGIC, len(packed)) + packed)
        return digest.hexdigest(), size


class Bundle:
    """A bundle whose every byte has been checked. Several threads may read from it."""

    def __init__(self, file: BinaryIO) -> None:
        self._descriptor = os.dup(file.fileno())
        weakref.finalize(self, os.close, self._descriptor)
        self._length = file.seek(0, os.SEEK_END)
        index = self._read_index(file)
        self.facts, self.contents = index.facts, index.contents
        if sum(abs(size) for _, size in self.contents.values()) > FREE_BYTES + MAX_EXPANSION * self._length:
            raise UserError(f"the bundle expands more than {MAX_EXPANSION} times, as no build's files do")
        for sha256 in self.contents:
            digest = hashlib.sha256()
            for piece in self.pieces(sha256):
                digest.update(piece)
            if digest.hexdigest() != sha256:
                raise _damaged(f"a content does not match its digest {sha256[:64]}")

    def pieces(self, sha256: str) -> Iterator[bytes]:
        return self._read(*self.contents[sha256])

    def _read_index(self, file: BinaryIO) -> _Index:
        if not has_trailer(file):
            raise _damaged("its end is missing")
        trailer = self._bytes(self._length - _TRAILER_BYTES, _TRAILER_BYTES)
        *_, version, offset, size = _TRAILER.unpack_from(trailer)
        if trailer[_TRAILER.size :] != _digest(file, self._length - _DIGEST_BYTES):
            raise _damaged("it does not match its checksum")
        if version > FORMAT:
            raise UserError(f"the bundle has format {version}, newer than this inkdry's {FORMAT}: upgrade inkdry")
        if size > MAX_INDEX_BYTES:
            raise UserError(f"the bundle's index has more than {MAX_INDEX_BYTES >> 20} MiB")
        allowance = MemoryBudget()
        allowance.size, allowance.text = self._length, size
        allowance.check()
        index = b"".join(self._read(offset, size))
        allowance.count_values(index, self._length)
        allowance.check()
        try:
            return msgspec.convert(from_line(index), _Index)
        except (ValueError, RecursionError, msgspec.MsgspecError) as error:
            raise _damaged("its index is malformed") from error

    def _read(self, offset: int, size: int) -> Iterator[bytes]:
        decompressor = zstandard.ZstdDecompressor()
        while size > 0:
            magic, length = _FRAME.unpack(self._bytes(offset, _FRAME.size))
            if magic != _CHUNK_MAGIC or length > 2 * CHUNK_BYTES:
                raise _damaged(f"no content begins at byte {offset}")
            packed, expected = self._bytes(offset + _FRAME.size, length), min(size, CHUNK_BYTES)
            try:
                if zstandard.frame_content_size(packed) != expected:
                    raise _damaged(f"the content at byte {offset} has the wrong size")
                yield decompressor.decompress(packed)
            except zstandard.ZstdError as error:
                raise _damaged(f"the content at byte {offset} is unreadable") from error
            offset, size = offset + _FRAME.size + length, size - expected

    def _bytes(self, offset: int, size: int) -> bytes:
        if not 0 <= offset <= self._length - size:
            raise _damaged("its index points outside the file")
        return os.pread(self._descriptor, size, offset)


def has_trailer(file: BinaryIO) -> bool:
    length = file.seek(0, os.SEEK_END)
    file.seek(max(0, length - _TRAILER_BYTES))
    return length > _TRAILER_BYTES and _TRAILER.unpack(file.read(_TRAILER.size))[2] == _SIGNATURE


def pieces_of(file: BinaryIO) -> Iterator[bytes]:
    return iter(lambda: file.read(CHUNK_BYTES), b"")


def _digest(file: BinaryIO, length: int) -> bytes:
    digest = hashlib.sha256()
    file.seek(0)
    for offset in range(0, length, CHUNK_BYTES):
        digest.update(file.read(min(CHUNK_BYTES, length - offset)))
    return digest.digest()


def _damaged(reason: str) -> UserError:
    return UserError(f"the bundle is damaged: {reason}; copy it again, or pack a new one")
