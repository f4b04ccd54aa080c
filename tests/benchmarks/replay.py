"""Replaying a bundle against the plain build, in interleaved pairs, with one job for each core.

python -m tests.benchmarks.replay [PAIRS [PROJECT]...]
"""

import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from tests.support.project import Project, inkdry, run

SMALL_FILES = 300


def small_files(project):
    body = '#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\nint f%d(void) { return puts(getenv("A")); }\n'
    files = {f"f{number}.c": body % number for number in range(SMALL_FILES)}
    return project.write(files | {"CMakeLists.txt": f"project(small C)\nadd_library(small {' '.join(files)})\n"})


PROJECTS = {
    "googletest": lambda project: project.copy("/usr/src/googletest"),
    "mlir-dialect": lambda project: project.copy("scenarios/mlir-dialect"),
    "small-files": small_files,
}


def timed(work):
    """Wall time only: the CPU time of a sandbox's processes does not reach their ancestors."""
    start = time.monotonic()
    work()
    return time.monotonic() - start


def measure(name, directory, pairs):
    jobs, bundle = len(os.sched_getaffinity(0)), Path(directory, "bundle")
    plain, guarded = (
        PROJECTS[name](Project(Path(directory, way))).configure("-DCMAKE_CXX_FLAGS=-g", way=way)
        for way in ("plain", "cmake")
    )
    guarded.build(jobs=jobs, timeout=1800, check=True)
    inkdry("pack", guarded.binary, "-o", bundle, check=True)
    builds, replays = [], []
    for _ in range(pairs):
        run("ninja", "-C", plain.binary, "clean", check=True)
        builds.append(timed(lambda: plain.build(jobs=jobs, timeout=1800, check=True)))
        replays.append(timed(lambda: inkdry("replay", bundle, timeout=1800, check=True)))
    ratio = statistics.median(replay / build for build, replay in zip(builds, replays, strict=True))
    size = bundle.stat().st_size / 1e6
    print(f"{name:13} plain {statistics.median(builds):5.1f} s  replay {ratio:.2f} times that  bundle {size:.1f} MB")


def main(pairs="3", *names):
    for name in names or PROJECTS:
        with tempfile.TemporaryDirectory() as directory:
            measure(name, directory, int(pairs))


if __name__ == "__main__":
    main(*sys.argv[1:])
