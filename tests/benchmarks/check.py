"""The time and memory that `inkdry check` takes on LLVM-shaped logs, and how they grow.

python -m tests.benchmarks.check [ACTIONS [DIRECTORY [inputs,shaped,scattered]]]

Logs that are in DIRECTORY already are used again, since writing them takes far longer than checking them: minutes
for 50,000 scattered actions.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from tests.support.project import INKDRY
from tests.support.synthetic import SyntheticBuild

SHAPES = {
    "inputs": "LLVM-shaped, about 500 inputs an action",
    "shaped": "The same, and 1,000 failed lookups",
    "scattered": "The same, in sets that share nothing",
}


def write(path, size, shape):
    SyntheticBuild(size, races=size // 500, scattered=shape == "scattered").write(path, lookups=shape != "inputs")


def measure(directory, size, shape):
    path = Path(directory, f"{size}-{shape}.jsonl.zst")
    if not path.exists():
        with ProcessPoolExecutor(1) as pool:  # a child starts with its parent's peak of memory
            pool.submit(write, path, size, shape).result()
    start = time.monotonic()
    with subprocess.Popen([INKDRY, "check", path, "--format", "json"], stdout=subprocess.PIPE) as process:
        result = json.load(process.stdout)
        usage = os.wait4(process.pid, 0)[2]
    seconds, errors = usage.ru_utime + usage.ru_stime, sum(one["severity"] == "error" for one in result["findings"])
    print(
        f"  {result['actions']:7,} actions  {time.monotonic() - start:5.1f} s  {seconds:5.1f} s of CPU  "
        f"{usage.ru_maxrss / 1024:4.0f} MB  {errors} missing edges",
        flush=True,
    )
    return seconds, usage.ru_maxrss


def main(size="50000", directory=None, shapes="inputs,shaped"):
    with tempfile.TemporaryDirectory() as scratch:
        for shape in shapes.split(","):
            print(SHAPES[shape])
            small, large = (measure(directory or scratch, count, shape) for count in (int(size) // 10, int(size)))
            print(
                f"  10 times the actions: {large[0] / small[0]:.1f} times the CPU, {large[1] / small[1]:.1f} the memory"
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
