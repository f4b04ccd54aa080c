"""Says which outputs of an action are its result, and what counts as the same result."""

import fnmatch
import re
from functools import cache

from launcher.log.records import Action, Log, Version
from launcher.plan.cmake.build_dir import TARGET_DIRECTORY
from launcher.tools.shared_files import SharedFiles

# Files that name the roots by design. They are compared with the roots substituted.
_BUILD_TOOL_FILES = """
    *.d *.dd *.ddi *.ddi.tmp *.modmap *.rsp *.ninja Makefile CMakeCache.txt cmake_install.cmake CTestTestfile.cmake
    compile_commands.json install_manifest*.txt CMakeFiles/Makefile* CMakeFiles/*.cmake CMakeFiles/*.make
    CMakeFiles/*.txt CMakeFiles/*.json CMakeFiles/*.marks config.status meson-info/*
"""
# Diaries of a run, which hold times and temporary names. They are not compared.
_DIARIES = """
    CMakeFiles/CMakeOutput.log CMakeFiles/CMakeError.log CMakeFiles/CMakeConfigureLog.yaml CMakeFiles/CMakeScratch/*
    CMakeFiles/CMakeTmp/* CMakeFiles/*/CMakeDetermineCompilerABI_*.bin *-stamp/*.log config.log meson-private/*
"""
# What else configure steps and wrappers write. A root's path is no surprise there, but they are compared as they are.
_CONFIGURED = "*.dep *.Po *.Plo *.Tpo *.log *.la *.lai *.cmake *.make Makefile2 libtool .cmake/* *-stamp/*"
_CMAKES_OWN = re.compile(r"/CMakeFiles/(?![^/]*\.dir/)")
_BETWEEN_CMAKES_STEPS = re.compile(
    rf"/{TARGET_DIRECTORY}/(?:[^/]+/)?(?:cmake_clean_target\.cmake|\w+(?:DependInfo|Modules)\.json)$"
)


def _endings(globs: str) -> re.Pattern[str]:
    return re.compile(f"/(?:{'|'.join(map(fnmatch.translate, globs.split()))})")


_BUILD_TOOL_FILE, _DIARY, _CONFIGURED_FILE = map(_endings, (_BUILD_TOOL_FILES, _DIARIES, _CONFIGURED))


def is_depfile(action: Action, path: str) -> bool:
    """Whether an output is a depfile. Those are not compared, since a cache's copy keeps its own line breaks."""
    return path == action.depfile or (path.endswith(".d") and action.kind != "custom")


def is_bookkeeping(action: Action, path: str) -> bool:
    return path == action.depfile or (not path.endswith(".o") and _BUILD_TOOL_FILE.search(path) is not None)


def may_name_roots(action: Action, path: str) -> bool:
    """Whether a file exists to name other files."""
    return is_bookkeeping(action, path) or any(kind.search(path) for kind in (_DIARY, _CONFIGURED_FILE, _CMAKES_OWN))


def is_cmakes_to_declare(path: str) -> bool:
    """Whether CMake writes a file for a step of its own, to which no project can add an input or an output."""
    return _BETWEEN_CMAKES_STEPS.search(path) is not None


def portable_digest(version: Version) -> str | None:
    return version.portable or version.sha256


class OutputFilter:
    """Leaves out what actions share by design: caches, and undeclared files that they only append to."""

    def __init__(self, log: Log) -> None:
        self.shared = SharedFiles(log.header.shared)
        self.is_shared = cache(self.shared.__contains__)
        appended = {path for action in log.actions for path in action.appended}
        plans = log.plans.values() if appended else ()
        self._journals = appended - {path for plan in plans for rule in plan.rules for path in rule.outputs}

    def of(self, action: Action) -> dict[str, Version]:
        return {version.path: version for version in action.outputs if self.counts(action, version.path)}

    def counts(self, action: Action, path: str) -> bool:
        return not (self.is_shared(path) or (path in self._journals and path in action.appended) or _DIARY.search(path))
