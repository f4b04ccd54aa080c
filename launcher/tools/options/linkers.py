"""Parses the command lines of GNU ld, gold, lld and mold."""

import functools

from launcher.tools.description import Description
from launcher.tools.options.table import Options, Table, either, equals, separate
from launcher.tools.syntax.response_files import ResponseFiles


def _long(names: str) -> tuple[str, ...]:
    """A linker takes its long options with one dash or two."""
    return equals(" ".join(f"-{name} --{name}" for name in names.split()))


LINKER: Table = {
    "depfile": _long("dependency-file"),
    "input": (
        *separate("-T"),
        *_long("dynamic-list retain-symbols-file script version-script"),
        *equals("--symbol-ordering-file"),
    ),
    "library": (*either("-l"), *equals("--library")),
    "library-directory": (*either("-L"), *equals("--library-path")),
    "output": (*either("-o"), *equals("--output")),
    "side-output": (*_long("Map"), *equals("--out-implib")),
    "value": (
        *separate("--export-dynamic-symbol -F -G -O -R -Tbss -Tdata -Ttext -b -e -f -flavor -h -m -mllvm -u -y -z"),
        *_long(
            "audit defsym dynamic-linker entry exclude-libs fini format hash-style init "
            "orphan-handling plugin require-defined rpath rpath-link section-start soname sysroot "
            "trace-symbol undefined unresolved-symbols wrap"
        ),
    ),
}


@functools.cache
def options() -> Options:
    return Options(LINKER)


def read(found: Description, responses: ResponseFiles) -> None:
    """Fill in what a linker's arguments say."""
    arguments = options().read(found.argv[1:])
    if not arguments.operands and not arguments["library"]:
        return
    found.kind = "link"
    found.outputs = found.paths([arguments.last("output") or "a.out", *arguments["side-output"]])
    found.inputs = found.paths([*(name for name, _ in arguments.operands), *arguments["input"]])
    found.depfile = next(iter(found.paths(arguments["depfile"][-1:])), None)
    found.libraries = tuple(arguments["library"])
    found.library_directories = found.paths(arguments["library-directory"])
