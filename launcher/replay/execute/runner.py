"""Runs one action once, under given conditions, in a fresh tree."""

import errno
import os
import re
import shlex
import shutil
import time
from contextlib import ExitStack, suppress
from itertools import product, starmap
from pathlib import Path

from launcher.analysis.diff.contents import MAX_BYTES
from launcher.analysis.embedded_paths import has_prefix_map
from launcher.analysis.outputs import is_bookkeeping
from launcher.log.records import Command
from launcher.replay import environment
from launcher.replay.confine.bubblewrap import mounts as mounts_for
from launcher.replay.confine.thread import ConfinedThread
from launcher.replay.execute.compare import OutputReader, RunResult
from launcher.replay.execute.processes import ProcessSpec, Streams
from launcher.replay.execute.reused_sandbox import NotStarted
from launcher.replay.execute.worker import Worker
from launcher.replay.inputs.required import RequiredFiles
from launcher.replay.session import ReplaySession
from launcher.replay.tree.layout import Layout, Spelling
from launcher.replay.tree.remove import remove_tree
from launcher.replay.tree.restore import Restorer
from launcher.replay.vary import locale
from launcher.replay.vary.conditions import Conditions
from launcher.tools.describe import describe_words
from launcher.tools.syntax.shell import script_position, simple_commands

_COARSE_CLOCK_NS = 30_000_000  # a new file's time may lie so far before the present
_NO_DIRECTORY = 2  # the status of a shell whose `cd` fails
_NOBODY = 65534
_MAX_SEARCHED_BYTES = 4 << 20
_DATE_PINS = ("-D__DATE__=", "-D__TIME__=")
_RUNPATH = re.compile(r"-rpath(?:[,=]| -Wl,)[^\s,]+")
_SERVERS = ("sccache",)  # launchers that cannot be switched off through the environment


