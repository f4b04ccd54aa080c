"""Finds the tool behind programs that run another command: compiler caches, distributors, `env` and their like."""

import itertools
import re
from collections.abc import Sequence

from msgspec import Struct

from launcher.tools.description import absolute


class Wrapper(Struct, frozen=True):
    """What may stand between a wrapper's name and its command. With any other option, it counts as the tool itself."""

    flags: str = "(?!)"  # a pattern for the options that are one word
    valued: tuple[str, ...] = ()  # the options that take the next word
    assigns: bool = False  # NAME=VALUE
    operands: int = 0
    until: str = ""  # the word that ends its options, whatever they are


WRAPPERS = {
    "buildcache": Wrapper(),
    "ccache": Wrapper(assigns=True),
    "cmake -E __run_co_compile": Wrapper(r"--\w+=.*|--"),  # a compile with clang-tidy or its like beside it
    "cmake -E chdir": Wrapper(operands=1),
    "cmake -E env": Wrapper("--unset=.*|--", ("--modify",), assigns=True),
    "cmake -E time": Wrapper(),
    "command": Wrapper(),
    "ctest --instrument": Wrapper(until="--"),
    "ctest --launch": Wrapper(until="--"),
    "distcc": Wrapper(),
    "env": Wrapper("-i?|--|--ignore-environment|--unset=.*|-u.+", ("-u", "--unset", "-C", "--chdir"), assigns=True),
    "exec": Wrapper(),
    "icecc": Wrapper(),
    "icerun": Wrapper(),
    "inkdry-launch": Wrapper(),
    "nice": Wrapper(r"-n?-?\d+|--adjustment=.*", ("-n",)),
    "sccache": Wrapper(),
    "time": Wrapper("-[apv]", ("-f", "-o")),
    "timeout": Wrapper("--foreground|--preserve-status|--(signal|kill-after)=.*", ("-k", "-s"), operands=1),
}
MAX_WRAPPERS = 32
_TO_LIBTOOL = ("bash", "libtool", "sh")
_NAMES = {*_TO_LIBTOOL, *(spelling.split()[0] for spelling in WRAPPERS)}
_MODE_WORDS = {"cmake": 2, "ctest": 1}
_MOVES = ("-C", "--chdir", "cmake -E chdir")


class Unwrapped(Struct):
    position: int  # of the tool's name
    cwd: str
    wrappers: list[str]
    variables: dict[str, str]


def unwrap(argv: Sequence[str], cwd: str) -> Unwrapped:
    """Find the tool behind any number of wrappers."""
    found = Unwrapped(0, cwd, [], {})
    while found.position < len(argv) and (inner := _step_in(argv, found)):
        found = inner
    return found


def _step_in(argv: Sequence[str], outer: Unwrapped) -> Unwrapped | None:
    name = argv[outer.position].rpartition("/")[2]
    if name not in _NAMES or len(outer.wrappers) >= MAX_WRAPPERS:
        return None
    position, cwd, variables = outer.position, outer.cwd, dict(outer.variables)
    if name in _TO_LIBTOOL:
        return _step_into_libtool(argv, outer)
    spelling = " ".join((name, *argv[position + 1 : position + 1 + _MODE_WORDS.get(name, 0)]))
    if not (wrapper := WRAPPERS.get(spelling)):
        return None
    position += 1 + spelling.count(" ")
    if wrapper.until:
        position = next((at + 1 for at in range(position, len(argv)) if argv[at] == wrapper.until), len(argv))
    while position + 1 < len(argv):
        word = argv[position]
        if word in wrapper.valued:
            position += 1
            cwd = absolute(argv[position], cwd) if word in _MOVES else cwd
        elif wrapper.assigns and "=" in word and word[0] not in "-/.":
            variable, _, variables[variable] = word.partition("=")
        elif not re.fullmatch(wrapper.flags, word):
            break
        position += 1
    position += wrapper.operands
    if position >= len(argv) or argv[position].startswith("-"):
        return None
    cwd = absolute(argv[position - 1], cwd) if spelling in _MOVES else cwd
    return Unwrapped(position, cwd, [*outer.wrappers, name], variables)


def _step_into_libtool(argv: Sequence[str], outer: Unwrapped) -> Unwrapped | None:
    """Only a compile with a tag: without one, libtool knows the compiler by its first words, so none may be added."""
    start = outer.position + (not argv[outer.position].endswith("libtool"))
    if start >= len(argv) or argv[start].rpartition("/")[2] != "libtool":
        return None
    own = list(itertools.takewhile(lambda word: word.startswith("--"), argv[start + 1 :]))
    position = start + 1 + len(own)
    if position >= len(argv) or "--mode=compile" not in own or not any(word.startswith("--tag=") for word in own):
        return None
    return Unwrapped(position, outer.cwd, [*outer.wrappers, "libtool"], outer.variables)
