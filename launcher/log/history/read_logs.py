"""Reads all the logs of one build directory, and joins them."""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import lru_cache
from typing import BinaryIO, NamedTuple

from launcher.errors import UserError
from launcher.log.history.latest import LatestActions
from launcher.log.history.log_dir import in_progress
from launcher.log.reader import read_as_written, read_header, read_if_superseded
from launcher.log.records import Action, Header, Log, Plan
from launcher.log.roots import BUILD, Roots


class History(NamedTuple):
    log: Log | None  # None if no file could be read
    paths: list[str]  # of the files that went into it
    problems: list[str]  # with the others


def read_logs(paths: Sequence[str], brief: bool = False) -> History:
    """`paths` begins with the oldest. The newest is read first, since it may make the others' actions needless."""
    logs: dict[str, Log] = {}
    problems = []
    reader = _Backwards(brief)
    with ExitStack() as stack:
        files = {}
        for path in paths:
            with suppress(FileNotFoundError):  # it was folded into one that has yet to be opened
                files[path] = stack.enter_context(open(path, "rb"))
        for path, file in reversed(files.items()):
            try:
                if file.peek(1):
                    logs[path] = reader.read(file)
            except UserError as error:
                problems.append(f"{os.path.basename(path)}: {error}")
    fold = LatestActions()
    for log in reversed(logs.values()):
        fold.add(log)
    return History(fold.result(), list(reversed(logs)), problems[::-1])


class _Backwards:
    """Reads logs from the newest to the oldest, each against the roots of the newest."""

    def __init__(self, brief: bool) -> None:
        self._brief = brief
        self._known_plans: dict[str, Plan] = {}
        self._newest: Header | None = None
        self._later: dict[str, Action] = {}

    def read(self, file: BinaryIO) -> Log:
        running, header = in_progress(file), read_header(file)
        self._newest = self._newest or header
        file.seek(0)
        if respell := _respelling(header, self._newest):
            log = read_as_written(file, {}, self._brief, respell)
        elif self._later and (outline := read_if_superseded(file, self._known_plans, self._later)):
            log = outline
        else:
            file.seek(0)
            log = read_as_written(file, self._known_plans, self._brief)
        for action in reversed(log.actions):
            self._later.setdefault(action.id, action)
        log.truncated &= not running
        return log


def _respelling(old: Header, new: Header) -> Callable[[str], str] | None:
    """What turns an earlier log's text into that of the new roots, if they differ by more than a move."""
    before, now = old.roots.get(BUILD), new.roots.get(BUILD)
    if not before or not now:
        return None

    def place(name: str, root: str) -> str:
        """Where an earlier root's files are now."""
        beside = os.path.normpath(os.path.join(now, os.path.relpath(root or "/", before)))
        current = new.roots.get(name, beside)
        if current in (root, beside):
            return current
        return next(filter(os.path.isdir, (root, beside)), current)

    places = {name: place(name, root) for name, root in old.roots.items()}
    if places == new.roots:
        return None
    earlier, later = Roots(places), Roots(new.roots, new.aliases)
    return lru_cache(maxsize=4096)(lambda text: later.normalize(earlier.expand(text)))
