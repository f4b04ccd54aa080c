"""The coordinator's types for a running build: its tools' runs, their actions, and each action's commands."""

import os
import re
from collections.abc import Callable, Iterator
from enum import Enum, auto
from typing import cast

from msgspec import Struct, field

from launcher.live.actions import procfs
from launcher.live.actions.strip_prefixes import STEP_SCRIPT
from launcher.live.guard.decide import Actor, Call
from launcher.live.ipc.access_buffer import Notes, Stamp
from launcher.live.ipc.protocol import Connection, Start
from launcher.log.records import Hold, Kind
from launcher.normalize.command import Normalized
from launcher.plan.api import Invocation, LivePlan, Recipe
from launcher.plan.match_job import wrapped_lines
from launcher.plan.rule import PlanRule
from launcher.tools.describe import RANK
from launcher.tools.description import Description
from launcher.tools.syntax.shell import script_of

_PRELIMINARY = re.compile(r"(?:echo|printf|mkdir|\S*cmake -E (?:echo|make_directory)) [^>;&|]*")


class ActionState(Enum):
    """Where an action is in its life. `LiveAction.enter` is the one place where that changes.

    STARTING ──▶ RUNNING ◀──▶ BETWEEN_COMMANDS ──▶ SUCCEEDED or FAILED
        └───────────┴───────────────┴──▶ REFUSING ──▶ REFUSED

    A hold is no state, as an action's other processes run on meanwhile. See `is_held`.
    """

    STARTING = auto()  # admitted, and perhaps held, but no command has begun
    RUNNING = auto()  # a command has been told to run, and has not ended
    BETWEEN_COMMANDS = auto()  # none runs; under Make another line of the recipe may follow
    REFUSING = auto()  # its commands have been told to stop
    SUCCEEDED = auto()
    FAILED = auto()
    REFUSED = auto()


_ENDS = (ActionState.SUCCEEDED, ActionState.FAILED, ActionState.REFUSED)
_REFUSALS = (ActionState.REFUSING, ActionState.REFUSED)


class Run(Struct, eq=False):
    """One make or ninja, with the sub-makes that only carry out its plan."""

    tool: procfs.Process
    invocation: Invocation
    parent: "LiveAction | None"
    plan: LivePlan | None = None
    problem: str | None = None  # why the plan could not be read
    waiting: list[Callable[[], None]] | None = None  # while the plan is being read
    ways: set[str] = field(default_factory=set)  # how its launchers got in
    finished: set[int] = field(default_factory=set)
    failed: set[int] = field(default_factory=set)
    settled: set[str] = field(default_factory=set)  # outputs known to be dry, and no longer in the table
    directories: dict[str, list[str]] = field(default_factory=dict)  # directory: those of outputs at or below it
    marked: int = 0  # how many of the plan's outputs are in the table
    logged: bool = False
    learned: int = 0  # the plan's `count_learned` when its use was last logged

    @property
    def has_only_compiler_launcher(self) -> bool:
        return self.ways == {"plain"} and not os.path.exists(f"{self.invocation.cwd}/{STEP_SCRIPT}")

    def is_alive(self) -> bool:
        return procfs.is_alive(self.tool.pid, self.tool.start)

    def wraps(self, rule: PlanRule) -> bool:
        return "job" in self.ways or wrapped_lines(rule) > 0


class Launch(Struct, eq=False, kw_only=True):
    """One command, under one launcher."""

    connection: Connection
    start: Start
    action: "LiveAction"
    argv: tuple[str, ...]  # without inkdry's prefixes
    normalized: Normalized
    description: Description
    notes: Notes
    is_only_compiler: bool = False  # with no script around it
    granted: list[str] = field(default_factory=list)  # the files that it may create without asking
    stdin: str | None = None
    stdout: str | None = None
    ordered: bool = False  # it has been told to run
    blind: str | None = None  # why no filter sees its reads
    foreseen: list[str] = field(default_factory=list)  # what was guarded in their place
    possible: list[str] = field(default_factory=list)  # and what only may be among them
    has_server: bool = False  # it has started sccache's
    questions: dict[int, "Question"] = field(default_factory=dict)
    began_ns: int = 0
    exit: int | None = None

    @property
    def pids(self) -> tuple[int, ...]:
        """The ids of the launcher's process and of the build tool's job around it."""
        return (self.start.pid, self.start.job) if self.start.job else (self.start.pid,)

    @property
    def is_preliminary(self) -> bool:
        return bool(_PRELIMINARY.fullmatch(script_of(self.argv) or " ".join(self.argv)))

    @property
    def responses(self) -> dict[str, str]:
        """The text of each response file. That of an unknown tool is known only to the plan."""
        planned = self.action.rule and self.action.rule.response
        return dict([planned]) | self.description.responses if planned else self.description.responses


