"""Sets the writers of each file against each other."""

from collections.abc import Iterable, Iterator
from itertools import filterfalse

from launcher.analysis.races.conflicts import COPIED, WRITERS, Conflict
from launcher.analysis.races.order import Order, Relation
from launcher.analysis.races.writers import Writer, Writers, locked

# Writers are in a total order if each is ordered with its neighbour. Looking a little further passes over family.
_NEIGHBOURS = 8


class Clashes:
    def __init__(self, order: Order, writers: Writers) -> None:
        self._order = order
        self._writers = writers

    def conflicts(self) -> Iterator[Conflict]:
        writers = self._writers
        for path in sorted(filterfalse(writers.is_shared, writers.of_several & writers.paths)):
            yield from self._among_copies(path)
            yield from self._among_writers(path)

    def _among_copies(self, path: str) -> Iterator[Conflict]:
        order = self._order
        for writer in self._writers.of(path)[:1]:
            leading = order.leading(writer.nodes) if writer.declared and not _is_only_a_name(writer, path) else []
            racing = [node for node in leading if any(self._race(node, other) for other in leading)]
            # Sub-makes have many rules in common that are never due, such as those that remake their makefiles.
            if not racing or not (writer.action or order.build_of[racing[0]].is_cmake):
                continue
            owner = self._order.owner(writer.nodes)
            for node in racing:
                if node != owner and not locked(order.actions.get(node, writer.action), writer.action):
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
            ((self._order.owner(writer.nodes), writer) for writer in writers), key=lambda one: order.position(one[0])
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
        return unordered and self._order.together(first[0], second[0]) and not locked(one.action, other.action)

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


def _is_only_a_name(writer: Writer, path: str) -> bool:
    """A target that its recipe never makes, and that lacks only `.PHONY`."""
    action = writer.action
    return bool(action and not action.exit and not writer.wrote and all(one.path != path for one in action.outputs))


def _deference(writer: Writer) -> tuple[bool, bool]:
    return writer.erases, not writer.declared


def _updates(writer: Writer, path: str) -> bool:
    """Whether a writer builds on what the file held, so that both can have their way if they take turns."""
    if writer.action is None or writer.erases or writer.transient or writer.declared:
        return False
    return any(version.path == path for version in writer.action.inputs)
