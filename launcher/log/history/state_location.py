"""Says where a build's state directory is, and whether it can be trusted.

A separate build directory holds its own state, in `.inkdry`. A build in its source tree must leave no trace there, so
its state goes under $XDG_STATE_HOME, in a directory that is named after the tree's path.
"""

import hashlib
import os
import re
import stat
from collections.abc import Mapping
from contextlib import suppress

from launcher.saved_settings import with_saved_settings

STATE_NAME = ".inkdry"

# Where each configure step notes the top of the sources.
_SOURCE_ENTRIES = {
    "CMakeCache.txt": rb"\nCMAKE_HOME_DIRECTORY:\w+=([^\r\n]*)",
    "meson-info/meson-info.json": rb'"source": *"([^"]*)"',
    "config.status": rb"\nsrcdir='(.*)'",
}


def state_directory(build: str, env: Mapping[str, str] = os.environ) -> str:
    """Where a build directory's state belongs. A relative INKDRY_DIR starts from the build directory."""
    if chosen := chosen_directory(build):
        return os.path.join(build, chosen)
    return os.path.join(build, STATE_NAME) if _is_separate(build) else place_of_tree(build, env)


def state_of_log(path: str) -> str:
    return os.path.dirname(os.path.dirname(path))


def chosen_directory(build: str) -> str | None:
    """INKDRY_DIR, from the environment or as the build directory remembers it."""
    return with_saved_settings(build, os.environ).get("INKDRY_DIR")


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


def _is_separate(build: str) -> bool:
    for name, entry in _SOURCE_ENTRIES.items():
        if os.path.isfile(path := os.path.join(build, name)):
            with suppress(OSError), open(path, "rb") as file:
                if found := re.search(entry, b"\n" + file.read()):
                    return os.path.realpath(os.path.join(build, os.fsdecode(found[1]))) != os.path.realpath(build)
    return False


def home_of_trees(env: Mapping[str, str]) -> str:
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


def place_of_tree(tree: str, env: Mapping[str, str]) -> str:
    real = os.path.realpath(tree)
    name = re.sub(r"\W", "_", os.path.basename(real), flags=re.ASCII)[:24]
    return os.path.join(home_of_trees(env), f"{name}-{hashlib.sha256(os.fsencode(real)).hexdigest()[:16]}")
