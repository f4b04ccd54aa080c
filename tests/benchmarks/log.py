"""The size of an LLVM-shaped log, and the time and memory that it takes to write and to read.

python -m tests.benchmarks.log [ACTIONS]

It ends with how the cost grows for one long action, and for a long history of builds.
"""

import io
import os
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from msgspec.structs import replace

from launcher.live.ipc.access_buffer import Stamp, stamp_of
from launcher.live.record.action_record import RecordBuilder
from launcher.live.record.ended import EndedAction, EndedCommand
from launcher.live.record.hashing import Digests
from launcher.log.history.log_dir import new_log
from launcher.log.history.pruning import prune
from launcher.log.load import load
from launcher.log.records import Action, Log
from launcher.log.roots import Roots
from launcher.log.writer import LogWriter, plan_frame, write_log
from launcher.normalize.command import Normalized
from launcher.tools.shared_files import SharedFiles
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


def long_action(directory, files):
    """Seconds to record one action that reads, misses and writes this many files each."""
    (top := Path(directory, f"long-{files}")).mkdir()
    notes = []
    for number in range(files):
        (path := top / f"in{number}").write_text(str(number))
        detail = ",".join(f"{field:x}" for field in Stamp.of(path.stat()))
        (top / f"out{number}").write_text(str(number))
        notes.append(f"r{detail}:{path}\0m:{top}/none{number}\0w:{top}/out{number}\0".encode())
    after = {str(path): stamp_of(str(path)) for path in top.glob("out*")}
    roots, argv = Roots({"SOURCE": str(top), "BUILD": str(top)}), ("tool",)
    unused = {"env": {}, "responses": {}, "stdin": None, "stdout": None, "is_blind": False, "foreseen": []}
    command = EndedCommand(
        argv=argv,
        cwd="/",
        umask=0,
        normalized=Normalized(argv, {}, False),
        notes=b"".join(notes),
        began_ns=0,
        exit=0,
        **unused,
    )
    unused = {
        "step": None,
        "locks": [],
        "depfile": None,
        "depfile_content": b"",
        "depfile_directory": "/",
        "has_nested": False,
    }
    ended = EndedAction(
        outline=Action(id="long", kind="custom", commands=()),
        commands=[command],
        declared=frozenset(after),
        before=dict.fromkeys(after),
        after=after,
        **unused,
    )
    start = time.process_time()
    writer = LogWriter(io.BytesIO(), HEADER)
    writer.action(record := RecordBuilder(roots, SharedFiles(), Digests(roots), set()).of(ended))
    writer.close()
    assert len(record.inputs) == len(record.missing) == len(record.outputs) == files
    return time.process_time() - start


def history(directory, builds):
    """Seconds to log and prune this many one-action rebuilds after a full build, and to load the result."""
    state, build = os.path.join(directory, f"history-{builds}"), SyntheticBuild(500)
    path, file = new_log(state)
    file.close()
    actions = load(build.write(path)).actions
    start = time.process_time()
    for number in range(builds):
        action = actions[number % 20]
        with new_log(state)[1] as file:
            write_log(Log(header=HEADER, actions=[replace(action, end=action.end + number + 1)]), file)
        prune(state)
    assert len(load(state).actions) == len(actions)
    return time.process_time() - start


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
        for function, count, noun in ((long_action, size, "files in one action"), (history, size // 50, "builds")):
            small, large = (alone(function, directory, number) for number in (count // 10, count))
            print(
                f"{count:,} {noun}: {large:.2f} s, {large / small:.1f} times the time for a tenth as many", flush=True
            )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
