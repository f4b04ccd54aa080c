"""Defines the records of a log.

Every path is normalized (see `roots`) and has its symlinks resolved. Every `str` may hold surrogate escapes for bytes
that are not UTF-8. Times are seconds since the epoch, by the clock of the host that ran the action.
"""

from collections.abc import Collection
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from launcher.log.roots import Roots

# A reader refuses other values.
Time = Annotated[float, Meta(ge=0, le=1e11)]
Size = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Mode = Annotated[int, Meta(ge=0, le=0o177777)]
Status = Annotated[int, Meta(ge=-255, le=255)]

Kind = Literal["compile", "link", "archive", "tablegen", "custom"]
System = Literal["cmake-ninja", "cmake-make", "ninja", "make"]
Access = Literal["start", "read", "exec", "lookup", "list", "write"]
Reason = Literal["running", "outside", "due", "failed", "in-use", "copy", "unordered"]
Outcome = Literal["released", "warned", "refused", "reported"]


class Version(Struct, frozen=True, gc=False, cache_hash=True):
    """One state of one regular file."""

    path: str
    sha256: str | None  # None: the bytes that the command saw are unknown
    size: Size = 0
    mode: Mode = 0o644
    mtime_ns: int = 0
    embeds: tuple[str, ...] = ()  # the roots whose absolute path it contains; looked for in files under a root only
    portable: str | None = None  # if it embeds any: the digest of its content with the roots substituted


class Command(Struct, frozen=True):
    """One launched command. An action has one, or under Make one for each recipe line."""

    argv: tuple[str, ...]  # as given, without inkdry's own prefixes
    cwd: str
    ran: tuple[str, ...] | None = None  # after normalization, if that added anything
    env: dict[str, str] = {}  # the caller's values, for names on the allow-list
    env_names: tuple[str, ...] = ()  # the caller's other variables
    set_by_build: tuple[str, ...] = ()  # the variables that the build's description sets, and not its caller
    pins: dict[str, str | None] = {}  # what normalization set, or with None removed
    fixed_addresses: bool = False  # address randomization was turned off
    umask: Mode = 0o022
    responses: dict[str, str] = {}  # the normalized text of each response file, which Ninja deletes afterwards
    stdin: str | None = None  # the regular file that the caller had redirected it from, if any
    stdout: str | None = None  # and to
    exit: Status = 0


class Hold(Struct, frozen=True):
    """A call that the guard kept waiting, or that it would have kept waiting in another mode."""

    path: str
    access: Access
    reason: Reason
    start: Time
    end: Time
    outcome: Outcome
    action: str | None = None  # whom it waited for, if that was an action
    rule: str | None = None  # or a planned rule
    message: str = ""  # the warning or refusal, as printed


class NodeJob(Struct, frozen=True):
    """One attempt of a worker at a client's action, as `inkdry merge` found it in the worker's log."""

    node: str
    key: str  # the same for jobs with the same arguments and the same content in their inputs
    compiler: str  # the name that the client asked for
    tools: tuple[Version, ...] = ()  # the compiler's programs and libraries on that node
    result: str | None = None  # a digest of its outputs, if it succeeded
    exit: Status = 0
    seconds: Annotated[float, Meta(ge=-1e11, le=1e11)] = 0.0
    used: bool = False  # it gave the action its outputs


class Action(Struct, frozen=True, kw_only=True):
    """One run of one rule."""

    id: str  # the same in every checkout and every build; copies of a rule differ
    kind: Kind
    commands: tuple[Command, ...]
    principal: int = 0  # the command that gave it its kind
    target: str | None = None
    plan: str | None = None  # Plan.id
    rule: str | None = None  # Rule.id in that plan
    parent: str | None = None  # the action whose nested build ran this one
    early_for: str | None = None  # the held action in whose slot it ran, before its build tool came to it
    exit: Status = 0  # as a shell gives it: 128 + N after signal N, and 75 after a refusal
    tolerant: bool = False  # the build tool ignores its failure
    host: str = ""
    start: Time = 0.0
    end: Time = 0.0
    inputs: Collection[Version] = ()  # read or executed before the action itself wrote them; system files too
    outputs: tuple[Version, ...] = ()  # written and still there, and declared outputs that it left as they were
    executed: tuple[str, ...] = ()  # those of the inputs that were run, in order of first use
    missing: Collection[str] = ()  # failed lookups
    probed: Collection[str] = ()  # files found by stat or access, and never opened
    sought: Collection[str] = ()  # what its nested make or ninja itself looked for, and did not find
    wildcards: tuple[str, ...] = ()  # the patterns, as whole paths, that make expanded with $(wildcard) for it
    listed: tuple[str, ...] = ()  # directories whose names were read, other than by a build tool
    entries: Collection[str] = ()  # what those of them under a root held when it ended
    directories: Collection[str] = ()  # directories under a root that it found, entered or wrote into
    links: dict[str, str] = {}  # symlinks that it followed, and their text
    made_links: dict[str, str] = {}
    made_directories: tuple[str, ...] = ()  # with those that it asked for (`mkdir -p`) and found already there
    new_directories: tuple[str, ...] = ()  # those of them that were not there when the build began
    tested_directories: tuple[str, ...] = ()  # new ones, made by another action, that it looked for or entered
    created: tuple[str, ...] = ()  # those of the outputs that did not exist until this rule wrote them
    unchanged: tuple[str, ...] = ()  # those of the outputs that it never wrote
    appended: tuple[str, ...] = ()  # those of the outputs that it only ever opened for appending
    set_modes: tuple[str, ...] = ()  # files that it gave a mode, perhaps the one that they had, and never wrote
    removed: tuple[str, ...] = ()  # written or deleted, and gone at its end; no `temporaries`
    temporaries: tuple[str, ...] = ()  # a custom command's first few, which it created exclusively and removed again
    scratch_files: tuple[str, ...] = ()  # those of the `temporaries` that it read back
    erased: tuple[str, ...] = ()  # what it deleted, or tried to (`rm -f`), and never wrote
    locks: tuple[str, ...] = ()  # files that it locked with flock or fcntl, and directories that it locked with mkdir
    depfile: str | None = None
    depends: Collection[str] = ()  # what its depfile lists
    holds: tuple[Hold, ...] = ()
    observed: Literal["traced", "depfile", "declared"] = "traced"  # where the inputs come from, at worst
    unchecked: str | None = None  # why some of it could not be watched
    notes: dict[str, str] = {}  # open-ended: the engine that ran it, the client of a node's job
    jobs: tuple[NodeJob, ...] = ()  # in a merged log

    @property
    def command(self) -> Command:
        return self.commands[self.principal]

    @property
    def text(self) -> str:
        """The words of all its commands and response files, to search in."""
        return " ".join(word for command in self.commands for word in (*command.argv, *command.responses.values()))


