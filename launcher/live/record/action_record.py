"""Makes the log's record of an action that has ended."""

import os
import socket
import stat
from collections.abc import Iterable, Iterator, Set
from contextlib import suppress
from functools import lru_cache
from itertools import chain

from msgspec.structs import replace

from launcher.errors import UserError
from launcher.live.ipc.access_buffer import Stamp, stamp_of
from launcher.live.record.cache_launchers import engine_notes
from launcher.live.record.ended import EndedAction, EndedCommand
from launcher.live.record.hashing import Digests
from launcher.live.record.notes import Footprint, NoteReader
from launcher.log.records import Action, Command, Version
from launcher.log.roots import Roots, escape, is_under_root
from launcher.normalize.recorded_variables import recorded
from launcher.tools.cache_files import is_slot
from launcher.tools.shared_files import SharedFiles
from launcher.tools.syntax.depfile import SUFFIXES, prerequisites
from launcher.tools.syntax.shell import plain_command

_MOST_TEMPORARIES = 16  # most have random names; a lock is among the first
_OWN_VARIABLES = {f"INKDRY_{name}" for name in ("ACTION", "BUILD", "REMAKE", "LD_PRELOAD", "RUN", "STATE", "STEP")}


class _Memo(dict[str, str]):
    def __init__(self, roots: Roots) -> None:
        self._roots = roots

    def __missing__(self, text: str) -> str:
        if len(self) > 100_000:
            self.clear()
        self[text] = normalized = self._roots.normalize(text)
        return normalized


