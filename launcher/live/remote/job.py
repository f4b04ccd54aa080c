"""Runs and records one job on a worker. The record holds none of the job's random file names."""

import os
import re
import socket
import time

from msgspec.structs import replace

from launcher.live.actions.action import Launch, LiveAction
from launcher.live.ipc.access_buffer import Notes, Stamp, stamp_of
from launcher.live.ipc.protocol import Connection, Start, counted
from launcher.live.ipc.wet_table import WetTable
from launcher.live.record.action_record import RecordBuilder
from launcher.live.record.ended import ended
from launcher.live.record.hashing import Digests
from launcher.log.history.worker_dir import ASKED_FOR, Settings, job_key
from launcher.log.records import Action, Version
from launcher.log.roots import BUILD, SOURCE, Roots, is_under_root
from launcher.log.user_roots import with_user_roots
from launcher.normalize.command import Normalized, Normalizer
from launcher.normalize.settings import VARIABLE, Changes, parts_of
from launcher.plan.paths import optional_content
from launcher.tools.describe import describe
from launcher.tools.description import Description
from launcher.tools.shared_files import SharedFiles

_PUMP_DIRECTORY = re.compile(r".*?/distccd_\w{6}(?=/|$)")  # where pump mode unpacks the client's tree
_LINE_MARKER = re.compile(rb'# [01] "(.+)"')
# A sandbox may start an action in `/`, which no prefix map can name without taking in the system's files. Compilers
# take their directory from PWD, so it gets another spelling.
_TOP = "/proc/self/root"
_SHARING = SharedFiles()


class WorkerJob:
    def __init__(
        self, start: Start, tool: Description, roots: Roots, command: Normalized, host: str, system: Digests
    ) -> None:
        self._start, self.roots, self._command, self._host = start, roots, command, host
        self._digests = _JobDigests(roots, system)
        self.description = tool
        outputs = tuple(map(os.path.realpath, self.description.outputs))
        self.action = LiveAction(token="worker", id="", work="", declared=outputs, start=time.time())

    def begin(self, connection: Connection, table: WetTable) -> None:
        launch = Launch(
            connection=connection,
            start=self._start,
            action=self.action,
            argv=self._start.argv,
            normalized=self._command,
            description=self.description,
            notes=Notes(connection.descriptors.pop()),
            began_ns=time.time_ns(),
        )
        self.action.launches.append(launch)
        orders = *counted(self._command.argv), *counted(self._command.variables), self.action.token, ""
        connection.send("R", *orders, str(int(self._command.fixed_addresses)), descriptor=table.descriptor)
        # Now, since the engine may delete them before a killed job is recorded.
        for path in map(os.path.realpath, self.description.inputs):
            if stamp := stamp_of(path):
                self._digests.version(path, stamp)

    def mark_unwatched(self, error: str) -> None:
        launch = self.action.principal
        launch.blind = self.action.unchecked = f"its calls could not be watched: {error}"
        launch.foreseen += map(os.path.realpath, self.description.inputs)

    def record(self, status: int) -> Action:
        action, launch = self.action, self.action.principal
        launch.exit, action.end = status, time.time()
        launch.notes.freeze()
        action.after = {path: stamp_of(path) for path in action.declared}
        if depfile := self.description.depfile:
            action.depfile, action.depfile_content = os.path.realpath(depfile), optional_content(depfile)
        record = RecordBuilder(self.roots, _SHARING, self._digests, frozenset()).of(ended(action))
        name = action.notes.get("source") or next(map(self.roots.path, action.declared), self._start.argv[0])
        return replace(record, id=f"{os.path.basename(name)}-{job_key(record)[:10]}", host=self._host)


def node_job(start: Start, settings: Settings, system: Digests) -> WorkerJob:
    """Prepare a job of distccd. The client has normalized its command, whose program is a compiler of any name."""
    tool, directories = describe(("cc", *start.argv[1:]), start.cwd), {}
    if pumped := _PUMP_DIRECTORY.match(start.cwd):
        directories["JOB"] = pumped[0]
    for name, paths in (("INPUT", tool.sources), ("OUTPUT", tool.outputs), ("DEPFILE", [tool.depfile or ""])):
        if paths and os.path.basename(paths[0]).startswith(("distccd_", "distcc_")):
            directories[name] = paths[0]
    real = {name: os.path.realpath(path) for name, path in directories.items()}
    roots = Roots(real, {path: name for name, path in directories.items()})
    job = WorkerJob(start, tool, roots, Normalized(start.argv, {}, False), settings.name, system)
    job.action.notes |= {"engine": "distcc", "address": settings.address, "node": start.target}
    job.action.notes["compiler"] = start.env.get(ASKED_FOR) or os.path.basename(start.argv[0])
    if tool.sources and (source := _original_source(tool.sources[0])):
        job.action.notes["source"] = source
    return job


def remote_job(start: Start) -> WorkerJob:
    """Prepare a remote action. The directory that it starts in is both roots, unless it names others."""
    cwd = _TOP if start.cwd == "/" else start.cwd
    roots = with_user_roots(Roots({SOURCE: cwd, BUILD: cwd}), start.env, relative_to=cwd)
    command = Normalizer(roots).apply(start.argv, cwd, {**start.env, "PWD": cwd})
    if cwd == _TOP and Changes.PREFIX_MAPS in parts_of(start.env.get(VARIABLE, "")):
        command = replace(command, pins={**command.pins, "PWD": _TOP})
    return WorkerJob(start, describe(start.argv, start.cwd), roots, command, socket.gethostname(), Digests(Roots({})))


def _original_source(preprocessed: str) -> str | None:
    try:
        with open(preprocessed, "rb") as file:
            marker = _LINE_MARKER.match(file.readline(4096))
    except OSError:
        return None
    return os.fsdecode(marker[1]) if marker else None


class _JobDigests(Digests):
    """Keeps the digests of a job's own files for that job alone, and those of the machine's for all jobs."""

    def __init__(self, roots: Roots, system: Digests) -> None:
        super().__init__(roots)
        self._system = system

    def version(self, path: str, stamp: Stamp, through: str | None = None) -> Version:
        is_own = is_under_root(self._roots.path(path))
        return super().version(path, stamp) if is_own else self._system.version(path, stamp)
