"""Writes a log: JSON Lines in zstd frames, each of which holds whole records."""

import hashlib
import io
import os
from collections.abc import Iterable
from typing import Any, BinaryIO

import msgspec
import zstandard
from msgspec.structs import replace

from launcher.log.format.encode import Encoder, plain
from launcher.log.format.fields import FORMAT
from launcher.log.format.frames import from_line, to_line
from launcher.log.format.hide_secrets import hide_in_lines, hide_in_texts
from launcher.log.format.limits import MemoryBudget
from launcher.log.records import Action, Header, Log, Plan, PlanUse, Verdict
from launcher.log.secrets import Secrets

_FRAME_BYTES = 1 << 18  # of records; their table entries take about three times as much


class LogWriter:
    """Appends records to a file, which stays the caller's to close.

    The first write that fails raises its OSError. Later records would name table entries that were lost, so they are
    dropped, and the log reads as cut short.
    """

    def __init__(self, file: BinaryIO, header: Header, secrets: Secrets | None = None) -> None:
        self.secrets = secrets or Secrets()
        self._file = file
        self._compressor = _compressor()
        self._encoder = Encoder()
        self._frame = bytearray()
        self._allowance = MemoryBudget()
        self._failed = False
        header = replace(header, build_argv=tuple(map(self.secrets.hide, header.build_argv)))
        self._write(to_line({"format": FORMAT, "inkdry": plain(header)}))

    def action(self, action: Action) -> None:
        self.secrets.keep_file_names(version.path for files in (action.inputs, action.outputs) for version in files)
        record = self._encoder.action(hide_in_texts(action, self.secrets))
        self._add(to_line({"action": record}))

    def plan(self, frame: bytes) -> None:
        """Copy in what `plan_frame` returned. It replaces an earlier plan of the same id."""
        self.flush()
        lines = zstandard.ZstdDecompressor().decompressobj(read_across_frames=True).decompress(frame)
        self.secrets.keep_file_names(map(os.fsdecode, [lines]))
        hidden = hide_in_lines(lines, self.secrets)
        self._write(hidden, frame if hidden is lines else None)

    def excerpt(self, plan: Plan, uses: Iterable[PlanUse]) -> None:
        """One record, so that a reader that does not know it takes none of it for the whole plan."""
        written = plain(replace(plan, rules=())) | {"rules": list(map(plain, plan.rules))}
        line = to_line({"excerpt": {"plan": written, "uses": list(map(plain, uses))}})
        self.secrets.keep_file_names([os.fsdecode(line)])
        self._add(line)

    def use(self, use: PlanUse) -> None:
        """A later use with the same plan and parent adds to the earlier one."""
        self._add(to_line({"use": plain(use)}))

    def fact(self, sha256: str, values: dict[str, Any]) -> None:
        self._add(to_line({"facts": {sha256: msgspec.to_builtins(values)}}))

    def gap(self, text: str) -> None:
        self._add(to_line({"gap": self.secrets.hide(text)}))

    def verdict(self, verdict: Verdict) -> None:
        self._add(_verdict_line(verdict, self.secrets))

    def flush(self) -> None:
        """End the frame, so that its records outlive this process. Rare flushes make a smaller log."""
        if self._frame:
            frame, self._frame = b"".join([*self._encoder.new_entries(), self._frame]), bytearray()
            self._write(hide_in_lines(frame, self.secrets))

    def close(self, truncated: bool = False) -> None:
        self._add(to_line({"end": {"truncated": truncated}}))
        self.flush()

    def _add(self, line: bytes) -> None:
        """The table entries of a whole frame come first in it, since few long lines are quicker to read."""
        self._frame += line
        if len(self._frame) >= _FRAME_BYTES:
            self.flush()

    def _write(self, lines: bytes, frame: bytes | None = None) -> None:
        if not self._failed:
            self._failed = True
            frame = frame or self._compressor.compress(lines)
            self._file.write(self._padding(lines, frame) + frame)
            self._file.flush()
            self._failed = False

    def _padding(self, lines: bytes, frame: bytes) -> bytes:
        """Lines so repetitive that a reader would take them for a bomb are preceded by noise, which readers ignore."""
        allowance = self._allowance
        allowance.count(lines, len(frame))
        if not (shortfall := allowance.shortfall()):
            return b""
        # A reader checks as it goes, so the frame's own bytes may come too late. And noise counts against the limits.
        noise = to_line({"padding": hashlib.shake_128().hexdigest(2 * shortfall + len(frame))})
        padding = self._compressor.compress(noise)
        allowance.count(noise, len(padding))
        return padding


def plan_frame(plan: Plan) -> bytes:
    """A plan with tables of its own, so that the same bytes serve in any log."""
    encoder, records = Encoder(), bytearray()  # in a list, each of orjson's lines would keep 4 kB
    for rule in plan.rules:
        records += to_line({"rule": encoder.record(rule)})
    for target in plan.targets:
        records += to_line({"target": encoder.record(target)})
    outline, body = plain(replace(plan, rules=(), targets=())), b"".join([*encoder.new_entries(), records])
    digest = hashlib.sha256(to_line(outline) + body).hexdigest()
    return _compressor().compress(to_line({"plan": outline | {"lines": body.count(b"\n"), "sha256": digest}}) + body)


def plan_outline(frame: bytes) -> Plan:
    """The plan in what `plan_frame` returned, without its rules and targets."""
    first = io.BufferedReader(zstandard.ZstdDecompressor().stream_reader(frame)).readline()
    return msgspec.convert(from_line(first)["plan"], Plan)


def verdict_frame(verdicts: Iterable[Verdict]) -> bytes:
    """What can be appended to a log that has ended."""
    secrets = Secrets(os.environ)
    return _compressor().compress(b"".join(_verdict_line(verdict, secrets) for verdict in verdicts))


def write_log(log: Log, file: BinaryIO) -> None:
    """A log in format 1 may still hold secrets, so those of the environment are hidden again."""
    writer = LogWriter(file, log.header, Secrets(os.environ))
    for plan in log.plans.values():
        writer.plan(plan_frame(plan))
    for use in log.uses:
        writer.use(use)
    for action in log.actions:
        writer.action(action)
    for sha256, values in log.facts.items():
        writer.fact(sha256, values)
    for text in log.gaps:
        writer.gap(text)
    for verdict in log.verdicts:
        writer.verdict(verdict)
    writer.close(log.truncated)


def _verdict_line(verdict: Verdict, secrets: Secrets) -> bytes:
    return to_line({"verdict": plain(replace(verdict, proof=tuple(map(secrets.hide, verdict.proof))))})


def _compressor() -> zstandard.ZstdCompressor:
    """Short matches in digests are chance, and cost both time and space."""
    parameters = zstandard.ZstdCompressionParameters.from_level(6, min_match=7, write_checksum=True)
    return zstandard.ZstdCompressor(compression_params=parameters)
