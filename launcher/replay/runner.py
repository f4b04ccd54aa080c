"""Runs one action once, under given conditions, in a fresh tree."""

import hashlib
import os
import shlex
import shutil
import tempfile
import time
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from launcher.analysis.contents import MAX_BYTES
from launcher.analysis.outputs import is_bookkeeping, is_depfile, portable_digest
from launcher.log.recording import file_digest
from launcher.log.records import Command, Version
from launcher.replay import language, sandbox, variables
from launcher.replay.bench import Bench, remove_tree
from launcher.replay.conditions import Conditions
from launcher.replay.layout import Layout
from launcher.replay.needs import Needs
from launcher.replay.processes import Launch
from launcher.replay.restore import Restorer, relocate

_PRINTED_BYTES = 4000
_COARSE_CLOCK_NS = 30_000_000  # a new file's time may lie so far before the present
_DATE_PINS = ("-D__DATE__=", "-D__TIME__=")
_SERVERS = ("sccache",)  # launchers that cannot be switched off through the environment


@dataclass
class Run:
    layout: Layout
    exit: int = 0
    printed: str = ""
    digests: dict[str, str | None] = field(default_factory=dict)  # to compare with other runs; None if not written
    unlike_record: list[str] = field(default_factory=list)
    contents: dict[str, bytes] = field(default_factory=dict)  # of those, unless they are huge
    rewritten: list[str] = field(default_factory=list)
    script: list[str] = field(default_factory=list)  # the shell commands that run it by hand

    def unlike(self, other: "Run") -> list[str]:
        return [path for path, digest in self.digests.items() if other.digests[path] != digest]


