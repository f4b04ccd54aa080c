"""The size of an LLVM-shaped log, and the time and memory that it takes to write and to read.

python -m tests.benchmarks.log [ACTIONS]
"""

import os
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from launcher.log.load import load
from launcher.log.writer import LogWriter, plan_frame
from tests.support.synthetic import HEADER, SyntheticBuild


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def write(path, size, scattered, flush_every):
    build = SyntheticBuild(size, scattered=scattered)
    plan, before = plan_frame(build.plan), peak_megabytes()
    seconds = inputs = missing = 0
    with open(path, "wb") as file:
        writer = LogWriter(file, HEADER)
        writer.plan(plan)
        for count, action in enumerate(build.actions(), 1):
            start = time.process_time()
            writer.action(action)
            if count % flush_every == 0:
                writer.flush()
            seconds += time.process_time() - start
            inputs, missing = inputs + len(action.inputs), missing + len(action.missing)
        writer.close()
    return (
        f"{count:,} actions of {inputs // count} inputs and {missing // count} failed lookups\n"
        f"  size   {os.path.getsize(path) // count:,} bytes an action, of which the plan is {len(plan) // count}\n"
        f"  write  {seconds / count * 1000:.2f} ms an action, {peak_megabytes() - before:.0f} MB added"
    )


def read(path):
    start = time.process_time()
    log = load(path)
    loaded = time.process_time()
    inputs = sum(len(list(action.inputs)) for action in log.actions)
    return (
        f"  read   {loaded - start:.1f} s, {peak_megabytes():.0f} MB in all; "
        f"{time.process_time() - loaded:.1f} s to go through {inputs:,} inputs"
    )


def alone(function, *arguments):
    """In a new process, which has its own peak of memory."""
    with ProcessPoolExecutor(mp_context=get_context("spawn"), max_workers=1) as pool:
        return pool.submit(function, *arguments).result()


def main(size=50_000):
    cases = {
        "LLVM-shaped, a frame for every 100 actions": (size, False, 100),
        "LLVM's own size, a frame for every 100 actions": (min(size, 5000), False, 100),
        "LLVM's own size, a frame for every action": (min(size, 5000), False, 1),
        "Sets that share nothing": (size, True, 100),
    }
    with tempfile.TemporaryDirectory() as directory:
        for title, case in cases.items():
            path = os.path.join(directory, "log.jsonl.zst")
            print(f"{title}: {alone(write, path, *case)}\n{alone(read, path)}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