class Question(Call, eq=False, kw_only=True):
    """A request, and the launcher that waits for the answer."""

    launch: Launch
    number: int = 0  # 0: the command has not begun
    rest: "Iterator[Question] | None" = None  # what else must be granted before it does
    held_since: float | None = None
    announced: bool = False
    as_directory: bool = False  # the command wants something inside the path


class EarlyRun(Struct, eq=False, kw_only=True):
    """A rule that runs in a held reader's slot, before its build tool has come to it."""

    token: str
    host: Launch  # the reader
    run: Run
    plan: LivePlan
    rule: PlanRule
    recipe: Recipe
    action: "LiveAction | None" = None
    status: int | None = None  # once it is over
    text: list[str] = field(default_factory=list)  # what it printed, until that has been shown
    stamps: list[tuple[int, ...] | None] = field(default_factory=list)  # of its outputs and inputs at its end
    lines_answered: int = 0
    dismiss_host: Callable[[], None] | None = None  # set while the reader's launcher waits to exit


class LiveAction(Actor, eq=False, kw_only=True):
    """One run of one rule, or a command that no rule names."""

    state: ActionState = ActionState.STARTING
    token: str
    id: str
    work: str  # the same for every run of this rule or command, and for its copies
    run: Run | None = None
    plan: LivePlan | None = None  # the run's plan when the action began
    rule: PlanRule | None = None
    tool: int = 0
    early: EarlyRun | None = None
    launches: list[Launch] = field(default_factory=list)
    lines_left: int | None = None  # under Make, where the plan tells
    start: float = 0.0
    end: float = 0.0
    before: dict[str, Stamp | None] = field(default_factory=dict)  # each file that it asked to write, as it was then
    after: dict[str, Stamp | None] = field(default_factory=dict)  # those and its declared outputs, at its end
    marked: set[str] = field(default_factory=set)  # its entries in the table
    holds: list[tuple[Hold, "LiveAction | None"]] = field(default_factory=list)
    explanations: list[str] = field(default_factory=list)  # shown only if it fails
    depfile: str | None = None
    depfile_content: bytes = b""
    unchecked: str | None = None
    notes: dict[str, str] = field(default_factory=dict)  # for the record
    forgiven: list[str] = field(default_factory=list)  # left by failed jobs of its nested build
    has_nested: bool = False

    def enter(self, state: ActionState) -> None:
        """Changes the state. An end is final, and a refusal stands although its commands begin or end meanwhile."""
        if not self.is_over and (self.state is not ActionState.REFUSING or state is ActionState.REFUSED):
            self.state = state

    @property
    def is_over(self) -> bool:
        return self.state in _ENDS

    @property
    def refused(self) -> bool:
        return self.state in _REFUSALS

    @property
    def is_held(self) -> bool:
        return any(question.held_since for launch in self.launches for question in launch.questions.values())

    @property
    def has_failed(self) -> bool:
        """Whether its last command has failed, unless the build tool ignores that."""
        return bool(self.exit) and not (self.rule and self.rule.tolerant)

    @property
    def principal(self) -> Launch:
        if len(self.launches) == 1:
            return self.launches[0]
        return max(self.launches, key=lambda launch: (RANK[launch.description.kind], not launch.is_preliminary))

    @property
    def kind(self) -> Kind:
        return self.principal.description.kind

    @property
    def place(self) -> PlanRule | None:
        """Its rule, unless the plan has been read anew since, and numbered anew."""
        return self.rule if self.run and self.run.plan is self.plan else None

    @property
    def active(self) -> list[Launch]:
        return [launch for launch in self.launches if launch.exit is None]

    @property
    def exit(self) -> int:
        return self.launches[-1].exit or 0

    @property
    def depfile_directory(self) -> str:
        """The directory that the depfile's names are relative to: Ninja's own, or else the compiler's."""
        if self.run and self.run.invocation.tool == "ninja" and self.rule and self.rule.depfile:
            return self.run.invocation.cwd
        return self.principal.description.cwd

    def chain(self) -> "Iterator[LiveAction]":
        """Itself, and the actions whose nested builds led to it."""
        return cast("Iterator[LiveAction]", self.lineage())

    def read_stamp(self, path: str) -> Stamp | None:
        for launch in reversed(self.launches):
            if stamp := launch.notes.read_stamp(path):
                return stamp
        return None

    def forget_files(self) -> None:
        """Frees the bulk of an action that has been recorded. Others may go on naming it."""
        self.depfile_content = b""
        self.holds = []
        for launch in self.launches:
            launch.notes.discard()


def live(actor: Actor) -> LiveAction:
    """Restores the type of an action that the guard has handed back."""
    return actor  # type: ignore[return-value]
