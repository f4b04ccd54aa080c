"""Replay against the plain build, one job for each core: `python -m tests.benchmarks.replay [TURNS [PROJECT]...]`.

The ways take turns, and each figure is the median over those turns. Run it on an idle machine.
"""

import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from tests.support.project import Project, inkdry, run

JOBS = len(os.sched_getaffinity(0))
SMALL_FILES = 300


def small_files(project):
    includes = "".join(f"#include <{name}.h>\n" for name in ("stdio", "stdlib", "string", "stdint", "math", "unistd"))
    body = 'int f{0}(const char *text) {{ return printf("%zu %f", strlen(text), sqrt(atoi(text) + {0})); }}\n'
    files = {f"f{number}.c": includes + body.format(number) for number in range(SMALL_FILES)}
    files["CMakeLists.txt"] = f"cmake_minimum_required(VERSION 3.20)\nproject(p C)\nadd_library(l {' '.join(files)})\n"
    return project.write(files)


PROJECTS = {
    "small-files": (small_files, "-DCMAKE_C_FLAGS=-O2"),
    "googletest": (lambda project: project.copy("/usr/src/googletest"), "-DCMAKE_CXX_FLAGS=-g"),
    "mlir-dialect": (lambda project: project.copy("scenarios/mlir-dialect"), "-DCMAKE_CXX_FLAGS=-g"),
}


def timed(work, *arguments, **options):
    """Wall time only: the CPU time of a sandbox's processes does not reach their ancestors."""
    start = time.monotonic()
    work(*arguments, timeout=1800, check=True, **options)
    return time.monotonic() - start


def measure(name, directory, turns):
    make, flags = PROJECTS[name]
    plain, guarded = (make(Project(directory / way)).configure(flags, way=way) for way in ("plain", "cmake"))
    guarded.build(jobs=JOBS, timeout=1800, check=True)
    inkdry("pack", guarded.binary, "-o", bundle := directory / "bundle", check=True)

    def build():
        run("ninja", "-C", plain.binary, "clean", check=True)
        return timed(plain.build, jobs=JOBS)

    # The plain build is always in the middle, so that each replay is next to the build that it is set against.
    ways = {
        "bundle": lambda: timed(inkdry, "replay", bundle),
        "plain": build,
        "build directory": lambda: timed(inkdry, "replay", guarded.binary),
    }
    times = [{way: ways[way]() for way in list(ways)[:: -1 if turn % 2 else 1]} for turn in range(turns)]
    seconds = statistics.median(turn["plain"] for turn in times)
    print(f"{name} (plain: {seconds:.1f} s, bundle: {bundle.stat().st_size / 1e6:.1f} MB)")
    for way in ("bundle", "build directory"):
        ratios = sorted(turn[way] / turn["plain"] for turn in times)
        print(f"  from a {way:16} {statistics.median(ratios):.2f}x  ({ratios[0]:.2f} to {ratios[-1]:.2f})", flush=True)


def main(turns="3", *names):
    for name in names or PROJECTS:
        with tempfile.TemporaryDirectory() as directory:
            measure(name, Path(directory), int(turns))


if __name__ == "__main__":
    main(*sys.argv[1:])
