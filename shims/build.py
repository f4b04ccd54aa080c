"""Compiles the native parts: as hatchling's build hook, or by hand as `python shims/build.py PREFIX`."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

SHIMS = Path(__file__).resolve().parent
FLAGS = ["-std=gnu11", "-D_GNU_SOURCE", "-O2", "-Wall", "-Wextra"]
PROGRAMS = {"bin/inkdry-launch": "launch/*.c", "share/inkdry/inkdry-watch": "incremental/watch.c"}
LIBRARIES = {
    "jobs": ["jobs/*.c", "incremental/remake.c"],
    "reread": ["reread/*.c"],
    "interpose": ["interpose/interpose.c", "launch/access.c", "launch/notes.c", "launch/resolve.c"],
}
# A sanitizer's runtime cannot be preloaded into programs that were built without it.
LIBRARY_FLAGS = [
    "-shared",
    "-fPIC",
    "-fvisibility=hidden",
    "-fno-sanitize=all",
    "-fno-delete-null-pointer-checks",
    "-ldl",
]


def compile_to(output: Path, sources: list[Path], *options: str) -> bool:
    """CC and CFLAGS are honoured. The old file is replaced in one step, as a build may be running it."""
    compiler = shlex.split(os.environ.get("CC", "cc"))
    draft = output.with_name(f".{output.name}.new")
    output.parent.mkdir(parents=True, exist_ok=True)
    command = [*compiler, *FLAGS, *shlex.split(os.environ.get("CFLAGS", "")), *map(str, sources), *options]
    if subprocess.run([*command, "-o", draft], check=False).returncode:
        return False
    draft.replace(output)
    return True


def build(prefix: Path) -> None:
    version = re.findall(r'__version__ = (".*")', (SHIMS.parent / "launcher/__init__.py").read_text())[0]
    options = ("-pthread", f"-DINKDRY_VERSION={version}")
    shared, built = prefix / "share/inkdry", True
    # A static program starts sooner, and is deaf to the build's own LD_PRELOAD and LD_LIBRARY_PATH.
    may_be_static = "-fsanitize" not in os.environ.get("CFLAGS", "")
    for output, pattern in PROGRAMS.items():
        arguments = (prefix / output, sorted(SHIMS.glob(pattern)), *options)
        built &= (may_be_static and compile_to(*arguments, "-static")) or compile_to(*arguments)
    for name, patterns in LIBRARIES.items():
        sources = [source for pattern in patterns for source in sorted(SHIMS.glob(pattern))]
        built &= compile_to(shared / f"libinkdry-{name}.so", sources, *LIBRARY_FLAGS)
    if not built:
        raise SystemExit("inkdry: the C compiler could not build shims/")
    shutil.copytree(SHIMS / "cmake", shared, dirs_exist_ok=True)


class NativeHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.prefix = Path(tempfile.mkdtemp())
        build(self.prefix)
        build_data["shared_scripts"][str(self.prefix / "bin/inkdry-launch")] = "inkdry-launch"
        build_data["shared_data"][str(self.prefix / "share")] = "share"
        build_data["pure_python"] = False
        build_data["tag"] = "py3-none-" + re.sub(r"\W", "_", sysconfig.get_platform())

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        shutil.rmtree(self.prefix)


if __name__ == "__main__":
    build(Path(sys.argv[1]))
