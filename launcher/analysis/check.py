"""Runs every analysis on a log, and says what none of them could see."""

from collections.abc import Callable, Container, Iterable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from launcher.analysis.baseline import Baseline
from launcher.analysis.coverage import Coverage, coverage
from launcher.analysis.distributed.node_mismatches import disagreeing_nodes
from launcher.analysis.embedded_paths import embedded_roots
from launcher.analysis.findings import SEVERITIES, Finding
from launcher.analysis.fixes.race_findings import RaceFindings
from launcher.analysis.races.doubts import Settle
from launcher.analysis.races.order import RuleOrder
from launcher.analysis.races.search import ConflictSearch, search_conflicts
from launcher.analysis.rebuilds.stale import stale_outputs
from launcher.analysis.toolchains.search import toolchains
from launcher.analysis.undeclared.inputs import UndeclaredInputs
from launcher.analysis.undeclared.outputs import undeclared_outputs
from launcher.analysis.waste.always_rebuilt import always_rebuilt
from launcher.analysis.waste.needless import Waste, waste
from launcher.analysis.waste.notes import needless_dependencies
from launcher.log.records import Log

# Those that need no order. Each kind of finding also has a line in report/kinds.py.
ANALYSES: list[Callable[[Log], Iterable[Finding]]] = [embedded_roots, toolchains, disagreeing_nodes]


class CheckResult(Struct, frozen=True):
    """The findings, the gravest first, and the limits of what was checked."""

    findings: tuple[Finding, ...]
    known: tuple[Finding, ...]  # left out of `findings`, because the baseline has them
    coverage: Coverage
    waste: tuple[Waste, ...] = ()  # what lies behind the notes on needless dependencies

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
    log: Log,
    *,
    raised: Container[str] = (),
    baseline: Baseline | None = None,
    order: RuleOrder | None = None,
    settle: Settle | None = None,
    place: str = "",
) -> CheckResult:
    """Return all findings of a log. Notes of the `raised` kinds become warnings, and the `baseline`'s are set aside.

    `settle` runs experiments. `place` is where the log came from: a build directory's outputs are compared with the
    disk. Without these two the result is a function of the log alone.
    """
    order = order or RuleOrder(log)
    search = search_conflicts(log, order, settle)
    found = sorted(_races(order, search), key=lambda finding: (finding.identities, finding.message))
    needless = tuple(waste(log, order))
    accounted = _accounted_failures(order, search, found)
    found += (one for one in stale_outputs(log, place) if not accounted.issuperset(one.readers))
    found += needless_dependencies(needless)
    found += [finding for analysis in ANALYSES for finding in analysis(log)]
    found += always_rebuilt(log, order)
    found = [
        replace(one, severity="warning") if one.severity == "note" and one.kind in raised else one for one in found
    ]
    found.sort(key=lambda finding: SEVERITIES.index(finding.severity))
    new: list[Finding] = []
    known: list[Finding] = []
    for finding in found:
        (known if baseline and baseline.accepts(finding) else new).append(finding)
    return CheckResult(tuple(new), tuple(known), coverage(log, order), needless)


def _races(order: RuleOrder, found: ConflictSearch) -> Iterator[Finding]:
    """The races, and what rules read or write without declaring it."""
    wording = RaceFindings(order)
    yield from wording.findings(found.conflicts)
    yield from undeclared_outputs(order, found.writers, found.conflicts, found.undeclared_users, wording)
    yield from UndeclaredInputs(order, found.writers, wording).findings(found.unlisted, found.conflicts)


def _accounted_failures(order: RuleOrder, search: ConflictSearch, races: Iterable[Finding]) -> set[str]:
    """The failed actions whose leftovers are no finding: a race has failed them, or the next run deletes those."""
    raced = {reader for one in races if one.severity == "error" for reader in one.readers}
    failed = ((node, action) for node, action in order.actions.items() if action.exit)
    return {action.id for node, action in failed if action.id in raced or search.writers.is_cleared_first(node)}
