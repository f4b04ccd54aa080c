"""Finds the files that two rules can write at once, by setting the writers of each file against each other."""

from collections.abc import Iterable, Iterator
from itertools import filterfalse

from launcher.analysis.races.conflicts import COPIED, WRITERS, Conflict
from launcher.analysis.races.creations import CreationRaces
from launcher.analysis.races.order import Relation, RuleOrder
from launcher.analysis.races.writers import Writer, Writers
from launcher.log.records import Action
from launcher.race_model import conflict, share_lock

# Writers are in a total order if each is ordered with its neighbour. Looking a little further passes over family.
_NEIGHBOURS = 8


class WriteConflicts:
    """The conflicts among the writers of each file."""

    def __init__(self, order: RuleOrder, writers: Writers, creations: CreationRaces) -> None:
        self._order = order
        self._creations = creations
        self._writers = writers

    def conflicts(self) -> Iterator[Conflict]:
        writers = self._writers
        for path in sorted(filterfalse(writers.is_shared, writers.of_several & writers.paths)):
            yield from self._among_copies(path)
            yield from self._among_writers(path)

    def _among_copies(self, path: str) -> Iterator[Conflict]:
        order = self._order
        for writer in self._writers.of(path)[:1]:
            # Sub-makes have many rules in common that are never due, such as those that remake their makefiles.
            runs = writer.action or order.build_of[writer.nodes[0]].is_cmake
            if not writer.declared or not runs or writer.nominal:
                continue
            leading = order.leading(writer.nodes)
            for node in writer.nodes:
                rivals = [other for other in leading if order.can_overlap(node, other)] if node in leading else []
                owner, action = order.owner([node, *rivals] if rivals else writer.nodes), order.actions.get(node)
                if node == owner or _take_turns(action or writer.action, writer.action):
                    continue
                # Order does not help different rules: whichever ran last after an edit has its way.
                same = self._is_copy(node, owner)
                if rivals or not (same or action is None or owner not in order.actions):
                    kind = COPIED if same else WRITERS
                    yield Conflict(kind, "error", path, "write", node, owner, writer, action, same, either_way=True)

    def _is_copy(self, node: int, other: int) -> bool:
        """Whether two rules that declare one file are the same recipe."""
        order, location = self._order, self._order.rules[node].location
        if node in order.copies(other) or not order.build_of[node].is_cmake:
            return True
        if order.build_of[node] is not order.build_of[other]:  # one project, built from within itself or twice
            return order.rules[node].id == order.rules[other].id or location == order.rules[other].location
        return location is not None and location == order.rules[other].location

    def _among_writers(self, path: str) -> Iterator[Conflict]:
        order = self._order
        writers = self._writers.of(path)
        if len(writers) < 2 or all(writer.appends or writer.erases for writer in writers):
            return
        placed = sorted(
            ((self._order.owner(writer.nodes), writer) for writer in writers), key=lambda one: order.position(one[0])
        )
        for index, second in enumerate(placed):
            for first in reversed(placed[max(0, index - _NEIGHBOURS) : index]):
                if self._clash(first, second):
                    yield from self._two_writers(path, *sorted((first, second), key=lambda one: _deference(one[1])))
                    if not self._creations.possible_locks(first[0], second[0]):  # or it may come to nothing
                        break

    def _clash(self, first: tuple[int, Writer], second: tuple[int, Writer]) -> bool:
        order, one, other = self._order, first[1], second[1]
        if not conflict(one.touch, other.touch, declared=one.declared or other.declared):
            return False
        # A copy that comes after another copy, as in a later sub-make, finds the file made.
        pairs = ((node, copy) for node in order.leading(one.nodes) for copy in order.leading(other.nodes))
        unordered = all(order.relation(*pair) == Relation.UNORDERED for pair in pairs)
        return unordered and order.together(first[0], second[0])

    def _two_writers(self, path: str, first: tuple[int, Writer], second: tuple[int, Writer]) -> Iterable[Conflict]:
        (producer, writer), (reader, other) = first, second
        if reader in self._order.copies(producer):
            return [Conflict(COPIED, "error", path, "write", reader, producer, writer, other.action, either_way=True)]
        if writer.declared and other.updates(path):
            return []  # as a reader, it lacks a dependency
        if _link_text(writer, path) == _link_text(other, path) is not None:
            return [Conflict(WRITERS, "error", path, "write", reader, producer, writer, other.action, either_way=True)]
        curable = other.updates(path) or writer.updates(path)
        if curable and not other.updates(path):
            producer, writer, reader, other = reader, other, producer, writer
        either_way = writer.updates(path)
        return [Conflict(WRITERS, "error", path, "write", reader, producer, writer, other.action, curable, either_way)]


def _deference(writer: Writer) -> tuple[bool, bool]:
    return writer.erases, not writer.declared


def _link_text(writer: Writer, path: str) -> str | None:
    return writer.action.made_links.get(path) if writer.action else None


def _take_turns(one: Action | None, other: Action | None) -> bool:
    return bool(one and other and share_lock(one.locks, other.locks))
