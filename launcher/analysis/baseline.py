"""Reads and writes baselines: the findings that a project has accepted for now, as a text file to review and merge.

A line names a reader with the file or the edge that it lacks, so a reader that comes later is a new fault. A line with
no reader, as the first release wrote them, accepts every reader of its file or edge.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

from launcher.analysis.findings import Finding
from launcher.errors import UserError

LARGEST = 64 << 20

_HEADING = "# `inkdry check --baseline` accepts these findings, for these readers only. Delete a line to see it again."
_ENTRY = re.compile(r"[a-z][\w-]*: .+")


class Baseline(NamedTuple):
    lines: frozenset[str] = frozenset()
    lists_readers: bool = True  # so the line of an edge accepts only that edge's own target

    def accepts(self, finding: Finding) -> bool:
        if not self.lines:
            return False
        return all(
            own in self.lines or (general in self.lines and not (self.lists_readers and finding.edges))
            for own, general in _entries(finding)
        )


def format_baseline(findings: Iterable[Finding]) -> str:
    lines = {own for finding in findings if finding.severity != "note" for own, _ in _entries(finding)}
    return "".join(f"{line}\n" for line in (_HEADING, *sorted(lines)))


def parse_baseline(content: bytes) -> Baseline:
    if len(content) > LARGEST:
        raise UserError(f"larger than {LARGEST >> 20} MB, which no baseline is")
    lines = [line.strip() for line in content.decode("utf-8-sig", "replace").splitlines()]
    found = set()
    for number, line in enumerate(lines, 1):
        if _ENTRY.fullmatch(line) and line.isascii() and line.isprintable():
            found.add(line)
        elif line and not line.startswith("#"):
            raise UserError(f"line {number} is not `KIND: NAME` in ASCII; write a baseline with --write-baseline")
    return Baseline(frozenset(found), _HEADING in lines)


def _entries(finding: Finding) -> set[tuple[str, str]]:
    """Each line that a finding needs, with the line that has no reader. In ASCII, so that no editor can change them."""
    found = {(identity, identity) for identity in finding.identities}
    if finding.edges:
        # One reader's edge may order others too. Each has a line, since the edge moves when that reader is mended.
        others = {reader for reader, _ in finding.needs} - {edge.target for edge in finding.edges}
        for edge, identity in zip(finding.edges, finding.identities, strict=True):
            found |= {(f"edge: {reader} -> {edge.dependency}", identity) for reader in others}
    elif finding.needs:
        found = {(f"{finding.kind}: {reader}: {path}", f"{finding.kind}: {path}") for reader, path in finding.needs}
    return {(_ascii(own), _ascii(general)) for own, general in found}


def _ascii(line: str) -> str:
    return line.encode("unicode_escape").decode().strip()
