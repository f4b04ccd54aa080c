"""Follows a compile's includes through its search path, as the compiler will, without running it.

An include is `certain` if every condition around it is known to hold. One in a branch that is known to be dead is left
out, and any other is followed as a possibility. The compiler's built-in directories are not searched.
"""

import os
import re
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from typing import Generic, TypeVar

from launcher.live.untraced.macros import Macros
from launcher.tools.description import Description, absolute
from launcher.tools.options.table import Arguments, Options, either, equals
from launcher.tools.syntax.directives import Source

MAX_DEPTH = 200  # as GCC's
MAX_DIRECTIVES = 200_000  # past this, no file is followed twice

_OPTIONS = Options(
    {
        "define": ("-D *", *equals("--define-macro")),
        "undefine": ("-U *",),
        "forced": (*either("-include -imacros"), *equals("--include --pre-include")),
        "quote": either("-iquote"),
        "hidden": ("-Wp,*", "-include-pch *", "-Xpreprocessor", "-fmodules", "-fopenmp"),
    }
)
_NAME = re.compile(r'"([^"\0]+)"|<([^>\0]+)>')
_PROBE = re.compile(r'__has_(?:include|include_next|embed)\s*\(\s*("[^"]+"|<[^>]+>)')
_PATH_VARIABLES = ("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH")
_PLAIN_LANGUAGES = frozenset({"c", "c++", "c-header", "c++-header", "assembler-with-cpp"})
_NOTHING_KNOWN = Macros(complete=False)

Wait = TypeVar("Wait")
# Takes a path and whether it is certain. Yields whatever must be waited for, and returns the real path of a file there.
Look = Callable[[str, bool], Generator[Wait, None, str | None]]


class _Branches:
    """The conditionals that are open at a line of one file."""

    def __init__(self) -> None:
        self.live: bool | None = True
        self._open: list[tuple[bool | None, bool | None]] = []  # `live` outside it, and whether a branch was taken

    def rule(self, directive: str, condition: str, macros: Macros) -> None:
        if directive.startswith("if"):
            self._open.append((self.live, False))
        if not self._open:
            return
        outer, taken = self._open.pop()
        if directive == "endif":
            self.live = outer
            return
        holds = False if outer is False or taken else directive == "else" or macros.holds(directive, condition)
        self.live = holds and (True if outer and taken is False else None)
        self._open.append((outer, holds if holds is not False else taken))


