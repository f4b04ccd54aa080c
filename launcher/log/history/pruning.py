"""Folds old logs into one, while builds and readers may be at work."""

import fcntl
import glob
import os
from collections.abc import Sequence
from contextlib import suppress

from launcher.errors import UserError
from launcher.log.history.log_dir import KEPT_LOGS, MAX_LOGS, PRUNE_LOCK, in_progress, log_paths, plan_marker
from launcher.log.history.read_logs import read_logs
from launcher.log.history.state_location import private
from launcher.log.reader import read_header
from launcher.log.roots import BUILD
from launcher.log.writer import write_log


def prune(state: str) -> None:
    """Once there are many logs, fold the old ones into one. The present state stays the same.

    Logs that are in progress or unreadable are left alone, as is everything if another process is pruning.
    """
    paths = log_paths(state)
    if len(paths) <= MAX_LOGS:
        return
    with open(os.path.join(state, PRUNE_LOCK), "wb", opener=private) as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return
        for group in _by_build(paths[:-KEPT_LOGS]):
            # A full build's log is not rewritten for the sake of a few small ones.
            while group and os.path.getsize(group[0]) > sum(map(os.path.getsize, group[1:])):
                del group[0]
            _replace(group, state)


def _by_build(paths: Sequence[str]) -> list[list[str]]:
    """Several build directories may share one INKDRY_DIR."""
    groups: dict[str | None, list[str]] = {}
    for path in paths:
        try:
            with open(path, "rb") as file:
                if in_progress(file):
                    continue
                if file.peek(1):
                    groups.setdefault(read_header(file).roots.get(BUILD), []).append(path)
                else:
                    os.unlink(path)
        except (FileNotFoundError, UserError):
            continue
    return list(groups.values())


def _replace(paths: Sequence[str], state: str) -> None:
    folded, read, _ = read_logs(paths)
    if folded is None or len(read) < 2:
        return
    digests = {version.sha256 for action in folded.actions for version in (*action.inputs, *action.outputs)}
    folded.facts = {digest: fact for digest, fact in folded.facts.items() if digest in digests}
    with open(temporary := os.path.join(state, "prune.tmp"), "wb", opener=private) as output:
        write_log(folded, output)
        os.fsync(output.fileno())
    # Readers open logs from old to new. One that finds a log gone has yet to open this one, so it misses nothing.
    os.replace(temporary, last := read.pop())
    _move_markers(state, set(map(os.path.basename, read)), os.path.basename(last))
    for path in read:
        os.unlink(path)


def _move_markers(state: str, old: set[str], new: str) -> None:
    for marker in glob.glob(plan_marker(glob.escape(state), "?" * 16)):
        with suppress(OSError, ValueError), open(marker, "r+") as file:
            digest, name = file.read().split()
            if name in old:
                file.seek(0)
                file.write(f"{digest} {new}")
                file.truncate()
