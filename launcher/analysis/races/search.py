"""Finds every fault of order or declaration, in one pass over the actions of a log."""

from collections.abc import Iterator

from launcher.analysis.findings import Finding
from launcher.analysis.fixes.race_findings import Explainer
from launcher.analysis.races.conflicts import WRITERS
from launcher.analysis.races.directories import Directories
from launcher.analysis.races.doubts import Doubts, Settle
from launcher.analysis.races.order import Order
from launcher.analysis.races.readers import Readers
from launcher.analysis.races.undeclared_inputs import UndeclaredInputs
from launcher.analysis.races.undeclared_outputs import undeclared_outputs
from launcher.analysis.races.write_conflicts import Clashes
from launcher.analysis.races.writers import TREES, Writers
from launcher.log.records import Log
from launcher.log.sets.intersect import Unlisted


def races(log: Log, order: Order, settle: Settle | None = None) -> Iterator[Finding]:
    """Without `settle`, a doubt that the log has no verdict on stays unconfirmed."""
    writers, explainer = Writers(order, log.header), Explainer(order)
    directories = Directories(order, writers)
    writers.paths -= directories.paths  # a rule may declare one as its output
    found = list(Clashes(order, writers).conflicts())
    readers = Readers(order, writers, {conflict.path for conflict in found if conflict.kind == WRITERS})
    inputs = UndeclaredInputs(order, writers, explainer)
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
    yield from explainer.findings(conflicts)
    yield from undeclared_outputs(order, writers, conflicts, readers.undeclared_users, explainer)
    yield from inputs.findings(conflicts)
