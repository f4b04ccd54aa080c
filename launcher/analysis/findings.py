"""A finding: one fault in a build's description, as every analysis gives it and every view shows it.

`paths` are normalized. In messages, evidence and fixes a path is written from its root, as people type it.
"""

from typing import Literal

from msgspec import Struct

Severity = Literal["error", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")
Language = Literal["cmake", "make", "automake", "meson", "ninja"]

_SHOWN_LINES = 12
_SHOWN_WIDTH = 1000


class RuleRef(Struct, frozen=True):
    """The reader or the producer, as the project's own files name it."""

    name: str  # a CMake target, or the target of a rule in a makefile or Ninja file
    location: str | None = None  # `file:line` of that target, from the source root or normalized
    rule_location: str | None = None  # and of its add_custom_command, if one rule is meant


class TargetEdge(Struct, frozen=True):
    """`add_dependencies(target dependency)`."""

    target: str
    dependency: str
    tool: bool = False  # the dependency is a program, which other configurations may not build
    linked: bool = False  # compiles need the finished library, for which Ninja has them wait only through a utility
    directory: str = "${BUILD}"  # the build directory whose project has both targets


class Edit(Struct, frozen=True):
    """Code, and its place in a file that users edit."""

    file: str  # normalized
    code: str
    replaces: str = ""  # the text that it takes the place of. With none, it goes at the file's end.
    line: int = 0  # or, if this is not 0, before that line


class FixFileLines(Struct, frozen=True):
    """Lines that give a fix's effect from a file of their own, which the build includes."""

    directory: str  # where the build tool runs; normalized
    lines: tuple[str, ...]
    targets: tuple[str, ...] = ()  # the CMake targets that they need


class Reproduction(Struct, frozen=True, kw_only=True):
    """How to make the plain build tool show a fault. Paths are normalized.

    | `way`       | The bad order                                                               |
    |-------------|-----------------------------------------------------------------------------|
    | `early`     | The reader runs before `path` is made                                       |
    | `rewriting` | The reader runs when the producer has emptied `path`, to write it again     |
    | `together`  | Both run at once                                                            |
    | `overwrite` | The reader writes over the producer's `path`                                |
    | `edit`      | `path` changes, and the reader is not run again                             |
    """

    way: Literal["early", "rewriting", "together", "overwrite", "edit"]
    path: str
    directory: str
    tool: tuple[str, ...]  # make or ninja, with the options that choose its files and variables
    by_ninja: bool
    reader: tuple[str, ...]  # the arguments that ask for the reader
    producer: tuple[str, ...] = ()
    produced: tuple[str, ...] = ()  # deleting these makes the producer due
    results: tuple[str, ...] = ()  # and these the reader
    depfiles: tuple[str, ...] = ()  # the reader's, which give an order that a clean build lacks
    touched: tuple[str, ...] = ()  # results to touch and not delete: Ninja then drops what it has learned of them


class Proof(Struct, frozen=True):
    """What came of trying a fix."""

    result: Literal["proven", "not cured", "could not be tried"]
    steps: tuple[str, ...]  # what was seen, or why nothing was


class Finding(Struct, frozen=True, kw_only=True):
    """One fault with one cure, however many actions suffer from it."""

    kind: str
    severity: Severity
    paths: tuple[str, ...]
    message: str  # one line
    fix: str  # only code if there is a `language`, and otherwise advice
    language: Language | None = None
    advice: str = ""  # the words that go with code
    edits: tuple[Edit, ...] = ()  # the code of `fix`, with its places
    additions: tuple[FixFileLines, ...] = ()
    evidence: tuple[str, ...] = ()  # a few lines, each of them one observed fact
    readers: tuple[str, ...] = ()  # Action.id of those that suffer
    producers: tuple[str, ...] = ()  # Action.id of those that wrote the paths, where they ran
    reader: RuleRef | None = None
    producer: RuleRef | None = None
    reproduce: str | None = None  # a shell command that shows the failure without inkdry
    trial: Reproduction | None = None
    proof: Proof | None = None
    edges: tuple[TargetEdge, ...] = ()  # the cure, where that is order between CMake targets
    needs: tuple[tuple[str, str], ...] = ()  # of a race: the name of each reader, with each path that it lacks
    unconfirmed: bool = False  # a lookup or a listing that no experiment has settled
    key: str = ""  # what tells it from other findings of its kind, beside its paths

    @property
    def identities(self) -> tuple[str, ...]:
        """What a baseline knows it by. They are the same in every build and checkout, until the fault is mended."""
        if self.edges:
            return tuple(f"edge: {edge.target} -> {edge.dependency}" for edge in self.edges)
        return tuple(": ".join(filter(None, (self.kind, self.key, path))) for path in self.paths or [self.message])

    def code_lines(self) -> list[str]:
        """The fix's code for people to read, cut short if it is long."""
        lines = self.fix.split("\n")[:_SHOWN_LINES] if self.language else []
        return [line if len(line) <= _SHOWN_WIDTH else f"{line[:_SHOWN_WIDTH]} ..." for line in lines]

    def words(self) -> str:
        """The advice for people to read, whether or not there is code."""
        if not self.language:
            return self.fix
        is_whole = "\n".join(self.code_lines()) == self.fix
        return self.advice if is_whole else f"{self.advice}; the code is cut short here, and whole in --format json"

    def proof_lines(self) -> list[str]:
        return [self.proof.result, *self.proof.steps] if self.proof else []
