"""Keeps a build tool from taking the outputs of an action that was stopped for finished ones.

Only a file that the action created is removed. One that was there before may hold someone's work, so it stays, and gets
back its old time, by which its rule is still due.
"""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress

from launcher.live.actions.action import LiveAction
from launcher.live.ipc.access_buffer import Stamp, stamp_of


def undo_outputs(action: LiveAction) -> None:
    """Undoes the outputs of an action that was refused, or that failed without its build tool knowing."""
    for path, before, now in _changed_outputs(action):
        only_appended = action.written.get(path, False)
        _undo(path, before, now, only_appended)


def undo_late_opens(action: LiveAction) -> None:
    """Undoes an interrupted action's empty outputs. An open that was waiting may go on after make has cleaned up."""
    if action.run and action.run.invocation.tool == "make":
        for path, before, now in _changed_outputs(action):
            if not now.size:
                _undo(path, before, now, only_appended=False)


def _changed_outputs(action: LiveAction) -> Iterator[tuple[str, Stamp | None, Stamp]]:
    start = action.launches[-1].start
    target = os.path.realpath(os.path.join(start.cwd, start.target)) if start.target else None
    for path, before in action.before.items():
        is_own = (path in action.declared or path == target) and path not in action.overwritten
        if is_own and (now := stamp_of(path)) and now != before and not stat.S_ISDIR(now.mode):
            yield path, before, now


def _undo(path: str, before: Stamp | None, now: Stamp, only_appended: bool) -> None:
    with suppress(OSError):
        if before is None:
            os.unlink(path)
            return
        if only_appended and now.inode == before.inode and now.size > before.size:
            os.truncate(path, before.size)
        os.utime(path, ns=(before.mtime_ns, before.mtime_ns), follow_symlinks=False)
