"""`inkdry doctor`: tests the features that inkdry needs, on this machine and in a build directory."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct
from plumbum import local

from launcher.errors import UserError
from launcher.live.actions.strip_prefixes import STEP_SCRIPT
from launcher.log.history.state_location import distrust, state_directory
from launcher.log.load import load
from launcher.log.roots import SOURCE
from launcher.log.user_roots import with_user_roots
from launcher.native import launcher_path
from launcher.normalize.settings import VARIABLE, Changes, parts_of
from launcher.plan.cmake.build_dir import cache_entry
from launcher.plan.load import configured_rules, roots_of
from launcher.plan.match_job import wrapped_lines
from launcher.plan.rule import PlanRule
from launcher.replay.confine.bubblewrap import find_bubblewrap
from launcher.report.text import counted
from launcher.saved_settings import with_saved_settings

_OLDEST = {"cmake": (3, 20), "ninja": (1, 10), "make": (4, 0)}
_TIMEOUT = 60
_CACHE = re.compile(r"\b(s?ccache)[\"']? ")


class Diagnosis(Struct, frozen=True):
    subject: str
    state: Literal["ok", "limited", "broken"]
    detail: str
    remedy: str = ""
    items: tuple[str, ...] = ()


def examine_machine() -> Iterator[Diagnosis]:
    yield _listener()
    yield _round_trip()
    yield _address_pin()
    yield _sandbox()
    yield from map(_tool, _OLDEST)


def _run(*argv: str, cwd: str | None = None) -> tuple[int, str]:
    env = {name: "" for name in os.environ if name.startswith("INKDRY_")}
    status, out, err = local[argv[0]].with_env(**env).run(argv[1:], retcode=None, timeout=_TIMEOUT, cwd=cwd)
    return status or 0, f"{out or ''}{err or ''}".strip()


def _listener() -> Diagnosis:
    status, error = _run(launcher_path(), "--probe")
    if not status:
        return Diagnosis("seccomp", "ok", f"Linux {os.uname().release} gives a listener, so every file is seen")
    return Diagnosis(
        "seccomp",
        "broken",
        f"no listener ({error}): only what a command line, the plan and the last record name is guarded",
        "use Linux 5.7 or newer, outside gVisor and outside another launcher; on WSL2 turn mirrored networking off",
    )


def _round_trip() -> Diagnosis:
    with tempfile.TemporaryDirectory(prefix="inkdry-", ignore_cleanup_errors=True) as directory:
        _, said = _run(launcher_path(), "sh", "-c", "echo > probe", cwd=directory)
        try:
            (action,) = load(directory).actions
        except (UserError, ValueError):
            return Diagnosis(
                "recording", "broken", said or "no log", "run install.sh again; see docs/reference/limits.md"
            )
    if action.unchecked:
        return Diagnosis(
            "recording", "limited", action.unchecked, "allow seccomp and process_vm_readv in the container"
        )
    return Diagnosis("recording", "ok", "a command was launched, watched and logged")


def _address_pin() -> Diagnosis:
    status, said = _run("setarch", "-R", "true") if shutil.which("setarch") else (1, "setarch is not installed")
    if not status:
        return Diagnosis("address pin", "ok", "address randomization can be turned off")
    remedy = "generators keep their random addresses; in Docker, allow personality(ADDR_NO_RANDOMIZE)"
    return Diagnosis("address pin", "limited", said, remedy)


def _sandbox() -> Diagnosis:
    _, problem = find_bubblewrap()
    if not problem:
        return Diagnosis("sandbox", "ok", "bubblewrap can give replay a sandbox")
    remedy = "replay moves the roots instead; install bubblewrap, and allow it user namespaces"
    return Diagnosis("sandbox", "limited", problem, remedy)


def _tool(name: str) -> Diagnosis:
    oldest = ".".join(map(str, _OLDEST[name]))
    if not shutil.which(name):
        return Diagnosis(name, "limited", "not installed", f"install {oldest} or newer if your builds use it")
    found = re.search(r"(\d+)\.(\d+)[.\d]*", _run(name, "--version")[1])
    if not found or (int(found[1]), int(found[2])) < _OLDEST[name]:
        return Diagnosis(name, "limited", found[0] if found else "unknown version", f"install {oldest} or newer")
    return Diagnosis(name, "ok", found[0])


def examine_build(directory: str) -> Iterator[Diagnosis]:
    if not os.path.isdir(directory):
        raise UserError(f"{directory}: no such directory")
    directory = os.path.realpath(directory)
    state = state_directory(directory)
    place = state
    while not os.path.lexists(place):
        place = os.path.dirname(place)
    if problem := (place == state and distrust(state)) or (not os.access(place, os.W_OK) and "it cannot be written"):
        yield Diagnosis("state", "broken", f"{state}: {problem}", "remove it, or name another in INKDRY_DIR")
    else:
        yield Diagnosis("state", "ok", state)
    if not cache_entry(directory, "CMAKE_GENERATOR"):
        yield Diagnosis("rules", "limited", "CMake has not configured this directory", "build with `inkdry run`")
        return
    rules = list(configured_rules(directory))
    yield _wrapping(directory, rules)
    yield from _caches(directory, rules)


def _caches(directory: str, rules: list[PlanRule]) -> Iterator[Diagnosis]:
    """Says what each compiler cache of a build needs in order to share its hits with another checkout."""
    env = with_saved_settings(directory, os.environ)
    roots = with_user_roots(roots_of(directory), env)
    top = os.path.commonpath([roots.directories[SOURCE], directory])
    maps = Changes.PREFIX_MAPS in parts_of(env.get(VARIABLE, ""))
    used = {found for rule in rules for line in rule.commands for found in _CACHE.findall(line)}
    if "ccache" in used and shutil.which("ccache"):
        base, hashes_directory = (_run("ccache", "--get-config", key)[1] for key in ("base_dir", "hash_dir"))
        needs = [] if base and f"{top}/".startswith(f"{base.rstrip('/')}/") else [f"set CCACHE_BASEDIR={top}"]
        if not maps and hashes_directory == "true":
            needs.append("with -g, configure with `inkdry cmake --reproducible` or set CCACHE_NOHASHDIR=1")
        yield _sharing("ccache", needs)
    if "sccache" in used:
        needs = [] if env.get("SCCACHE_BASEDIRS") else [f"start its server with SCCACHE_BASEDIRS={top}:OTHER-CHECKOUT"]
        if maps:
            needs.append("leave out --reproducible, or use a release that strips its base directories from options")
        yield _sharing("sccache", needs)


def _sharing(cache: str, needs: list[str]) -> Diagnosis:
    if needs:
        return Diagnosis(cache, "limited", "another checkout may not share its hits", "; ".join(needs))
    return Diagnosis(cache, "ok", "checkouts with the same layout share their hits")


def _wrapping(directory: str, rules: list[PlanRule]) -> Diagnosis:
    if not rules:
        return Diagnosis("rules", "limited", "its build files show no rule that builds anything", "use `inkdry run`")
    bare = tuple(rule.id for rule in rules if not wrapped_lines(rule))
    if not bare:
        return Diagnosis("rules", "ok", f"all {counted(len(rules), 'rule')} are wrapped")
    hooked = len(bare) < len(rules) and os.path.exists(os.path.join(directory, STEP_SCRIPT))
    remedy = "CMake puts no launcher before these" if hooked else f"run `inkdry cmake {directory}`"
    detail = f"{len(bare)} of {counted(len(rules), 'rule')} are not wrapped"
    return Diagnosis("rules", "limited", detail, f"{remedy}; `inkdry run` wraps every rule", bare)
