"""A finding: one fault in a build's description, as every analysis gives it and every view shows it.

`paths` are normalized. In messages, evidence and fixes a path is written from its root, as people type it.
"""

from typing import Literal

from msgspec import Struct

Severity = Literal["error", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")


class Party(Struct, frozen=True):
    """The reader or the producer, as the project's own files name it."""

    name: str  # a CMake target, or the target of a rule in a makefile or Ninja file
    location: str | None = None  # `file:line` of that target, from the source root or normalized
    rule_location: str | None = None  # and of its add_custom_command, if one rule is meant


class Edge(Struct, frozen=True):
    """`add_dependencies(target dependency)`."""

    target: str
    dependency: str
    tool: bool = False  # the dependency is a program, which other configurations may not build
    linked: bool = False  # compiles need the finished library, for which Ninja has them wait only through a utility
    directory: str = "${BUILD}"  # the build directory whose project has both targets


class Finding(Struct, frozen=True, kw_only=True):
    """One fault with one cure, however many actions suffer from it."""

    kind: str
    severity: Severity
    paths: tuple[str, ...]
    message: str  # one line
    fix: str  # a line to paste where there is one, and otherwise advice
    evidence: tuple[str, ...] = ()  # a few lines, each of them one observed fact
    readers: tuple[str, ...] = ()  # Action.id of those that suffer
    producers: tuple[str, ...] = ()  # Action.id of those that wrote the paths, where they ran
    reader: Party | None = None
    producer: Party | None = None
    reproduce: str | None = None  # a shell command that shows the failure without inkdry
    edges: tuple[Edge, ...] = ()  # the cure, where that is order between CMake targets
    key: str = ""  # what tells it from other findings of its kind, beside its paths

    @property
    def identities(self) -> tuple[str, ...]:
        """What a baseline knows it by. They are the same in every build and checkout, until the fault is mended."""
        if self.edges:
            return tuple(f"edge: {edge.target} -> {edge.dependency}" for edge in self.edges)
        return tuple(": ".join(filter(None, (self.kind, self.key, path))) for path in self.paths or [self.message])
