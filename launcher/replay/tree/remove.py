"""Removes what commands have left in the scratch directory. No symlink is followed."""

import os
import shutil
from collections.abc import Callable, Mapping
from contextlib import suppress


def remove_tree(directory: str) -> None:
    """Remove a tree, even if a command has left directories in it that may not be read or written."""

    def unlock(_function: Callable[..., object], path: str, _error: object) -> None:
        with suppress(OSError):
            os.chmod(path if path == directory else os.path.dirname(path), 0o700)
            if os.path.isdir(path) and not os.path.islink(path):
                os.chmod(path, 0o700)

    for _ in range(8):
        if not os.path.lexists(directory):
            return
        shutil.rmtree(directory, onerror=unlock)


def sweep(tree: str, directories: set[str], untouched: set[str], links: Mapping[str, str]) -> set[str]:
    """Remove all but the given places, which are absolute within the tree. Return those that were there."""
    kept, pending = set(), [""]
    for directory in pending:
        for entry in list(os.scandir(tree + directory)):
            place = f"{directory}/{entry.name}"
            if os.readlink(entry) == links.get(place) if entry.is_symlink() else place in untouched:
                kept.add(place)
            elif not entry.is_dir(follow_symlinks=False):
                os.unlink(entry)
            elif place in directories:
                kept.add(place)
                pending.append(place)
            else:
                shutil.rmtree(entry)
    return kept
