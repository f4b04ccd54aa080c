"""Sets each access against the writers of its file, and those writers against each other."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass
from functools import lru_cache
from itertools import filterfalse

from launcher.analysis.findings import Severity
from launcher.analysis.races.accesses import listed_files, needs
from launcher.analysis.races.order import Order, Relation
from launcher.analysis.races.writers import Writer, Writers
from launcher.log.records import Access, Action
from launcher.log.sieve import Sieve

MISSING = "missing-dependency"
REVERSED = "reversed-dependency"
REWRITTEN = "rewritten-file"
COPIED = "copied-rule"
WRITERS = "unordered-writers"
DIRECTORY = "missing-directory"

# Writers are in a total order if each is ordered with its neighbour. Looking a little further passes over family.
_NEIGHBOURS = 8
_REMEMBERED = 1024  # sets of predecessors


@dataclass(frozen=True, slots=True)
class Conflict:
    """One node that ought to come after another, for one file."""

    kind: str
    severity: Severity
    path: str
    access: Access
    reader: int  # or the second writer
    producer: int
    writer: Writer  # the producer's
    action: Action | None  # the reader's, which may be a run of another copy
    curable: bool = True  # order between the two is the cure
    either_way: bool = False  # and which of them comes first does not matter


class Conflicts:
    def __init__(self, order: Order, writers: Writers) -> None:
        self._order = order
        self._writers = writers
        self._written = Sieve(writers.paths)
        self._roots = {build.plan.directory for build in order.builds if build.is_cmake}
        self._settled = lru_cache(_REMEMBERED)(lambda build, after: set[str]())
        self.found: list[Conflict] = []
        self.undeclared_users: dict[str, list[int]] = defaultdict(list)  # of files that no rule declares
        for path in sorted(filterfalse(writers.is_shared, writers.of_several & writers.paths)):
            self.found += self._among_copies(path)
            self.found += self._among_writers(path)
        self._contested = {conflict.path for conflict in self.found if conflict.kind == WRITERS}

    def add(self, node: int, action: Action, unlisted: Set[str]) -> None:
        """Take in the accesses of one action."""
        order, writers = self._order, self._writers
        needed = needs(action, self._written, unlisted)
        if action.listed or action.holds:
            for path in listed_files(action, writers.by_directory, self._roots):
                needed.setdefault(path, "list")
        for path in action.erased:
            needed.pop(path, None)  # `rm` looks first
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
                    self.found += self._judge(reader, action, path, needed[path], writers.wrote(node, path))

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
            producer = self._owner(writer.nodes)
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
            if passing or reader in writer.nodes or (writes and not writer.declared) or _locked(action, writer.action):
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
            return (MISSING, "warning") if together else None
        if access == "lookup" and not action.exit and not expected:
            return MISSING, "note"
        if path.startswith("${SOURCE}/") and not action.exit and not (expected and (writer.action or not checked_in)):
            return MISSING, "note"  # a file that comes with the sources, and a rule that can make it anew
        return MISSING, "error"

    def _is_out_of_source(self, node: int) -> bool:
        return not self._order.build_of[node].plan.directory.startswith("${SOURCE}")

    def _reversed(self, reader: int, action: Action, path: str, access: Access, writer: Writer) -> Iterator[Conflict]:
        order, producer = self._order, self._owner(writer.nodes)
        one_target = order.rules[reader].target == order.rules[producer].target
        # The early steps of a target or an ExternalProject may well look for what its last one leaves.
        if not writer.declared or (one_target and action.kind != "compile" and not action.exit):
            return
        bootstrap = path.startswith("${SOURCE}/") and access != "lookup"
        harmless = not action.exit and (bootstrap or not order.wanted(producer))
        severity: Severity = "note" if harmless else "error"
        yield Conflict(REVERSED, severity, path, access, reader, producer, writer, action, curable=False)

    def _owner(self, copies: Sequence[int]) -> int:
        """The copy to wait for: that of a target which lists the output itself, and does little else."""
        if len(copies) == 1:
            return copies[0]
        order = self._order

        def unfit(node: int) -> tuple[bool, bool, bool, str, int]:
            rule, plan = order.rules[node], order.build_of[node].plan
            utility = any(target.name == rule.target and target.type == "UTILITY" for target in plan.targets)
            return not rule.direct, not utility, not order.wanted(node), rule.target or rule.id, node

        return min(order.leading(copies), key=unfit)

    def _among_copies(self, path: str) -> Iterator[Conflict]:
        order = self._order
        for writer in self._writers.of(path)[:1]:
            leading = order.leading(writer.nodes) if writer.declared else []
            racing = [node for node in leading if any(self._race(node, other) for other in leading)]
            # Sub-makes have many rules in common that are never due, such as those that remake their makefiles.
            if not racing or not (writer.action or order.build_of[racing[0]].is_cmake):
                continue
            owner = self._owner(writer.nodes)
            for node in racing:
                if node != owner and not _locked(order.actions.get(node, writer.action), writer.action):
                    same = node in order.copies(owner) or not order.build_of[node].is_cmake
                    same = same or order.rules[node].location == order.rules[owner].location
                    kind, action = COPIED if same else WRITERS, order.actions.get(node)
                    yield Conflict(kind, "error", path, "write", node, owner, writer, action, same, either_way=True)

    def _race(self, one: int, other: int) -> bool:
        return self._order.relation(one, other) == Relation.UNORDERED and self._order.together(one, other)

    def _among_writers(self, path: str) -> Iterator[Conflict]:
        order = self._order
        writers = self._writers.of(path)
        if len(writers) < 2 or all(writer.appends or writer.erases for writer in writers):
            return
        placed = sorted(
            ((self._owner(writer.nodes), writer) for writer in writers), key=lambda one: order.position(one[0])
        )
        for index, second in enumerate(placed):
            for first in reversed(placed[max(0, index - _NEIGHBOURS) : index]):
                if self._clash(first, second):
                    yield from self._two_writers(path, *sorted((first, second), key=lambda one: _deference(one[1])))
                    break

    def _clash(self, first: tuple[int, Writer], second: tuple[int, Writer]) -> bool:
        one, other = first[1], second[1]
        if (one.appends or one.erases) and one.appends == other.appends and one.erases == other.erases:
            return False
        pairs = ((node, copy) for node in one.nodes for copy in other.nodes)
        unordered = all(self._order.relation(*pair) == Relation.UNORDERED for pair in pairs)
        return unordered and self._order.together(first[0], second[0]) and not _locked(one.action, other.action)

    def _two_writers(self, path: str, first: tuple[int, Writer], second: tuple[int, Writer]) -> Iterable[Conflict]:
        (producer, writer), (reader, other) = first, second
        if reader in self._order.copies(producer):
            return [Conflict(COPIED, "error", path, "write", reader, producer, writer, other.action, either_way=True)]
        if writer.declared and _updates(other, path):
            return []  # as a reader, it lacks a dependency
        curable = _updates(other, path) or _updates(writer, path)
        if curable and not _updates(other, path):
            producer, writer, reader, other = reader, other, producer, writer
        either_way = _updates(writer, path)
        return [Conflict(WRITERS, "error", path, "write", reader, producer, writer, other.action, curable, either_way)]


def _deference(writer: Writer) -> tuple[bool, bool]:
    return writer.erases, not writer.declared


def _updates(writer: Writer, path: str) -> bool:
    """Whether a writer builds on what the file held, so that both can have their way if they take turns."""
    if writer.action is None or writer.erases or writer.transient or writer.declared:
        return False
    return any(version.path == path for version in writer.action.inputs)


def _locked(one: Action | None, other: Action | None) -> bool:
    return bool(one and other and one.locks and not set(one.locks).isdisjoint(other.locks))
