"""Maps recorded paths to their places in the tree of one run.

Each run has a tree of its own in the scratch directory, with every file at its recorded absolute path inside that
tree. In the sandbox the tree is `/`. With no sandbox, commands get roots that begin with the tree's own path; so
relative paths between roots hold in both cases.
"""

import os
from collections.abc import Iterator
from typing import NamedTuple

from launcher.log.roots import Roots
from launcher.replay.inputs.secrets import RevealingRoots

# For the `path` experiment, a root is given another parent, depth and name. Its old places lead to the new one.
_ELSEWHERE, _RENAMED = "/inkdry-elsewhere", "-moved"


class Spelling(NamedTuple):
    """Which parts of a command name the roots through a symlink. A log has only the real directories."""

    arguments: bool = False
    directory: bool = False


class EscapesTree(OSError):
    """A symlink would lead a write out of the tree."""


class Layout:
    def __init__(self, recorded: Roots, tree: str, sandboxed: bool, elsewhere: bool = False) -> None:
        self.tree, self.recorded, self.sandboxed = tree, recorded, sandboxed
        self.moved = elsewhere or not sandboxed
        self.prefix = "" if sandboxed else tree
        places = {name: directory for name, directory in recorded.directories.items() if directory != "/"}
        tops = {top for top in places.values() if not any(top.startswith(f"{other}/") for other in places.values())}
        moves = {top: f"{_ELSEWHERE}{top}{_RENAMED}" if elsewhere else top for top in tops}
        self.tops = sorted(moves.values())
        self.inner = RevealingRoots(
            recorded.directories | {name: _moved(place, moves) for name, place in places.items()}
        )
        self.root_links = {alias: self.inner.directories[name] for alias, name in recorded.aliases.items()}
        if elsewhere:
            self.root_links |= {old: new for top, new in moves.items() for old in (top, _ELSEWHERE + top)}
        self.home = RevealingRoots({name: self.prefix + place for name, place in places.items()})
        # As the commands see them. Every other spelling is an alias, so that substitution removes them all.
        seen = {name: self.prefix + place for name, place in self.inner.directories.items()}
        self.roots = RevealingRoots(seen, recorded.spellings | self.home.spellings)
        aliases = {} if elsewhere else {name: self.prefix + alias for alias, name in recorded.aliases.items()}
        self.linked = RevealingRoots(seen | aliases)  # spelled through the symlinks that the build used
        self._made = {tree}

    def locate(self, path: str) -> str:
        """The place of a normalized path in the tree, as seen from outside the sandbox."""
        return self.tree + self.inner.expand(path)

    def make_directory(self, directory: str) -> None:
        """Make a directory in the tree, with its parents, and never through a symlink."""
        if (directory := directory.rstrip("/")) in self._made:
            return
        if not directory.startswith(f"{self.tree}/") or directory.endswith("/.."):
            raise EscapesTree(f"{directory} is outside the scratch directory")
        self.make_directory(os.path.dirname(directory))
        try:
            os.mkdir(directory)
        except FileExistsError:
            if os.path.islink(directory):
                raise EscapesTree(f"{directory.removeprefix(self.tree)} is a symlink where a directory was") from None
        self._made.add(directory)

    def make_way_for(self, path: str) -> str:
        """Make the directory of a new file, remove any old one, and return its place."""
        file = self.locate(path)
        self.make_directory(os.path.dirname(file))
        if os.path.lexists(file):
            os.unlink(file)
        return file

    def trust(self, directories: set[str]) -> None:
        """Note that these places in the tree are directories, and not symlinks."""
        self._made.update(self.tree + directory for directory in directories)

    def distrust(self) -> None:
        """Forget which places are directories, since a command may have put symlinks anywhere."""
        self._made = {self.tree}

    def has_file(self, file: str) -> bool:
        """Whether a regular file lies in the tree itself."""
        way = (self.tree + place for place in parents(file.removeprefix(self.tree)))
        return os.path.isfile(file) and not any(map(os.path.islink, (file, *way)))


def parents(path: str) -> Iterator[str]:
    """The directories above an absolute path, up to `/`."""
    while path := path.rpartition("/")[0]:
        yield path
    yield "/"


def _moved(place: str, moves: dict[str, str]) -> str:
    return next(new + place[len(top) :] for top, new in moves.items() if f"{place}/".startswith(f"{top}/"))