class Includes(Generic[Wait]):
    def __init__(self, tool: Description, env: Mapping[str, str], look: Look[Wait], read: Callable[[str], Source]):
        self._tool, self._look, self._read = tool, look, read
        words = [word for word in tool.argv[1:] if word != "-Xclang"]
        self._arguments = _OPTIONS.read(words)
        self._macros = _given_macros(words, self._arguments, _PLAIN_LANGUAGES.issuperset(tool.languages))
        inherited = (folder or "." for name in _PATH_VARIABLES if env.get(name) for folder in env[name].split(":"))
        self.directories = tuple(dict.fromkeys((*tool.include_directories, *tool.paths(inherited))))
        quoted = tool.paths(self._arguments["quote"])
        self._only_quoted = {folder for folder in quoted if not any(f"-I{folder}" == word for word in words)}
        self._found: dict[tuple[str, str | None, int, bool], tuple[str, str, int] | None] = {}
        self._followed: set[tuple[str, bool]] = set()
        self._budget = MAX_DIRECTIVES
        self.is_whole = True  # no name was beyond telling

    def of(self, source: str) -> Iterator[Wait]:
        for name in self._arguments["forced"]:
            yield from self._include(f'"{name}"', self._tool.cwd, 0, True, 0)
        if real := (yield from self._look(source, True)):
            yield from self._follow(source, real, 0, True, 0)

    def _follow(self, path: str, real: str, place: int, certain: bool, depth: int) -> Iterator[Wait]:
        """Follows one file's includes. `place` is where an `#include_next` goes on.

        A file that may not be included at all is followed once, in every branch.
        """
        source, seen = self._read(real), (real, True) in self._followed
        self._budget = self._budget if depth < MAX_DEPTH // 2 else 0  # it may be an endless recursion
        certain &= self._budget > 0
        is_guarded = self._macros.is_defined(source.guard) if source.guard else source.guard == "" and seen
        certain &= not seen or is_guarded is False
        if is_guarded or (not certain and (real, False) in self._followed):
            return
        if depth >= MAX_DEPTH:
            self.is_whole = False
            return
        self._followed.add((real, certain))
        self._budget -= len(source.directives)
        here = self._tool.cwd if self._tool.kind == "tablegen" else os.path.dirname(path)
        branches = _Branches()
        for directive, rest in source.directives:
            sure = certain and branches.live is True
            if directive[:2] in ("if", "el", "en"):
                for name in _PROBE.findall(rest) if "__has_" in rest else ():
                    yield from self._search(name, here, 0, False)
                branches.rule(directive, rest, self._macros if certain else _NOTHING_KNOWN)
            elif branches.live is False:
                continue
            elif directive == "define":
                self._macros.define(rest, sure)
            elif directive == "undef":
                self._macros.undefine(rest, sure)
            elif directive == "pragma":
                if rest.startswith("pop_macro"):
                    self._macros.undefine("".join(rest.split('"')[1:2]), certain=False)
            elif directive in ("embed", "incbin"):
                yield from self._search(rest, here if directive == "embed" else self._tool.cwd, 0, sure)
            else:
                onwards = directive == "include_next" and place
                yield from self._include(rest, None if onwards else here, place if onwards else 0, sure, depth + 1)

    def _include(self, operand: str, here: str | None, place: int, certain: bool, depth: int) -> Iterator[Wait]:
        names = [operand] if operand[:1] in '"<' else sorted(self._macros.bodies(operand))
        if names != [operand]:
            known = self._macros.body(operand)
            names, certain = ([known], certain) if known else (names, False)
        if not names or not all(map(_NAME.match, names)):
            self.is_whole = self._macros.complete = False
        for name in names:
            if found := (yield from self._search(name, here, place, certain, precompiled=depth <= 1)):
                yield from self._follow(*found, certain, depth)
            else:
                self._macros.complete = False  # one of the compiler's own headers, which may define anything

    def _search(
        self, operand: str, here: str | None, place: int, certain: bool, precompiled: bool = False
    ) -> Generator[Wait, None, tuple[str, str, int] | None]:
        """Returns the path, its real path, and the place after its directory."""
        if not (name := _NAME.match(operand)):
            return None
        key = name[0], here if name[1] else None, place, certain
        if key not in self._found:
            self._found[key] = None
            folders = [(0, here)] if name[1] and here else []
            folders += list(enumerate(self.directories, 1))[place:]
            for after, folder in folders:
                if name[2] and folder in self._only_quoted:
                    continue
                path = absolute(name[1] or name[2], folder)
                if precompiled and self._tool.family == "gcc":
                    yield from self._look(f"{path}.gch", certain)
                if real := (yield from self._look(path, certain)):
                    self._found[key] = path, real, after
                    break
        return self._found[key]


def _given_macros(words: Sequence[str], arguments: Arguments, is_plain: bool) -> Macros:
    """Returns the macros of the command line. The order of -D and -U matters, so one that has both is in doubt."""
    macros = Macros(complete=is_plain and not arguments["hidden"])
    joined = {kind: [word[2:] for word in words if word.startswith(kind) and word != kind] for kind in ("-D", "-U")}
    for definition in (*joined["-D"], *arguments["define"]):
        name, has_body, body = definition.partition("=")
        macros.define(f"{name} {body if has_body else 1}", certain=not macros.bodies(name))
    for name in (*joined["-U"], *arguments["undefine"]):
        macros.undefine(name, certain=not macros.bodies(name))
    return macros
