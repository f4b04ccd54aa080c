"""Builds bubblewrap's arguments: a run's tree as `/`, with the machine's files mounted read-only around it."""

import os
import shutil
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

from plumbum import local

from launcher.replay.tree.layout import Layout, parents

_TEMPORARY = {"/tmp", "/var/tmp", tempfile.gettempdir()}
_ISOLATION = ("--unshare-all", "--die-with-parent", "--cap-drop", "ALL")
_DEVICES = ("--dev", "/dev", "--proc", "/proc")
_MAX_MOUNTS = 48  # of a directory with more entries, only those that the action used are mounted
_ESSENTIAL = ("/bin", "/etc", "/lib", "/lib32", "/lib64", "/nix", "/opt", "/sbin", "/usr")
_ON_DEMAND = {"/boot", "/lost+found", "/media", "/mnt", "/run", "/srv"}  # /run has the sockets of the machine's daemons


def find_bubblewrap() -> tuple[str | None, str | None]:
    """Return bubblewrap's path if it works here, or else the reason why it does not."""
    if not (program := shutil.which("bwrap")):
        return None, "bubblewrap is not installed"
    try:
        status, _, errors = local[program].run(
            [*_ISOLATION, "--ro-bind", "/", "/", *_DEVICES, "/bin/sh", "-c", ":"], retcode=None
        )
    except OSError as error:
        return None, f"bubblewrap does not start: {error.strerror}"
    if status:
        return None, f"bubblewrap does not work here: {errors.strip().partition(chr(10))[0] or f'status {status}'}"
    return os.path.abspath(program), None


@dataclass(frozen=True)
class Mounts:
    """The mounts of one sandbox.

    A read-only mount cannot be given new entries. So each directory above a place that the tree provides is the
    tree's own, and its other entries are mounted one by one."""

    own: tuple[str, ...]
    bound: tuple[str, ...]  # the machine's files and directories
    links: dict[str, str]  # the machine's symlinks, which are copied

    def prepare(self, layout: Layout) -> list[str]:
        """Make the mount points in a restored tree, and return bubblewrap's arguments."""
        for directory in self.own:
            layout.make_directory(layout.tree + directory)
        for place, text in self.links.items():
            with suppress(FileExistsError):
                os.symlink(text, layout.tree + place)
        bound = [place for place in self.bound if not os.path.islink(layout.tree + place)]
        words = [word for place in bound for word in ("--ro-bind-try", place, place)]
        return [*_ISOLATION, "--bind", layout.tree, "/", *words, *_DEVICES]


def mounts(layout: Layout, provided: Iterable[str], used: Iterable[str], only_used: bool) -> Mounts:
    """Choose the mounts for some normalized paths. Each takes time, so a known tool gets `only_used` entries."""
    places = {*layout.tops, *layout.root_links, *provided}
    within = tuple(f"{place}/" for place in (*layout.tops, *layout.root_links))
    above = {"/tmp"} | {parent for place in places if not place.startswith(within) for parent in parents(place)}
    own, whole = tuple(sorted(above - places)), tuple(f"{place}/" for place in _ESSENTIAL if place not in above)
    wanted = [*_ESSENTIAL, *(layout.recorded.expand(path) for path in used if not path.startswith(whole))]
    entries = {entry for directory in own for entry in _entries(directory, wanted, only_used)}
    return _as_on_machine(own, frozenset(entries - places - above - {"/dev", "/proc"}))


@lru_cache(maxsize=64)
def _as_on_machine(own: tuple[str, ...], entries: frozenset[str]) -> Mounts:
    links = {entry: os.readlink(entry) for entry in entries if os.path.islink(entry)}
    bound = (entry for entry in entries - links.keys() if os.path.isdir(entry) or os.path.isfile(entry))
    return Mounts(own, tuple(sorted(bound)), links)


def _entries(directory: str, wanted: list[str], only_used: bool) -> set[str]:
    prefix = os.path.join(directory, "")
    names = {path[len(prefix) :].partition("/")[0] for path in wanted if path.startswith(prefix)}
    found = {prefix + name for name in names - {"", ".", ".."}}
    if only_used or directory in _TEMPORARY:
        return found
    with suppress(OSError):
        if len(listed := os.listdir(directory)) <= _MAX_MOUNTS or directory == "/":
            found |= {prefix + name for name in listed if not name.startswith(".")} - _ON_DEMAND
    return found
