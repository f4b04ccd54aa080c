"""What each action read when it last ran, from the logs of earlier builds."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

from launcher.errors import UserError
from launcher.log.history.log_dir import in_progress, log_paths
from launcher.log.records import Action, Plan
from launcher.log.roots import Roots


class LastRecords:
    """Reads the files itself, newest first and no further than it must: `load` would wait for this coordinator."""

    def __init__(self, state: str, roots: Roots) -> None:
        self._state, self._roots = state, roots
        self._unread: list[str] | None = None
        self._actions: dict[str, Action] = {}
        self._plans: dict[str, Plan] = {}

    def reads(self, action_id: str) -> Iterator[str]:
        """Real paths, under the roots."""
        if self._unread is None:
            self._unread = log_paths(self._state)
        while action_id not in self._actions and self._unread:
            with suppress(OSError, UserError):
                self._read(self._unread.pop())
        if last := self._actions.get(action_id):
            names = dict.fromkeys(chain((version.path for version in last.inputs), last.depends))
            yield from (self._roots.expand(name) for name in names if name.startswith("${"))

    def _read(self, path: str) -> None:
        from launcher.log.reader import read_as_written  # most builds never need the reader

        with open(path, "rb") as file:
            if not in_progress(file):
                for action in reversed(read_as_written(file, self._plans).actions):
                    self._actions.setdefault(action.id, action)
