"""Serves the launchers on a worker: all the jobs of a distccd node, or one remote action.

A job has its inputs whole before it starts, and shares them with nobody. So nothing is guarded here, and each job is
served by a thread of its own. Its record is on disk before its launcher exits and the engine deletes its files.
"""

import itertools
import os
import select
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress

from launcher.errors import BAD_INPUT, KILLED, REFUSED, UserError
from launcher.live.actions import procfs
from launcher.live.ipc.protocol import Connection, ProtocolError, Start, counted, parse_start, take_messages
from launcher.live.ipc.wet_table import WetTable
from launcher.live.record.hashing import Digests
from launcher.live.remote.job import WorkerJob, node_job, remote_job
from launcher.log.history.worker_dir import RotatingLog, node_header, read_settings
from launcher.log.records import Action, Log
from launcher.log.roots import Roots
from launcher.log.writer import write_log

IDLE_SECONDS = 600  # a node's coordinator ends after this long without a job
ORPHAN_SECONDS = 3  # or after this long, once the daemon is gone: over ssh, each job has a daemon of its own

Message = tuple[str, list[str]]
Keep = Callable[[Action], None]


def serve_worker(peer: socket.socket, address: str, place: str, way: str) -> None:
    """Serve a node, where `peer` is listening, or one remote action, where it is connected to the launcher."""
    if way == "node":
        _Node(place).serve(peer, address)
    else:
        _serve(Connection(peer), WetTable(()), _prepare_remote)


def _prepare_remote(start: Start) -> tuple[WorkerJob, Keep]:
    job, path = remote_job(start), os.path.join(start.cwd, start.target)
    if path in job.description.inputs:
        raise UserError(f"--log {start.target} would overwrite an input of the command")

    def keep(action: Action) -> None:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "wb") as file:
            write_log(Log(header=node_header(action.host, job.roots), actions=[action]), file)

    return job, keep


class _Node:
    def __init__(self, directory: str) -> None:
        self._directory = directory
        self._log, self._log_lock = RotatingLog(directory), threading.Lock()
        self._table = WetTable(())
        self._system = Digests(Roots({}))  # the toolchain is hashed once, and not for each job
        self._daemon: procfs.Process | None = None

    def serve(self, listener: socket.socket, address: str) -> None:
        threads: list[threading.Thread] = []
        busy = time.monotonic()
        while address or threads:
            if select.select([listener], [], [], 0.25)[0]:
                threads.append(threading.Thread(target=self._serve_peer, args=(listener.accept()[0],)))
                threads[-1].start()
            if threads := [thread for thread in threads if thread.is_alive()]:
                busy = time.monotonic()
            elif address and time.monotonic() - busy > self._idle_limit():
                with suppress(OSError):
                    os.unlink(address)  # a launcher that has connected meanwhile tries again
                address = ""
        self._log.close()

    def _idle_limit(self) -> float:
        alive = self._daemon and procfs.is_alive(self._daemon.pid, self._daemon.start)
        return IDLE_SECONDS if alive else ORPHAN_SECONDS

    def _serve_peer(self, peer: socket.socket) -> None:
        """Serve one job. The peer needs no check, since only this user can reach the socket's directory."""
        _serve(Connection(peer), self._table, self._prepare)

    def _prepare(self, start: Start) -> tuple[WorkerJob, Keep]:
        daemons = itertools.takewhile(lambda found: found.name == "distccd", procfs.ancestors(_parent(start.pid)))
        self._daemon = [self._daemon, *daemons][-1]
        try:
            settings = read_settings(self._directory)
        except UserError as error:
            raise OSError(str(error)) from error  # the node's fault, for which no client's compile is to fail

        def keep(action: Action) -> None:
            with self._log_lock:
                self._log.add(action, settings)

        return node_job(start, settings, self._system), keep


def _parent(pid: int) -> int:
    return found.parent if (found := procfs.process(pid)) else 0


def _serve(connection: Connection, table: WetTable, prepare: Callable[[Start], tuple[WorkerJob, Keep]]) -> None:
    connection.socket.setblocking(True)
    with closing(connection), suppress(ProtocolError):
        messages = _messages(connection)
        kind, fields = next(messages, ("", []))
        if kind != "S" or not connection.descriptors:
            return
        start = parse_start(fields)
        try:
            job, keep = prepare(start)
        except UserError as error:
            connection.send("X", f"inkdry-launch: {error}", str(BAD_INPUT))
        except OSError as error:
            if _may_go_unrecorded(connection, start, error):
                connection.send("U", *counted(start.argv), "0")
        else:
            job.begin(connection, table)
            action = job.record(_follow(job, connection, messages))
            try:
                keep(action)
            except OSError as error:
                _may_go_unrecorded(connection, start, error)
            connection.send("D")


def _may_go_unrecorded(connection: Connection, start: Start, error: OSError) -> bool:
    reason = f"{socket.gethostname()} cannot record this job ({error})"
    if start.env.get("INKDRY_GUARD") == "refuse":
        connection.send("X", f"inkdry: refused: {reason}, and INKDRY_GUARD=refuse runs nothing unchecked", str(REFUSED))
        return False
    connection.send("P", f"inkdry: warning: {reason}")
    return True


def _follow(job: WorkerJob, connection: Connection, messages: Iterator[Message]) -> int:
    """Answer the launcher until its command ends, and return the status."""
    for message in messages:
        match message:
            case "A", [number, *_]:
                connection.send("G", number)
            case "B", error:
                job.mark_unwatched("".join(error))
                connection.send("G", "0")
            case "U", _:
                job.action.unchecked = "its launcher could not watch it, nor see how it ended"
                return 0
            case "E", [status, unwatched, *_] if status.isdecimal():
                job.action.unchecked = job.action.unchecked or unwatched or None
                return int(status)
    return KILLED


def _messages(connection: Connection) -> Iterator[Message]:
    while connection.receive():
        yield from take_messages(connection.incoming)
