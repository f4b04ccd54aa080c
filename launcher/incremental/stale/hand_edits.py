"""Tells which outputs someone has changed since their rules made them, so that remaking them would lose that work."""

from collections.abc import Callable
from functools import cache, cached_property

from launcher.incremental.stale.history import RuleHistory
from launcher.incremental.stale.snapshot import Snapshot
from launcher.log.records import Action
from launcher.log.roots import is_under_root
from launcher.tools.syntax.depfile import SUFFIXES

_TEXT_KINDS = ("custom", "tablegen")


class HandEdits:
    """An output also differs from its record after a build without inkdry. That is assumed if one of the inputs that
    the build tool knows was changed first."""

    def __init__(self, history: RuleHistory, disk: Snapshot, matters: Callable[[str], bool]) -> None:
        self._history, self._disk, self._matters = history, disk, matters
        self._differs = cache(self._compare)

    def own(self, action: Action) -> str | None:
        """An output of this very rule."""
        return next((path for path in self._differing(action) if not self._was_due(path)), None)

    def downstream(self, action: Action) -> str | None:
        """A generated text that the build tool would overwrite once this rule has run."""
        return self._upstream_of_edits.get(action.id)

    def doubtful(self, action: Action) -> list[str]:
        """The texts that a plain build seems to have remade, and that may have been edited since."""
        return self._differing(action) if action.kind in _TEXT_KINDS else []

    def _differing(self, action: Action) -> list[str]:
        targets = self._history.targets(action)
        others = (output.path for output in action.outputs if is_under_root(output.path))
        kept = (path for path in others if path != action.depfile and not path.endswith(SUFFIXES))
        return list(filter(self._differs, dict.fromkeys([*targets, *filter(self._matters, kept)])))

    def _compare(self, path: str) -> bool:
        writer, version = self._history.written.get(path, (None, None))
        return bool(writer and version and self._disk.status(path) and not self._disk.holds(version, writer.end))

    def _was_due(self, path: str) -> bool:
        writer, mtime = self._history.written[path][0], self._disk.mtime
        return any(writer.end * 1e9 < mtime(known) <= mtime(path) for known in self._history.known_inputs(writer))

    @cached_property
    def _upstream_of_edits(self) -> dict[str, str]:
        history, found = self._history, dict[str, str]()
        texts = (action for action in history.current if action.kind in _TEXT_KINDS and history.targets(action))
        pending = [(action, path) for action in texts if (path := self.own(action)) in history.targets(action)]
        for action, edited in pending:
            for writer in filter(None, map(history.writer, history.known_inputs(action))):
                if writer.id not in found and edited:
                    found[writer.id] = edited
                    pending.append((writer, edited))
        return found
