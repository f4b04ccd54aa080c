"""Finds every conflict in a log, in one pass over its actions.

It words nothing, so that the closing line of a clean build need not import the fixes.
"""

from collections.abc import Mapping, Set
from typing import NamedTuple

from launcher.analysis.races.conflicts import WRITERS, Conflict
from launcher.analysis.races.creations import CreationRaces
from launcher.analysis.races.directories import DirectoryConflicts
from launcher.analysis.races.doubts import MOST_UNCONFIRMED, Doubts, Settle
from launcher.analysis.races.order import RuleOrder
from launcher.analysis.races.prerequisites import ruleless_prerequisites
from launcher.analysis.races.read_conflicts import ReadConflicts
from launcher.analysis.races.write_conflicts import WriteConflicts
from launcher.analysis.races.writers import TREES, Writers
from launcher.log.records import Log
from launcher.log.sets.intersect import Unlisted


class ConflictSearch(NamedTuple):
    conflicts: list[Conflict]
    writers: Writers
    unlisted: Mapping[int, Set[str]]  # by node: the inputs that its depfile lacks
    undeclared_users: Mapping[str, list[int]]  # by file that no rule declares


def search_conflicts(
    log: Log, order: RuleOrder, settle: Settle | None = None, *, brief: bool = False
) -> ConflictSearch:
    """Find and grade the conflicts. Without `settle`, a doubt that the log has no verdict on stays unconfirmed.

    `brief` finds every certain race, but only enough doubts to tell which actions have any.
    """
    writers = Writers(order, log.header)
    directories = DirectoryConflicts(order, writers)
    writers.paths -= directories.paths  # a rule may declare one as its output
    creations = CreationRaces(order)
    found = list(WriteConflicts(order, writers, creations).conflicts())
    readers = ReadConflicts(order, writers, directories, {one.path for one in found if one.kind == WRITERS})
    beyond_depfile = Unlisted(lambda path: path.startswith(TREES) or path in writers.paths).of
    unlisted = {node: beyond_depfile(action) for node, action in order.actions.items()}
    for node, action in order.actions.items():
        found += readers.conflicts(node, action, unlisted[node])
        found += directories.hidden_lookups(node, action)
    found += (*directories.conflicts(), *ruleless_prerequisites(order, writers))
    found += (*creations.lock_doubts(found), *creations.directory_doubts(directories.makers))
    doubts = Doubts(order, found, readers.listings, log.verdicts)
    if settle:
        settle(log, doubts)
    return ConflictSearch(doubts.graded(1 if brief else MOST_UNCONFIRMED), writers, unlisted, readers.undeclared_users)