class RecordBuilder:
    def __init__(self, roots: Roots, sharing: SharedFiles, digests: Digests, new_directories: Set[str]) -> None:
        self._roots, self._sharing, self._digests, self._new_directories = roots, sharing, digests, new_directories
        self._notes = NoteReader(roots, digests)
        self._text = _Memo(roots).__getitem__
        self._new_outside: set[str] = set()  # the guard knows only of new directories under the roots
        self._resolved: dict[str, str] = {}
        self._host = socket.gethostname()

    def of(self, action: EndedAction) -> Action:
        records = b"\0".join(command.notes for command in action.commands).split(b"\0")
        found = self._notes.read(records)
        depends = self._depends(action)
        blind = any(command.is_blind for command in action.commands)
        notes = engine_notes(records, found.executed, action.outline.exit) | action.outline.notes
        # ccache only looks at a header's inode if it has hashed it before.
        cached = (depends or list(found.probed)) if notes.get("compiled") == "cache" else []
        self._add_unseen_inputs(action, found, depends if blind else cached)
        changes = _Changes()
        for path, stamp in self._written(action, found):
            self._sort_change(action, found, changes, path, stamp)

        made = dict.fromkeys(path for path in found.made_directories if is_under_root(path) or os.path.isdir(path))
        self._new_outside.update(path for path in found.new_directories if path in made)
        opened = found.read_paths().union(found.written) if found.probed else ()
        parents = (os.path.dirname(path) for path in found.written if is_under_root(path))
        locks = chain(found.locks, map(self._roots.path, action.locks), found.lock_directories())
        temporaries = tuple(changes.temporaries[:_MOST_TEMPORARIES])
        return replace(
            action.outline,
            commands=tuple(map(self._command, action.commands)),
            host=self._host,
            inputs=_without_depfiles(found.inputs) if action.has_nested else tuple(found.inputs),
            outputs=tuple(changes.outputs),
            executed=tuple(found.executed),
            missing=found.missing.keys(),
            probed=[path for path in found.probed if path not in opened],
            sought=found.sought.keys(),
            wildcards=tuple(found.wildcards),
            listed=tuple(found.listed),
            entries=[entry for path in found.listed if is_under_root(path) for entry in self._entries(path)],
            directories=[path for path in dict.fromkeys(chain(found.directories, parents)) if path not in made],
            links=found.links,
            made_links=changes.links,
            made_directories=tuple(made),
            new_directories=self._new_among(made),
            tested_directories=self._new_among(path for path in found.directories if path not in made),
            created=tuple(one.path for one in changes.outputs if one.path in found.created),
            unchanged=tuple(changes.unchanged),
            appended=tuple(one.path for one in changes.outputs if found.written.get(one.path) == "a"),
            set_modes=tuple(path for path in found.new_modes | found.same_modes if path not in found.written),
            removed=tuple(changes.removed),
            temporaries=temporaries,
            scratch_files=tuple(filter(found.read_back.__contains__, temporaries)),
            erased=tuple(
                chain(
                    (path for path in changes.removed if found.written.get(path) == "u"),
                    (path for path in found.erased if path not in found.written),
                )
            ),
            locks=tuple(lock for lock in dict.fromkeys(locks) if not is_slot(lock)),
            depfile=self._roots.path(action.depfile) if action.depfile else None,
            depends=depends,
            observed="traced" if not (blind or cached) else "depfile" if depends else "declared",
            notes=notes,
        )

    def _entries(self, directory: str) -> list[str]:
        """Not remembered: a directory's times are too coarse to show every change."""
        with suppress(OSError):
            return [f"{directory}/{escape(name)}" for name in os.listdir(self._roots.expand(directory))]
        return []

    def _new_among(self, directories: Iterable[str]) -> tuple[str, ...]:
        new, outside = self._new_directories, self._new_outside
        return tuple(path for path in directories if path in outside or (new and self._roots.expand(path) in new))

    def _command(self, command: EndedCommand) -> Command:
        text = self._text
        argv, cwd = plain_command(command.argv, command.cwd)
        ran = (
            plain_command(command.normalized.argv, command.cwd)[0] if command.normalized.argv != command.argv else None
        )
        values, names = recorded(command.env)
        return Command(
            argv=tuple(map(text, argv)),
            cwd=self._roots.path(cwd),
            ran=tuple(map(text, ran)) if ran else None,
            env={name: text(value) for name, value in values.items()},
            env_names=_without_own(names),
            set_by_build=tuple(command.normalized.set_by_build),
            pins={name: value and text(value) for name, value in command.normalized.pins.items()},
            fixed_addresses=command.normalized.fixed_addresses,
            umask=command.umask,
            responses={
                self._resolve(path, "/"): self._roots.normalize(content) for path, content in command.responses.items()
            },
            stdin=command.stdin and self._roots.path(command.stdin),
            stdout=command.stdout and self._roots.path(command.stdout),
            exit=command.exit,
        )

    def _resolve(self, name: str, cwd: str) -> str:
        if (path := os.path.join(cwd, name)) not in self._resolved:
            self._resolved[path] = self._roots.path(os.path.realpath(path))
        return self._resolved[path]

    def _depends(self, action: EndedAction) -> list[str]:
        cwd, known = action.depfile_directory, self._resolved.get
        with suppress(UserError, ValueError):
            names = prerequisites(action.depfile_content) if action.depfile_content else ()
            return list(dict.fromkeys([known(name) or self._resolve(name, cwd) for name in names]))
        return []

    def _add_unseen_inputs(self, action: EndedAction, found: Footprint, depends: list[str]) -> None:
        """A file that has changed since the command began may not be what the command saw."""
        unseen = chain(
            (path for command in action.commands for path in (command.stdin, *command.foreseen) if path),
            map(self._roots.expand, depends),
        )
        began_ns = action.commands[action.outline.principal].began_ns
        if not (paths := dict.fromkeys(unseen)):
            return
        seen = found.read_paths()
        for path in paths:
            if path in action.after or self._roots.path(path) in seen:
                continue
            if (stamp := stamp_of(path)) and stat.S_ISREG(stamp.mode):
                version = self._digests.version(path, stamp)
                found.inputs[version if stamp.ctime_ns <= began_ns else replace(version, sha256=None)] = None

    def _written(self, action: EndedAction, found: Footprint) -> Iterator[tuple[str, Stamp | None]]:
        """Declared outputs come first. Writes outside the guarded trees were only noted, and are looked at now."""
        yield from action.after.items()
        for path in map(self._roots.expand, found.written | found.new_modes):
            if path not in action.after:
                yield path, stamp_of(path)

    def _sort_change(
        self, action: EndedAction, found: Footprint, changes: "_Changes", path: str, stamp: Stamp | None
    ) -> None:
        name = self._roots.path(path)
        declared = path in action.declared
        if not declared and name in self._sharing:
            return
        if not stamp:
            is_inside = is_under_root(name)
            # A file that it created was a temporary, unless creating it is what failed. Outside the roots, so was one
            # that has gone with its directory.
            is_temporary = found.written.get(name, "c")[0] == "c"
            is_temporary &= not (action.outline.exit and is_inside and name in found.written)
            if not is_temporary and (is_inside or os.path.isdir(os.path.dirname(path))):
                changes.removed.append(name)
            elif is_temporary and name in found.written and action.outline.kind == "custom":
                changes.temporaries.append(name)
        elif stat.S_ISLNK(stamp.mode):
            with suppress(OSError):
                changes.links[name] = self._roots.normalize(os.readlink(path))
        elif stat.S_ISREG(stamp.mode):
            untouched = path in action.before and action.before[path] == stamp
            if declared or not untouched:
                changes.outputs.append(self._digests.version(path, stamp))
            if declared and (untouched or (path not in action.before and name not in found.written)):
                changes.unchanged.append(name)


class _Changes:
    def __init__(self) -> None:
        self.outputs: list[Version] = []
        self.unchanged: list[str] = []
        self.removed: list[str] = []
        self.temporaries: list[str] = []
        self.links: dict[str, str] = {}


@lru_cache(maxsize=64)
def _without_own(variables: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name for name in variables if name not in _OWN_VARIABLES)


def _without_depfiles(inputs: Iterable[Version]) -> tuple[Version, ...]:
    """Those that a nested make includes are its own records, like Ninja's deps log."""
    return tuple(version for version in inputs if not version.path.endswith(SUFFIXES))
