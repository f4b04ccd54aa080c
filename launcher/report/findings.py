"""Prints the result of a check, as text and as JSON."""

import sys
import time
from collections import Counter
from collections.abc import Iterator
from typing import Any

from msgspec.structs import asdict

from launcher.analysis.check import CheckResult
from launcher.analysis.coverage import Coverage
from launcher.analysis.findings import SEVERITIES, Finding, RuleRef
from launcher.analysis.wording import short
from launcher.report.text import counted, printable, styled

_STYLES = {"error": "bold red", "warning": "bold yellow", "note": "bold cyan"}
_NOTES_SHOWN = 10
_SECONDS_BETWEEN_LINES = 5


class ExperimentProgress:
    """Counts the experiments on standard error: in place on a terminal, and elsewhere in a line every few seconds."""

    def __init__(self) -> None:
        self._last: float | None = None

    def __call__(self, done: int, total: int) -> None:
        line, now = f"inkdry: replaying to settle doubts: {done:,} of {counted(total, 'action')}", time.monotonic()
        self._last = self._last or now
        if sys.stderr.isatty():
            print(f"\r{line if done < total else ' ' * len(line)}\r", end="", file=sys.stderr, flush=True)
        elif done < total and now - self._last > _SECONDS_BETWEEN_LINES:
            self._last = now
            print(line, file=sys.stderr, flush=True)


def as_json(result: CheckResult) -> dict[str, Any]:
    return {
        "findings": result.findings,
        "unchecked": result.unchecked,
        **asdict(result.coverage),
        "limits": result.coverage.limits,
        "baselined": len(result.known),
    }


def summary(result: CheckResult) -> str:
    """`1 error, 2 notes`, or `no findings`."""
    counts = Counter(finding.severity for finding in result.findings)
    parts = [counted(counts[severity], severity) for severity in SEVERITIES if counts[severity]]
    return ", ".join(parts) or ("no new findings" if result.known else "no findings")


def _remarks(coverage: Coverage) -> Iterator[str]:
    """Yield the limits of a check that do not make it incomplete."""
    if coverage.planless:
        yield f"no plan orders {counted(coverage.planless, 'action')}: a race shows there only if it really happened"
    if coverage.unrecorded and coverage.actions:
        yield f"no action was logged for {counted(coverage.unrecorded, 'rule')}: up to date, exempt, or never reached"
    if coverage.unrecorded and coverage.failed:
        yield "the build failed: run it with `make -k` or `ninja -k 0`, so that the rules after the failure are checked"


def print_result(result: CheckResult, verbose: bool) -> None:
    """Print the findings and the limits. Unless `verbose`, only the first few notes are shown, in brief."""
    notes = [finding for finding in result.findings if finding.severity == "note"]
    hidden = 0 if verbose else max(0, len(notes) - _NOTES_SHOWN)
    for finding in result.findings[: len(result.findings) - hidden]:
        print(*_lines(finding, brief=finding.severity == "note" and not verbose), "", sep="\n")
    if hidden:
        print(f"{counted(hidden, 'more note')}; --verbose shows them\n")
    for remark in _remarks(result.coverage):
        print(remark)
    for limit in result.coverage.limits:
        print(f"{styled('incomplete:', 'bold yellow')} {printable(limit)}")
    known = f"; {len(result.known):,} in the baseline" if result.known else ""
    print(f"{summary(result)} in {counted(result.coverage.actions, 'action')}{known}")


def _lines(finding: Finding, brief: bool) -> Iterator[str]:
    severity = styled(f"{finding.severity}:", _STYLES[finding.severity])
    yield f"{severity} {'unconfirmed: ' * finding.unconfirmed}{printable(finding.message)} [{finding.kind}]"
    fields = {
        "reader": [_party(finding.reader)] if finding.reader else [],
        "producer": [_party(finding.producer)] if finding.producer else [],
        "evidence": [] if brief else list(finding.evidence),
        "fix": finding.code_lines(),
        "advice": [words] if (words := finding.words()) else [],
        "reproduce": [finding.reproduce] if finding.reproduce and not brief else [],
        "proof": finding.proof_lines(),
    }
    for name, lines in fields.items():
        for number, line in enumerate(lines):
            label = "" if number else f"{name}:"
            yield f"  {label:10} {styled(printable(line), 'green' if name == 'fix' else None)}"


def _party(party: RuleRef) -> str:
    places = [party.location, party.rule_location and f"its command at {party.rule_location}"]
    return f"{party.name} ({short(', '.join(filter(None, places)))})" if any(places) else party.name
