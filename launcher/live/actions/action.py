"""An action while it runs, and the launchers that run its commands."""

import re
from collections.abc import Iterator
from typing import cast

from msgspec import Struct, field

from launcher.live.actions.tool_runs import Run
from launcher.live.guard.decide import Actor, Request
from launcher.live.ipc.access_buffer import Notes, Stamp
from launcher.live.ipc.protocol import Connection, Start
from launcher.log.records import Hold, Kind
from launcher.normalize.command import Normalized
from launcher.plan.api import LivePlan, Step
from launcher.tools.describe import RANK
from launcher.tools.description import Description
from launcher.tools.syntax.shell import script_of

_PRELIMINARY = re.compile(r"(?:echo|printf|mkdir|\S*cmake -E (?:echo|make_directory)) [^>;&|]*")


class Launch(Struct, eq=False, kw_only=True):
    """One command, under one launcher."""

    connection: Connection
    start: Start
    action: "LiveAction"
    argv: tuple[str, ...]  # without inkdry's prefixes
    normalized: Normalized
    description: Description
    notes: Notes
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
        """The launcher, and the job around it."""
        return (self.start.pid, self.start.job) if self.start.job else (self.start.pid,)

    @property
    def is_preliminary(self) -> bool:
        return bool(_PRELIMINARY.fullmatch(script_of(self.argv) or " ".join(self.argv)))

    @property
    def responses(self) -> dict[str, str]:
        """The text of each response file. That of an unknown tool is known only to the plan."""
        planned = self.action.step and self.action.step.response
        return dict([planned]) | self.description.responses if planned else self.description.responses


class Question(Request, eq=False, kw_only=True):
    """A request, and the launcher that waits for the answer."""

    launch: Launch
    number: int = 0  # 0: the command has not begun
    rest: "Iterator[Question] | None" = None  # what else must be granted before it does
    held_since: float | None = None
    announced: bool = False
    as_directory: bool = False  # the command wants something inside the path


class LiveAction(Actor, eq=False, kw_only=True):
    token: str
    id: str
    work: str  # the same for every run of this rule or command, and for its copies
    run: Run | None = None
    plan: LivePlan | None = None  # the run's plan when the action began
    step: Step | None = None
    tool: int = 0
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
    refused: bool = False
    has_nested: bool = False

    @property
    def principal(self) -> Launch:
        if len(self.launches) == 1:
            return self.launches[0]
        return max(self.launches, key=lambda launch: (RANK[launch.description.kind], not launch.is_preliminary))

    @property
    def kind(self) -> Kind:
        return self.principal.description.kind

    @property
    def place(self) -> Step | None:
        """Its rule, unless the plan has been read anew since, and numbered anew."""
        return self.step if self.run and self.run.plan is self.plan else None

    @property
    def active(self) -> list[Launch]:
        return [launch for launch in self.launches if launch.exit is None]

    @property
    def exit(self) -> int:
        return self.launches[-1].exit or 0

    @property
    def depfile_directory(self) -> str:
        """Ninja reads a depfile's names from where it runs itself, and a compiler writes them from where it runs."""
        if self.run and self.run.invocation.tool == "ninja" and self.step and self.step.depfile:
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

    def can_spoil(self, path: str) -> bool:
        """Whether a file is unfit to read if the action fails. A compiler's depfile is whole even then."""
        if self.written.get(path) and path not in self.declared:
            return False
        return path != self.depfile and not (self.step and self.step.tolerant)

    def forget_files(self) -> None:
        """Others may go on naming an action that has been recorded, but need none of its bulk."""
        self.depfile_content = b""
        self.holds = []
        for launch in self.launches:
            launch.notes.discard()


def live(actor: Actor) -> LiveAction:
    """The guard hands back the actors that it was given."""
    return cast(LiveAction, actor)
