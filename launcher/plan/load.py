"""Finds the plan of a running make or ninja, and the roots of a build directory.

The first job of every build waits for this module's imports, so the readers of makefiles come only when needed.
"""

import contextlib
import os
import re
import time
from collections.abc import Iterator
from functools import partial
from typing import Literal

import msgspec

from launcher.errors import UserError
from launcher.log.history.state_location import distrust, state_directory
from launcher.log.history.state_upkeep import claim_state
from launcher.log.roots import BUILD, SOURCE, Roots
from launcher.log.user_roots import with_user_roots
from launcher.plan.api import Invocation
from launcher.plan.base import StoredPlan
from launcher.plan.cache import open_store
from launcher.plan.cmake import build_dir
from launcher.plan.cmake.source_root import source_root
from launcher.plan.ninja.dirty import NinjaPlan
from launcher.plan.ninja.graph import read_ninja
from launcher.plan.paths import Paths, optional_content, optional_text
from launcher.plan.rule import PlanRule
from launcher.plan.tool_args import NINJA, ToolArguments, of_make, parse
from launcher.saved_settings import with_saved_settings

_SOURCE_OF_AUTOTOOLS = re.compile(r"^(?:ac_pwd|srcdir)='(.*)'$", re.MULTILINE)


def open_plan(invocation: Invocation, roots: Roots, cache_directory: str | None) -> StoredPlan | None:
    """Reads the plan of a running tool. None if it builds nothing; UserError if its files cannot be read."""
    directory = os.path.realpath(invocation.cwd)
    if invocation.tool == "ninja":
        return _open_ninja(invocation, Paths(directory, roots), cache_directory)
    arguments = of_make(invocation.argv, invocation.env)
    if any(map(arguments.values, "nqt")):
        return None
    if build := cmake_build_directory(directory, arguments):
        from launcher.plan.cmake.makefiles.dirty import CMakeMakePlan
        from launcher.plan.cmake.makefiles.graph import read_cmake_makefiles

        paths = Paths(build, roots)
        plan_id = paths.id("Makefile")
        store = open_store(plan_id, paths, cache_directory, invocation.env, partial(read_cmake_makefiles, paths))
        return CMakeMakePlan(plan_id, store, paths, invocation, arguments)
    makefiles = _makefiles(directory, arguments)
    if any(name == "-" or name.startswith(("/dev/", "/proc/")) for name in makefiles):
        if "as_nl" in invocation.env:  # exported by Autoconf's scripts, which probe make in this way
            return None
        raise UserError("a makefile that comes through a pipe cannot be read a second time")
    from launcher.plan.make.load import GnuPlan

    return GnuPlan(invocation, arguments, makefiles, Paths(directory, roots))


def configured_plan(directory: str, roots: Roots, cache_directory: str | None = None) -> StoredPlan | None:
    """The plan of a directory that has a Ninja manifest or CMake's Makefiles, as for a build of its default goals."""
    is_ninja = os.path.isfile(f"{directory}/build.ninja")
    if not is_ninja and not cmake_build_directory(directory, of_make((), {})):
        return None
    tool: Literal["make", "ninja"] = "ninja" if is_ninja else "make"
    return open_plan(Invocation(tool, tool, (tool,), directory, dict(os.environ), time.time()), roots, cache_directory)


def configured_rules(build: str, start_cache: bool = False) -> Iterator[PlanRule]:
    """The rules of a configured directory that build something. UserError if its build files cannot be read.

    `start_cache` is for a directory that has just been configured, so that its first job need not wait for the plan.
    """
    if start_cache:
        with contextlib.suppress(OSError):  # the build reports that
            os.makedirs(os.path.join(claim_state(os.path.realpath(build)), "plans"), 0o700, exist_ok=True)
    state = state_directory(os.path.realpath(build))
    cache = f"{state}/plans" if os.path.isdir(f"{state}/plans") and not distrust(state) else None
    if not (plan := configured_plan(build, _remembered_roots(build), cache)):
        raise UserError(f"{build}: it has no build.ninja and no Makefile of CMake's")
    rules = (rule for rule in plan.all_rules() if rule.target != build_dir.OWN_TARGET)
    return (rule for rule in rules if rule.commands and not rule.builds_nothing)


