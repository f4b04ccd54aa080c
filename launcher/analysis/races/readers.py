"""Sets each access against the writers of its file."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator, Set
from functools import lru_cache

from launcher.analysis.findings import Severity
from launcher.analysis.races.accesses import listed_files, needs
from launcher.analysis.races.conflicts import MISSING, REVERSED, REWRITTEN, Conflict
from launcher.analysis.races.order import Order, Relation
from launcher.analysis.races.writers import Writer, Writers, locked
from launcher.log.records import Access, Action
from launcher.log.sets.intersect import Sieve

_REMEMBERED = 1024  # sets of predecessors


class Readers:
    """A file that is `contested` by its writers is at fault already."""

    def __init__(self, order: Order, writers: Writers, contested: Set[str]) -> None:
        self._order = order
        self._writers = writers
        self._written = Sieve(writers.paths)
        self._roots = {build.plan.directory for build in order.builds if build.is_cmake}
        self._settled = lru_cache(_REMEMBERED)(lambda build, after: set[str]())
        self.undeclared_users: dict[str, list[int]] = defaultdict(list)  # of files that no rule declares
        self._contested = contested

    def conflicts(self, node: int, action: Action, unlisted: Set[str]) -> Iterator[Conflict]:
        """Those of one action, which is also noted among the `undeclared_users`."""
        order, writers, needed = self._order, self._writers, self._needed(action, unlisted)
        copies = [copy for copy in order.leading(order.copies(node)) if copy == node or order.wanted(copy)]
        for reader in copies or [node]:
            # The objects of one target wait for the same rules, and read much the same headers.
            settled = self._settled(order.build_of[reader], order.rules[reader].after)
            for path in needed.keys() - settled:
                if path not in writers.declared and needed[path] != "list" and not writers.is_shared(path):
                    self.undeclared_users[path].append(reader)
                if self._is_settled(path, reader):
                    if needed[path] != "list":
                        settled.add(path)
                elif path not in order.rules[reader].outputs:  # a generator may look at its own old output
                    yield from self._judge(reader, action, path, needed[path], writers.wrote(node, path))

    def _needed(self, action: Action, unlisted: Set[str]) -> dict[str, Access]:
        needed = needs(action, self._written, unlisted)
        if action.listed or action.holds:
            for path in listed_files(action, self._writers.by_directory, self._roots):
                needed.setdefault(path, "list")
        for path in action.erased:
            needed.pop(path, None)  # `rm` looks first
        return needed

    def _is_settled(self, path: str, reader: int) -> bool:
        """Whether all that write a file come before a reader, or need not."""
        order, producer = self._order, self._writers.sole(path)
        if (producer is not None and order.graph.before(producer, reader)) or self._writers.is_shared(path):
            return True
        return all(order.best(writer.nodes, reader) == Relation.BEFORE for writer in self._writers.of(path))

    def _judge(self, reader: int, action: Action, path: str, access: Access, writes: bool) -> Iterator[Conflict]:
        standing = self._standing(reader, action, path, access, writes)
        supplied = [writer for relation in (Relation.BEFORE, Relation.FAMILY) for writer in standing[relation]]
        supplied = [writer for writer in supplied if not writer.erases]
        loose = standing[Relation.UNORDERED]
        if any(writer.wrote and not writer.erases for writer in supplied + loose):
            loose = [writer for writer in loose if writer.action]  # what was seen outweighs what is only planned
        for writer in loose:
            producer = self._order.owner(writer.nodes)
            if verdict := self._verdict(reader, action, path, access, writer, producer, bool(supplied)):
                yield Conflict(*verdict, path, access, reader, producer, writer, action, curable=not writer.erases)
        if not supplied and not loose and access != "list" and not writes:
            for writer in standing[Relation.AFTER]:
                yield from self._reversed(reader, action, path, access, writer)

    def _standing(
        self, reader: int, action: Action, path: str, access: Access, writes: bool
    ) -> dict[Relation, list[Writer]]:
        """The other writers of a file, by how they stand to a reader."""
        found = defaultdict(list)
        writers = self._writers.of(path)
        # Against undeclared writers, a reader that also writes has been judged as a writer.
        for writer in writers[:1] if writes else writers:
            passing = (writer.appends or writer.transient or writer.erases) and access in ("list", "lookup")
            if passing or reader in writer.nodes or (writes and not writer.declared) or locked(action, writer.action):
                continue
            relation = self._order.best(writer.nodes, reader)
            # A step that only declares what its nested build writes does not order that build's jobs.
            if relation != Relation.FAMILY or writer.wrote or len(writers) == 1:
                found[relation].append(writer)
        return found

    def _verdict(
        self, reader: int, action: Action, path: str, access: Access, writer: Writer, producer: int, supplied: bool
    ) -> tuple[str, Severity] | None:
        order = self._order
        together = order.together(reader, producer)
        checked_in = path.startswith("${SOURCE}/") and self._is_out_of_source(reader)
        if supplied or writer.erases or (checked_in and not writer.declared and access in ("read", "exec")):
            harmed = together and access in ("read", "exec") and path not in self._contested
            return (REWRITTEN, "error") if harmed else None
        expected = together or order.in_all(producer)
        if access == "list":
            alike = self._share_recipe(reader, producer) or _list_each_other(action, writer.action, path)
            return (MISSING, "warning") if together and not alike else None
        if access == "lookup" and not action.exit and not expected:
            return MISSING, "note"
        if path.startswith("${SOURCE}/") and not action.exit and not (expected and (writer.action or not checked_in)):
            return MISSING, "note"  # a file that comes with the sources, and a rule that can make it anew
        return MISSING, "error"

    def _share_recipe(self, reader: int, producer: int) -> bool:
        """Jobs of one recipe list where they all write, as msgmerge does for old backups, and not for each other."""
        own, other = (self._order.rules[node].location for node in (reader, producer))
        return own is not None and own == other and not self._order.build_of[reader].is_cmake

    def _is_out_of_source(self, node: int) -> bool:
        return not self._order.build_of[node].plan.directory.startswith("${SOURCE}")

    def _reversed(self, reader: int, action: Action, path: str, access: Access, writer: Writer) -> Iterator[Conflict]:
        order, producer = self._order, self._order.owner(writer.nodes)
        one_target = order.rules[reader].target == order.rules[producer].target
        # The early steps of a target or an ExternalProject may well look for what its last one leaves.
        if not writer.declared or (one_target and action.kind != "compile" and not action.exit):
            return
        bootstrap = path.startswith("${SOURCE}/") and access != "lookup"
        harmless = not action.exit and (bootstrap or not order.wanted(producer))
        severity: Severity = "note" if harmless else "error"
        yield Conflict(REVERSED, severity, path, access, reader, producer, writer, action, curable=False)


def _list_each_other(reader: Action, writer: Action | None, path: str) -> bool:
    """Tools that all list the directory that they all write into are searching it: no order could serve them all."""
    directory = posixpath.dirname(path)
    if writer is None or directory not in writer.listed:
        return False
    return any(posixpath.dirname(output.path) == directory for output in reader.outputs)
