"""A scratch copy of a build's trees, in which the plain build tool can run and can change nothing else.

Under bubblewrap the copy stands at the trees' own paths, and is an overlay where the machine has those, so that it
costs nothing to make. Without bubblewrap it lies elsewhere, the paths in its text files are rewritten, and Landlock
keeps writes inside it.
"""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from plumbum import local

from launcher.log.records import Log
from launcher.log.roots import BUILD, Roots
from launcher.replay.confine.thread import CannotConfine, ConfinedThread
from launcher.replay.execute.processes import Processes, ProcessSpec, Streams, in_memory
from launcher.replay.tree.remove import remove_tree

_ISOLATION = ("--unshare-all", "--die-with-parent", "--cap-drop", "ALL")
_ROOTS_RIGHTS = ("--cap-add", "CAP_DAC_OVERRIDE")  # a build that root ran may write into read-only directories
_INHERITED_BY_MAKE = ("MAKEFLAGS", "GNUMAKEFLAGS", "MFLAGS", "MAKELEVEL")
_COPYING = ("-a", "--no-preserve=ownership", "--reflink=auto")
_TEMPORARY = ("/tmp", "/var/tmp")
_PATIENCE = 600  # seconds for one command, beyond a multiple of what the whole build took


class CannotTry(Exception):
    """The message says why a fix could not be tried."""


class BuildResult(NamedTuple):
    status: int
    output: str  # both streams


class ScratchCopy:
    """Its methods take normalized paths."""

    def __init__(self, log: Log, directory: str, processes: Processes, bubblewrap: str | None) -> None:
        self._processes = processes
        self._directory = directory
        self._timeout = _PATIENCE + 4 * sum(action.end - action.start for action in log.actions)
        self._trees = _outermost(log.roots.directories.values())
        if any(f"{directory}/".startswith(f"{tree}/") for tree in self._trees):
            raise CannotTry("the temporary directory lies inside the project: set TMPDIR to another")
        self.roots, self.temporary = log.roots, f"{directory}/tmp"
        os.mkdir(self.temporary)
        self._environment = {name: value for name, value in os.environ.items() if name not in _INHERITED_BY_MAKE}
        self._environment |= {"INKDRY_DISABLE": "1", "CCACHE_DISABLE": "1"}
        self._environment |= dict.fromkeys(("TMPDIR", "XDG_CACHE_HOME"), self.temporary)
        self._tools = _temporary_tools(log)
        self._sandbox: tuple[str, ...] = ()
        if bubblewrap:
            rights = () if os.geteuid() else _ROOTS_RIGHTS
            self._mount(
                (bubblewrap, *_ISOLATION, *rights, *_machine(self._tools), "--bind", self.temporary, self.temporary)
            )
        else:
            self._relocate(log.roots)

    def build(self, argv: Sequence[str], directory: str) -> BuildResult:
        """Run a command that runs the project's own."""
        private = (top for top in _TEMPORARY if not self._tools[top])
        writable = (*self._trees, self.temporary, *private, "/dev", "/proc")
        prefix = (
            (sys.executable, "-I", "-m", "launcher.experiments.fixes.restrict_writes", *writable, "--")
            if self._sandbox
            else ()
        )
        return self._run([*prefix, *argv], directory)

    def _run(self, argv: Sequence[str], directory: str = "/", stdin: bytes = b"") -> BuildResult:
        """The words are given as they are, and only the directory is expanded."""
        invocation = ProcessSpec(
            list(argv), self._environment, self.roots.expand(directory), sandbox=self._sandbox, timeout=self._timeout
        )
        with in_memory(stdin) as given, tempfile.TemporaryFile(dir=self.temporary) as output:
            try:
                invocation.check()
                status = self._processes.run(invocation, Streams(given, output.fileno(), output.fileno()))
            except (OSError, ValueError) as error:
                raise CannotTry(f"a command could not be run in the scratch copy: {error}") from error
            output.seek(0)
            return BuildResult(status, os.fsdecode(output.read()))

    def read(self, path: str) -> str | None:
        ran = self._run(["cat", "--", self._inside(path)])
        return None if ran.status else ran.output

    def write(self, path: str, text: str) -> None:
        self.make_writable(path)
        self._must(["sh", "-c", 'cat > "$0"', self._inside(path)], os.fsencode(text))

    def make_writable(self, path: str) -> None:
        """Sources may be read-only, or another user's, as when a container mounts the checkout."""
        file = self._inside(path)
        if not self._run(["sh", "-c", 'test -w "$0" || test ! -e "$0" || chmod u+w "$0"', file]).status:
            return
        own = f"{tempfile.mkdtemp(dir=self.temporary)}/file"
        self._must(["install", "-p", "--", file, own])
        self._sandbox += ("--bind", own, file) if self._sandbox else ()

    def remove(self, paths: Iterable[str]) -> None:
        self._on_each(["rm", "-rf", "--"], paths)

    def empty(self, paths: Iterable[str]) -> None:
        self._on_each(["truncate", "-cs0", "--"], paths)

    def touch(self, paths: Iterable[str]) -> None:
        self._on_each(["sh", "-c", 'for f; do mkdir -p "${f%/*}" && touch "$f"; done', "sh"], paths)

    def exists(self, path: str) -> bool:
        return not self._run(["test", "-e", self._inside(path)]).status

    def digests(self, paths: Iterable[str]) -> dict[str, str | None]:
        """None stands for a file that is missing."""
        names, script = list(paths), 'for f; do { sha256sum < "$f"; } 2>/dev/null || echo; done'
        lines = self._run(["sh", "-c", script, "sh", *map(self._inside, names)]).output.split("\n")
        return {path: line or None for path, line in zip(names, lines, strict=False)}

    def modified(self, paths: Iterable[str]) -> str:
        """Text that changes whenever one of the files is written."""
        return self._run(["stat", "-c", "%i %y", "--", *map(self._inside, paths)]).output

    def _inside(self, path: str) -> str:
        if not path.startswith("${") or "/../" in f"{path}/":
            raise CannotTry(f"{path} lies outside the source and build trees")
        return self.roots.expand(path)

    def _on_each(self, argv: Sequence[str], paths: Iterable[str]) -> None:
        if names := list(map(self._inside, paths)):
            self._must([*argv, *names])

    def _must(self, argv: Sequence[str], stdin: bytes = b"") -> None:
        if (ran := self._run(argv, stdin=stdin)).status:
            raise CannotTry(f"the scratch copy could not be prepared: {ran.output.strip()}")

    def _mount(self, machine: tuple[str, ...]) -> None:
        self._sandbox = machine
        for number, tree in enumerate(self._trees):
            upper, work = f"{self._directory}/upper{number}", f"{self._directory}/work{number}"
            os.mkdir(upper)
            os.mkdir(work)
            self._sandbox += ("--overlay-src", tree, "--overlay", upper, work, tree)
        # An overlay keeps the owners of files, and in the sandbox not even root may write to another user's.
        is_own = os.stat(self.roots.directories.get(BUILD, self._directory)).st_uid == os.geteuid()
        if not is_own or self._run(["touch", "-c", "--", *self._trees]).status:
            self._sandbox = (*machine, *(word for tree in self._trees for word in ("--bind", self._copy(tree), tree)))

    def _relocate(self, recorded: Roots) -> None:
        copies = [self._copy(tree) for tree in self._trees]
        self.roots = Roots({name: f"{self._directory}/copy{place}" for name, place in recorded.directories.items()})
        for copy in copies:
            for parent, directories, files in os.walk(copy):
                directories[:] = [name for name in directories if name != ".git"]
                for name in (*directories, *files):
                    self._rewrite(Path(parent, name), recorded)

    def _rewrite(self, file: Path, recorded: Roots) -> None:
        """Point a text file or a symlink to the copy, and keep its time."""
        if file.is_symlink():
            target = os.readlink(file)
            file.unlink()
            file.symlink_to(self.roots.expand(recorded.normalize(target)))
        elif file.is_file() and os.access(file, os.R_OK | os.W_OK):
            with file.open("rb") as stream:
                start = stream.read(4096)
                content = b"" if b"\0" in start else start + stream.read()
            if recorded.embedded(content):
                status = file.stat()
                file.write_bytes(os.fsencode(self.roots.expand(recorded.normalize(os.fsdecode(content)))))
                os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))

    def _copy(self, tree: str) -> str:
        copy = f"{self._directory}/copy{tree}"
        os.makedirs(os.path.dirname(copy), exist_ok=True)
        size = 1024 * int(local["du"]("-sk", "--", tree, retcode=None).partition("\t")[0] or 0)
        if 2 * size > shutil.disk_usage(self._directory).free:
            raise CannotTry(f"a copy of {tree} would take over half of the free space: set TMPDIR to a larger disk")
        status, _, errors = local["cp"].run([*_COPYING, "--", tree, copy], retcode=None)
        if status:
            raise CannotTry(f"{tree} could not be copied: {errors.strip().splitlines()[0]}")
        return copy


