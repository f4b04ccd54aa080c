"""`inkdry check` as a function of the log: every analysis, and what none of them could see."""

from collections import Counter
from collections.abc import Callable, Container, Iterable

from msgspec import Struct
from msgspec.structs import replace

from launcher.analysis.findings import SEVERITIES, Finding
from launcher.log.records import Log

Analysis = Callable[[Log], Iterable[Finding]]

ANALYSES: list[Analysis] = [
    # One line for each.
]


class CheckResult(Struct, frozen=True, kw_only=True):
    """The findings, the gravest first, and the limits of what was checked."""

    findings: tuple[Finding, ...]
    actions: int
    unchecked: int = 0  # actions that were not watched in full, and rules that ran with no action
    reasons: dict[str, int] = {}  # why, and for how many
    gaps: tuple[str, ...] = ()
    truncated: bool = False
    known: tuple[Finding, ...] = ()  # left out of `findings`, because the baseline has them

    @property
    def failed(self) -> bool:
        return any(finding.severity != "note" for finding in self.findings)


def check(log: Log, *, raised: Container[str] = (), baseline: Container[str] = ()) -> CheckResult:
    """Notes of the `raised` kinds become warnings. Findings whose identity is in the `baseline` are set aside."""
    found = [finding for analysis in ANALYSES for finding in analysis(log)]
    found = [
        replace(one, severity="warning") if one.severity == "note" and one.kind in raised else one for one in found
    ]
    found.sort(key=lambda finding: (SEVERITIES.index(finding.severity), finding.identity))
    reasons = Counter(action.unchecked for action in log.actions if action.unchecked)
    return CheckResult(
        findings=tuple(finding for finding in found if finding.identity not in baseline),
        known=tuple(finding for finding in found if finding.identity in baseline),
        actions=len(log.actions),
        unchecked=reasons.total(),
        reasons=dict(reasons),
        gaps=tuple(log.gaps),
        truncated=log.truncated,
    )
