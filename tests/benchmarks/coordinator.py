"""The coordinator alone, fed by stand-ins for launchers: `python -m tests.benchmarks.coordinator [ACTIONS]`.

Each action is a planned compile with an LLVM-like command line, 500 inputs out of 5,000 headers and 500 failed lookups.
Real launchers would take the cores, so the rate is given by the coordinator's own CPU time.
"""

import os
import random
import socket
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

from launcher.live.actions.procfs import process
from launcher.live.ipc.access_buffer import Stamp
from launcher.live.ipc.protocol import counted, encode, take_messages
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


def act(address, root, number, tool, notes):
    argv = command(root, number)
    shared = os.memfd_create("notes")
    os.write(shared, struct.pack("<II", len(notes), 0) + bytes(2048) + notes)
    fields = ("job", "", "", str(root), "18", str(os.getpid()), str(os.getpid()), str(tool.pid), str(tool.start))
    start = encode("S", *fields, *counted(argv), *counted([f"{name}={value}" for name, value in environment().items()]))
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(address)
        socket.send_fds(connection, [start], [shared])
        assert answer(connection) == "R"
        connection.sendall(encode("A", "1", "w", output := f"{root}/{argv[-3]}"))
        assert answer(connection) == "G"
        Path(output).write_text(str(number))
        connection.sendall(encode("E", "0", "", "0"))
        assert answer(connection) == "D"
    os.close(shared)


def main(root, count):
    modules = module_notes(root)
    for module in range(MODULES):
        (root / f"lib{module}").mkdir()
    edges = "".join(f"build {command(root, n)[-3]}: cc\n  line = {' '.join(command(root, n))}\n" for n in range(count))
    (root / "build.ninja").write_text(f"rule cc\n  command = $line\n{edges}build wait: cc\n  line = sleep 3600\n")
    ninja = subprocess.Popen(["ninja", "wait"], cwd=root, stdout=subprocess.DEVNULL)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address := f"{root}/socket")
        listener.listen()
        argv = [BIN / "inkdry-coordinator", address, root, str(ninja.pid)]
        pid = os.posix_spawn(argv[0], argv, environment(), file_actions=[(os.POSIX_SPAWN_DUP2, listener.fileno(), 3)])
    chance = random.Random(2)
    try:
        for number in range(count):
            reads = modules[number % MODULES]
            act(address, root, number, process(ninja.pid), b"".join(reads[:480] + chance.sample(reads[480:], 20)))
    finally:
        ninja.terminate()
        ninja.wait()
    usage = os.wait4(pid, 0)[2]
    (log,) = root.glob(".inkdry/logs/*")
    print(f"{count} actions of {INPUTS} inputs, with the first reading of the plan")
    print(f"  {count / (usage.ru_utime + usage.ru_stime):.0f} actions for each second of the coordinator's CPU")
    print(f"  {usage.ru_maxrss / 1024:.0f} MB at most")
    print(f"  {log.stat().st_size / count:.0f} bytes of log an action, plan included")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as place:
        main(Path(place), int(sys.argv[1]) if sys.argv[1:] else 50_000)