class Runner:
    """Runs one action as often as needed. Each run's tree has the same path, which shows if there is no sandbox."""

    def __init__(self, session: ReplaySession, worker: Worker, needs: RequiredFiles, directory: str) -> None:
        self.session, self.needs, self.action, self.directory = session, needs, needs.action, directory
        self.results = session.history.results.of(needs.action)
        self.keeps_contents = False  # also of outputs that are as recorded, which a bundle does not have
        self._worker, self._spelling = worker, session.spelling
        self._known = self.action.kind != "custom" and not needs.doubts  # a known tool, fully recorded

    def run(self, conditions: Conditions, keep: bool = False) -> RunResult:
        """Run the action in a fresh tree. With `keep`, the tree is left in `directory`."""
        if not keep and not conditions.experiment and self._may_reuse_sandbox():
            with suppress(NotStarted):  # a sandbox of its own then says why
                return self._run(conditions, reused=True)
        return self._run(conditions, reused=False)

    def run_as_recorded(self, conditions: Conditions, keep: bool = False) -> RunResult:
        """Like `run`, but first find how the build spelled its roots, if that shows in the outputs."""
        run, first = self.run(conditions, keep), self._spelling
        embeds = any(path in run.mismatched and version.embeds for path, version in self.results.items())
        if not (embeds and self.session.recording.roots.aliases):
            return run
        for spelling in starmap(Spelling, product((True, False), repeat=2)):
            self._spelling = spelling
            if spelling != first and not (other := self.run(conditions, keep)).mismatched:
                self.session.spelling = spelling
                return other
        self._spelling = first
        return self.run(conditions, keep) if keep else run

    def texts(self) -> list[bytes]:
        """The commands, scripts and small programs of a custom command."""
        if self.action.kind != "custom":
            return []
        expand = self.session.recording.roots.expand
        texts = [os.fsencode(expand(word)) for command in self.action.commands for word in command.argv]
        small = (version for version in self.needs.files.values() if version.size <= _MAX_SEARCHED_BYTES)
        return texts + [Path(file).read_bytes() for file in filter(None, map(self.session.store.obtain, small))]

    def content(self, run: RunResult | None, path: str) -> bytes | None:
        """The content of an output, if it is available. With no `run`, the recorded content."""
        if run and (path in run.contents or path in run.mismatched):
            return run.contents.get(path)
        return self.session.recording.read(self.results[path], MAX_BYTES) if path in self.results else None

    def clear(self) -> None:
        remove_tree(self.directory)

    def _may_reuse_sandbox(self) -> bool:
        redirected = any(command.stdin or command.stdout for command in self.action.commands)
        return bool(self.session.bubblewrap) and self._known and not redirected

    def _run(self, conditions: Conditions, reused: bool) -> RunResult:
        fresh = time.time_ns() - _COARSE_CLOCK_NS
        run = RunResult(self._worker.reused.layout if reused else self._fresh_layout(conditions))
        sandbox = self._set_up(run, conditions, reused)
        self._worker.take_printed()
        if confined := self._worker.confined:
            confined.begin(run.layout.tree)
        for command in self.action.commands:
            own = self._own_variables(command, conditions, run.layout)
            spec = self._spec(command, conditions, run.layout, own, sandbox)
            run.specs.append((spec, own))
            if self.needs.is_taken_away(command.cwd) and not os.path.isdir(run.layout.locate(command.cwd)):
                status = _NO_DIRECTORY
                break
            self._write_responses(command, run.layout)
            if reused:
                status = self._worker.reused.run(spec)
            else:
                status = self._execute(command, spec, run.layout, conditions.tracing(self.action, fresh))
            run.layout.distrust()
            if status != command.exit:
                break
        run.exit = self.action.exit if status == command.exit else status
        run.printed = self.session.secrets.hide(self._worker.take_printed())
        run.blocked = self._blocked(run, confined) if confined else None
        OutputReader(self.session, self.action, self.results).collect(run, self.keeps_contents)
        return run

    def _blocked(self, run: RunResult, confined: ConfinedThread) -> str | None:
        if attempt := confined.blocked:
            return f"it tried to {attempt.replace(run.layout.tree, '')}"
        if not confined.notes_all and os.strerror(errno.EACCES) in run.printed:
            return "it was denied something outside its scratch directory"
        return None

    def _fresh_layout(self, conditions: Conditions) -> Layout:
        sandboxed = bool(self.session.bubblewrap)
        return Layout(self.session.recording.roots, f"{self.directory}/tree", sandboxed, conditions.elsewhere)

    def _set_up(self, run: RunResult, conditions: Conditions, reused: bool) -> tuple[str, ...]:
        """Restore the tree, and return the command line of its sandbox, if there is one."""
        layout, bubblewrap = run.layout, self.session.bubblewrap
        restorer = Restorer(self.needs, layout, self.session.store, conditions.file_age)
        mounts = mounts_for(layout, restorer.outside(), self._used(), self._known or conditions.few_mounts)
        if reused:
            self._worker.reused.clear(mounts, restorer.directories)
        else:
            self.clear()
            os.makedirs(layout.tree)
        if conditions.language:
            shutil.copytree(self.session.locale_directory, layout.tree + locale.PLACE)
        restorer.restore()
        run.rewritten = restorer.rewritten
        if not bubblewrap:
            return ()
        network = () if self.session.confined else ("--share-net",)
        return bubblewrap, *mounts.prepare(layout), *network, *self._identity(conditions)

    def _identity(self, conditions: Conditions) -> list[str]:
        words = ["--hostname", "inkdry-elsewhere" if conditions.other_host else self.action.host[:64] or "localhost"]
        if conditions.other_user:
            other = "1" if os.getuid() == _NOBODY else str(_NOBODY)
            words += ["--uid", other, "--gid", other]
        return [*words, "--as-pid-1"] if conditions.random else words  # that shifts every process id

    def _used(self) -> list[str]:
        """The machine's files and directories that the action is known to touch."""
        needs = self.needs
        used = [*needs.system, *needs.system_paths, *needs.system_links]
        for command in self.action.commands:
            search = (command.env | command.pins).get("PATH") or ""
            used += [command.cwd, *(command.ran or command.argv), *search.split(":")]
        return used

    def _own_variables(self, command: Command, conditions: Conditions, layout: Layout) -> dict[str, str | None]:
        own = environment.settings(command, self.needs, layout, conditions.env)
        own["PWD"] = (layout.linked if self._spelling.directory else layout.roots).expand(command.cwd)
        return own | {"LOCPATH": layout.prefix + locale.PLACE} if conditions.language else own

    def _spec(
        self,
        command: Command,
        conditions: Conditions,
        layout: Layout,
        own: dict[str, str | None],
        sandbox: tuple[str, ...],
    ) -> ProcessSpec:
        fixed, roots = conditions.fixed_addresses, layout.linked if self._spelling.arguments else layout.roots
        spec = ProcessSpec(
            argv=self._with_recorded_paths(list(map(roots.expand, _words(command, conditions))), layout),
            env={name: value for name, value in (self.session.inherited | own).items() if value is not None},
            cwd=own["PWD"] or "/",
            umask=(command.umask if conditions.umask is None else conditions.umask) & 0o777,
            fixed_addresses=command.fixed_addresses if fixed is None else fixed,
            sandbox=sandbox,
            timeout=self._timeout(conditions),
        )
        spec.check()
        return spec

    def _with_recorded_paths(self, argv: list[str], layout: Layout) -> list[str]:
        """With no sandbox, have a compiler or linker that wrote the roots into its output leave out the tree's path."""
        if layout.sandboxed or self.action.kind not in ("compile", "link"):
            return argv
        embeds = any(each.embeds and not is_bookkeeping(self.action, path) for path, each in self.results.items())
        if not embeds:
            return argv
        # The linker finds the moved libraries through LD_LIBRARY_PATH.
        argv = [_RUNPATH.sub(lambda found: found[0].replace(layout.tree, ""), word) for word in argv]
        return argv if has_prefix_map(self.action) else _with_option(argv, f"-ffile-prefix-map={layout.tree}/=/")

    def _timeout(self, conditions: Conditions) -> float | None:
        if conditions.deadline is not None:
            return max(conditions.deadline - time.monotonic(), 0.001)
        return 60 + 30 * max(0, self.action.end - self.action.start) if conditions.experiment else None

    def _write_responses(self, command: Command, layout: Layout) -> None:
        roots = layout.linked if self._spelling.arguments else layout.roots
        for path, text in command.responses.items():
            if self.session.history.is_build_file(path) or not os.path.exists(path):
                Path(layout.make_way_for(path)).write_bytes(os.fsencode(roots.expand(text)))

    def _execute(self, command: Command, spec: ProcessSpec, layout: Layout, tracing: dict[str, int]) -> int:
        worker = self._worker
        with ExitStack() as stack:
            stdin, stdout = worker.devnull, worker.printed
            if command.stdin and layout.has_file(file := layout.locate(command.stdin)):
                stdin = stack.enter_context(open(file, "rb")).fileno()
            if command.stdout and command.stdout in self.results:
                stdout = stack.enter_context(open(layout.make_way_for(command.stdout), "xb")).fileno()
            streams = Streams(stdin, stdout, worker.printed)
            try:
                if tracing:
                    return worker.tracer.run(spec, streams, tracing)
                return worker.processes.run(spec, streams)
            except (FileNotFoundError, PermissionError) as error:
                os.write(worker.printed, os.fsencode(f"{error.filename}: {error.strerror}\n"))
                return 127 if isinstance(error, FileNotFoundError) else 126


def _words(command: Command, conditions: Conditions) -> list[str]:
    words = list(command.ran or command.argv)
    if conditions.experiment:
        words = [word for word in words if not word.startswith(_DATE_PINS) or word in command.argv]
    return words[1:] if len(words) > 1 and os.path.basename(words[0]) in _SERVERS else words


def _with_option(argv: list[str], option: str) -> list[str]:
    """Give an option to each GCC or Clang that compiles in a command."""
    if position := script_position(argv):
        script = argv[position]
        for command in reversed(list(simple_commands(script))):
            if (place := _compiler_position(command.words)) is not None:
                end = command.spans[place][1]
                script = f"{script[:end]} {shlex.quote(option)}{script[end:]}"
        return [*argv[:position], script, *argv[position + 1 :]]
    place = _compiler_position(argv)
    return argv if place is None else [*argv[: place + 1], option, *argv[place + 1 :]]


def _compiler_position(words: list[str]) -> int | None:
    tool = describe_words(words, "/")
    return tool.position if tool.family in ("gcc", "clang") and tool.languages else None
