"""Parses the command lines of llvm-tblgen, clang-tblgen, mlir-tblgen and the other TableGen programs."""

import functools

from launcher.tools.description import Description
from launcher.tools.options.table import Options, Table, either, equals
from launcher.tools.syntax.response_files import ResponseFiles

TABLEGEN: Table = {
    "depfile": equals("-d --d"),
    "include": (*either("-I"), "-I=*"),
    "output": equals("-o --o"),
    "value": either("-D"),
}


@functools.cache
def options() -> Options:
    return Options(TABLEGEN)


def read(found: Description, responses: ResponseFiles) -> None:
    """Fill in what a generator's arguments say."""
    arguments = options().read(found.argv[1:])
    operands = [name for name, _ in arguments.operands]
    found.kind = "tablegen"
    # Each backend brings options of its own, and the value of one (`-name Flip`) looks like the input.
    found.inputs = found.paths([name for name in operands if name.endswith(".td")] or operands[-1:])
    found.outputs = found.paths(arguments["output"][-1:])
    found.depfile = next(iter(found.paths(arguments["depfile"][-1:])), None)
    found.include_directories = found.paths(arguments["include"])
