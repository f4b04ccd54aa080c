"""Checks of real builds."""

import shutil

from launcher.analysis.check import check
from launcher.experiments.doubts.settle import settler
from launcher.log.load import load
from tests.support.project import NINJA, remove

REPORT_ONLY = {"INKDRY_GUARD": "report"}


def checked(directory):
    return check(load(str(directory)), settle=settler(str(directory), asked=True))


def faults(directory):
    """The errors and warnings of a build that was watched in full."""
    result = checked(directory)
    assert result.coverage.actions > 0
    assert (result.coverage.reasons, result.coverage.gaps) == ({}, ())
    return [finding for finding in result.findings if finding.severity != "note"]


def fixes(directory):
    return [finding.fix for finding in faults(directory)]


def keep_going(generator):
    return ("--", "-k", "0") if generator == NINJA else ("--", "-k")


def afresh(project):
    """Empty the build directory, but for what CMake has found out about the compilers, which is slow to learn."""
    kept = project.binary.with_name("kept")
    for known in project.binary.glob("CMakeFiles/[0-9]*"):
        shutil.copytree(known, kept / "CMakeFiles" / known.name)
    remove(project.binary)
    kept.mkdir(exist_ok=True)
    (kept / "CMakeCache.txt").write_text("CMAKE_PLATFORM_INFO_INITIALIZED:INTERNAL=1\n")
    kept.rename(project.binary)
    return project
