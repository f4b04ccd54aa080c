"""The results of a replay, for each action and as a whole."""

from typing import Literal, get_args

from msgspec import Struct

from launcher.analysis.diff.contents import FileDifference

VaryCause = Literal[
    "address",
    "hashseed",
    "time",
    "timezone",
    "locale",
    "path",
    "readdir",
    "umask",
    "environment",
    "mtime",
    "random",
    "unknown",
]
EXPERIMENTS: tuple[VaryCause, ...] = tuple(cause for cause in get_args(VaryCause) if cause != "unknown")
DoubtReason = Literal[
    "missing input",
    "changed input",
    "missing tool",
    "changed tool",
    "changed directory",
    "unknown input",
    "unknown output",
    "incomplete record",
    "nested build",
    "moved roots",
    "interrupted",
    "secret",
    "blocked",
    "cannot confine",
    "cannot run",
]


class Doubt(Struct, frozen=True):
    """A reason why a replay may not give the recorded result. A difference is then not blamed on the action."""

    reason: DoubtReason
    paths: tuple[str, ...] = ()
    message: str = ""


class ActionResult(Struct, kw_only=True):
    action: str
    verdict: Literal["identical", "divergent", "accepted", "unchecked"] = "unchecked"
    ran: bool = False
    exit: int | None = None
    recorded_exit: int = 0
    outputs: list[str] = []  # those that differ
    causes: list[VaryCause] = []
    accepted: list[VaryCause] = []  # causes that were found, and that the user ignores or the baseline has
    unmapped: bool = False  # paths were not varied: it holds them, as is usual without `--reproducible`
    variables: list[str] = []  # those that matter, for the cause `environment`
    unset: list[str] = []  # with no cause: variables that it names, which the build had and the replay lacked
    contrasts: dict[str, FileDifference] = {}
    doubts: list[Doubt] = []
    not_run: dict[VaryCause, str] = {}  # experiments, with the reason
    printed: str = ""  # the end of what a failing command printed
    kept: str | None = None  # the script that runs it again in its kept directory


class ReplayResult(Struct, kw_only=True):
    results: list[ActionResult]
    drivers: list[str]  # actions that only ran a nested build, and were replayed through its jobs
    varied: bool
    no_sandbox: str | None  # why the roots were moved instead
    confined: bool  # false if the user asked for that

    def having(self, verdict: str) -> list[ActionResult]:
        return [result for result in self.results if result.verdict == verdict]
