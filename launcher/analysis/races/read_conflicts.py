"""Sets each read, lookup and listing against the writers of its file."""

from collections import defaultdict
from collections.abc import Container, Iterator, Set
from functools import lru_cache, partial

from msgspec.structs import replace

from launcher.analysis.findings import Severity
from launcher.analysis.races.accesses import missed, missed_directories, needs
from launcher.analysis.races.conflicts import MISSING, REVERSED, REWRITTEN, Conflict
from launcher.analysis.races.directories import DirectoryConflicts
from launcher.analysis.races.listings import ListedFiles, Listings
from launcher.analysis.races.order import Relation, RuleOrder
from launcher.analysis.races.writers import TREES, Writer, Writers, mode_set_by
from launcher.log.records import Access, Action
from launcher.log.sets.intersect import PathFilter
from launcher.race_model import Cell, Observation, Touch, conflict, is_certain

_REMEMBERED = 1024  # sets of predecessors
_OBSERVATIONS: dict[Access, Observation] = {"read": "read", "exec": "exec", "lookup": "lookup", "list": "list"}


class ReadConflicts:
    """Finds the conflicts of observers. A file that is `contested` by its writers is at fault already.

    A conflict that is no race for certain comes out `unconfirmed`, with the severity that it has if it is one.
    """

    def __init__(
        self, order: RuleOrder, writers: Writers, directories: DirectoryConflicts, contested: Set[str]
    ) -> None:
        self._order = order
        self._writers = writers
        self._directories = directories
        self._contested = contested
        self._written = PathFilter(writers.paths)
        self._listings = Listings(order, writers, directories.paths)
        self._links = {path for action in order.actions.values() for path in action.made_links} & writers.paths
        self._settled = lru_cache(_REMEMBERED)(self._made_by)
        self.undeclared_users: dict[str, list[int]] = defaultdict(list)  # of files that no rule declares
        self.listings: list[ListedFiles] = []

    def conflicts(self, node: int, action: Action, unlisted: Set[str]) -> Iterator[Conflict]:
        """Yield the conflicts over what one action asked for by name. Add it to `undeclared_users` and `listings`."""
        order, writers, needed = self._order, self._writers, needs(action, self._written, unlisted)
        if self._links and (action.exit or action.kind == "custom"):
            for path in self._links.intersection(missed_directories(action)):
                needed.setdefault(path, "lookup")
        readers = [copy for copy in order.leading(order.copies(node)) if copy == node or order.wanted(copy)] or [node]
        may_list = action.listed or action.holds or action.kind == "custom"
        if may_list and (listed := self._listings.directories(node, action)):
            self.listings.append(ListedFiles(action, listed, partial(self._of_listed, node, readers, needed)))
        for reader in readers:
            # The objects of one target wait for the same rules, and read much the same headers.
            settled = self._settled(tuple(order.graph.acyclic[reader]))
            for path in needed.keys() - settled:
                if path not in writers.declared and _is_used(action, path) and not writers.is_shared(path):
                    self.undeclared_users[path].append(reader)
                if writers.precede(path, reader):
                    if path in writers.declared or _is_used(action, path):
                        settled.add(path)
                else:
                    yield from self._judge(reader, action, path, needed[path], writers.replaced(node, path))
            if action.wildcards or action.sought:
                yield from self._of_make(reader, action)

    def _of_listed(self, node: int, readers: list[int], needed: Container[str], path: str) -> Iterator[Conflict]:
        """The conflicts over one entry of a directory that an action listed."""
        order, producer = self._order, self._writers.sole(path)
        if path in self._directories.paths:
            yield from self._directories.of_listed(path, node)
            return
        for reader in readers if path not in needed else ():
            is_later = producer is not None and order.graph.before(reader, producer)
            if not is_later and not self._writers.precede(path, reader):
                yield from self._judge(reader, order.actions[node], path, "list", self._writers.replaced(node, path))

    def _made_by(self, nodes: tuple[int, ...]) -> set[str]:
        """The files that only these rules write, which are finished for whoever waits for them."""
        return {path for node in nodes for path in self._order.rules[node].outputs if self._writers.sole(path) == node}

    def _of_make(self, reader: int, action: Action) -> Iterator[Conflict]:
        """The conflicts of what make itself looked for on an action's behalf."""
        looks: dict[str, Access] = {path: "list" for one in action.wildcards for path in self._listings.matches(one)}
        sought = self._written.paths(action.sought)
        looks |= dict.fromkeys(sought if action.exit else sought.intersection(self._writers.declared), "lookup")
        for path, access in looks.items():
            if not self._writers.precede(path, reader):
                # A sub-make has stopped for want of the file. A pattern in a recipe changes the very command.
                certain = bool(action.exit) if access == "lookup" else reader not in self._order.parents
                for found in self._judge(reader, action, path, access, self._writers.replaced(reader, path)):
                    if certain or found.severity != "note":  # make has done without, and nothing can try it again
                        yield replace(found, by_tool=True, unconfirmed=not certain)

    def _judge(self, reader: int, action: Action, path: str, access: Access, writes: bool) -> Iterator[Conflict]:
        if path in self._order.rules[reader].outputs:
            return  # a generator may look at its own old output
        touch = Touch(_OBSERVATIONS[access], action.locks, replaces=writes, mode=mode_set_by(action, path))
        rivals, cell = self._rivals(reader, path, touch)
        if cell is None:
            return
        doubtful = not is_certain(cell, failed_without=_failed_without(action, path)) and not _opened(action, path)
        supplied = [writer for relation in (Relation.BEFORE, Relation.FAMILY) for writer in rivals[relation]]
        supplied = [writer for writer in supplied if not writer.erases]
        loose = rivals[Relation.UNORDERED]
        if any(writer.wrote and not writer.erases for writer in supplied + loose):
            loose = [writer for writer in loose if writer.action]  # what was seen outweighs what is only planned
        for writer in loose:
            producer = self._order.owner(writer.nodes)
            if cell is not Cell.CONTENT and not _changes_existence(writer, path, bool(supplied)):
                continue
            if verdict := self._verdict(reader, action, path, access, writer, producer, bool(supplied)):
                kind, severity = verdict
                facts = (path, access, reader, producer, writer, action)
                yield Conflict(kind, severity, *facts, curable=not writer.erases, unconfirmed=doubtful)
        if not supplied and not loose and access != "list" and not writes:
            for writer in rivals[Relation.AFTER]:
                if gravity := self._reversal(reader, action, path, access, writer):
                    facts = (path, access, reader, self._order.owner(writer.nodes), writer, action)
                    yield Conflict(REVERSED, gravity, *facts, curable=False, unconfirmed=doubtful)

    def _rivals(self, reader: int, path: str, touch: Touch) -> tuple[dict[Relation, list[Writer]], Cell | None]:
        """The writers of a file that do not commute with a reader, by how they stand to it; and the cell at stake."""
        found, at_stake = defaultdict(list), None
        writers = self._writers.of(path)
        # Against undeclared writers, a reader that also writes has been judged as a writer.
        for writer in writers[:1] if touch.replaces else writers:
            cell = conflict(touch, writer.touch, declared=path in self._writers.declared)
            if cell is None or writer.nominal or reader in writer.nodes or (touch.replaces and not writer.declared):
                continue
            relation, at_stake = self._order.best(writer.nodes, reader), cell
            # A rule that only declares what its nested build writes does not order that build's jobs.
            if relation != Relation.FAMILY or writer.wrote or len(writers) == 1:
                found[relation].append(writer)
        return found, at_stake

    def _verdict(
        self, reader: int, action: Action, path: str, access: Access, writer: Writer, producer: int, supplied: bool
    ) -> tuple[str, Severity] | None:
        order = self._order
        together = order.together(reader, producer)
        checked_in = path.startswith("${SOURCE}/") and self._is_out_of_source(reader)
        if supplied or writer.erases or (checked_in and not writer.declared and access in ("read", "exec")):
            return (REWRITTEN, "error") if together and path not in self._contested else None
        if self._is_from_configure(path, writer, producer) and _found_finished(action, path):
            return None if access not in ("read", "exec") or path in action.depends else (MISSING, "note")
        if access == "list" or (access == "lookup" and (writer.transient or writer.appends)):
            return (MISSING, "error") if together and (writer.action or not checked_in) else None
        expected = together or order.in_all(producer)
        if access == "lookup" and not action.exit and not expected:
            return MISSING, "note"
        if path.startswith("${SOURCE}/") and not action.exit and not (expected and (writer.action or not checked_in)):
            return MISSING, "note"  # a file that comes with the sources, and a rule that can make it anew
        return MISSING, "error"

    def _is_from_configure(self, path: str, writer: Writer, producer: int) -> bool:
        """Whether `configure` made a file, and its rule only renews it. It is then there for every first build."""
        renews = any(name.endswith("/config.status") for name in self._order.rules[producer].inputs)
        return renews and not (writer.action and path in writer.action.created)

    def _is_out_of_source(self, node: int) -> bool:
        return not self._order.build_of[node].plan.directory.startswith("${SOURCE}")

    def _reversal(self, reader: int, action: Action, path: str, access: Access, writer: Writer) -> Severity | None:
        """The severity of a reader's being ordered before its file's producer, or None if that is no fault."""
        order, producer = self._order, self._order.owner(writer.nodes)
        one_target = order.rules[reader].target == order.rules[producer].target
        # The early rules of a target or an ExternalProject may well look for what its last one leaves.
        if not writer.declared or (one_target and action.kind != "compile" and not action.exit):
            return None
        bootstrap = path.startswith("${SOURCE}/") and access != "lookup"
        return "note" if not action.exit and (bootstrap or not order.wanted(producer)) else "error"


def _is_used(action: Action, path: str) -> bool:
    """Whether an action has a use for a file in the trees, beyond deleting it."""
    return path.startswith(TREES) and path not in action.erased


def _failed_without(action: Action, path: str) -> bool:
    refused = any(hold.path == path and hold.outcome == "refused" for hold in action.holds)
    return refused or bool(action.exit and missed(action, path))


def _found_finished(action: Action, path: str) -> bool:
    return not (action.exit or path in action.missing or any(hold.path == path for hold in action.holds))


def _opened(action: Action, path: str) -> bool:
    """Whether the guard saw that a failed lookup was an open or an exec, which in the other order gets the bytes."""
    return any(hold.path == path and hold.access in ("read", "exec") for hold in action.holds)


def _changes_existence(writer: Writer, path: str, supplied: bool) -> bool:
    """Whether a file can be there on one side of a writer, and not on the other."""
    if writer.erases:
        return supplied or bool(writer.action and path in writer.action.removed)
    return writer.transient or not (supplied or (writer.updates(path) and not writer.appends))
