"""Recognizes ccache, sccache and distcc in a command, and works out where it was compiled."""

import os
import shutil
from collections.abc import Iterable

from launcher.live.actions import procfs
from launcher.live.actions.action import Launch
from launcher.live.actions.job_monitor import processes_of
from launcher.tools.cache_files import DISTCC_REPLY, DISTCC_SLOT, engine_of, worker_of
from launcher.tools.programs import family_of

BY_SCCACHE = "sccache's server does its reads"


def unwatchable(launch: Launch) -> str | None:
    """Why another process, outside the launcher's tree, will do this command's reads and writes."""
    tool, env = launch.description, launch.start.env
    if "sccache" in tool.wrappers or ("ccache" in tool.wrappers and "sccache" in env.get("CCACHE_PREFIX", "")):
        return BY_SCCACHE
    if "INCLUDE_SERVER_PORT" in env and tool.kind == "compile":
        return "the include server of distcc's pump mode does its reads"
    return BY_SCCACHE if tool.kind == "compile" and _is_sccache(tool.argv[0], env.get("PATH", os.defpath)) else None


_POSING: dict[tuple[str, str], bool] = {}


def _is_sccache(program: str, search: str) -> bool:
    """It poses as a compiler through a symlink."""
    if (program, search) not in _POSING:
        _POSING[program, search] = engine_of(os.path.realpath(shutil.which(program, path=search) or "/")) == "sccache"
    return _POSING[program, search]


def sccache_runs(launch: Launch) -> int:
    return launch.notes.runs_of(b"sccache")


def shelters_server(launch: Launch) -> bool:
    """A server that this command has started is under its filter, though it works for every action of the build.

    To hold the server's calls for another action, which is waiting for the server, would hang them both.
    """
    if not launch.has_server and sccache_runs(launch) > 1:
        environments = map(procfs.environment_of, processes_of(launch.action))
        launch.has_server = any("SCCACHE_START_SERVER" in env for env in environments)
    return launch.has_server


def engine_notes(records: list[bytes], executed: Iterable[str], status: int) -> dict[str, str]:
    """For the record: the `engine`s that it ran, and where it was `compiled`, if that shows."""
    engines = [engine for program in executed if (engine := engine_of(program))]
    if not engines:
        return {}
    notes = {"engine": " ".join(engines)}
    if "distcc" in engines:
        notes |= _distcc_notes(records)
    elif engines == ["ccache"] and not status and not any(map(family_of, executed)):
        notes["compiled"] = "cache"
    return notes


def _distcc_notes(records: Iterable[bytes]) -> dict[str, str]:
    """A worker has done the job if its reply came after the last local slot was taken, as a fallback takes one."""
    worker, replied, failed = None, False, dict[str, None]()
    for record in records:
        kind = record[:1]
        path = os.fsdecode(record.partition(b":")[2]) if kind in (b"L", b"w") else ""
        if kind == b"w" and DISTCC_REPLY.search(path):
            replied = True
        elif slot := DISTCC_SLOT.search(path):
            if slot["purpose"] == "backoff":
                failed[worker_of(slot) or ""] = None
            elif kind == b"L":
                worker, replied = worker_of(slot) or worker, replied and bool(slot["way"])
    notes = {"compiled": "remote", "worker": worker} if replied and worker else {"compiled": "local"}
    return notes | ({"failed workers": " ".join(failed)} if failed else {})
