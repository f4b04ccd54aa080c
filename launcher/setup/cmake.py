"""`inkdry cmake`: runs CMake with the module that wraps a build directory's commands."""

import os
import tempfile
from collections.abc import Sequence
from itertools import chain

from launcher.errors import UserError
from launcher.live.settings import check_settings
from launcher.log.roots import Roots
from launcher.log.secrets import note_pasted_secrets
from launcher.log.user_roots import with_user_roots
from launcher.native import shared_file
from launcher.normalize.settings import REPRODUCIBLE, VARIABLE
from launcher.plan.load import configured_rules
from launcher.plan.match_job import wrapped_lines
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
_REMEMBERED = tuple(
    f"INKDRY_{name}" for name in ("ABI", "DIR", "ENV", "EXEMPT", "GUARD", "NORMALIZE", "REMAKE_SKIP", "ROOTS", "SHARED")
)
_OTHER_PREFIXES = ("--help", "--list-presets", "--workflow")


def run_cmake(arguments: Sequence[str]) -> int:
    if status := is_missing("cmake"):
        return status
    env = dict(os.environ)
    if "--reproducible" in arguments and "-E" not in arguments:
        arguments, env[VARIABLE] = [word for word in arguments if word != "--reproducible"], REPRODUCIBLE
    if "--workflow" in arguments:
        warn("a workflow takes no other option, so this wraps nothing: configure with `inkdry cmake --preset` first")
    if not arguments or any(word in _OTHER_MODES or word.startswith(_OTHER_PREFIXES) for word in arguments):
        return end_like(run_in_foreground(["cmake", *arguments], env))
    check_settings(env)
    with_user_roots(Roots({}), env)
    if env.get("INKDRY_DIR"):
        env["INKDRY_DIR"] = os.path.abspath(env["INKDRY_DIR"])
    env["INKDRY_REMEMBER"] = ";".join(name for name in _REMEMBERED if name in env)
    with tempfile.NamedTemporaryFile("rb") as receipt:
        command = ["cmake", *arguments, "-C", shared_file("inkdry-cache.cmake")]
        status = run_in_foreground(command, env | {"INKDRY_RECEIPT": receipt.name})
        build = os.fsdecode(receipt.read())
    if status == 0 and build:
        note_pasted_secrets(build, env)
        _read_plan(build)
    elif status == 0:
        warn(
            "nothing is wrapped: the project or its preset sets CMAKE_PROJECT_INCLUDE_BEFORE, or never calls "
            "project(); build with `inkdry run` instead"
        )
    return end_like(status)


def _read_plan(build: str) -> None:
    """Cache the plan for the first build, and warn if none of its rules would be watched."""
    try:
        rules = configured_rules(build, start_cache=True)
    except UserError as error:
        warn(f"the build files cannot be read, so a rule that has not started is not waited for: {error}")
        return
    if (first := next(rules, None)) and not any(map(wrapped_lines, chain([first], rules))):
        warn(f"no rule in {build} goes through inkdry, so its builds are not watched; build with `inkdry run` instead")
