"""Works out a command's kind, inputs and outputs from its arguments.

An unknown tool is a custom command that names no files.
"""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from launcher.log.records import Kind
from launcher.tools.description import Description
from launcher.tools.options import archivers, compilers, linkers, tablegen
from launcher.tools.programs import Family, family_of
from launcher.tools.syntax.response_files import ResponseFiles
from launcher.tools.syntax.shell import SimpleCommand, directory_of, script_of, simple_commands
from launcher.tools.wrappers import unwrap

__all__ = ["RANK", "Description", "DescriptionCache", "describe", "describe_words", "is_bookkeeping"]

MAX_SHELLS = 8  # inside one another

_READERS: dict[Family, Callable[[Description, ResponseFiles], None]] = {
    "ar": archivers.read,
    "clang": compilers.read,
    "gcc": compilers.read,
    "ld": linkers.read,
    "nvcc": compilers.read,
    "tablegen": tablegen.read,
}
RANK: dict[Kind, int] = {
    "link": 4,
    "archive": 3,
    "compile": 2,
    "tablegen": 1,
    "custom": 0,
}  # which command is principal
_BOOKKEEPING = frozenset({":", "[", "cd", "chmod", "exit", "ln", "mkdir", "mv", "rm", "set", "test", "touch", "true"})
_CMAKE_BOOKKEEPING = frozenset(
    {"cmake_echo_color", "cmake_symlink_library", "cmake_transform_depfile", "make_directory", "remove", "rm", "touch"}
)


class DescriptionCache(dict[tuple[tuple[str, ...], str], Description]):
    """Caches `describe_words` for the parts of one command. It is not kept longer, as response files can change."""

    def of(self, argv: Sequence[str], cwd: str) -> Description:
        if not (found := self.get(key := (tuple(argv), cwd))):
            found = self[key] = describe_words(argv, cwd)
        return found


def describe(argv: Sequence[str], cwd: str, depth: int = 0, readings: DescriptionCache | None = None) -> Description:
    """Describe a command, or for `sh -c TEXT` the principal command of TEXT."""
    found = describe_words(argv, cwd) if readings is None else readings.of(argv, cwd)
    if depth >= MAX_SHELLS or (script := script_of(found.argv)) is None:
        return found
    commands = [command for command in simple_commands(script) if not is_bookkeeping(command)]
    inner = [describe(one.words, directory_of(one, found.cwd), depth + 1, readings) for one in commands]
    principal = max(inner, key=lambda description: RANK[description.kind], default=found)
    return replace(principal, wrappers=(*found.wrappers, *principal.wrappers)) if inner else found


def describe_words(argv: Sequence[str], cwd: str) -> Description:
    """Describe one program's run, without looking into a shell's text."""
    unwrapped = unwrap(argv, cwd)
    words = tuple(argv[unwrapped.position :])
    family = family_of(words[0]) if words else None
    found = Description("custom", family, words, unwrapped.cwd, tuple(unwrapped.wrappers))
    found.position, found.variables = unwrapped.position, unwrapped.variables
    if family:
        responses = ResponseFiles(found.cwd)
        found.argv = (words[0], *responses.expand(words[1:]))
        _READERS[family](found, responses)
        found.responses, found.complete = responses.texts, responses.complete
    return found


def is_bookkeeping(command: SimpleCommand) -> bool:
    """Whether a command only prepares for another, or tidies up after it."""
    words = command.words
    if not words or words[0] in _BOOKKEEPING or (words[0] in ("echo", "printf") and not command.redirects):
        return True
    return len(words) > 2 and words[0].endswith("cmake") and words[1] == "-E" and words[2] in _CMAKE_BOOKKEEPING
