"""Chooses the actions to replay, and their order: each comes after those that wrote its inputs."""

import heapq
import threading
from collections.abc import Callable, Sequence
from graphlib import CycleError, TopologicalSorter

from launcher.errors import UserError
from launcher.log.bundle.contents import Recording, file_digest
from launcher.log.records import Action, Version
from launcher.log.select_actions import matching
from launcher.replay.inputs.writers import WriteHistory


def select(history: WriteHistory, globs: Sequence[str]) -> list[int]:
    """The actions that match, with the jobs of their nested builds."""
    matches = set(map(id, matching(history.actions, globs)))
    chosen = {index for index, action in enumerate(history.actions) if id(action) in matches}
    if not chosen:
        wanted = f" matches {', '.join(globs)}; `inkdry show` lists them" if globs else " is recorded"
        raise UserError(f"no action{wanted}")
    return sorted(chosen.union(*map(history.descendants, chosen)) if globs else chosen)


def with_producers(
    chosen: list[int],
    history: WriteHistory,
    recording: Recording,
    withheld: Callable[[Version, Action], object] = lambda *_: False,
) -> list[int]:
    """Add the actions that have to remake an input, because it is overwritten, deleted or `withheld`."""
    needed, seen, checked = list(chosen), set(chosen), set()
    for index in needed:
        for version, producer in history.generated_inputs(index):
            if producer in seen or version in checked:
                continue
            checked.add(version)
            at_hand = recording.packed(version) or file_digest(recording.roots.expand(version.path)) == version.sha256
            if not at_hand or withheld(version, history.actions[index]):
                seen.add(producer)
                needed.append(producer)
    return sorted(needed)


class Schedule:
    """Hands actions to threads. Of those that are ready, the one that heads the longest chain goes first."""

    def __init__(self, graph: dict[int, set[int]], cost: Sequence[float]) -> None:
        graph = _acyclic(graph)
        self._chain = {index: cost[index] for index in graph}
        for index in reversed(list(TopologicalSorter(graph).static_order())):
            for producer in graph[index]:
                self._chain[producer] = max(self._chain[producer], cost[producer] + self._chain[index])
        self._sorter = TopologicalSorter(graph)
        self._sorter.prepare()
        self._ready: list[tuple[float, int]] = []
        self._untaken = len(graph)
        self._changed = threading.Condition()
        self.done()

    def take(self) -> int | None:
        """Wait for an action to be ready. None if there will be no more."""
        with self._changed:
            self._changed.wait_for(lambda: self._ready or not self._untaken)
            if not self._untaken:
                return None
            self._untaken -= 1
            if not self._untaken:
                self._changed.notify_all()
            return heapq.heappop(self._ready)[1]

    def abandon(self) -> None:
        with self._changed:
            self._untaken = 0
            self._changed.notify_all()

    def done(self, *finished: int) -> None:
        with self._changed:
            self._sorter.done(*finished)
            for index in self._sorter.get_ready():
                heapq.heappush(self._ready, (-self._chain[index], index))
                self._changed.notify()


def _acyclic(graph: dict[int, set[int]]) -> dict[int, set[int]]:
    """Break cycles. A producer ends after its reader if it ran again in a later build, or is the reader's parent."""
    try:
        TopologicalSorter(graph).prepare()
    except CycleError:
        return {index: {producer for producer in producers if producer < index} for index, producers in graph.items()}
    return graph
