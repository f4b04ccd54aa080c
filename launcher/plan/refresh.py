"""Brings the plan of a build directory's log up to date.

A new edge makes no rule run, so no build need ever log it, and a fault would be reported long after it was mended.
"""

import glob
import io
import os
import re
import time
from functools import cache

from msgspec.structs import replace

from launcher.errors import UserError
from launcher.log.history.latest import without_departed
from launcher.log.load import is_local, load, log_files
from launcher.log.plan_uses import completed, renumbered
from launcher.log.reader import read_log
from launcher.log.records import Header, Log, Plan
from launcher.log.roots import SOURCE
from launcher.log.writer import LogWriter
from launcher.plan.api import Invocation, LivePlan
from launcher.plan.cmake.build_dir import TOP
from launcher.plan.load import configured_plan, open_plan, roots_of
from launcher.plan.paths import Paths, mtime

_HAS_OPTIONS = re.compile(r"^-f | [0-9a-f]{8}$")  # in a plan's id: other makefiles, or the digest of variables
_MANIFESTS = {"cmake-ninja": "build.ninja", "ninja": "build.ninja", "cmake-make": TOP}


def load_with_latest_plans(path: str) -> Log:
    """Loads a LOG, with the plans of a build directory read again where its build files have changed."""
    if not os.path.isdir(path):
        return load(path)
    try:
        log = load(path)
    except UserError:
        if log_files(path) or not (configured := _configured_log(path)):
            raise
        return configured
    last_start = max((action.start for action in log.actions), default=log.header.start)
    starts = {action.plan: action.start for action in sorted(log.actions, key=lambda action: action.start)}
    is_own = cache(lambda: is_local(path))  # reading a makefile runs its $(shell), though confined
    for name, old in log.plans.items():
        try:
            if old.system == "make":
                new = _with_new_edges(log, old, starts[name]) if name in starts and is_own() else None
            else:
                new = _read_again(log, old, last_start)
        except UserError as error:
            log = replace(log, gaps=[*log.gaps, f"the build files have changed, and cannot be read: {error}"])
            continue
        if new is not None:
            log = replace(log, plans=log.plans | {name: new}, uses=renumbered(log.uses, old, new))
            log = completed(without_departed(log))
    return log


def _read_again(log: Log, old: Plan, since: float) -> Plan | None:
    directory = log.roots.expand(old.directory)
    if old.system not in _MANIFESTS or mtime(os.path.join(directory, _MANIFESTS[old.system])) <= since * 1e9:
        return None
    live = configured_plan(directory, log.roots)
    return _as_logged(live, log.header).plans.get(old.id) if live else None


def _with_new_edges(log: Log, old: Plan, since: float) -> Plan | None:
    """The plan of an edited makefile, if that has only gained rules and edges.

    The build's variables are not known here, so anything that seems to be gone may only depend on one.
    """
    directory = log.roots.expand(old.directory)
    prefix = Paths(directory, log.roots).id("x").removesuffix("x")
    makefile, _, words = old.id.removeprefix(prefix).partition(" ")
    if _HAS_OPTIONS.search(words):
        return None
    source = log.roots.directories.get(SOURCE, directory)
    places = {rule.location.rpartition(":")[0] for rule in old.rules if rule.location}
    files = [os.path.join(source, log.roots.expand(place)) for place in places]
    files += [os.path.join(directory, name) for name in (makefile, *glob.glob("*.mk", root_dir=directory))]
    if max(map(mtime, files)) <= since * 1e9:
        return None
    argv = ("make", "-f", makefile, *log.roots.expand(words).split())
    try:
        live = open_plan(Invocation("make", "make", argv, directory, dict(os.environ), time.time()), log.roots, None)
    except UserError:
        return None
    new = _as_logged(live, log.header).plans.get(old.id) if live else None
    return new if new and _rules_and_edges(old) <= _rules_and_edges(new) else None


def _rules_and_edges(plan: Plan) -> set[tuple[str, str | bool]]:
    edges = ((rule, index) for rule in plan.rules for index in rule.after if index not in rule.incidental)
    rules: set[tuple[str, str | bool]] = {(rule.id, rule.phony) for rule in plan.rules}
    return rules | {(rule.id, plan.rules[index].id) for rule, index in edges}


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
