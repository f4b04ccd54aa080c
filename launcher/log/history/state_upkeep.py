"""Creates state directories, follows those of source trees that are renamed, and removes those of deleted ones."""

import ctypes
import errno
import os
import shutil
import stat
import struct
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress

import msgspec

from launcher.log.history.state_location import (
    STATE_NAME,
    chosen_directory,
    distrust,
    home_of_trees,
    place_of_tree,
    private,
    state_directory,
)

_TREE_FILE = "tree"
_OTHER_HOSTS_SECONDS = 30 * 86400  # how long state is kept whose tree may only be out of this machine's sight


class _Tree(msgspec.Struct):
    """The source tree that a directory under $XDG_STATE_HOME belongs to."""

    path: bytes
    host: str
    inode: tuple[int, int]  # with its device; it tells a tree that has been renamed


def claim_state(build: str, env: Mapping[str, str] = os.environ) -> str:
    """Return the state directory, ready to be written to and closed to other users. Raises OSError."""
    state = state_directory(build, env)
    if is_chosen := chosen_directory(build):
        os.makedirs(state, 0o700, exist_ok=True)
    elif state == os.path.join(build, STATE_NAME):
        with suppress(FileExistsError):
            os.mkdir(state, 0o700)  # never a build directory that has been deleted
    else:
        _claim_for_tree(os.path.realpath(build), state)
    _require_trust(state)
    # INKDRY_DIR may name a directory that has other uses.
    own = ("logs", "plans", "journals") if is_chosen else (".",)
    for name in own:
        with suppress(OSError):
            _close_to_others(os.path.join(state, name))
    return state


def state_outside(tree: str) -> str | None:
    """The state that a source tree has under $XDG_STATE_HOME, also if the tree has been renamed since."""
    state = place_of_tree(tree, os.environ)
    if os.path.isdir(state):
        return None if _is_of_earlier_tree(state, tree) else state
    return _before_rename(tree, os.path.dirname(state))


def prune_trees(env: Mapping[str, str] = os.environ) -> None:
    """Remove the state of source trees that are gone."""
    for state, tree in _trees(home_of_trees(env)):
        with suppress(OSError):
            if _is_gone(tree) and (
                tree.host == os.uname().nodename or time.time() - _last_use(state) > _OTHER_HOSTS_SECONDS
            ):
                _remove(state)


def _close_to_others(top: str) -> None:
    """Format 1's state was readable by all."""
    for directory, _, names in os.walk(top, topdown=False) if os.stat(top).st_mode & 0o077 else ():
        for path in (os.path.join(directory, name) for name in (*names, ".")):
            with suppress(OSError):
                if not stat.S_ISLNK(mode := os.lstat(path).st_mode):
                    os.chmod(path, mode & 0o700)


def _require_trust(directory: str) -> None:
    if reason := distrust(directory):
        raise OSError(errno.EPERM, reason)


def _claim_for_tree(tree: str, state: str) -> None:
    status, trees = os.stat(tree), os.path.dirname(state)
    os.makedirs(os.path.dirname(trees), 0o700, exist_ok=True)
    _require_trust(os.path.dirname(trees))
    os.makedirs(trees, 0o700, exist_ok=True)
    if os.path.isdir(state) and _is_of_earlier_tree(state, tree):
        _remove(state)
    if not os.path.isdir(state) and (renamed := _before_rename(tree, trees)):
        with suppress(OSError):  # another build was quicker
            os.rename(renamed, state)
    os.makedirs(state, 0o700, exist_ok=True)
    owner = _Tree(os.fsencode(tree), os.uname().nodename, (status.st_dev, status.st_ino))
    if _tree_of(state) != owner:
        with open(os.path.join(state, _TREE_FILE), "wb", opener=private) as file:
            file.write(msgspec.json.encode(owner))
    old = os.path.join(tree, STATE_NAME)
    if os.path.isdir(old) and not os.path.islink(old) and not distrust(old):
        with suppress(OSError):  # a tree that cannot be written keeps it
            _move_into(old, state)


def _move_into(old: str, state: str) -> None:
    """Left alone while a build is writing there."""
    with suppress(FileNotFoundError):
        if any(os.path.exists(f"/proc/{pid}") for pid in os.listdir(os.path.join(old, "live"))):
            return
    for directory, _, names in os.walk(old):
        os.makedirs(place := os.path.join(state, os.path.relpath(directory, old)), 0o700, exist_ok=True)
        for name in names:
            if not os.path.islink(source := os.path.join(directory, name)):
                os.chmod(shutil.move(source, os.path.join(place, name)), 0o600)
    _remove(old)


def _remove(state: str) -> None:
    shutil.rmtree(state, ignore_errors=True)


def _tree_of(state: str) -> _Tree | None:
    with suppress(OSError, ValueError, msgspec.MsgspecError), open(os.path.join(state, _TREE_FILE), "rb") as file:
        return msgspec.json.decode(file.read(1 << 16), type=_Tree)
    return None


def _trees(home: str) -> Iterator[tuple[str, _Tree]]:
    with suppress(OSError):
        _require_trust(os.path.dirname(home))
        for name in os.listdir(home):
            if tree := _tree_of(state := os.path.join(home, name)):
                yield state, tree


def _is_gone(tree: _Tree) -> bool:
    try:
        os.stat(tree.path)
    except OSError as error:
        return error.errno in (errno.ENOENT, errno.ENOTDIR)
    return False


def _before_rename(tree: str, home: str) -> str | None:
    with suppress(OSError):
        status = os.stat(tree)
        for state, owner in _trees(home):
            # A new directory may have been given the inode of one that was deleted.
            if owner.inode == (status.st_dev, status.st_ino) and _is_gone(owner) and _birth(tree) <= _last_use(state):
                return state
    return None


def _is_of_earlier_tree(state: str, tree: str) -> bool:
    """Whether the tree was deleted and made anew. Its birth alone does not tell: a container's layers change that."""
    with suppress(OSError), os.scandir(tree) as entries:
        used = _last_use(state)
        return all(entry.stat(follow_symlinks=False).st_mtime > used for entry in entries) and _birth(tree) > used
    return False


def _last_use(state: str) -> float:
    with os.scandir(state) as entries:
        return max([os.stat(state).st_mtime, *(entry.stat(follow_symlinks=False).st_mtime for entry in entries)])


def _birth(path: str) -> float:
    """When a file was created, or 0 if its file system does not say. Python's `stat` leaves that out on Linux."""
    at_cwd, btime, offset = -100, 0x800, 80  # see statx(2)
    found = ctypes.create_string_buffer(256)
    failed = ctypes.CDLL(None).statx(at_cwd, os.fsencode(path), 0, btime, found)
    seconds, nanoseconds = struct.unpack_from("qI", found, offset)
    return 0.0 if failed or not struct.unpack_from("I", found)[0] & btime else float(seconds + nanoseconds * 1e-9)
