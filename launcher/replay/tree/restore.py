"""Fills the tree of one run with what its action found. Symlinks come last, and nothing is written through one."""

import os
import re
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from launcher.analysis.diff.contents import MAX_BYTES, is_text
from launcher.log.records import Action, Version
from launcher.log.roots import Roots, is_under_root
from launcher.replay.inputs.blobs import BlobStore, set_attributes
from launcher.replay.inputs.required import RequiredFiles
from launcher.replay.tree.layout import EscapesTree, Layout, parents

_INCLUDE = re.compile(rb"^[ \t]*#[ \t]*(?:include|import).*", re.MULTILINE)


class Restorer:
    def __init__(self, needs: RequiredFiles, layout: Layout, store: BlobStore, age_ns: int = 0) -> None:
        self._needs, self._layout, self._store, self._age_ns = needs, layout, store, age_ns
        self._written = {*(version.path for version in needs.action.outputs), *needs.action.removed}
        self._working = {cwd for cwd in _working_directories(needs.action) if not needs.is_taken_away(cwd)}
        wanted = needs.stand_ins | needs.extras | needs.files
        self._files = [each for path, each in wanted.items() if path not in needs.extras or store.obtain(each)]
        self.rewritten: list[str] = []  # inputs that now name the moved roots

    def outside(self) -> set[str]:
        """The absolute paths beyond the roots that the tree provides in place of the machine."""
        needs = self._needs
        paths = (*(each.path for each in self._files), *self._written, *self._working, *needs.links, *needs.altered)
        return {self._layout.inner.expand(path) for path in paths if not is_under_root(path)}

    @cached_property
    def directories(self) -> set[str]:
        """The directories that the action finds, as absolute paths within the tree."""
        roots = self._layout.inner
        files = (version.path.rpartition("/")[0] for version in self._files if is_under_root(version.path))
        paths = {*self._needs.directories, *self._working, *files}
        places = {"/tmp", *roots.directories.values(), *map(roots.expand, paths)}
        return places.union(*map(parents, places))

    def restore(self) -> None:
        needs, layout = self._needs, self._layout
        for directory in self.directories:
            layout.make_directory(layout.tree + directory)
        for version in self._files:
            self._file(self._aged(version))
        for path, text in needs.links.items():
            self._link(layout.locate(path), layout.roots.expand(text))
        for place, target in sorted(layout.root_links.items()):
            self._link(layout.tree + place, layout.prefix + target)
        self._date_directories()

    def _aged(self, version: Version) -> Version:
        if self._age_ns and is_under_root(version.path):
            return replace(version, mtime_ns=abs(version.mtime_ns - self._age_ns))
        return version

    def _file(self, version: Version) -> None:
        stored, file = self._store.obtain(version), self._layout.make_way_for(version.path)
        if stored is None:
            with open(file, "xb") as empty:
                empty.truncate(version.size)
            set_attributes(file, version)
        elif version.embeds and self._layout.moved and (content := self._relocated(version, stored)):
            Path(file).write_bytes(content)
            set_attributes(file, version)
            self.rewritten.append(version.path)
        else:
            only_read = self._needs.action.kind != "custom" and version.path not in self._written
            self._store.place(version, file, shared=only_read)

    def _relocated(self, version: Version, stored: str) -> bytes | None:
        """A text with its roots moved, or None if nothing changes. In a source, only `#include` lines are paths.

        Scripts keep one text through the `path` experiment, so that copying one is not taken for embedding a path.
        """
        layout, compiles = self._layout, self._needs.action.kind == "compile"
        if version.size > MAX_BYTES or (layout.sandboxed and not compiles):
            return None
        if not is_text(content := Path(stored).read_bytes()):
            return None
        if compiles:
            moved = _INCLUDE.sub(lambda line: relocate(line[0], layout.recorded, layout.roots), content)
        else:
            moved = relocate(content, layout.recorded, layout.home)
        return moved if moved != content else None

    def _link(self, place: str, text: str) -> None:
        with suppress(EscapesTree, FileExistsError):  # an alias may lie beneath another, or a link be a file now
            self._layout.make_directory(os.path.dirname(place))
            os.symlink(text, place)

    def _date_directories(self) -> None:
        for path, listing in self._needs.listings.items():
            self._layout.make_directory(directory := self._layout.locate(path))
            set_attributes(directory, self._aged(Version(path, None, 0, listing.mode | 0o700, listing.mtime_ns)))


def _working_directories(action: Action) -> set[str]:
    """The working directories that the tree has to provide."""
    working = {command.cwd for command in action.commands} - set(action.made_directories)
    return {cwd for cwd in (*working, action.commands[0].cwd) if is_under_root(cwd) or not os.path.isdir(cwd)}


def relocate(content: bytes, old: Roots, new: Roots) -> bytes:
    """Replace the absolute path of each old root by that of the new one."""
    places = {os.fsencode(spelling): new.directories.get(name, spelling) for spelling, name in old.spellings.items()}
    pattern = rb"(?:%s)(?![\w.+~@-])" % b"|".join(map(re.escape, places))
    return re.sub(pattern, lambda found: os.fsencode(places[found[0]]), content) if places else content
