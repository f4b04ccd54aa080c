"""Replays a log."""

from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass

from launcher.log.bundle.contents import Recording
from launcher.replay.execute.worker import make_room
from launcher.replay.inputs.writers import History
from launcher.replay.one_action import Judge
from launcher.replay.results import Outcome, Replay
from launcher.replay.schedule import Schedule, select, with_producers
from launcher.replay.session import Bench
from launcher.replay.tree.validate_paths import refuse_escapes

_SIGNAL_SECONDS = 0.2


@dataclass(frozen=True)
class Options:
    only: Sequence[str] = ()
    vary: bool = False
    keep: bool = False
    jobs: int = 1


def replay(recording: Recording, options: Options, progress: Callable[[int, int], None]) -> Replay:
    """`progress` is told how many actions are done, and of how many."""
    refuse_escapes(recording)
    history = History(recording.log)
    selected = select(history, options.only)
    drivers = set(filter(history.only_drives, selected))
    chosen = [index for index in selected if index not in drivers]
    bench = Bench(recording, history)
    outcomes: dict[int, Outcome] = {}
    try:
        _run(bench, chosen, options, outcomes, progress)
    finally:
        bench.close(keep=any(outcome.kept for outcome in outcomes.values()))
    return Replay(
        outcomes=[outcomes[index] for index in chosen],
        drivers=[history.actions[index].id for index in sorted(drivers)],
        varied=options.vary,
        no_sandbox=bench.no_sandbox,
        confined=bench.confined,
    )


def _run(
    bench: Bench,
    chosen: list[int],
    options: Options,
    outcomes: dict[int, Outcome],
    progress: Callable[[int, int], None],
) -> None:
    history, asked = bench.history, set(chosen)
    graph = _graph(with_producers(chosen, history, bench.recording), bench)
    if options.vary:
        bench.prepare_experiments()

    schedule = Schedule(graph, [action.end - action.start for action in history.actions])

    def work() -> None:
        with bench.working() as worker:
            while (index := schedule.take()) is not None:
                own = index in asked  # the others only remake an input
                judge = Judge(bench, worker, index)
                outcomes[index] = judge.replay(options.vary and own, options.keep and own, bool(options.only))
                schedule.done(index)
                progress(len(outcomes), len(graph))

    threads = min(options.jobs, len(graph))
    make_room(threads)
    progress(0, len(graph))
    with ThreadPoolExecutor(options.jobs) as pool:
        try:
            _await({pool.submit(work) for _ in range(threads)})
        finally:
            schedule.abandon()
            bench.processes.stop()


def _await(running: set[Future[None]]) -> None:
    """In short spells: Python notices a signal that comes as a wait begins, or to another thread, only after it."""
    while running:
        ended, running = wait(running, _SIGNAL_SECONDS, FIRST_EXCEPTION)
        for thread in ended:
            thread.result()


def _graph(indices: list[int], bench: Bench) -> dict[int, set[int]]:
    graph: dict[int, set[int]] = {index: set() for index in indices}
    for index, producers in graph.items():
        for version, producer in bench.history.generated_inputs(index):
            if producer in graph:
                producers.add(producer)
                bench.awaited.add(version.sha256)
    return graph
