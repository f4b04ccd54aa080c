"""Guards a command whose reads no filter will see, before it is launched.

The files come from its command line and the includes that follow from it, from the plan, and from its last record. Each
is finished, or known to be absent, before it is opened here to find the next. For one that the command may not need
at all, it is held but never refused.
"""

import fcntl
import os
import signal
import stat
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from itertools import chain

from launcher.errors import UserError
from launcher.live.actions.action import Launch, LiveAction, Question
from launcher.live.actions.tool_runs import ToolRuns
from launcher.live.ipc.access_buffer import Stamp, stamp_of
from launcher.live.ipc.wet_table import WetTable
from launcher.live.untraced.named_files import NamedFiles, Role
from launcher.log.history.log_dir import in_progress, log_paths
from launcher.log.records import Access, Action, Plan
from launcher.log.roots import Roots, is_under_root
from launcher.tools.syntax.directives import MAX_SOURCE, Source, read_source


class LastRecords:
    """Tells what an action read when it last ran.

    It reads the logs itself, newest first and no further than it must, since `load` would wait for this coordinator.
    """

    def __init__(self, state: str, roots: Roots) -> None:
        self._state, self._roots = state, roots
        self._unread: list[str] | None = None
        self._actions: dict[str, Action] = {}
        self._plans: dict[str, Plan] = {}

    def reads(self, action_id: str) -> Iterator[str]:
        """Yields the real paths of its inputs under the roots."""
        if self._unread is None:
            self._unread = log_paths(self._state)
        while action_id not in self._actions and self._unread:
            with suppress(OSError, UserError):
                self._read(self._unread.pop())
        if last := self._actions.get(action_id):
            names = dict.fromkeys(chain((version.path for version in last.inputs), last.depends))
            yield from (self._roots.expand(name) for name in names if is_under_root(name))

    def _read(self, path: str) -> None:
        from launcher.log.reader import read_as_written  # most builds never need the reader

        with open(path, "rb") as file:
            if not in_progress(file):
                for action in reversed(read_as_written(file, self._plans).actions):
                    self._actions.setdefault(action.id, action)


_HEADERS = (".h", ".hh", ".hpp", ".hxx", ".inc", ".def", ".ipp", ".inl", ".tcc", ".td", ".cuh")
_MAX_REMEMBERED = 100_000


class ReadPredictor:
    """Gives the questions that must be granted before such a command starts."""

    def __init__(
        self, roots: Roots, table: WetTable, runs: ToolRuns, state: str, settle: Callable[[LiveAction, str], None]
    ) -> None:
        """`state` is the state directory. `settle` ends the rules that only seem to be using a file."""
        self.roots, self.table, self.runs, self.settle = roots, table, runs, settle
        self.last_records = LastRecords(state, roots)
        self._sources: dict[tuple[str, Stamp | None, bool], Source] = {}

    def questions(self, launch: Launch) -> Iterator[Question]:
        return _Walk(self, launch).questions()

    def source(self, path: str, tablegen: bool) -> Source:
        key = path, stamp_of(path), tablegen
        if key not in self._sources:
            if len(self._sources) > _MAX_REMEMBERED:
                self._sources.clear()
            self._sources[key] = Source()
            with suppress(OSError), open(path, "rb") as file:
                self._sources[key] = read_source(file.read(min(os.path.getsize(path), MAX_SOURCE)), tablegen)
        return self._sources[key]


class _Walk:
    """Finds one command's files, and yields a question for each that may be wet."""

    def __init__(self, predictor: ReadPredictor, launch: Launch) -> None:
        self._predictor, self._table, self._launch, self._action = predictor, predictor.table, launch, launch.action
        self._directories: dict[str, str] = {}
        self._found: dict[tuple[str, bool], str | None] = {}
        self._writes = dict.fromkeys(filter(None, (*self._action.declared, self._action.depfile)))

    def questions(self) -> Iterator[Question]:
        launch, action = self._launch, self._action
        needs = NamedFiles(launch.start.env, self._look, self._note, self._predictor.source)
        for path in action.rule.inputs if action.rule else ():
            yield from self._look(path, True)
        yield from needs.of(launch.argv, launch.start.cwd)
        for path in (*self._planned_headers(needs.unsearched), *self._predictor.last_records.reads(action.id)):
            if self._table.is_marked(path) or action.kind == "custom":
                yield from self._look(path, False)
        for path in self._writes:
            self._predictor.settle(action, path)
            yield Question(action, "write", path, launch=launch)

    def _planned_headers(self, directories: list[str]) -> Iterator[str]:
        for directory in map(os.path.realpath, directories):
            for run in self._predictor.runs.planned:
                for below in run.directories.get(directory, ()):
                    outputs = run.plan.outputs_in(below) if run.plan else ()
                    yield from (path for path in outputs if path.endswith(_HEADERS))

    def _look(self, path: str, certain: bool) -> Generator[Question, None, str | None]:
        if (path, True) in self._found or (path, certain) in self._found:
            return self._found.get((path, True)) or self._found.get((path, certain))
        real = self._found[path, certain] = yield from self._dry(path, "read" if certain else "lookup", not certain)
        if real:
            (self._launch.foreseen if certain else self._launch.possible).append(real)
        return real

    def _note(self, path: str, role: Role) -> Iterator[Question]:
        if role == "write":
            if self._is_under_root(real := os.path.realpath(path)):
                self._writes[real] = None
        elif found := (yield from self._dry(path, "read", True)):
            self._launch.foreseen.append(found)

    def _dry(self, path: str, access: Access, tentative: bool) -> Generator[Question, None, str | None]:
        """Waits for a path, and then for whatever it links to. Returns the real path of a regular file."""
        directory, name = os.path.split(path)
        if directory not in self._directories:
            self._directories[directory] = os.path.realpath(directory)
        real = os.path.join(self._directories[directory], name)
        if real in self._writes:
            return None
        if self._table.is_marked(real):
            yield self._question(real, access, tentative)
        if (stamp := stamp_of(real)) and stat.S_ISLNK(stamp.mode):
            if self._table.is_marked(real := os.path.realpath(real)):
                yield self._question(real, access, tentative)
            stamp = stamp_of(real)
        if not stamp or not stat.S_ISREG(stamp.mode):
            return None
        if self._is_under_root(real) and _is_open_for_writing(real):
            yield self._question(real, access, tentative, busy=True)
        self._action.read.add(real)  # from here on, a writer waits for this action
        return real

    def _question(self, path: str, access: Access, tentative: bool, busy: bool = False) -> Question:
        self._predictor.settle(self._action, path)
        return Question(self._action, access, path, busy=busy, by_tool=tentative, launch=self._launch)

    def _is_under_root(self, path: str) -> bool:
        return self._predictor.roots.path(path).startswith("${")


def _is_open_for_writing(path: str) -> bool:
    """Whether any process has a file open for writing, which denies a read lease.

    Breaking a lease raises SIGURG, which is ignored.
    """
    try:
        with open(path, "rb", buffering=0) as file:
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
