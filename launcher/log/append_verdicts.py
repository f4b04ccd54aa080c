"""Adds the results of `check`'s experiments to the logs that hold their actions."""

import fcntl
import os
from collections.abc import Sequence
from contextlib import suppress

from launcher.errors import UserError
from launcher.log.history.log_dir import PRUNE_LOCK, in_progress
from launcher.log.history.state_location import private
from launcher.log.load import log_files
from launcher.log.reader import read_as_written
from launcher.log.records import Verdict
from launcher.log.writer import verdict_frame


def append_verdicts(path: str, verdicts: Sequence[Verdict]) -> None:
    """`path` is a LOG. Bundles, cut logs and logs in progress are left alone. Raises OSError."""
    for log in reversed(log_files(path)) if verdicts else ():
        with suppress(UserError, FileNotFoundError):
            if not (verdicts := _append(log, verdicts)):
                return


def _append(path: str, verdicts: Sequence[Verdict]) -> Sequence[Verdict]:
    """Returns those whose actions are in other logs."""
    directory = os.path.dirname(os.path.realpath(path))
    lock = os.path.join(os.path.dirname(directory), PRUNE_LOCK) if os.path.basename(directory) == "logs" else os.devnull
    with open(lock, "wb", opener=private) as pruning, open(path, "r+b", buffering=0) as file:
        if lock != os.devnull:
            fcntl.flock(pruning, fcntl.LOCK_EX)
        if in_progress(file):
            return verdicts
        with open(path, "rb") as same:
            log = read_as_written(same, None, brief=True)
        runs = {(action.id, action.end) for action in log.actions}
        own = [verdict for verdict in verdicts if (verdict.action, verdict.end) in runs]
        if own and not log.truncated and not log.header.packed:
            end, frame = file.seek(0, os.SEEK_END), verdict_frame(own)
            if file.write(frame) != len(frame):  # the disk is full
                file.truncate(end)
    return [verdict for verdict in verdicts if (verdict.action, verdict.end) not in runs]
