"""Runs one action once, under given conditions, in a fresh tree."""

import os
import shutil
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from launcher.analysis.diff.contents import MAX_BYTES
from launcher.log.records import Command
from launcher.replay.execute.bubblewrap import mounts as mounts_for
from launcher.replay.execute.compare import Collector, Run
from launcher.replay.execute.processes import Launch, Streams
from launcher.replay.execute.reused_sandbox import NotStarted
from launcher.replay.execute.worker import Worker
from launcher.replay.inputs.required import Needs
from launcher.replay.session import Bench
from launcher.replay.tree.layout import Layout
from launcher.replay.tree.remove import remove_tree
from launcher.replay.tree.restore import Restorer
from launcher.replay.vary import environment, locale
from launcher.replay.vary.conditions import Conditions

_COARSE_CLOCK_NS = 30_000_000  # a new file's time may lie so far before the present
_NOBODY = 65534
_MAX_SEARCHED_BYTES = 4 << 20
_DATE_PINS = ("-D__DATE__=", "-D__TIME__=")
_SERVERS = ("sccache",)  # launchers that cannot be switched off through the environment


class Runner:
    """With no sandbox the path of the tree is a condition too, so every run of an action then has the same."""

    def __init__(self, bench: Bench, worker: Worker, needs: Needs, directory: str) -> None:
        self.bench, self.needs, self.action, self.directory = bench, needs, needs.action, directory
        self.results = bench.history.results.of(needs.action)
        self._worker = worker
        self._known = self.action.kind != "custom" and not needs.doubts  # a tool whose ways are known

    def run(self, conditions: Conditions, keep: bool = False) -> Run:
        """With `keep`, the tree is left in `directory`."""
        if not keep and not conditions.experiment and self._may_stand():
            with suppress(NotStarted):  # a sandbox of its own then says why
                return self._run(conditions, standing=True)
        return self._run(conditions, standing=False)

    def texts(self) -> list[bytes]:
        """The commands, scripts and small programs of a custom command."""
        if self.action.kind != "custom":
            return []
        expand = self.bench.recording.roots.expand
        texts = [os.fsencode(expand(word)) for command in self.action.commands for word in command.argv]
        small = (version for version in self.needs.files.values() if version.size <= _MAX_SEARCHED_BYTES)
        return texts + [Path(file).read_bytes() for file in filter(None, map(self.bench.store.obtain, small))]

    def content(self, run: Run | None, path: str) -> bytes | None:
        """An output of a run, or with None of the record, if it is at hand."""
        if run and (path in run.contents or path in run.unlike_record):
            return run.contents.get(path)
        return self.bench.recording.read(self.results[path], MAX_BYTES) if path in self.results else None

    def clear(self) -> None:
        remove_tree(self.directory)

    def _may_stand(self) -> bool:
        redirected = any(command.stdin or command.stdout for command in self.action.commands)
        return bool(self.bench.bubblewrap) and self._known and not redirected

    def _run(self, conditions: Conditions, standing: bool) -> Run:
        fresh = time.time_ns() - _COARSE_CLOCK_NS
        run = Run(self._worker.standing.layout if standing else self._own_layout(conditions))
        box = self._set_up(run, conditions, standing)
        self._worker.take_printed()
        for command in self.action.commands:
            own = self._own_variables(command, conditions, run.layout)
            launch = self._launch(command, conditions, run.layout, own, box)
            run.launches.append((launch, own))
            self._write_responses(command, run.layout)
            if standing:
                status = self._worker.standing.run(launch)
            else:
                status = self._execute(command, launch, run.layout, conditions.tracing(self.action, fresh))
            run.layout.distrust()
            if status != command.exit:
                break
        run.exit = self.action.exit if status == command.exit else status
        run.printed = self._worker.take_printed()
        Collector(self.bench, self.action, self.results).collect(run)
        return run

    def _own_layout(self, conditions: Conditions) -> Layout:
        sandboxed = bool(self.bench.bubblewrap)
        return Layout(self.bench.recording.roots, f"{self.directory}/tree", sandboxed, conditions.elsewhere)

    def _set_up(self, run: Run, conditions: Conditions, standing: bool) -> tuple[str, ...]:
        """Restore the tree, and return the command line of its sandbox, if there is one."""
        layout, bubblewrap = run.layout, self.bench.bubblewrap
        restorer = Restorer(self.needs, layout, self.bench.store, conditions.file_age)
        mounts = mounts_for(layout, restorer.outside(), self._used(), self._known or conditions.few_mounts)
        if standing:
            self._worker.standing.clear(mounts, restorer.directories)
        else:
            self.clear()
            os.makedirs(layout.tree)
        if conditions.language:
            shutil.copytree(self.bench.locale_directory, layout.tree + locale.PLACE)
        restorer.restore()
        run.rewritten = restorer.rewritten
        if not bubblewrap:
            return ()
        return bubblewrap, *mounts.prepare(layout), *self._identity(conditions)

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
        return own | {"LOCPATH": layout.prefix + locale.PLACE} if conditions.language else own

    def _launch(
        self, command: Command, conditions: Conditions, layout: Layout, own: dict[str, str | None], box: tuple[str, ...]
    ) -> Launch:
        fixed = conditions.fixed_addresses
        launch = Launch(
            argv=list(map(layout.roots.expand, _words(command, conditions))),
            env={name: value for name, value in (self.bench.inherited | own).items() if value is not None},
            cwd=layout.roots.expand(command.cwd),
            umask=(command.umask if conditions.umask is None else conditions.umask) & 0o777,
            fixed_addresses=command.fixed_addresses if fixed is None else fixed,
            sandbox=box,
            timeout=60 + 30 * max(0, self.action.end - self.action.start) if conditions.experiment else None,
        )
        launch.check()
        return launch

    def _write_responses(self, command: Command, layout: Layout) -> None:
        for path, text in command.responses.items():
            if self.bench.history.is_ours(path) or not os.path.exists(path):
                Path(layout.vacate(path)).write_bytes(os.fsencode(layout.roots.expand(text)))

    def _execute(self, command: Command, launch: Launch, layout: Layout, tracing: dict[str, int]) -> int:
        worker = self._worker
        with ExitStack() as stack:
            stdin, stdout = worker.nothing, worker.printed
            if command.stdin and layout.holds(file := layout.host(command.stdin)):
                stdin = stack.enter_context(open(file, "rb")).fileno()
            if command.stdout and command.stdout in self.results:
                stdout = stack.enter_context(open(layout.vacate(command.stdout), "xb")).fileno()
            streams = Streams(stdin, stdout, worker.printed)
            try:
                if tracing:
                    return worker.tracer.run(launch, streams, tracing)
                return self.bench.processes.run(launch, streams)
            except (FileNotFoundError, PermissionError) as error:
                os.write(worker.printed, os.fsencode(f"{error.filename}: {error.strerror}\n"))
                return 127 if isinstance(error, FileNotFoundError) else 126


def _words(command: Command, conditions: Conditions) -> list[str]:
    words = list(command.ran or command.argv)
    if conditions.experiment:
        words = [word for word in words if not word.startswith(_DATE_PINS) or word in command.argv]
    return words[1:] if len(words) > 1 and os.path.basename(words[0]) in _SERVERS else words
