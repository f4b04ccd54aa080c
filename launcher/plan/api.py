"""The interface through which the coordinator asks about a plan. Paths are absolute, with symlinks resolved."""

from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Literal, Protocol

from msgspec import Struct

from launcher.log.records import PlanUse, Rule, System
from launcher.plan.rule import PlanRule

OBJECTS = (".o", ".obj", ".lo")


class Invocation(Struct, frozen=True):
    """A running make or ninja."""

    tool: Literal["make", "ninja"]
    executable: str
    argv: tuple[str, ...]
    cwd: str  # where it is now, after any -C
    env: dict[str, str]
    started: float  # seconds since the epoch
    pid: int = 0
    forced: frozenset[str] = frozenset()  # the outputs that make has been told to remake, whatever their times


class Job(Struct, frozen=True):
    """Describes a process that a build tool started, so that its rule can be found."""

    argv: tuple[str, ...]  # of the tool's own child: `sh -c TEXT`, or the words of a command run with no shell
    tool_argv: tuple[str, ...]  # of that tool, which under CMake's Makefiles names the target's build.make
    outputs: tuple[str, ...] = ()  # the files that its command line says it writes
    target: str | None = None  # make's `$@`, where that is known
    cwd: str | None = None  # where it runs now, which tells apart the same words after different `cd`s


class RecipeLine(Struct, frozen=True):
    argv: tuple[str, ...]
    tolerant: bool = False  # the build tool ignores its failure


class Recipe(Struct, frozen=True):
    """How to run a rule as its build tool would."""

    commands: tuple[RecipeLine, ...]
    cwd: str
    # None for that of any job of the same tool. MAKEFLAGS, MFLAGS, LD_PRELOAD and INKDRY_* always come from such a job.
    env: dict[str, str] | None = None
    target: str | None = None  # make's `$@`
    directories: tuple[str, ...] = ()  # to be made first
    response: tuple[str, str] | None = None  # a file to write first and to delete after success, and its text
    pool: str | None = None
    pool_depth: int = 0


class LivePlan(Protocol):
    """Answers each question without loading the whole graph, so that a large plan does not slow a small build."""

    id: str
    system: System
    build_log: str | None  # the path of .ninja_log
    # The variables that a general makefile or its command line assigns; `NAME=VALUE` if that is for some targets only.
    assigned_variables: frozenset[str]

    @property
    def job_limit(self) -> int | None:
        """How many jobs the build tool runs at once. None if that is unlimited or unknown."""

    @property
    def is_serial_makefile(self) -> bool:
        """Whether a hand-written makefile runs one job at a time, and so in its author's order."""

    @property
    def secrets(self) -> Mapping[str, str]:
        """The build files' variables that have the names of secrets."""

    def stale(self) -> bool:
        """Whether the build files have been regenerated since. Cheap enough to ask for every job."""

    def identify(self, job: Job) -> PlanRule | None:
        """Returns a job's rule. None for the build system's own bookkeeping, and for jobs that the plan lacks."""

    def producers(self, path: str) -> Sequence[PlanRule]:
        """The rules that declare a file. Of copies, one whose target lists the file directly comes first."""

    def outputs_in(self, directory: str) -> Sequence[str]:
        """The declared outputs directly inside a directory."""

    def output_hashes(self, start: int = 0) -> Sequence[int]:
        """`zlib.crc32` of each distinct declared output, but the first `start`. Learned ones come last."""

    def output_directories(self) -> Iterable[str]:
        """Each directory that holds a declared output."""

    def ordered(self, first: int, then: int) -> bool:
        """Whether the build tool finishes one rule before it starts another."""

    def wanted(self, rule: PlanRule) -> bool:
        """Whether this build's goals include a rule."""

    def due(self, rule: PlanRule, finished: Container[int]) -> bool:
        """Whether the build tool has yet to run a wanted rule, given the rules that inkdry saw finish in this build.

        It is asked again while a hold lasts, and notices rules that ran unwrapped or that turned out to be clean.
        """

    def next_to_run(self, rule: PlanRule, finished: Container[int], busy: Container[int] = ()) -> PlanRule | None:
        """The deepest rule that must still run for a rule to be up to date, whatever the goals. None if there is none.

        It is one that can start now, unless all that are near it wait for `busy` rules: then it is one of those.
        """

    def recipe(self, rule: PlanRule) -> Recipe | None:
        """How to run a rule now, ahead of the build tool. None if that cannot be done."""

    def pool(self, rule: PlanRule) -> tuple[str, int] | None:
        """The name and depth of a rule's Ninja pool."""

    def ran_early(self, rule: PlanRule) -> None:
        """Tell the build tool's own record of a rule that has succeeded, if the tool will not launch it itself."""

    def rule_named(self, rule_id: str) -> PlanRule | None:
        """The rule that has an id."""

    def finished(self, rule: PlanRule) -> None:
        """Take in the dyndep files among the outputs of a rule that has succeeded."""

    def count_learned(self) -> int:
        """How often a dyndep file, or CMake's scan of the sources, has added to a rule."""

    def logged_rule(self, index: int) -> Rule:
        """One rule as `frame` has it."""

    def frame(self) -> bytes:
        """The plan as the log stores it."""

    def use(self, parent: str | None, since: int = 0) -> PlanUse:
        """This run's goals, and the rules that were added to after `count_learned` gave `since`."""
