"""Holds what all runs of a replay share: the scratch directory, the contents, and what this machine allows."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from launcher.analysis.embedded_paths import maps_paths
from launcher.log.bundle.contents import Recording
from launcher.log.secrets import Secrets
from launcher.replay import environment
from launcher.replay.confine.bubblewrap import find_bubblewrap
from launcher.replay.confine.thread import CannotConfine, ConfinedThread
from launcher.replay.execute.processes import ProcessSpec, Streams, fix_addresses
from launcher.replay.execute.worker import Worker
from launcher.replay.inputs.blobs import BlobStore
from launcher.replay.inputs.probe_disk import DiskProbe
from launcher.replay.inputs.secrets import RevealingRoots
from launcher.replay.inputs.system_files import SystemFiles
from launcher.replay.inputs.writers import WriteHistory
from launcher.replay.results import VaryCause
from launcher.replay.tree.layout import Spelling
from launcher.replay.tree.remove import remove_tree
from launcher.replay.vary import locale
from launcher.replay.vary.conditions import Conditions


class ReplaySession:
    def __init__(self, recording: Recording, history: WriteHistory, confined: bool = True) -> None:
        self.recording, self.history, self.confined = recording, history, confined
        recording.roots = RevealingRoots(recording.roots.directories, recording.roots.aliases)
        self.secrets = Secrets(os.environ)  # to hide in what is shown of a command's messages and outputs
        self.scratch = os.path.realpath(tempfile.mkdtemp(prefix="inkdry-replay-", dir=self._temporary_directory()))
        self.bubblewrap: str | None = None
        self.no_sandbox: str | None = None  # why there is no bubblewrap
        self.cannot_confine: str | None = None  # why no command may be run
        self._try_confinement()
        self.store = BlobStore(f"{self.scratch}/store", recording)
        self.system_files = SystemFiles(recording)
        self.disk = DiskProbe(recording)
        self.inherited = environment.inherited()
        self.awaited: set[str | None] = set()  # the digests of outputs that other actions will read
        self.locale_directory = f"{self.scratch}/locale"
        self.spelling = Spelling()  # the last that gave the recorded outputs
        self.maps_paths = False
        self.language: str | None = None
        self.traceable = False
        self.impossible: dict[VaryCause, str] = {}  # the experiments that this machine does not allow
        self._workers: list[Worker] = []

    def prepare_experiments(self) -> None:
        self.maps_paths = maps_paths(self.recording.log)
        if locale.build_locale(self.locale_directory):
            self.language = locale.NAME
        else:
            self.impossible["locale"] = "localedef could not make a locale, so only character sets were tried"
        self.traceable = self._can_trace()
        if not self.traceable:
            causes: tuple[VaryCause, ...] = ("time", "readdir", "random")
            self.impossible |= dict.fromkeys(causes, "ptrace is not allowed here")
        if not fix_addresses(True):
            self.impossible["address"] = "address randomization cannot be turned off here"

    @contextmanager
    def worker(self) -> Iterator[Worker]:
        confine = self.confined and not self.cannot_confine
        thread = ConfinedThread(self.scratch, bool(self.bubblewrap)) if confine else None
        with closing(Worker(thread, self.scratch, self.recording.roots)) as worker:
            self._workers.append(worker)
            yield worker

    def stop(self) -> None:
        """End every command that is running."""
        for worker in self._workers:
            worker.processes.stop()

    def close(self, keep: bool = False) -> None:
        for directory in (f"{self.scratch}/store", self.locale_directory) if keep else (self.scratch,):
            remove_tree(directory)

    def _try_confinement(self) -> None:
        if not self.confined:
            self.bubblewrap, self.no_sandbox = find_bubblewrap()
            return
        try:
            with closing(ConfinedThread(self.scratch, sandboxed=True)) as thread:
                self.bubblewrap, self.no_sandbox = thread.call(find_bubblewrap)
            if not self.bubblewrap:
                ConfinedThread(self.scratch, sandboxed=False).close()
        except CannotConfine as error:
            self.cannot_confine = str(error)

    def _temporary_directory(self) -> str | None:
        """TMPDIR, unless that lies in an original tree."""
        choices = map(os.path.realpath, (tempfile.gettempdir(), "/tmp", "/var/tmp"))
        return next((place for place in choices if self.recording.roots.path(place) == place), None)

    def _can_trace(self) -> bool:
        sandbox = (self.bubblewrap, "--unshare-all", "--ro-bind", "/", "/") if self.bubblewrap else ()
        settings = Conditions(traced=True).tracing(self.history.actions[0], 0)
        with self.worker() as worker, suppress(OSError):
            streams = Streams(worker.devnull, worker.printed, worker.printed)
            return worker.tracer.run(ProcessSpec(["/bin/sh", "-c", ":"], {}, sandbox=sandbox), streams, settings) == 0
        return False
