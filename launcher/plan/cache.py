"""Packs a graph into a cache file that opens in milliseconds whatever its size.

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
from itertools import chain, starmap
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
from launcher.plan.graph import RuleGraph
from launcher.plan.paths import Paths, Sources, Stamp, have_same_content, optional_content, stamp
from launcher.plan.reachability import Groups, Reachability, group
from launcher.plan.rule import PlanRule

FORMAT = 10  # of the file, and of what the readers put into it
BLOCK = 16

Table = Literal["id", "output", "directory", "name", "command", "makefile", "dyndep"]


class Summary(Struct):
    """The part of a cached plan that is decoded when it is opened."""

    key: str
    stamps: list[Stamp]
    system: System
    size: int
    defaults: list[int]
    validations: list[tuple[int, int]]
    settings: dict[str, str]
    dyndeps: list[str]
    pools: dict[str, int]


class PackedPlan(Struct):
    summary: bytes
    blocks: list[bytes]
    keys: bytes
    values: bytes
    groups: Groups
    above_defaults: bytes  # worked out beforehand, since most builds ask for the defaults and they need every rule
    output_hashes: bytes
    output_directories: bytes
    digests: bytes  # of the files that it was read from
    frame: bytes


class RuleStore:
    def __init__(self, packed: PackedPlan, secrets: dict[str, str] | None = None) -> None:
        self.packed = packed
        self.secrets = secrets or {}
        self.summary = msgspec.convert(_decode(packed.summary), Summary)
        self._keys = memoryview(packed.keys).cast("Q")
        self._values = memoryview(packed.values).cast("I")
        self._decompressor = zstandard.ZstdDecompressor()
        self._block = lru_cache(maxsize=64)(self._decode_block)

    def find(self, table: Table, text: str) -> list[int]:
        key = _hash(table, text)
        start = bisect_left(self._keys, key)
        return self._values[start : bisect_left(self._keys, key + 1, start)].tolist()

    def output_directories(self) -> list[str]:
        return msgspec.convert(_decode(self.packed.output_directories), list[str])

    def rule_at(self, index: int) -> PlanRule:
        line = self._block(index // BLOCK)[index % BLOCK]
        rule = msgspec.convert(from_line(line), PlanRule)
        rule.index = index
        return rule

    def _decode_block(self, number: int) -> list[bytes]:
        return self._decompressor.decompress(self.packed.blocks[number]).split(b"\n")


def open_store(
    plan_id: str,
    paths: Paths,
    cache_directory: str | None,
    env: Mapping[str, str],
    read: Callable[[Sources], RuleGraph],
) -> RuleStore:
    """The cached graph if its files are unchanged, and otherwise the one that `read` gives."""
    key = repr((FORMAT, __version__, plan_id, paths.directory, paths.roots.spellings))
    path = cache_directory and os.path.join(cache_directory, f"{_hash('name', plan_id):016x}.plan")
    if path and (store := _load(path)) and store.summary.key == key and _is_current(store, path):
        return store
    sources = Sources()
    graph = read(sources)
    paths.forget()
    store = pack(plan_id, paths, graph, key, sources)
    if path and not _holds_secrets(graph, {**env, **secrets_of_cmake(paths.directory), **graph.secrets}):
        _save(path, store.packed)
    return store


def _is_current(store: RuleStore, path: str) -> bool:
    """Whether the build files still have the cached content. If only their stamps differ, those are renewed."""
    stamps = [stamp(recorded[0]) for recorded in store.summary.stamps]
    if stamps != store.summary.stamps:
        if not have_same_content(_decode(store.packed.digests)):
            return False
        store.summary.stamps = stamps
        store.packed.summary = zstandard.compress(to_line(msgspec.to_builtins(store.summary)))
        _save(path, store.packed)
    return True


def pack(plan_id: str, paths: Paths, graph: RuleGraph, key: str = "", sources: Sources | None = None) -> RuleStore:
    graph.distinguish_ids()
    frame = plan_frame(graph.plan(plan_id, paths.directory, paths.roots))
    return RuleStore(_pack(graph, key, sources or Sources(), frame), graph.secrets)


def _holds_secrets(graph: RuleGraph, variables: Mapping[str, str]) -> bool:
    texts = (text for rule in graph.rules for text in (rule.id, *(rule.response or ()), *rule.commands, *rule.lines))
    return Secrets(variables).occur_in("\n".join(texts))


def unchanged(stamps: Iterable[Stamp]) -> bool:
    return all(stamp(recorded[0]) == recorded for recorded in stamps)


def _load(path: str) -> RuleStore | None:
    saved = memoryview(optional_content(path))
    if saved[:4] != zlib.crc32(saved[4:]).to_bytes(4):
        return None
    try:
        return RuleStore(msgspec.msgpack.decode(saved[4:], type=PackedPlan))
    except (msgspec.MsgspecError, zstandard.ZstdError, ValueError, TypeError):
        return None


def _save(path: str, packed: PackedPlan) -> None:
    """Writes the cache file. Failure is ignored, since it only costs time."""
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


def _pack(graph: RuleGraph, key: str, sources: Sources, frame: bytes) -> PackedPlan:
    rules = graph.rules
    compressor = zstandard.ZstdCompressor(level=1)

    def encode(*values: object) -> bytes:
        lines = b"".join(to_line(msgspec.to_builtins(value)) for value in values)
        # The compressor's result keeps a buffer as large as its input.
        return bytes(memoryview(compressor.compress(lines)))

    # A pattern rule gives thousands of rules the same lines, and most rules share a directory.
    keys_of_line = lru_cache(maxsize=1024)(lambda line: [_hash("command", it) for it in match_job.keys_of_line(line)])
    hashed = lru_cache(maxsize=1024)(_hash)
    entries = sorted(
        {
            key << 32 | index
            for index, rule in enumerate(rules)
            for key in chain(starmap(hashed, _entries(rule)), *map(keys_of_line, rule.commands + rule.lines))
        }
    )
    outputs = {path for rule in rules for path in rule.outputs}
    dyndeps = sorted({rule.dyndep for rule in rules if rule.dyndep})
    summary = Summary(
        key,
        sources.stamps,
        graph.system,
        len(rules),
        graph.defaults,
        graph.validations,
        graph.settings,
        dyndeps,
        graph.pools,
    )
    groups = group([rule.after for rule in rules])
    return PackedPlan(
        summary=encode(summary),
        blocks=[encode(*rules[start : start + BLOCK]) for start in range(0, len(rules), BLOCK)],
        keys=array("Q", [entry >> 32 for entry in entries]).tobytes(),
        values=array("I", [entry & 0xFFFFFFFF for entry in entries]).tobytes(),
        groups=groups,
        above_defaults=Reachability(groups).above(graph.defaults).to_bytes(len(groups.awaited) // 8 + 1),
        output_hashes=array("I", [zlib.crc32(os.fsencode(path)) for path in outputs]).tobytes(),
        output_directories=encode(sorted({os.path.dirname(path) for path in outputs})),
        digests=encode(sources.digests),
        frame=frame,
    )


def _entries(rule: PlanRule) -> Iterator[tuple[Table, str]]:
    yield "id", rule.id
    for path in rule.outputs:
        yield "output", path
        yield "directory", path.rpartition("/")[0] or "/"
    for name in rule.names:
        yield "name", name
    if rule.makefile:
        yield "makefile", rule.makefile
    if rule.dyndep:
        yield "dyndep", rule.dyndep


def _hash(table: Table, text: str) -> int:
    return int.from_bytes(hashlib.blake2b(os.fsencode(f"{table} {text}"), digest_size=8).digest())


def _decode(compressed: bytes) -> Any:
    return from_line(zstandard.decompress(compressed))
