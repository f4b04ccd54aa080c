"""Says where a build's state directory is, and creates it.

A separate build directory holds its own state, in `.inkdry`. A build in its source tree must leave no trace there, so
its state goes under $XDG_STATE_HOME, in a directory that is named after the tree's path.
"""

import errno
import hashlib
import os
import re
import stat
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress

import msgspec

from launcher.saved_settings import with_saved_settings

STATE_NAME = ".inkdry"

_TREE_FILE = "tree"
_OTHER_HOSTS_SECONDS = 30 * 86400  # how long state is kept whose tree may only be out of this machine's sight
# Where each configure step notes the top of the sources.
_SOURCE_ENTRIES = {
    "CMakeCache.txt": rb"\nCMAKE_HOME_DIRECTORY:\w+=([^\r\n]*)",
    "meson-info/meson-info.json": rb'"source": *"([^"]*)"',
    "config.status": rb"\nsrcdir='(.*)'",
}


class _Tree(msgspec.Struct):
    """The source tree that a directory under $XDG_STATE_HOME belongs to."""

    path: bytes
    host: str
    inode: tuple[int, int]  # with its device; it tells a tree that has been renamed


def state_directory(build: str, env: Mapping[str, str] = os.environ) -> str:
    """Where a build directory's state belongs. A relative INKDRY_DIR starts from the build directory."""
    if chosen := chosen_directory(build):
        return os.path.join(build, chosen)
    return os.path.join(build, STATE_NAME) if _is_separate(build) else _place_of_tree(build, env)


def chosen_directory(build: str) -> str | None:
    """INKDRY_DIR, from the environment or as the build directory remembers it."""
    return with_saved_settings(build, os.environ).get("INKDRY_DIR")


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


def move_old_state(build: str) -> None:
    """Take `.inkdry` out of a source tree before a build can see it."""
    if os.path.isdir(os.path.join(build, STATE_NAME)) and not chosen_directory(build):
        with suppress(OSError):
            claim_state(build)


def state_outside(tree: str) -> str | None:
    """The state that a source tree has under $XDG_STATE_HOME, also if the tree has been renamed since."""
    state = _place_of_tree(tree, os.environ)
    if os.path.isdir(state):
        return None if _is_of_earlier_tree(state, tree) else state
    return _before_rename(tree, os.path.dirname(state))


def prune_trees(env: Mapping[str, str] = os.environ) -> None:
    """Remove the state of source trees that are gone."""
    for state, tree in _trees(_home_of_trees(env)):
        with suppress(OSError):
            if _is_gone(tree) and (
                tree.host == os.uname().nodename or time.time() - _last_use(state) > _OTHER_HOSTS_SECONDS
            ):
                _remove(state)


def distrust(directory: str) -> str | None:
    """Why a state directory is unsafe: whoever can write there can have a build refused, or a replay run commands."""
    link, status = os.lstat(directory), os.stat(directory)
    if {link.st_uid, status.st_uid} != {os.geteuid()}:
        return "it belongs to another user"
    own_group = status.st_gid == os.geteuid()
    if status.st_mode & stat.S_IWOTH or (status.st_mode & stat.S_IWGRP and not own_group):
        return "other users can write to it"
    return None


def private(path: str, flags: int) -> int:
    """An `opener` for `open`, which creates a file that only its owner can read."""
    return os.open(path, flags, 0o600)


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


def _is_separate(build: str) -> bool:
    for name, entry in _SOURCE_ENTRIES.items():
        if os.path.isfile(path := os.path.join(build, name)):
            with suppress(OSError), open(path, "rb") as file:
                if found := re.search(entry, b"\n" + file.read()):
                    return os.path.realpath(os.path.join(build, os.fsdecode(found[1]))) != os.path.realpath(build)
    return False


def _home_of_trees(env: Mapping[str, str]) -> str:
    """In /var/tmp for a user with no home of their own, as under `sudo -E`, `docker run --user` or a packager."""
    home = env.get("XDG_STATE_HOME", "")
    if not home.startswith("/"):
        home = os.path.join(env.get("HOME") or os.path.expanduser("~"), ".local/state")
    trees = nearest = os.path.abspath(os.path.join(home, "inkdry/trees"))
    while not os.path.exists(nearest):
        nearest = os.path.dirname(nearest)
    status = os.stat(nearest)
    is_ours = status.st_uid == os.geteuid() or status.st_mode & stat.S_IWOTH
    if is_ours and nearest != "/" and os.path.isdir(nearest) and os.access(nearest, os.W_OK):
        return trees
    return f"/var/tmp/inkdry-{os.geteuid()}/trees"


def _place_of_tree(tree: str, env: Mapping[str, str]) -> str:
    real = os.path.realpath(tree)
    name = re.sub(r"\W", "_", os.path.basename(real), flags=re.ASCII)[:24]
    return os.path.join(_home_of_trees(env), f"{name}-{hashlib.sha256(os.fsencode(real)).hexdigest()[:16]}")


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
    import shutil  # few builds need it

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
    import shutil  # few builds need it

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
    import ctypes  # few builds need it
    import struct

    at_cwd, btime, offset = -100, 0x800, 80  # see statx(2)
    found = ctypes.create_string_buffer(256)
    failed = ctypes.CDLL(None).statx(at_cwd, os.fsencode(path), 0, btime, found)
    seconds, nanoseconds = struct.unpack_from("qI", found, offset)
    return 0.0 if failed or not struct.unpack_from("I", found)[0] & btime else float(seconds + nanoseconds * 1e-9)
