"""Corrects Ninja's log for held readers, so that the next build has nothing to do.

Since 1.12 Ninja logs when a command started, and runs it again if an input is newer than that. A reader that was held
started before its input was made. The last line for an output counts, so once Ninja has written the reader's line, a
copy is added with the time of the newest file that the reader read.
"""

import os
from contextlib import suppress

from launcher.live.actions.action import LiveAction
from launcher.live.ipc.access_buffer import stamp_of


class NinjaLogs:
    def __init__(self) -> None:
        self._logs: dict[str, _Log] = {}

    @property
    def is_behind(self) -> bool:
        return bool(self._logs)

    def expect(self, action: LiveAction) -> None:
        """Plans to correct the line of an action that has succeeded. Call it before Ninja learns of that."""
        if not (action.run and action.rule and action.plan and (path := action.plan.build_log)):
            return
        read = {name: stamp for launch in action.launches for name, stamp in launch.notes.read_stamps().items()}
        inputs = {name: stamp for name, stamp in read.items() if name not in action.before}
        newest = max((stamp.mtime_ns for stamp in inputs.values()), default=0)
        # A file that has changed since it was read is a true reason to run again.
        if any((now := stamp_of(name)) and now != stamp and now.mtime_ns <= newest for name, stamp in inputs.items()):
            return
        log = self._logs.get(path) or self._logs.setdefault(path, _Log(path, action.run.invocation.cwd))
        log.times.update(dict.fromkeys(action.rule.outputs, newest))

    def catch_up(self) -> None:
        """Corrects the lines that Ninja has written since the last call."""
        for log in self._logs.values():
            with suppress(OSError):
                log.correct()
        self._logs = {path: log for path, log in self._logs.items() if log.times}


class _Log:
    def __init__(self, path: str, directory: str) -> None:
        self._path, self._directory = path, directory
        self._seen = stamp.size if (stamp := stamp_of(path)) else 0
        self.times: dict[str, int] = {}  # by output whose line is still to come

    def correct(self) -> None:
        with open(self._path, "rb") as file:
            file.seek(self._seen)
            lines = [line for line in file if line.endswith(b"\n")]
        self._seen += sum(map(len, lines))
        copies = []
        for fields in (line.split(b"\t") for line in lines if line.count(b"\t") == 4):
            directory, name = os.path.split(os.path.join(self._directory, os.fsdecode(fields[3])))
            newest = self.times.pop(os.path.join(os.path.realpath(directory), name), 0)
            if fields[2].isdigit() and 0 < int(fields[2]) < newest:
                copies.append(b"\t".join((*fields[:2], b"%d" % newest, *fields[3:])))
        if copies:
            with open(self._path, "ab", buffering=0) as file:
                file.write(b"".join(copies))
