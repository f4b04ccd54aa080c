"""Creates the parts that serve one build, and gives each the others that it uses."""

import functools
import os
import socket
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from launcher.abi import settings as abi
from launcher.errors import UserError
from launcher.live.actions import procfs
from launcher.live.actions.action import Launch, LiveAction, Question
from launcher.live.actions.admission import Admission
from launcher.live.actions.finish import ActionFinisher
from launcher.live.actions.job_monitor import JobMonitor
from launcher.live.actions.preload import interpose_library
from launcher.live.actions.run_reply import RunReplies
from launcher.live.actions.tool_runs import ToolRuns
from launcher.live.build_records import BuildRecords
from launcher.live.dispatch import Coordinator
from launcher.live.early.runs import EarlyRuns
from launcher.live.guard.decide import Guard
from launcher.live.guard.failed_writes import Journal
from launcher.live.guard.holds import HoldManager
from launcher.live.guard.jobserver import TokenLoans
from launcher.live.guard.obstacles import Obstacles
from launcher.live.ipc.protocol import Connection
from launcher.live.ipc.wet_table import WetTable
from launcher.live.record.recorder import Recorder
from launcher.live.state_dir import StateDirectory, shared_globs
from launcher.live.untraced.verify_depfile import DepfileVerifier
from launcher.log.roots import BUILD, SOURCE, Roots
from launcher.log.user_roots import with_user_roots
from launcher.normalize.command import Normalizer
from launcher.plan.load import roots_of
from launcher.tools.shared_files import SharedFiles

if TYPE_CHECKING:
    from launcher.live.untraced.predict_reads import ReadPredictor


def assemble(
    address: str,
    directory: str,
    top: int,
    later: Callable[[Callable[[], None]], None],
    connect: Callable[[socket.socket], Connection],
) -> tuple[Coordinator, BuildRecords]:
    """`later` has the main thread call a function, and `connect` has the server listen to a socket."""
    caller = procfs.environment_of(top)
    roots, misuse = _roots_and_misuse(directory)
    shared = shared_globs(roots, os.environ)
    actions: dict[str, LiveAction] = {}  # those that have not ended, by token
    state = StateDirectory(roots, address, caller or os.environ)
    table = WetTable({roots.directories[name].rstrip("/") or "/" for name in (SOURCE, BUILD)}, interpose_library())
    runs = ToolRuns(roots, table, state.plan_cache, later)
    loans = TokenLoans()
    early = EarlyRuns(address, actions.values(), loans, connect)
    jobs = JobMonitor(actions.values())
    journal = Journal(roots)
    obstacles = Obstacles(roots, SharedFiles(shared), table, runs, jobs, journal)
    guard = Guard(obstacles)
    recording = BuildRecords(
        state=state,
        journal=journal,
        recorder=Recorder(roots, obstacles.new_directories, os.path.join(os.path.dirname(address), "digests")),
        table=table,
        actions=actions.values(),
        top=top,
        caller=caller,
        shared=shared,
        warned_marker=f"{address}.warned",
    )
    orders = RunReplies(table.descriptor, journal, os.path.dirname(address))
    holds = HoldManager(
        guard=guard,
        obstacles=obstacles,
        journal=journal,
        table=table,
        roots=roots,
        early=early,
        jobs=jobs,
        loans=loans,
        top=top,
        keep_version=recording.keep_version,
        begin=orders.run,
    )
    admission = Admission(
        actions=actions,
        roots=roots,
        runs=runs,
        early=early,
        orders=orders,
        normalizer=Normalizer(roots),
        caller=caller or None,
        misuse=misuse,
    )
    endings = ActionFinisher(admission=admission, holds=holds, runs=runs, early=early, jobs=jobs, recording=recording)

    @functools.cache
    def predictor() -> "ReadPredictor":
        from launcher.live.untraced.predict_reads import ReadPredictor  # few builds need it, and all wait for imports

        return ReadPredictor(roots, table, runs, state.directory, endings.settle_before)

    def predict_reads(launch: Launch) -> Iterator[Question]:
        return predictor().questions(launch)

    coordinator = Coordinator(
        admission=admission,
        orders=orders,
        holds=holds,
        endings=endings,
        early=early,
        jobs=jobs,
        table=table,
        recording=recording,
        predict_reads=predict_reads,
        verifier=DepfileVerifier(roots, table, journal, obstacles, guard),
    )
    return coordinator, recording


def _roots_and_misuse(directory: str) -> tuple[Roots, str | None]:
    """The build's roots, and the complaint about a bad setting, for which every command is refused."""
    spelled = os.environ.get("PWD", "")  # compilers write this spelling, with its symlinks, into objects
    roots = roots_of(spelled if spelled.startswith("/") and os.path.realpath(spelled) == directory else directory)
    try:
        roots = with_user_roots(roots, os.environ)
        abi.table(os.environ.get(abi.VARIABLE, ""))
    except UserError as error:
        return roots, str(error)
    return roots, None
