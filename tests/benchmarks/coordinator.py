"""The coordinator alone, fed by stand-ins for launchers: `python -m tests.benchmarks.coordinator [ACTIONS]`.

Each action is a planned compile with an LLVM-like command line, 500 inputs out of 5,000 headers and 500 failed lookups.
Real launchers would take the cores, so the rates are given by the CPU time of the coordinator and of its recorder.
"""

import os
import random
import re
import socket
import struct
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from launcher.live.actions.procfs import process
from launcher.live.ipc.access_buffer import Stamp
from launcher.live.ipc.protocol import counted, encode, take_messages
from launcher.log.history.log_dir import await_coordinators
from launcher.log.load import load
from tests.support.project import BIN, environment

HEADERS, INPUTS, MODULES = 5000, 500, 200
FLAGS = [*(f"-Wwarning-{number}" for number in range(30)), *(f"-DMACRO_{number}" for number in range(10)), "-O2"]


def command(root, number):
    output = f"lib{number % MODULES}/f{number}.o"
    return ["gcc", *FLAGS, f"-I{root}/include", f"-I{root}/lib{number % MODULES}", "-o", output, "-c", f"{root}/f.c"]


def module_notes(root):
    """For each module, what its sources read: a part that all share, and a part of its own."""
    (root / "include").mkdir()
    reads = []
    for number in range(HEADERS):
        (header := root / f"include/header{number}.h").write_text(f"int x{number};\n" * 200)
        detail = ",".join(f"{field:x}" for field in Stamp.of(header.stat()))
        reads.append(f"m:{root}/generated/header{number}.h\0r{detail}:{header}\0".encode())
    chance = random.Random(1)
    return [reads[:300] + chance.sample(reads[300:], INPUTS - 300 + 20) for _ in range(MODULES)]


def answer(connection):
    buffer = bytearray()
    while not (messages := list(take_messages(buffer))):
        buffer += connection.recv(1 << 16)
    return messages[-1][0]


def act(address, root, tool, number, notes):
    argv = command(root, number)
    shared = os.memfd_create("notes")
    os.write(shared, struct.pack("<II", len(notes), 0) + bytes(2048) + notes)
    fields = ("job", "", "", str(root), "18", str(os.getpid()), str(os.getpid()), str(tool.pid), str(tool.start))
    start = encode("S", *fields, *counted(argv), *counted([f"{name}={value}" for name, value in environment().items()]))
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(address)
        socket.send_fds(connection, [start], [shared])
        assert answer(connection) == "R"
        Path(root, argv[-3]).write_text(str(number))
        connection.sendall(encode("E", "0", "", "0"))
        assert answer(connection) == "D"
    os.close(shared)


def cpu(entry):
    fields = Path(f"/proc/{entry}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def usage(pid):
    """Seconds of CPU so far, the peak of memory in MB, and how much of its present memory is its own share."""
    sizes = Path(f"/proc/{pid}/status").read_text() + Path(f"/proc/{pid}/smaps_rollup").read_text()
    peak, share = (int(re.search(rf"\n{name}:\s*(\d+)", sizes)[1]) / 1024 for name in ("VmHWM", "Pss"))
    return cpu(pid), peak, share


@contextmanager
def coordinator(root):
    """Gives its process id, and a function that runs one action under it."""
    ninja = subprocess.Popen(["ninja", "wait"], cwd=root, stdout=subprocess.DEVNULL)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address := f"{root}/socket")
        listener.listen()
        argv, env = [BIN / "inkdry-coordinator", address, root, str(ninja.pid)], environment(INKDRY_DIR=root / "state")
        pid = os.posix_spawn(argv[0], argv, env, file_actions=[(os.POSIX_SPAWN_DUP2, listener.fileno(), 3)])
    try:
        yield pid, partial(act, address, root, process(ninja.pid))
    finally:
        ninja.terminate()
        ninja.wait()
        os.waitpid(pid, 0)


def main(root, count):
    state, modules, chance = root / "state", module_notes(root), random.Random(2)
    for module in range(MODULES):
        (root / f"lib{module}").mkdir()
    edges = "".join(f"build {command(root, n)[-3]}: cc\n  line = {' '.join(command(root, n))}\n" for n in range(count))
    (root / "build.ninja").write_text(f"rule cc\n  command = $line\n{edges}build wait: cc\n  line = sleep 3600\n")

    def notes(number):
        reads = modules[number % MODULES]
        return b"".join(reads[:480] + chance.sample(reads[480:], 20))

    with coordinator(root) as (pid, run):
        run(0, notes(0))
        await_coordinators(state)
        (recorder,) = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        first, answering = (usage(pid), usage(recorder)), cpu(f"{pid}/task/{pid}")
        for number in range(1, count):
            run(number, notes(number))
        await_coordinators(state)
        last, answering = (usage(pid), usage(recorder)), cpu(f"{pid}/task/{pid}") - answering
    with coordinator(root) as (_, run):
        run(0, notes(0))
    full, rebuild = sorted(state.glob("logs/*"))
    assert len(load(str(full), brief=True).actions) == count
    print(f"{count} actions of {INPUTS} inputs; {first[0][0]:.1f} s to start and to read the plan")
    print(f"  the thread that answers launchers: {count / answering:.0f} actions a second of CPU")
    for name, before, after in zip(("coordinator", "recorder"), first, last, strict=True):
        print(f"  {name}: {count / (after[0] - before[0]):.0f} actions a second of CPU, {after[1]:.0f} MB at most")
    print(f"  {last[0][2] + last[1][2]:.0f} MB for both at the end")
    print(f"  {full.stat().st_size / count:.0f} bytes of log an action, plan included")
    print(f"  {rebuild.stat().st_size / 1000:.0f} kB of log for a rebuild of one action")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as place:
        main(Path(place), int(sys.argv[1]) if sys.argv[1:] else 50_000)
