"""The cached form of a graph, which opens in milliseconds whatever its size.

The file is a checksum and one MessagePack record of flat arrays. Rules lie in small compressed blocks that are decoded
on demand, and are found through one sorted table of 64-bit hashes. Compressed, a plan of 50,000 rules is a few
megabytes, so all of it is checked at once and damage can never show in mid-build. Text goes through the log's JSON
lines, which unlike MessagePack keep surrogate escapes.
"""

import contextlib
import hashlib
import os
import threading
import zlib
from array import array
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any, Literal

import msgspec
import zstandard
from msgspec import Struct

from launcher import __version__
from launcher.log.format.frames import from_line, to_line
from launcher.log.history.state_location import private
from launcher.log.records import System
from launcher.log.secrets import Secrets, secrets_of_cmake
from launcher.log.writer import plan_frame
from launcher.plan import match_job
from launcher.plan.graph import Graph, Node
from launcher.plan.paths import Paths, Sources, Stamp, optional_content, stamp
from launcher.plan.reachability import Groups, Order, group

FORMAT = 8  # of the file, and of what the readers put into it
BLOCK = 16

Table = Literal["id", "output", "directory", "name", "command", "makefile", "dyndep"]


class Summary(Struct):
    """What is small enough to decode at once."""

    key: str
    stamps: list[Stamp]
    system: System
    size: int
    defaults: list[int]
    validations: list[tuple[int, int]]
    settings: dict[str, str]
    dyndeps: list[str]
    pools: dict[str, int]


class Packed(Struct):
    summary: bytes
    blocks: list[bytes]
    keys: bytes
    values: bytes
    groups: Groups
    above_defaults: bytes  # worked out beforehand, since most builds ask for the defaults and they need every rule
    output_hashes: bytes
    output_directories: bytes
    frame: bytes


class Store:
    def __init__(self, packed: Packed, secrets: dict[str, str] | None = None) -> None:
        self.packed = packed
        self.secrets = secrets or {}
        self.summary = msgspec.convert(_decode(packed.summary), Summary)
        self._keys = memoryview(packed.keys).cast("Q")
        self._values = memoryview(packed.values).cast("I")
        self._decompressor = zstandard.ZstdDecompressor()
        self._block = lru_cache(maxsize=64)(self._decode_block)
        self.node = lru_cache(maxsize=16_384)(self._decode_node)

    def find(self, table: Table, text: str) -> list[int]:
        key = _hash(table, text)
        start = bisect_left(self._keys, key)
        return self._values[start : bisect_left(self._keys, key + 1, start)].tolist()

    def output_directories(self) -> list[str]:
        return msgspec.convert(_decode(self.packed.output_directories), list[str])

    def _decode_node(self, index: int) -> Node:
        line = self._block(index // BLOCK)[index % BLOCK]
        return msgspec.convert(from_line(line), Node)

    def _decode_block(self, number: int) -> list[bytes]:
        return self._decompressor.decompress(self.packed.blocks[number]).split(b"\n")


def open_store(
    plan_id: str, paths: Paths, cache_directory: str | None, env: Mapping[str, str], read: Callable[[Sources], Graph]
) -> Store:
    """The cached graph if its files are unchanged, and otherwise the one that `read` gives."""
    key = repr((FORMAT, __version__, plan_id, paths.directory, paths.roots.spellings))
    path = cache_directory and os.path.join(cache_directory, f"{_hash('name', plan_id):016x}.plan")
    if path and (store := _load(path)) and store.summary.key == key and unchanged(store.summary.stamps):
        return store
    sources = Sources()
    graph = read(sources)
    store = pack(plan_id, paths, graph, key, sources.stamps)
    if path and not _holds_secrets(graph, {**env, **secrets_of_cmake(paths.directory), **graph.secrets}):
        _save(path, store.packed)
    return store


def pack(plan_id: str, paths: Paths, graph: Graph, key: str = "", stamps: Iterable[Stamp] = ()) -> Store:
    graph.distinguish_ids()
    frame = plan_frame(graph.plan(plan_id, paths.directory, paths.roots))
    return Store(_pack(graph, key, list(stamps), frame), graph.secrets)


def _holds_secrets(graph: Graph, variables: Mapping[str, str]) -> bool:
    texts = (text for node in graph.nodes for text in (node.id, node.response, *node.commands, *node.lines))
    return Secrets(variables).occur_in("\n".join(texts))


def unchanged(stamps: Iterable[Stamp]) -> bool:
    return all(stamp(recorded[0]) == recorded for recorded in stamps)


def _load(path: str) -> Store | None:
    saved = memoryview(optional_content(path))
    if saved[:4] != zlib.crc32(saved[4:]).to_bytes(4):
        return None
    try:
        return Store(msgspec.msgpack.decode(saved[4:], type=Packed))
    except (msgspec.MsgspecError, zstandard.ZstdError, ValueError, TypeError):
        return None


def _save(path: str, packed: Packed) -> None:
    """A cache that cannot be written only costs time."""
    body = msgspec.msgpack.encode(packed)
    temporary = f"{path}.{threading.get_native_id()}"
    try:
        os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
        with open(temporary, "xb", opener=private) as file:
            file.writelines((zlib.crc32(body).to_bytes(4), body))
        os.replace(temporary, path)
    except OSError:
        with contextlib.suppress(OSError):
            os.unlink(temporary)


def _pack(graph: Graph, key: str, stamps: list[Stamp], frame: bytes) -> Packed:
    nodes = graph.nodes
    compressor = zstandard.ZstdCompressor(level=1)

    def encode(*values: object) -> bytes:
        lines = b"".join(to_line(msgspec.to_builtins(value)) for value in values)
        # The compressor's result keeps a buffer as large as its input.
        return bytes(memoryview(compressor.compress(lines)))

    entries = sorted(
        {_hash(table, text) << 32 | index for index, node in enumerate(nodes) for table, text in _entries(node)}
    )
    outputs = {path for node in nodes for path in node.outputs}
    dyndeps = sorted({node.dyndep for node in nodes if node.dyndep})
    summary = Summary(
        key, stamps, graph.system, len(nodes), graph.defaults, graph.validations, graph.settings, dyndeps, graph.pools
    )
    groups = group([node.after for node in nodes])
    return Packed(
        summary=encode(summary),
        blocks=[encode(*nodes[start : start + BLOCK]) for start in range(0, len(nodes), BLOCK)],
        keys=array("Q", [entry >> 32 for entry in entries]).tobytes(),
        values=array("I", [entry & 0xFFFFFFFF for entry in entries]).tobytes(),
        groups=groups,
        above_defaults=Order(groups).above(graph.defaults).to_bytes(len(groups.awaited) // 8 + 1),
        output_hashes=array("I", [zlib.crc32(os.fsencode(path)) for path in outputs]).tobytes(),
        output_directories=encode(sorted({os.path.dirname(path) for path in outputs})),
        frame=frame,
    )


def _entries(node: Node) -> Iterator[tuple[Table, str]]:
    yield "id", node.id
    for path in node.outputs:
        yield "output", path
        yield "directory", path.rpartition("/")[0] or "/"
    for name in node.names:
        yield "name", name
    for line in node.commands + node.lines:
        for key in match_job.keys_of_line(line):
            yield "command", key
    if node.makefile:
        yield "makefile", node.makefile
    if node.dyndep:
        yield "dyndep", node.dyndep


def _hash(table: Table, text: str) -> int:
    return int.from_bytes(hashlib.blake2b(os.fsencode(f"{table} {text}"), digest_size=8).digest())


def _decode(compressed: bytes) -> Any:
    return from_line(zstandard.decompress(compressed))
