"""`inkdry check` as a function of the log: every analysis, and what none of them could see."""

from collections.abc import Callable, Container, Iterable, Set

from msgspec import Struct
from msgspec.structs import replace

from launcher.analysis.baseline import entries
from launcher.analysis.coverage import Coverage, coverage
from launcher.analysis.distributed.node_mismatches import disagreeing_nodes
from launcher.analysis.embedded_paths import embedded_roots
from launcher.analysis.findings import SEVERITIES, Finding
from launcher.analysis.races.order import Order
from launcher.analysis.races.search import races
from launcher.analysis.toolchains.search import toolchains
from launcher.log.records import Log

Analysis = Callable[[Log], Iterable[Finding]]

# Those that need no order. Each kind of finding also has a line in report/sarif.py.
ANALYSES: list[Analysis] = [
    embedded_roots,
    toolchains,
    disagreeing_nodes,
]


class CheckResult(Struct, frozen=True):
    """The findings, the gravest first, and the limits of what was checked."""

    findings: tuple[Finding, ...]
    known: tuple[Finding, ...]  # left out of `findings`, because the baseline has them
    coverage: Coverage

    @property
    def failed(self) -> bool:
        return any(finding.severity != "note" for finding in self.findings)

    def status(self, allow_incomplete: bool = False) -> int:
        """The exit status: 1 for an error or a warning, or else 3 if part of the build could not be checked."""
        return 1 if self.failed else 3 if self.coverage.limits and not allow_incomplete else 0

    @property
    def unchecked(self) -> int:
        return sum(self.coverage.reasons.values())


def check(
    log: Log, *, raised: Container[str] = (), baseline: Set[str] = frozenset(), order: Order | None = None
) -> CheckResult:
    """Notes of the `raised` kinds become warnings. Findings whose entries are all in the `baseline` are set aside."""
    order = order or Order(log)
    found = sorted(races(log, order), key=lambda finding: (finding.identities, finding.message))
    found += [finding for analysis in ANALYSES for finding in analysis(log)]
    found = [
        replace(one, severity="warning") if one.severity == "note" and one.kind in raised else one for one in found
    ]
    found.sort(key=lambda finding: SEVERITIES.index(finding.severity))
    new = tuple(finding for finding in found if not entries(finding) <= baseline)
    return CheckResult(new, tuple(finding for finding in found if entries(finding) <= baseline), coverage(log, order))