class Runner:
    """Every run of an action has the same directory, since with no sandbox its path is a condition too."""

    def __init__(self, bench: Bench, needs: Needs, directory: str) -> None:
        self.bench, self.needs, self.action, self.directory = bench, needs, needs.action, directory
        self.results = bench.history.results.of(needs.action)

    def layout(self, elsewhere: bool = False) -> Layout:
        return Layout(self.bench.recording.roots, f"{self.directory}/tree", bool(self.bench.bubblewrap), elsewhere)

    def run(self, conditions: Conditions) -> Run:
        self.clear()
        fresh = time.time_ns() - _COARSE_CLOCK_NS
        run = Run(layout := self.layout(conditions.elsewhere))
        os.makedirs(layout.tree)
        restorer = Restorer(self.needs, layout, self.bench.store, conditions.file_age)
        if conditions.language:
            shutil.copytree(self.bench.locale_directory, layout.tree + language.PLACE)
        restorer.restore()
        run.rewritten = restorer.rewritten
        with tempfile.TemporaryFile(dir=self.directory) as printed:
            for command in self.action.commands:
                launch = self._launch(command, conditions, run, restorer.outside)
                launch.tracing = conditions.tracing(self.action, fresh)
                status = self._execute(command, launch, layout, printed)
                layout.distrust()
                if status != command.exit:
                    break
            run.exit = self.action.exit if status == command.exit else status
            printed.seek(max(0, printed.seek(0, os.SEEK_END) - _PRINTED_BYTES))
            run.printed = os.fsdecode(printed.read())
        self._collect(run)
        return run

    def content(self, run: Run | None, path: str) -> bytes | None:
        """An output of a run, or with None of the record, if it is at hand."""
        if run and (path in run.contents or path in run.unlike_record):
            return run.contents.get(path)
        return self.bench.recording.read(self.results[path], MAX_BYTES) if path in self.results else None

    def clear(self) -> None:
        remove_tree(self.directory)

    def _launch(self, command: Command, conditions: Conditions, run: Run, outside: set[str]) -> Launch:
        layout, cwd = run.layout, run.layout.roots.expand(command.cwd)
        own = variables.settings(command, self.needs, layout, conditions.env)
        if conditions.language:
            own["LOCPATH"] = layout.prefix + language.PLACE
        env = {name: value for name, value in (variables.inherited() | own).items() if value is not None}
        launch = Launch(list(map(layout.roots.expand, _words(command, conditions))), env, cwd)
        launch.umask = (command.umask if conditions.umask is None else conditions.umask) & 0o777
        fixed = conditions.fixed_addresses
        launch.fixed_addresses = command.fixed_addresses if fixed is None else fixed
        if conditions.experiment:
            launch.timeout = 60 + 30 * max(0, self.action.end - self.action.start)
        if self.bench.bubblewrap:
            known = self.action.kind != "custom" and not self.needs.doubts
            mounts = sandbox.arguments(layout, outside, self._used(launch), only_used=known)
            host = "inkdry-elsewhere" if conditions.other_host else self.action.host[:64] or "localhost"
            first = ["--as-pid-1"] if conditions.random else []
            launch.sandbox = [self.bench.bubblewrap, *mounts, "--hostname", host, *first, "--chdir", cwd]
        run.script.append(_by_hand(launch, own))
        return launch

    def _used(self, launch: Launch) -> Iterable[str]:
        """The machine's files and directories that the action is known to touch."""
        needs = self.needs
        named = [launch.cwd, *launch.argv, *launch.env.get("PATH", "").split(":")]
        paths = {*needs.system, *needs.system_paths, *needs.system_links}
        return [*map(self.bench.recording.roots.expand, paths), *(word for word in named if word.startswith("/"))]

    def _execute(self, command: Command, launch: Launch, layout: Layout, printed: IO[bytes]) -> int:
        for path, text in command.responses.items():
            if self.bench.history.is_ours(path) or not os.path.exists(path):
                Path(layout.vacate(path)).write_bytes(os.fsencode(layout.roots.expand(text)))
        with ExitStack() as stack:
            stdin = stdout = None
            if command.stdin and layout.holds(file := layout.host(command.stdin)):
                stdin = stack.enter_context(open(file, "rb"))
            if command.stdout and command.stdout in self.results:
                stdout = stack.enter_context(open(layout.vacate(command.stdout), "xb"))
            try:
                return self.bench.processes.run(launch, stdin, stdout or printed, printed)
            except (FileNotFoundError, PermissionError) as error:
                printed.write(os.fsencode(f"{error.filename}: {error.strerror}\n"))
                return 127 if isinstance(error, FileNotFoundError) else 126

    def _collect(self, run: Run) -> None:
        for path, version in self.results.items():
            file = run.layout.host(path)
            run.digests[path] = file_digest(file) if run.layout.holds(file) else None
            if run.digests[path] is not None and run.digests[path] == version.sha256:
                if version.sha256 in self.bench.awaited:
                    self.bench.store.adopt(version, file)
                if is_bookkeeping(self.action, path):
                    run.digests[path] = portable_digest(version)
            elif not self._same_but_for_roots(run, version, file) and version.sha256 is not None:
                run.unlike_record.append(path)
            if run.digests[path] and is_depfile(self.action, path):
                run.digests[path] = "written"
        for path, text in self.action.made_links.items():
            run.digests[path] = None
            with suppress(OSError):
                run.digests[path] = run.layout.roots.normalize(os.readlink(run.layout.host(path)))
            if run.digests[path] != text:
                run.unlike_record.append(path)

    def _same_but_for_roots(self, run: Run, version: Version, file: str) -> bool:
        if run.digests[version.path] is None or os.path.getsize(file) > MAX_BYTES:
            return False
        layout, content = run.layout, Path(file).read_bytes()
        run.contents[version.path] = content
        portable = hashlib.sha256(layout.roots.substitute(content)).hexdigest()
        if is_bookkeeping(self.action, version.path):
            run.digests[version.path] = portable
        if layout.moved and version.sha256 in self.bench.awaited:
            self.bench.store.offer(version, relocate(content, layout.roots, layout.recorded))
        respelled = layout.moved or bool(layout.recorded.aliases)
        return portable == portable_digest(version) or (respelled and is_depfile(self.action, version.path))


def _words(command: Command, conditions: Conditions) -> list[str]:
    words = list(command.ran or command.argv)
    if conditions.experiment:
        words = [word for word in words if not word.startswith(_DATE_PINS) or word in command.argv]
    return words[1:] if len(words) > 1 and os.path.basename(words[0]) in _SERVERS else words


def _by_hand(launch: Launch, own: dict[str, str | None]) -> str:
    """Arguments of the script replace the command, so that `run.sh sh` gives a shell in its place."""
    removed = [word for name, value in own.items() if value is None for word in ("-u", name)]
    env = ["env", *removed, *(f"{name}={value}" for name, value in own.items() if value is not None)]
    setarch = ["setarch", "-R"] if launch.fixed_addresses else []
    enter = "" if launch.sandbox else f"cd {shlex.quote(launch.cwd)} && "
    start = shlex.join([*setarch, *launch.sandbox, *env])
    return f'([ $# -gt 0 ] || set -- {shlex.join(launch.argv)}\n {enter}umask {launch.umask:03o} && exec {start} "$@")'
