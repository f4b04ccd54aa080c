"""CPU time to describe and to normalize commands like LLVM's, and to read hostile text."""

import os
import time

from launcher.log.roots import Roots
from launcher.normalize.command import Normalizer
from launcher.normalize.recorded_variables import recorded
from launcher.tools.describe import describe
from launcher.tools.syntax.depfile import prerequisites
from launcher.tools.syntax.response_files import split
from launcher.tools.syntax.shell import simple_commands

SOURCE, BUILD = "/home/user/llvm-project", "/home/user/llvm-project/build"
FLAGS = [*(f"-Wwarning-{number}" for number in range(30)), "-O2", "-g", "-std=c++17", "-fPIC"]
INCLUDES = [f"-I{root}/{part}/include" for root in (SOURCE, BUILD) for part in ("llvm", "mlir", "clang", "lib")]
FILES = ["-MD", "-MT", "lib/a.o", "-MF", "lib/a.o.d", "-o", "lib/a.o", "-c", f"{SOURCE}/lib/a.cpp"]
LIBRARIES = " ".join(f"lib/libLLVM{number}.a" for number in range(100))
COMMANDS = {
    "compile": ["/usr/bin/c++", *(f"-DNAME{number}" for number in range(8)), *INCLUDES, *FLAGS, *FILES],
    "link": ["/bin/sh", "-c", f": && /usr/bin/c++ {' '.join(FLAGS)} a.o -o bin/a {LIBRARIES} && :"],
    "tablegen": ["/bin/sh", "-c", f"cd {BUILD} && bin/llvm-tblgen -gen-x {' '.join(INCLUDES)} a.td -o a.inc -d a.d"],
}
HOSTILE = ("\\", " ", "'", '"\\', "a:", " #", "$(", "`", "<<a\n", "a;", "1", "\\ ", "a$")


def microseconds(function, *arguments, rounds=1000):
    function(*arguments)
    start = time.process_time()
    for _ in range(rounds):
        function(*arguments)
    return (time.process_time() - start) / rounds * 1e6


def main():
    normalizer, env = Normalizer(Roots({"SOURCE": SOURCE, "BUILD": BUILD})), dict(os.environ)
    for name, argv in COMMANDS.items():
        described, normalized = microseconds(describe, argv, BUILD), microseconds(normalizer.apply, argv, BUILD, env)
        print(f"{name:10} describe {described:5.0f} µs   normalize {normalized:5.0f} µs")
    print(f"allow-list {microseconds(recorded, env):.0f} µs")
    readers = {
        "shell": simple_commands,
        "response": split,
        "depfile": lambda text: prerequisites(f"a: {text}".encode()),
    }
    for name, reader in readers.items():
        times = [[microseconds(reader, unit * count, rounds=1) for count in (10_000, 100_000)] for unit in HOSTILE]
        small, large = max(times, key=lambda pair: pair[1])
        print(f"{name:10} worst of 100,000 repeats {large / 1000:.0f} ms, {large / small:.0f} times that of 10,000")


if __name__ == "__main__":
    main()
