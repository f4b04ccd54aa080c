"""Bubblewrap's arguments: a run's tree as `/`, with the machine's files mounted read-only around what it provides."""

import os
import tempfile
from collections.abc import Iterable
from contextlib import suppress

from plumbum import CommandNotFound, local

from launcher.replay.layout import Layout

TEMPORARY = {"/tmp", "/var/tmp", tempfile.gettempdir()}
_ISOLATION = ("--unshare-all", "--die-with-parent", "--cap-drop", "ALL")
_DEVICES = ("--dev", "/dev", "--proc", "/proc")
_MAX_MOUNTS = 48  # of a directory with more entries, only those that the action used are mounted
_ESSENTIAL = ("/", "/bin", "/etc", "/lib", "/lib32", "/lib64", "/nix", "/opt", "/sbin", "/usr")
_ON_DEMAND = {"/boot", "/lost+found", "/media", "/mnt", "/run", "/srv"}  # /run has the sockets of the machine's daemons


def find_bubblewrap() -> tuple[str | None, str | None]:
    """Its path if it works here, and otherwise why not."""
    try:
        program = local["bwrap"]
        status, _, errors = program.run(
            [*_ISOLATION, "--ro-bind", "/", "/", *_DEVICES, "/bin/sh", "-c", ":"], retcode=None
        )
    except CommandNotFound:
        return None, "bubblewrap is not installed"
    except OSError as error:
        return None, f"bubblewrap does not start: {error.strerror}"
    if status:
        return None, f"bubblewrap does not work here: {errors.strip().partition(chr(10))[0] or f'status {status}'}"
    return str(program.executable), None


def arguments(layout: Layout, provided: Iterable[str], used: Iterable[str], only_used: bool) -> list[str]:
    """A read-only mount cannot be given new entries. So each directory above a place that the tree provides is the
    tree's own, and its other entries are mounted one by one. Each mount takes time, so for a tool whose ways are known
    these are `only_used` entries."""
    places = {*layout.tops, *layout.signposts, *provided}
    within = tuple(f"{place}/" for place in (*layout.tops, *layout.signposts))
    above = {"/tmp"} | {parent for place in places if not place.startswith(within) for parent in _parents(place)}
    taken = places | above | {"/dev", "/proc"}
    wanted = set(_ESSENTIAL)
    for path in used:
        while path not in wanted:
            wanted.add(path)
            path = os.path.dirname(path)
    words = [*_ISOLATION, "--bind", layout.tree, "/"]
    for directory in sorted(above - places):
        layout.make_directory(layout.tree + directory)
        for entry in sorted(_entries(directory, wanted, only_used) - taken):
            if os.path.islink(entry):
                with suppress(FileExistsError):
                    os.symlink(os.readlink(entry), layout.tree + entry)
            elif (os.path.isdir(entry) or os.path.isfile(entry)) and not os.path.islink(layout.tree + entry):
                words += ["--ro-bind-try", entry, entry]
    return [*words, *_DEVICES]


def _parents(path: str) -> Iterable[str]:
    while (parent := os.path.dirname(path)) != path:
        yield (path := parent)


def _entries(directory: str, wanted: set[str], only_used: bool) -> set[str]:
    found = {path for path in wanted if os.path.dirname(path) == directory}
    if only_used or directory in TEMPORARY:
        return found
    with suppress(OSError):
        if len(names := os.listdir(directory)) <= _MAX_MOUNTS or directory == "/":
            found |= {os.path.join(directory, name) for name in names if not name.startswith(".")} - _ON_DEMAND
    return found
