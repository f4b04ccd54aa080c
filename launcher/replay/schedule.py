"""Chooses the actions to replay, and runs them in parallel, each after those that wrote its inputs."""

import heapq
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from graphlib import CycleError, TopologicalSorter
from typing import TypeVar

from launcher.errors import UserError
from launcher.log.recording import Recording, file_digest
from launcher.log.select import matching
from launcher.replay.history import History

Result = TypeVar("Result")


def select(history: History, globs: Sequence[str]) -> list[int]:
    """The actions that match, with the jobs of their nested builds."""
    matches = set(map(id, matching(history.actions, globs)))
    chosen = {index for index, action in enumerate(history.actions) if id(action) in matches}
    if not chosen:
        wanted = f" matches {', '.join(globs)}; `inkdry show` lists them" if globs else " is recorded"
        raise UserError(f"no action{wanted}")
    return sorted(chosen.union(*map(history.descendants, chosen)) if globs else chosen)


def with_producers(chosen: list[int], history: History, recording: Recording) -> list[int]:
    """Add the actions that have to remake an input, because it has been overwritten or deleted since."""
    needed, seen, checked = list(chosen), set(chosen), set()
    for index in needed:
        for version, producer in history.generated_inputs(index):
            if producer in seen or version in checked or recording.packed(version):
                continue
            checked.add(version)
            if file_digest(recording.roots.expand(version.path)) != version.sha256:
                seen.add(producer)
                needed.append(producer)
    return sorted(needed)


def in_order(
    graph: dict[int, set[int]],
    work: Callable[[int], Result],
    pool: ThreadPoolExecutor,
    jobs: int,
    cost: Sequence[float],
) -> Iterator[tuple[int, Result]]:
    """Of the actions that are ready, the one that heads the longest chain goes first."""
    graph = _acyclic(graph)
    chain = {index: cost[index] for index in graph}
    for index in reversed(list(TopologicalSorter(graph).static_order())):
        for producer in graph[index]:
            chain[producer] = max(chain[producer], cost[producer] + chain[index])
    sorter = TopologicalSorter(graph)
    sorter.prepare()
    ready: list[tuple[float, int]] = []
    running: dict[Future[Result], int] = {}
    while sorter.is_active():
        for index in sorter.get_ready():
            heapq.heappush(ready, (-chain[index], index))
        while ready and len(running) < jobs:
            _, index = heapq.heappop(ready)
            running[pool.submit(work, index)] = index
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            sorter.done(index := running.pop(future))
            yield index, future.result()


def _acyclic(graph: dict[int, set[int]]) -> dict[int, set[int]]:
    """A producer may have ended after its reader: it ran again in a later build, or it is the reader's parent."""
    try:
        TopologicalSorter(graph).prepare()
    except CycleError:
        return {index: {producer for producer in producers if producer < index} for index, producers in graph.items()}
    return graph