class Rule(Struct, frozen=True, gc=False):
    """A node of the plan. One without commands (`phony`) only passes order on, and produces nothing."""

    id: str  # unique in its plan, and the same in every checkout
    outputs: tuple[str, ...] = ()  # declared files, byproducts included
    inputs: tuple[str, ...] = ()  # declared files whose change reruns it
    after: tuple[int, ...] = ()  # indices of the rules that the build tool finishes before it starts this one
    target: str | None = None  # the CMake target that it belongs to
    location: str | None = None  # `file:line` of the add_custom_command, or of the rule in a makefile
    goal: str | None = None  # what to ask the build tool for, to have it run
    phony: bool = False
    in_all: bool = True
    copy_of: int | None = None  # Make: index of the first copy of this same rule, on every copy and on the first
    direct: bool = False  # its target lists one of its outputs itself, not through another rule
    uses_depfile: bool = False
    always: bool = False  # it runs in every build that wants it, as with a FORCE prerequisite
    order_only: tuple[int, ...] = ()  # those of `after` whose running does not rerun this rule
    gates: tuple[int, ...] = ()  # Make: those of `after` that finish before make even looks at this rule's inputs
    incidental: tuple[int, ...] = ()  # Make: those of `after` that are no prerequisites, and give way to a new one
    passes_inputs: bool = False  # Make: its recipe uses $^, $+ or $?, so a new prerequisite would change its command
    file: str | None = None  # Make: the file that a rule without commands names, as in `lib/libv.a: lib ;`
    needs: tuple[str, ...] = ()  # Make: its prerequisites that have no rule and are not among `inputs`


class Target(Struct, frozen=True):
    """A CMake target."""

    name: str
    type: str  # EXECUTABLE, STATIC_LIBRARY, UTILITY ...
    location: str | None = None  # `file:line`
    depends: tuple[str, ...] = ()  # the targets that it is directly ordered after
    first: tuple[int, ...] = ()  # the rules that add_dependencies(THIS other) would delay
    last: int | None = None  # the rule that add_dependencies(other THIS) would wait for
    depends_at: tuple[tuple[str, ...], ...] = ()  # for each of `depends`: the `file:line` of the call, then its callers


class Plan(Struct, frozen=True):
    """The graph of one build directory, or of one run of a general makefile."""

    id: str
    system: System
    directory: str  # where the build tool runs
    rules: tuple[Rule, ...] = ()
    targets: tuple[Target, ...] = ()
    partial: bool = False  # an excerpt: only the rules that bear on one small rebuild, and no targets


class PlanUse(Struct, frozen=True):
    """One run of a build tool on a plan."""

    plan: str
    goals: tuple[int, ...] = ()  # the rules that were asked for
    parent: str | None = None  # the action that ran it, for a nested build
    learned: tuple[tuple[int, Rule], ...] = ()  # rules as dyndep files or CMake's scans completed them, by index
    run: Size = 0  # keeps apart the uses of different builds, in a log that holds several
    compiles_only: bool = False  # only a compiler launcher is set, so other rules run with no action
    serial: bool = False  # a hand-written makefile that ran one job at a time, and so in its author's order


class Verdict(Struct, frozen=True):
    """What an experiment showed of the paths that an action only looked for or listed."""

    action: str  # Action.id
    end: Time  # Action.end, which tells the very run that was replayed
    paths: tuple[str, ...]
    result: Literal["same", "differs", "unknown"]
    proof: tuple[str, ...] = ()  # the difference, or why it is unknown


class Header(Struct, frozen=True, kw_only=True):
    """The first record of a log."""

    roots: dict[str, str]  # name: real directory
    aliases: dict[str, str] = {}  # another spelling: name
    host: str = ""
    start: Time = 0.0
    build_argv: tuple[str, ...] = ()  # the topmost make or ninja, if there was one
    shared: tuple[str, ...] = ()  # the user's own globs of files that are shared by design
    role: Literal["build", "node", "merged"] = "build"
    packed: bool = False  # contents follow this log in its file, so a file without them is a bundle cut short


class Log(Struct, kw_only=True):
    """A log file, or the present state of a build directory."""

    header: Header
    actions: list[Action] = []  # in the order in which they ended
    plans: dict[str, Plan] = {}  # with what dyndep files added
    uses: list[PlanUse] = []
    facts: dict[str, dict[str, Any]] = {}  # what a tool or a library says of itself, by the digest of its content
    gaps: list[str] = []  # why actions may be missing altogether: a lost coordinator, rules that nothing wraps
    verdicts: list[Verdict] = []  # in the order in which they were reached
    truncated: bool = False

    @property
    def roots(self) -> Roots:
        return Roots(self.header.roots, self.header.aliases)
