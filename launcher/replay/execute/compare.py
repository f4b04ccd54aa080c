"""Compares the outputs of one run of an action with the record."""

import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from launcher.analysis.diff.contents import MAX_BYTES
from launcher.analysis.outputs import is_bookkeeping, is_depfile, portable_digest
from launcher.log.bundle.contents import file_digest
from launcher.log.records import Action, Version
from launcher.replay.execute.processes import ProcessSpec
from launcher.replay.session import ReplaySession
from launcher.replay.tree.layout import Layout
from launcher.replay.tree.restore import relocate


@dataclass
class RunResult:
    layout: Layout
    exit: int = 0
    printed: str = ""
    blocked: str | None = None  # what the confinement kept it from doing
    digests: dict[str, str | None] = field(default_factory=dict)  # to compare with other runs; None if not written
    mismatched: list[str] = field(default_factory=list)  # the outputs that are not as recorded
    contents: dict[str, bytes] = field(default_factory=dict)  # of those, unless they are huge
    rewritten: list[str] = field(default_factory=list)  # the inputs in which the roots were replaced
    # Each command, with the variables that it did not inherit.
    specs: list[tuple[ProcessSpec, dict[str, str | None]]] = field(default_factory=list)

    def differences(self, other: "RunResult") -> list[str]:
        return [path for path, digest in self.digests.items() if other.digests[path] != digest]


class OutputReader:
    """Reads the outputs of a run, and puts those that other actions will read into the store."""

    def __init__(self, session: ReplaySession, action: Action, results: dict[str, Version]) -> None:
        self._session, self._action, self._results = session, action, results

    def collect(self, run: RunResult, keep_contents: bool) -> None:
        for path, version in self._results.items():
            file = run.layout.locate(path)
            run.digests[path] = file_digest(file) if run.layout.has_file(file) else None
            if run.digests[path] is not None and run.digests[path] == version.sha256:
                if keep_contents and version.size <= MAX_BYTES:
                    run.contents[path] = Path(file).read_bytes()
                if version.sha256 in self._session.awaited:
                    self._session.store.adopt(version, file, final=run.layout.sandboxed)
                if is_bookkeeping(self._action, path):
                    run.digests[path] = portable_digest(version)
            elif not self._same_but_for_roots(run, version, file) and version.sha256 is not None:
                run.mismatched.append(path)
            if run.digests[path] and is_depfile(self._action, path):
                run.digests[path] = "written"
        for path, text in self._action.made_links.items():
            run.digests[path] = None
            with suppress(OSError):
                run.digests[path] = run.layout.roots.normalize(os.readlink(run.layout.locate(path)))
            if run.digests[path] != text:
                run.mismatched.append(path)

    def _same_but_for_roots(self, run: RunResult, version: Version, file: str) -> bool:
        if run.digests[version.path] is None or os.path.getsize(file) > MAX_BYTES:
            return False
        layout, content = run.layout, Path(file).read_bytes()
        run.contents[version.path] = content
        portable = hashlib.sha256(layout.roots.substitute(content)).hexdigest()
        if is_bookkeeping(self._action, version.path):
            run.digests[version.path] = portable
        if layout.moved and version.sha256 in self._session.awaited:
            self._session.store.offer(version, relocate(content, layout.roots, layout.recorded))
        return portable == portable_digest(version) or is_depfile(self._action, version.path)
