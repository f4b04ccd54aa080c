"""What all the runs of one replay share: the scratch directory, the store, and what this machine allows."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from launcher.log.bundle.contents import Recording
from launcher.replay.execute import bubblewrap, confine
from launcher.replay.execute.processes import Invocation, Processes, Streams
from launcher.replay.execute.worker import Worker
from launcher.replay.inputs.blobs import BlobStore
from launcher.replay.inputs.probe_disk import DiskProbe
from launcher.replay.inputs.system_files import SystemFiles
from launcher.replay.inputs.writers import WriteHistory
from launcher.replay.results import VaryCause
from launcher.replay.tree.remove import remove_tree
from launcher.replay.vary import environment, locale
from launcher.replay.vary.conditions import Conditions


class ReplaySession:
    def __init__(self, recording: Recording, history: WriteHistory) -> None:
        self.recording, self.history = recording, history
        self.bubblewrap, self.no_sandbox = bubblewrap.find_bubblewrap()
        self.confined = not self.bubblewrap and confine.can_confine()
        self.scratch = os.path.realpath(tempfile.mkdtemp(prefix="inkdry-replay-", dir=self._temporary_directory()))
        self.store = BlobStore(f"{self.scratch}/store", recording)
        self.system_files = SystemFiles(recording)
        self.disk = DiskProbe(recording)
        self.processes = Processes()
        self.inherited = environment.inherited()
        self.awaited: set[str | None] = set()  # the digests of outputs that other actions will read
        self.locale_directory = f"{self.scratch}/locale"
        self.language: str | None = None
        self.traceable = False
        self.impossible: dict[VaryCause, str] = {}  # the experiments that this machine does not allow

    def prepare_experiments(self) -> None:
        if locale.build_locale(self.locale_directory):
            self.language = locale.NAME
        else:
            self.impossible["locale"] = "localedef could not make a locale, so only character sets were tried"
        self.traceable = self._can_trace()
        if not self.traceable:
            causes: tuple[VaryCause, ...] = ("time", "readdir", "random")
            self.impossible |= dict.fromkeys(causes, "ptrace is not allowed here")
        if not confine.fix_addresses(True):
            self.impossible["address"] = "address randomization cannot be turned off here"

    @contextmanager
    def working(self) -> Iterator[Worker]:
        """With no sandbox, a thread that runs commands gives up writing to anything but temporary files."""
        if self.confined:
            elsewhere = [place for place in bubblewrap.TEMPORARY if not self._overlaps_roots(place)]
            confine.confine_writes([self.scratch, "/dev", *elsewhere])
        with self._worker() as worker:
            yield worker

    def close(self, keep: bool) -> None:
        for directory in (f"{self.scratch}/store", self.locale_directory) if keep else (self.scratch,):
            remove_tree(directory)

    def _worker(self) -> closing[Worker]:
        return closing(Worker(self.processes, self.scratch, self.recording.roots))

    def _overlaps_roots(self, place: str) -> bool:
        roots = self.recording.roots
        return roots.path(place) != place or any(spelling.startswith(f"{place}/") for spelling in roots.spellings)

    def _temporary_directory(self) -> str | None:
        """TMPDIR, unless that lies in an original tree."""
        choices = map(os.path.realpath, (tempfile.gettempdir(), "/tmp", "/var/tmp"))
        return next((place for place in choices if self.recording.roots.path(place) == place), None)

    def _can_trace(self) -> bool:
        box = (self.bubblewrap, "--unshare-all", "--ro-bind", "/", "/") if self.bubblewrap else ()
        settings = Conditions(traced=True).tracing(self.history.actions[0], 0)
        with self._worker() as worker, suppress(OSError):
            streams = Streams(worker.nothing, worker.printed, worker.printed)
            return worker.tracer.run(Invocation(["/bin/sh", "-c", ":"], {}, sandbox=box), streams, settings) == 0
        return False