def _remembered_roots(build: str) -> Roots:
    return with_user_roots(roots_of(build), with_saved_settings(build, os.environ))


def _makefiles(directory: str, arguments: ToolArguments) -> list[str]:
    defaults = [name for name in ("GNUmakefile", "makefile", "Makefile") if os.path.exists(f"{directory}/{name}")]
    return arguments.values("f") or defaults[:1]


def _open_ninja(invocation: Invocation, paths: Paths, cache_directory: str | None) -> StoredPlan | None:
    arguments = parse(invocation.argv[1:], NINJA)
    if arguments.values("t"):
        return None
    manifest = ["build.ninja", *arguments.values("f")][-1]
    plan_id = paths.id(manifest)
    store = open_store(plan_id, paths, cache_directory, invocation.env, partial(read_ninja, manifest, paths))
    return NinjaPlan(plan_id, store, paths, invocation, arguments)


def cmake_build_directory(directory: str, arguments: ToolArguments) -> str | None:
    """The top of the build tree, if make is running a makefile that CMake wrote."""
    names = _makefiles(directory, arguments)
    makefile = next(filter(os.path.isfile, (os.path.join(directory, name) for name in names)), None)
    if not makefile or not os.access(makefile, os.R_OK):
        return None
    with open(makefile, "rb") as file:
        heading = file.read(4096)
    if not heading.startswith(b"# CMAKE generated file"):
        return None
    named = re.search(rb"^CMAKE_BINARY_DIR = \"?(.*?)\"?$", heading, re.MULTILINE)
    candidates = [directory, *([os.path.realpath(os.fsdecode(named[1]))] if named else [])]
    while (directory := os.path.dirname(directory)) != "/":
        candidates.append(directory)
    return next((candidate for candidate in candidates if os.path.isfile(os.path.join(candidate, build_dir.TOP))), None)


def roots_of(build: str) -> Roots:
    """SOURCE and BUILD, with the spellings that the build files use for them. In a source tree both are one."""
    real = os.path.realpath(build)
    source, spelled = _of_cmake(real) or _of_meson(real) or _of_autotools(real) or (real, real)
    directories = {SOURCE: os.path.realpath(source), BUILD: real}
    spellings = [(os.path.abspath(build), BUILD), (spelled, BUILD), (os.path.normpath(source), SOURCE)]
    aliases = {
        spelling: SOURCE if directories[SOURCE] == real else name
        for spelling, name in spellings
        if spelling != directories[name] and os.path.realpath(spelling) == directories[name]
    }
    return Roots(directories, aliases)


def _of_cmake(build: str) -> tuple[str, str] | None:
    source = build_dir.source_directory(build)
    spelled = build_dir.cache_entry(build, "CMAKE_CACHEFILE_DIR") or build
    return (source_root(source, spelled), spelled) if source else None


class _MesonDirectories(msgspec.Struct):
    source: str
    build: str


class _MesonInfo(msgspec.Struct):
    directories: _MesonDirectories


def _of_meson(build: str) -> tuple[str, str] | None:
    try:
        info = msgspec.json.decode(optional_content(f"{build}/meson-info/meson-info.json"), type=_MesonInfo)
    except msgspec.MsgspecError:
        return None
    return info.directories.source, info.directories.build


def _of_autotools(build: str) -> tuple[str, str] | None:
    found = _SOURCE_OF_AUTOTOOLS.findall(optional_text(f"{build}/config.status"))
    return (os.path.join(build, found[1]), found[0]) if len(found) >= 2 else None
