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
    location: str | None = None  # normalized `file:line` of that target
    rule_location: str | None = None  # and of its add_custom_command, if one rule is meant


class Edge(Struct, frozen=True):
    """`add_dependencies(target dependency)`."""

    target: str
    dependency: str
    tool: bool = False  # the dependency is a program, which other configurations may not build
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
    key: str = ""  # what a baseline knows it by, among findings of its kind; by default its paths

    @property
    def identity(self) -> str:
        """The same from build to build and from checkout to checkout, until the fault is mended."""
        return f"{self.kind}: {self.key or ' '.join(self.paths)}"
