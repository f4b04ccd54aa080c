"""The findings that a project has accepted for now: a text file, with a line for each, that people review and merge."""

import re
from collections.abc import Iterable

from launcher.analysis.findings import Finding
from launcher.errors import UserError

LARGEST = 64 << 20

_HEADING = "# Findings that `inkdry check --baseline` accepts. Delete a line to have that one reported again.\n"
_ENTRY = re.compile(r"[a-z][\w-]*: .+")


def entries(finding: Finding) -> set[str]:
    """In ASCII, so that no editor or locale can change their meaning."""
    return {identity.encode("unicode_escape").decode().strip() for identity in finding.identities}


def format_baseline(findings: Iterable[Finding]) -> str:
    lines = {entry for finding in findings if finding.severity != "note" for entry in entries(finding)}
    return _HEADING + "".join(f"{line}\n" for line in sorted(lines))


def parse_baseline(content: bytes) -> frozenset[str]:
    if len(content) > LARGEST:
        raise UserError(f"larger than {LARGEST >> 20} MB, which no baseline is")
    found = set()
    for number, line in enumerate(map(str.strip, content.decode("utf-8-sig", "replace").splitlines()), 1):
        if _ENTRY.fullmatch(line) and line.isascii() and line.isprintable():
            found.add(line)
        elif line and not line.startswith("#"):
            raise UserError(f"line {number} is not `KIND: NAME` in ASCII; write a baseline with --write-baseline")
    return frozenset(found)