@contextmanager
def scratch_copy(log: Log, bubblewrap: str | None) -> Iterator[ScratchCopy]:
    with ExitStack() as stack:
        directory = os.path.realpath(tempfile.mkdtemp(prefix="inkdry-prove-"))
        stack.callback(remove_tree, directory)
        try:
            thread = stack.enter_context(closing(ConfinedThread(directory, sandboxed=bubblewrap is not None)))
        except CannotConfine as error:
            raise CannotTry(f"the build cannot be kept from your files: {error}") from error
        thread.begin(directory)
        yield ScratchCopy(log, directory, Processes(thread), bubblewrap)


def _outermost(directories: Iterable[str]) -> list[str]:
    places = set(directories)
    if missing := [place for place in sorted(places) if place == "/" or not os.path.isdir(place)]:
        raise CannotTry(f"the project's files are not at {missing[0]} on this machine")
    return sorted(place for place in places if not any(place.startswith(f"{other}/") for other in places))


def _temporary_tools(log: Log) -> dict[str, list[str]]:
    """For each temporary directory, its entries that hold a program or a file which the build needs."""
    used = {sys.prefix, sys.base_prefix, os.path.realpath(__file__), *os.get_exec_path(), *log.header.build_argv[:1]}
    used.update(version.path for action in log.actions for version in action.inputs if version.path[0] == "/")
    return {
        top: sorted({f"{top}/{path[len(top) + 1 :].partition('/')[0]}" for path in used if path.startswith(f"{top}/")})
        for top in _TEMPORARY
    }


def _machine(tools: dict[str, list[str]]) -> list[str]:
    """Bubblewrap's arguments for all else: read-only, with empty temporary directories but for the tools there."""
    words = ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
    for top in filter(os.path.isdir, tools):
        words += ["--tmpfs", top, *(word for entry in tools[top] for word in ("--ro-bind-try", entry, entry))]
    return words
