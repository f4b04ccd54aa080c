"""`inkdry cmake`: runs CMake with the module that wraps a build directory's commands."""

import os
import tempfile
from collections.abc import Sequence

from launcher.native import shared_file
from launcher.report.text import warn
from launcher.setup.foreground import end_like, is_missing, run_in_foreground

# With any of these CMake takes no -C.
_OTHER_MODES = (
    "--build",
    "--install",
    "--open",
    "--find-package",
    "--system-information",
    "--version",
    "-E",
    "-N",
    "-P",
)
_OTHER_PREFIXES = ("--help", "--list-presets", "--workflow")


def run_cmake(arguments: Sequence[str]) -> int:
    if status := is_missing("cmake"):
        return status
    if "--workflow" in arguments:
        warn("a workflow takes no other option, so this wraps nothing: configure with `inkdry cmake --preset` first")
    if not arguments or any(word in _OTHER_MODES or word.startswith(_OTHER_PREFIXES) for word in arguments):
        return end_like(run_in_foreground(["cmake", *arguments], os.environ))
    with tempfile.NamedTemporaryFile("r") as receipt:
        command = ["cmake", *arguments, "-C", shared_file("inkdry-cache.cmake")]
        status = run_in_foreground(command, os.environ | {"INKDRY_RECEIPT": receipt.name})
        if status == 0 and not receipt.read():
            warn(
                "nothing is wrapped: the project or its preset sets CMAKE_PROJECT_INCLUDE_BEFORE, or never calls "
                "project(); build with `inkdry run` instead"
            )
    return end_like(status)
