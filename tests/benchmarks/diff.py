"""The time and memory that `inkdry diff` takes on two LLVM-shaped logs, when no, some and all outputs differ.

python -m tests.benchmarks.diff [ACTIONS [DIRECTORY]]

Logs that are in DIRECTORY already are used again, since writing them takes far longer than comparing them.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from msgspec.structs import replace

from tests.support.project import INKDRY
from tests.support.synthetic import SyntheticBuild

# Which actions write something else by themselves.
CASES = {
    "same": lambda number, action: False,
    "some": lambda number, action: action.kind == "tablegen" and number % 100 == 0,
    "all": lambda number, action: True,
}


class Rebuild(SyntheticBuild):
    def __init__(self, size, case):
        super().__init__(size)
        self._departs = CASES[case]

    def actions(self):
        changed = {}
        for number, action in enumerate(super().actions()):
            inputs = [changed.get(version, version) for version in action.inputs]
            if self._departs(number, action) or inputs != list(action.inputs):
                changed |= {version: replace(version, sha256=version.sha256[::-1]) for version in action.outputs}
            yield replace(action, inputs=inputs, outputs=tuple(changed.get(each, each) for each in action.outputs))


def write(path, size, case):
    Rebuild(size, case).write(path)


def log(directory, size, case):
    path = Path(directory, f"{size}-{case}.jsonl.zst")
    if not path.exists():
        with ProcessPoolExecutor(1) as pool:  # a child starts with its parent's peak of memory
            pool.submit(write, path, size, case).result()
    return path


def measure(first, second, case):
    start = time.monotonic()
    with subprocess.Popen([INKDRY, "diff", first, second, "--format", "json"], stdout=subprocess.PIPE) as process:
        result = json.load(process.stdout)
        usage = os.wait4(process.pid, 0)[2]
    print(
        f"{case:5} {result['compared']:7,} actions  {time.monotonic() - start:5.1f} s  "
        f"{usage.ru_utime + usage.ru_stime:5.1f} s of CPU  {usage.ru_maxrss / 1024:4.0f} MB  "
        f"{len(result['roots']):,} roots, {len(result['derived']):,} derived files",
        flush=True,
    )


def main(size="50000", directory=None):
    with tempfile.TemporaryDirectory() as scratch:
        for case in CASES:
            measure(*(log(directory or scratch, int(size), each) for each in ("same", case)), case)


if __name__ == "__main__":
    main(*sys.argv[1:])
