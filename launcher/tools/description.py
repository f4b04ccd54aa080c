"""Defines `Description`: the kind, inputs, outputs and search paths that a command line names."""

from collections.abc import Iterable

from msgspec import Struct

from launcher.log.records import Kind
from launcher.tools.programs import Family

_STREAMS = frozenset({"", "-", "/dev/null", "/dev/stderr", "/dev/stdin", "/dev/stdout"})


class Description(Struct):
    """Paths are absolute. Their symlinks, and so their `..`, are not resolved."""

    kind: Kind
    family: Family | None
    argv: tuple[str, ...]  # the tool's own words: wrappers removed, response files expanded
    cwd: str
    wrappers: tuple[str, ...] = ()  # base names, outermost first
    outputs: tuple[str, ...] = ()  # the main one first; without the depfile
    inputs: tuple[str, ...] = ()
    depfile: str | None = None
    include_directories: tuple[str, ...] = ()  # in search order
    libraries: tuple[str, ...] = ()  # as given to -l
    library_directories: tuple[str, ...] = ()
    responses: dict[str, str] = {}  # path: text
    complete: bool = True  # every response file could be read
    position: int = 0  # of the tool among the words of its simple command
    variables: dict[str, str] = {}  # what `env` and its like set for it
    sources: tuple[str, ...] = ()  # those of the inputs that a compiler translates
    languages: tuple[str, ...] = ()  # of a compiler's sources, as -x names them
    host_compiler: str | None = None  # as given to nvcc

    def paths(self, names: Iterable[str]) -> tuple[str, ...]:
        return absolute_paths(names, self.cwd)


def absolute_paths(names: Iterable[str], cwd: str) -> tuple[str, ...]:
    """The files among some arguments, once each: no streams, and no response files that could not be read."""
    return tuple({absolute(name, cwd): None for name in names if name not in _STREAMS and name[0] != "@"})


def absolute(path: str, cwd: str) -> str:
    """Unlike `os.path.abspath`, this keeps `..`, which after a symlink does not lead back."""
    if path[:1] != "/":
        path = f"{cwd}/{path}"
    if "/." in path or "//" in path or path[-1] == "/":
        return "/" + "/".join(part for part in path.split("/") if part not in ("", "."))
    return path
