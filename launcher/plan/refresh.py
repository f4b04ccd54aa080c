"""Brings the plan of a build directory's log up to date.

A new edge makes no rule run, so no build need ever log it, and a fault would be reported long after it was mended.
General makefiles are left alone, since reading one can run commands.
"""

import io
import os

from msgspec.structs import replace

from launcher.errors import UserError
from launcher.log.history.latest import without_departed
from launcher.log.load import load, log_files
from launcher.log.plan_uses import completed, renumbered
from launcher.log.reader import read_log
from launcher.log.records import Header, Log, Plan
from launcher.log.writer import LogWriter
from launcher.plan.api import LivePlan
from launcher.plan.cmake.build_dir import TOP
from launcher.plan.load import configured_plan, roots_of

_MANIFESTS = {"cmake-ninja": "build.ninja", "ninja": "build.ninja", "cmake-make": TOP}


def load_with_latest_plans(path: str) -> Log:
    """A log file or a bundle is taken as it is. A directory that is only configured gives its plan alone."""
    if not os.path.isdir(path):
        return load(path)
    try:
        log = load(path)
    except UserError:
        if log_files(path) or not (configured := _configured_log(path)):
            raise
        return configured
    last_start = max((action.start for action in log.actions), default=log.header.start)
    for name, old in log.plans.items():
        if old.system not in _MANIFESTS:
            continue
        manifest = os.path.join(log.roots.expand(old.directory), _MANIFESTS[old.system])
        if not os.path.isfile(manifest) or os.path.getmtime(manifest) <= last_start:
            continue
        try:
            new = _read_again(log, old)
        except UserError as error:
            log = replace(log, gaps=[*log.gaps, f"the build files have changed, and cannot be read: {error}"])
            continue
        if new is not None:
            log = replace(log, plans=log.plans | {name: new}, uses=renumbered(log.uses, old, new))
            log = completed(without_departed(log))
    return log


def _read_again(log: Log, old: Plan) -> Plan | None:
    live = configured_plan(log.roots.expand(old.directory), log.roots)
    return _as_logged(live, log.header).plans.get(old.id) if live else None


def _configured_log(directory: str) -> Log | None:
    roots = roots_of(directory)
    if not (live := configured_plan(directory, roots)):
        return None
    log = _as_logged(live, Header(roots=roots.directories, aliases=roots.aliases))
    return replace(log, gaps=["nothing has been built here yet"])


def _as_logged(live: LivePlan, header: Header) -> Log:
    with io.BytesIO() as file:
        writer = LogWriter(file, header)
        writer.plan(live.frame())
        writer.use(live.use(None))
        writer.close()
        return read_log(io.BytesIO(file.getvalue()))
