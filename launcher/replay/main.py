"""Replays the chosen actions of a log, in several threads."""

from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass

from launcher.log.bundle.contents import Recording
from launcher.replay.execute.worker import raise_open_file_limit
from launcher.replay.inputs.writers import WriteHistory
from launcher.replay.one_action import ActionReplay
from launcher.replay.results import ActionResult, ReplayResult, VaryCause
from launcher.replay.schedule import Schedule, select, with_producers
from launcher.replay.session import ReplaySession
from launcher.replay.tree.validate_paths import refuse_escapes
from launcher.replay.vary.baseline import accepted_causes

_SIGNAL_SECONDS = 0.2


@dataclass(frozen=True)
class ReplayOptions:
    only: Sequence[str] = ()
    vary: bool = False
    keep: bool = False
    jobs: int = 1
    confined: bool = True
    ignore: Sequence[VaryCause] = ()
    baseline: frozenset[str] = frozenset()


def replay(recording: Recording, options: ReplayOptions, progress: Callable[[int, int], None]) -> ReplayResult:
    """Replay the chosen actions. `progress` is told how many actions are done, and of how many."""
    refuse_escapes(recording)
    history = WriteHistory(recording.log)
    selected = select(history, options.only)
    drivers = set(filter(history.only_runs_nested_build, selected))
    chosen = [index for index in selected if index not in drivers]
    session = ReplaySession(recording, history, options.confined)
    results: dict[int, ActionResult] = {}
    try:
        _run(session, chosen, options, results, progress)
    finally:
        session.close(keep=any(result.kept for result in results.values()))
    return ReplayResult(
        results=[results[index] for index in chosen],
        drivers=[history.actions[index].id for index in sorted(drivers)],
        varied=options.vary,
        no_sandbox=session.no_sandbox,
        confined=session.confined,
    )


def _run(
    session: ReplaySession,
    chosen: list[int],
    options: ReplayOptions,
    results: dict[int, ActionResult],
    progress: Callable[[int, int], None],
) -> None:
    history, asked = session.history, set(chosen)
    graph = _graph(with_producers(chosen, history, session.recording), session)
    if options.vary and not session.cannot_confine:
        session.prepare_experiments()

    schedule = Schedule(graph, [action.end - action.start for action in history.actions])

    def work() -> None:
        with session.worker() as worker:
            while (index := schedule.take()) is not None:
                own = index in asked  # the others only remake an input
                ignored = {*options.ignore, *accepted_causes(options.baseline, history.actions[index].id)}
                one = ActionReplay(session, worker, index, ignored)
                results[index] = one.replay(options.vary and own, options.keep and own, bool(options.only))
                schedule.done(index)
                progress(len(results), len(graph))

    threads = min(options.jobs, len(graph))
    raise_open_file_limit(threads)
    progress(0, len(graph))
    with ThreadPoolExecutor(options.jobs) as pool:
        try:
            _await({pool.submit(work) for _ in range(threads)})
        finally:
            schedule.abandon()
            session.stop()


def _await(running: set[Future[None]]) -> None:
    """Wait for the threads with a short timeout, since Python may notice a signal only when a wait ends."""
    while running:
        ended, running = wait(running, _SIGNAL_SECONDS, FIRST_EXCEPTION)
        for thread in ended:
            thread.result()


def _graph(indices: list[int], session: ReplaySession) -> dict[int, set[int]]:
    graph: dict[int, set[int]] = {index: set() for index in indices}
    for index, producers in graph.items():
        for version, producer in session.history.generated_inputs(index):
            if producer in graph:
                producers.add(producer)
                session.awaited.add(version.sha256)
    return graph
