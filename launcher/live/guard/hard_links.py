"""Finds the other names of a file that has several, so that a reader by one name waits for a writer by another."""

import os
import stat
from collections.abc import Sequence

from launcher.live.guard.planned_producers import PlannedProducers


class HardLinks:
    """Remembers the names of each file that has several."""

    def __init__(self, planned: PlannedProducers) -> None:
        self._planned = planned
        self._names: dict[tuple[int, int], set[str]] = {}
        self._scanned: set[tuple[int, str]] = set()

    def note(self, path: str) -> Sequence[str]:
        """Takes in a name that a command uses, and returns the file's other names that the build uses or declares."""
        if not (inode := _shared_inode(path)):
            return ()
        self._scan_outputs()
        names = self._names.setdefault(inode, set())
        names.add(path)
        return [name for name in names if name != path and _shared_inode(name) == inode]

    def _scan_outputs(self) -> None:
        """Takes in the declared outputs, once for each plan. Only a build that meets a hard link pays for it."""
        for run in self._planned.runs:
            if run.plan and (key := (run.tool.pid, run.plan.id)) not in self._scanned:
                self._scanned.add(key)
                for path in (path for below in run.plan.output_directories() for path in run.plan.outputs_in(below)):
                    if inode := _shared_inode(path):
                        self._names.setdefault(inode, set()).add(path)


def _shared_inode(path: str) -> tuple[int, int] | None:
    try:
        status = os.lstat(path)
    except OSError:
        return None
    return (status.st_dev, status.st_ino) if status.st_nlink > 1 and stat.S_ISREG(status.st_mode) else None
