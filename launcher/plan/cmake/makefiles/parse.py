"""Parses the part of make's language that CMake writes: plain variables, explicit rules and includes."""

import re
from collections.abc import Mapping

from msgspec import Struct, field

from launcher.errors import UserError
from launcher.plan.paths import MAX_NESTING, Sources

_ASSIGNMENT = re.compile(r"([\w.+-]++) *= *(.*)")
_RULE = re.compile(r"((?>(?:[^:\\]|\\.)+)):(.*)")
_WORD = re.compile(r"(?>(?:[^\s\\]|\\.?)+)")
_ESCAPED = re.compile(r"\\([ #:%])")
_REFERENCE = re.compile(r"(\$\$|\$\([\w.+-]++\)|\$\{[\w.+-]++\})")


class MakeTarget(Struct):
    """All that a makefile says of one target."""

    prerequisites: list[str] = field(default_factory=list)
    recipe: list[str] = field(default_factory=list)  # not yet expanded


class Makefile:
    def __init__(self, sources: Sources) -> None:
        self.entries: dict[str, MakeTarget] = {}
        self.variables: dict[str, str] = {}
        self.phony: set[str] = set()
        self._sources = sources
        self._expanded: dict[str, str] = {}

    def read(self, path: str) -> "Makefile":
        """Add a file. What it includes is left to the caller, since some of that changes with every build."""
        current = MakeTarget()
        for line in self._sources.read(path).replace("\\\n", " ").split("\n"):
            if line.startswith("\t"):
                current.recipe.append(line[1:])
            elif not line or line.startswith(("#", "include ", "%", "$(VERBOSE)")):
                continue
            elif found := _ASSIGNMENT.fullmatch(line):
                self.variables[found[1]] = found[2].replace("\\#", "#")
                self._expanded.clear()
            elif (found := _RULE.fullmatch(line)) and (targets := self._words(found[1])):
                if targets[0] == ".PHONY":
                    self.phony.update(self._words(found[2]))
                else:
                    current = self.entries.setdefault(targets[0], MakeTarget())
                    current.prerequisites += self._words(found[2])
        return self

    def expand(self, text: str, depth: int = 0) -> str:
        """Fill in the file's own variables. `$$` and any others are left for `finish`."""
        if "$" not in text:
            return text
        if depth > MAX_NESTING:
            raise UserError(f"the variables in {text[:40]!r} form a cycle")
        parts = _REFERENCE.split(text)
        for position in range(1, len(parts), 2):
            if (name := parts[position][2:-1]) in self.variables:
                if name not in self._expanded:
                    self._expanded[name] = self.expand(self.variables[name], depth + 1)
                parts[position] = self._expanded[name]
        return self._sources.join(parts)

    def _words(self, text: str) -> list[str]:
        if "\\" not in text and "$" not in text:
            return text.split()
        return [finish(self.expand(_ESCAPED.sub(r"\1", word)), {"EQUALS": "="}) for word in _WORD.findall(text)]


def finish(text: str, variables: Mapping[str, str]) -> str:
    """Expand what only the running make knows."""
    if "$" not in text:
        return text
    return _REFERENCE.sub(lambda found: "$" if found[0] == "$$" else variables.get(found[0][2:-1], ""), text)
