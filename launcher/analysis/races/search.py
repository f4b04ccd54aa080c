"""Finds every fault of order or declaration, in one pass over the actions of a log."""

from collections.abc import Iterator

from launcher.analysis.findings import Finding
from launcher.analysis.fixes.race_findings import RaceFindings
from launcher.analysis.races.conflicts import WRITERS
from launcher.analysis.races.directories import DirectoryConflicts
from launcher.analysis.races.doubts import Doubts, Settle
from launcher.analysis.races.order import RuleOrder
from launcher.analysis.races.read_conflicts import ReadConflicts
from launcher.analysis.races.undeclared_inputs import UndeclaredInputs
from launcher.analysis.races.undeclared_outputs import undeclared_outputs
from launcher.analysis.races.write_conflicts import WriteConflicts
from launcher.analysis.races.writers import TREES, Writers
from launcher.log.records import Log
from launcher.log.sets.intersect import Unlisted


def races(log: Log, order: RuleOrder, settle: Settle | None = None) -> Iterator[Finding]:
    """Without `settle`, a doubt that the log has no verdict on stays unconfirmed."""
    writers, wording = Writers(order, log.header), RaceFindings(order)
    directories = DirectoryConflicts(order, writers)
    writers.paths -= directories.paths  # a rule may declare one as its output
    found = list(WriteConflicts(order, writers).conflicts())
    readers = ReadConflicts(order, writers, {conflict.path for conflict in found if conflict.kind == WRITERS})
    inputs = UndeclaredInputs(order, writers, wording)
    unlisted = Unlisted(lambda path: path.startswith(TREES) or path in writers.paths)
    for node, action in order.actions.items():
        beyond_depfile = unlisted.of(action)
        found += readers.conflicts(node, action, beyond_depfile)
        found += directories.hidden_lookups(node, action)
        inputs.add(node, action, beyond_depfile)
    doubts = Doubts(order, [*found, *directories.conflicts()], log.verdicts)
    if settle:
        settle(log, doubts)
    conflicts = doubts.graded()
    yield from wording.findings(conflicts)
    yield from undeclared_outputs(order, writers, conflicts, readers.undeclared_users, wording)
    yield from inputs.findings(conflicts)
