"""Defines a rule of the plan, for the readers of build files and for a running build."""

from msgspec import Struct

from launcher.log.records import Rule
from launcher.log.roots import Roots


class PlanRule(Struct, omit_defaults=True, gc=False):
    """A rule with absolute paths and its commands. The log's `Rule` keeps the part that holds in every checkout.

    Other rules are named by their indices.
    """

    id: str  # unique in its plan
    index: int = 0  # its place in the plan, which is known once the plan is whole
    outputs: tuple[str, ...] = ()
    inputs: tuple[str, ...] = ()  # the files whose change reruns it
    after: tuple[int, ...] = ()  # the rules that the build tool finishes before it starts this one
    triggers: tuple[int, ...] = ()  # the rules whose running can make this one run
    commands: tuple[str, ...] = ()  # Ninja's one command, or CMake's recipe lines; empty for a general makefile
    names: tuple[str, ...] = ()  # what the build tool calls its outputs, files or not
    goal: str | None = None  # what to ask the build tool for, to have it run
    target: str | None = None  # CMake's
    defined_at: str | None = None  # `file:line`, from the source root
    target_defined_at: str | None = None
    depfile: str | None = None
    scanned: bool = False  # some inputs are known only from a depfile or from CMake's scan
    phony: bool = False  # it has no commands, and only passes order on
    in_all: bool = False
    always: bool = False  # it runs in every build that wants it
    builds_nothing: bool = False  # install, test, package, regeneration, or a terminal target with no output
    tolerant: bool = False  # the build tool ignores the failure of one of its commands
    direct: bool = False  # its target lists one of its outputs itself
    copies: tuple[int, ...] = ()  # every copy of the rule, itself included, if there are several
    # Ninja
    restat: bool = False
    generator: bool = False
    deps_log: bool = False  # its depfile is moved into .ninja_deps
    response: tuple[str, str] | None = None  # the file that Ninja writes for its command, and its text
    dyndep: str | None = None
    pool: str | None = None
    # Make
    lines: tuple[str, ...] = ()  # its recipe, where that differs from `commands`
    ignored: tuple[int, ...] = ()  # the positions of the lines whose failure make ignores
    varies: bool = False  # its recipe uses `$?` or $(realpath), and so depends on when it is expanded
    passes_inputs: bool = False  # its recipe uses `$^`, `$+` or `$?`
    incidental: tuple[int, ...] = ()  # those of `after` that are no prerequisites
    gates: tuple[int, ...] = ()  # those of `after` that finish before make looks at its inputs
    file: str | None = None  # the file that a rule without commands names
    needs: tuple[str, ...] = ()  # its prerequisites that have no rule and are not among `inputs`
    byproducts: int = 0  # how many of the last outputs make itself does not know of
    makefile: str | None = None  # the build.make that holds it
    directory: str | None = None  # what the paths in its depfile start from
    marks: tuple[str, ...] = ()  # the files in CMakeFiles/Progress that show that it has begun
    skipped: bool = False  # an intermediate file that nothing needs remade

    def __hash__(self) -> int:
        return hash(self.id)

    @property
    def location(self) -> str | None:
        """The `file:line` at which a user would add a dependency."""
        return self.target_defined_at or self.defined_at

    def logged(self, roots: Roots) -> Rule:
        reruns = set(self.triggers)
        return Rule(
            id=self.id,
            outputs=tuple(map(roots.path, self.outputs)),
            inputs=() if self.phony else tuple(map(roots.path, self.inputs)),
            after=self.after,
            target=self.target,
            location=self.defined_at,
            goal=self.goal and roots.normalize(self.goal),
            phony=self.phony,
            in_all=self.in_all,
            copy_of=self.copies[0] if self.copies else None,
            direct=self.direct,
            uses_depfile=self.depfile is not None or self.scanned,
            always=self.always and not self.phony,
            order_only=tuple(index for index in self.after if index not in reruns),
            gates=self.gates,
            incidental=self.incidental,
            passes_inputs=self.passes_inputs,
            needs=tuple(map(roots.path, self.needs)),
            file=self.file and roots.path(self.file),
        )
