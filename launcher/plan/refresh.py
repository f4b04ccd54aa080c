"""Brings the plan of a build directory's log up to date.

A new edge makes no rule run, so no build need ever log it, and a fault would be reported long after it was mended.
General makefiles are left alone, since reading one can run commands.
"""

import io
import os
import tempfile
import time

from msgspec.structs import replace

from launcher.errors import UserError
from launcher.log.history.latest import without_departed
from launcher.log.load import load
from launcher.log.plan_uses import completed, renumbered
from launcher.log.reader import read_log
from launcher.log.records import Log, Plan
from launcher.log.writer import LogWriter
from launcher.plan.api import Invocation
from launcher.plan.cmake.build_dir import TOP
from launcher.plan.load import open_plan

_MANIFESTS = {"cmake-ninja": "build.ninja", "ninja": "build.ninja", "cmake-make": TOP}


def load_with_latest_plans(path: str) -> Log:
    """A log file or a bundle is taken as it is."""
    log = load(path)
    if not os.path.isdir(path):
        return log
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
    directory = log.roots.expand(old.directory)
    invocation = Invocation("ninja", "ninja", ("ninja",), directory, {}, time.time())
    if old.system == "cmake-make":
        invocation = replace(invocation, tool="make", executable="make", argv=("make",))
    with tempfile.TemporaryDirectory() as cache, io.BytesIO() as file:
        live = open_plan(invocation, log.roots, cache)
        if live is None or live.id != old.id:
            return None
        writer = LogWriter(file, log.header)
        writer.plan(live.frame())
        writer.close()
        return read_log(io.BytesIO(file.getvalue())).plans.get(old.id)
