"""What the evidence about toolchains costs: in the recorder's thread, in its child, and in a check.

python -m tests.benchmarks.toolchains [ACTIONS]
"""

import glob
import io
import sys
import tempfile
import time
from functools import partial

from msgspec.structs import replace

from launcher.abi.binaries import examine
from launcher.analysis.toolchains.search import toolchains
from launcher.live.record.toolchain_facts import ToolchainFacts
from launcher.log.load import load
from launcher.log.writer import LogWriter
from tests.support.synthetic import HEADER, SyntheticBuild


def seconds(work):
    start = time.thread_time()
    work()
    return time.thread_time() - start


def recording(scratch):
    actions, writer = list(SyntheticBuild(1000).actions()), LogWriter(io.BytesIO(), HEADER)
    evidence = ToolchainFacts(load(f"{scratch}/log").roots, scratch)
    spent = sum(seconds(partial(evidence.note, action)) for action in actions)
    evidence.settle(writer)
    print(f"recorder: {spent / len(actions) * 1000:.3f} ms an action of about 500 inputs")


def examining():
    for pattern in ("/usr/lib/llvm-19/lib/libLLVM*.a", "/usr/lib/llvm-19/lib/libLLVM.so"):
        spent = 0
        for path in (paths := glob.glob(pattern)):
            with open(path, "rb") as file:
                spent += seconds(partial(examine, file))
        print(f"child: {spent:.2f} s for {len(paths)} of {pattern}")


def checking(log):
    header = next(version for version in log.actions[1].inputs if version.path.endswith(".h"))
    defining = replace(log, facts={header.sha256: {"defines": {"LLVM_ENABLE_ABI_BREAKING_CHECKS": "1"}}})
    for title, one in (("no setting", log), ("a header that turns a setting on", defining)):
        print(f"check: {seconds(partial(list, toolchains(one))):.2f} s for {len(log.actions):,} actions with {title}")


def main(size="50000"):
    with tempfile.TemporaryDirectory() as scratch:
        SyntheticBuild(int(size)).write(f"{scratch}/log")
        recording(scratch)
        examining()
        checking(load(f"{scratch}/log"))


if __name__ == "__main__":
    main(*sys.argv[1:])
