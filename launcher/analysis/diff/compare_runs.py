"""Finds what differed between two runs of one rule: tools, arguments, inputs or environment."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Literal

from launcher.analysis.distributed.compiler_files import other_compilers
from launcher.analysis.outputs import is_bookkeeping, portable_digest
from launcher.log.records import Action, Command, Version
from launcher.log.sets.differing_inputs import InputComparer

DiffCause = Literal[
    "tool",
    "arguments",
    "source",
    "path",
    "argument order",
    "environment",
    "same inputs, different outputs",
    "unknown",
    "only in the first build",
    "only in the second build",
]
Explanation = tuple[DiffCause, list[str]]

_VOLATILE = ("/dev/", "/proc/", "/sys/", "/run/", "/etc/ld.so.cache")
_PROGRAM_PART = re.compile(r"\.so(\.[\d.]+)?$")
_HASHED_DEPFILE = re.compile(r"CMakeFiles/d/[0-9a-f]{64}\.d")  # CMake names it for an absolute path
# These show in the arguments or the inputs if they matter at all.
_INDIRECT_VARIABLES = ("INKDRY_", "PATH", "TMPDIR", "LC_MESSAGES")


def is_volatile(path: str) -> bool:
    """Whether a file describes the machine's state, and is no ingredient of a build."""
    return path.startswith(_VOLATILE)


class ActionPair:
    """The same action in two builds."""

    def __init__(self, first: Action, second: Action, shared: Callable[[str], bool], comparer: InputComparer) -> None:
        self.first, self.second, self._shared = first, second, shared
        left, right = comparer.inputs(first, second)
        self._inputs = {one.path: one for one in left}, {one.path: one for one in right}  # those that are not the same
        self.changed_inputs = self._changed_inputs()  # files that both read, and found different
        self.unshared_inputs = sorted(filter(self._matters, self._inputs[0].keys() ^ self._inputs[1].keys()))

    def versions(self, path: str) -> tuple[Version, Version]:
        return self._inputs[0][path], self._inputs[1][path]

    def _words(self) -> tuple[list[str], list[str]]:
        """The words of both runs, or none if the commands are the same."""
        if self.first.commands == self.second.commands:
            return [], []
        given = _words(self.first, normalized=False), _words(self.second, normalized=False)
        return given if given[0] != given[1] else (_words(self.first, True), _words(self.second, True))

    @cached_property
    def changed_arguments(self) -> list[str]:
        words = self._words()
        if words[0] == words[1]:
            return []
        left, right = map(Counter, words)
        if list(self.first.command.argv) == list(self.second.command.argv):
            left, right = Counter(left.keys()), Counter(right.keys())  # an alias gives a root its prefix map twice
        return [f"- {word}" for word in left - right] + [f"+ {word}" for word in right - left]

    def evidence(self) -> Explanation | None:
        """The likeliest cause among the things that differ. A tool brings its own options and headers, and so on."""
        return next((candidate for candidate in self._candidates() if candidate[1]), None)

    def _candidates(self) -> Iterator[Explanation]:
        outputs = {version.path for version in self.first.outputs + self.second.outputs}
        changed = [path for path in self.changed_inputs if path not in outputs]  # not its own earlier result
        yield "tool", other_compilers(self.first, self.second)
        yield "tool", self._other_programs() or [path for path in changed if self._is_tool(path)]
        yield "arguments", self.changed_arguments
        relocated = [path for path in changed if len(set(map(portable_digest, self.versions(path)))) == 1]
        yield "source", [path for path in changed if path not in relocated]
        yield "path", relocated
        yield "argument order", self._reordered()
        unshared = [self._sided(path) for path in self.unshared_inputs if path not in outputs]
        yield "source", [entry for entry in unshared if entry[2:].startswith("${")]
        yield "environment", _changed_settings(self.first.command, self.second.command)
        yield "tool", [entry for entry in unshared if self._is_tool(entry[2:])]
        yield "source", unshared
        yield "unknown", self._blind_spots()

    def _changed_inputs(self) -> list[str]:
        left, right = self._inputs
        differing = [path for path, own in left.items() if right.get(path, own).sha256 != own.sha256]
        return [path for path in differing if self._matters(path) and self._really_differs(left[path], right[path])]

    def _matters(self, path: str) -> bool:
        return not is_volatile(path) and not self._shared(path)

    def _really_differs(self, left: Version, right: Version) -> bool:
        if left.sha256 is None or right.sha256 is None:
            return False
        return portable_digest(left) != portable_digest(right) or not is_bookkeeping(self.first, left.path)

    def _sided(self, path: str) -> str:
        return f"{'-' if path in self._inputs[0] else '+'} {path}"

    def _is_tool(self, path: str) -> bool:
        executed = path in self.first.executed or path in self.second.executed
        return (executed or _PROGRAM_PART.search(path) is not None) and not path.startswith("${SOURCE}/")

    def _other_programs(self) -> list[str]:
        """The programs that only one run executed, if each run has some."""
        if self.first.executed == self.second.executed:
            return []
        sides = zip((self.first, self.second), self._inputs, strict=True)
        left, right = ({read[path].sha256: path for path in run.executed if path in read} for run, read in sides)
        gone, new = ([one[key] for key in one if key not in other] for one, other in ((left, right), (right, left)))
        if not (any(map(self._is_tool, gone)) and any(map(self._is_tool, new))):
            return []
        return gone if gone == new else [f"- {path}" for path in gone] + [f"+ {path}" for path in new]

    def _reordered(self) -> list[str]:
        left, right = self._words()
        moved = [(one, other) for one, other in zip(left, right, strict=False) if one != other]
        if not moved or len(left) != len(right):
            return []
        return [f"{sign} {' '.join(words[:8])}" for sign, words in zip("-+", zip(*moved, strict=True), strict=True)]

    def _blind_spots(self) -> list[str]:
        runs = self.first, self.second
        spots = [run.unchecked for run in runs if run.unchecked]
        spots += ["not all of its inputs were watched" for run in runs if run.observed != "traced"]
        unknown = (path for read in self._inputs for path, version in read.items() if version.sha256 is None)
        return list(dict.fromkeys(spots + [f"{path} has no digest" for path in unknown if self._matters(path)]))


def _words(action: Action, normalized: bool) -> list[str]:
    """The words of an action's commands and response files, split at spaces: enough to point at what changed."""
    texts = []
    for command in action.commands:
        texts += [*((normalized and command.ran) or command.argv), *command.responses.values(), f"(in:{command.cwd})"]
    return _HASHED_DEPFILE.sub("CMakeFiles/d/*.d", " ".join(texts)).split()


def _changed_settings(first: Command, second: Command) -> list[str]:
    if (first.env, first.pins, first.umask) == (second.env, second.pins, second.umask):
        return []
    left, right = ({**run.env, **run.pins, "umask": f"{run.umask:03o}"} for run in (first, second))
    names = sorted(name for name in left.keys() | right.keys() if left.get(name) != right.get(name))
    return [
        f"{name}: {left.get(name) or '(unset)'} and {right.get(name) or '(unset)'}"
        for name in names
        if not name.startswith(_INDIRECT_VARIABLES)
    ]
