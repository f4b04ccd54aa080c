"""Writes the watch list: the files that shims/incremental/watch.c compares with the disk before each build.

The logs say which rule used what, but are too slow to read before every build. This list only says whether they need
to be read. Each build appends a part, and a search of the logs that finds nothing stale replaces them all with one.

Each record ends with a NUL. Numbers are in hexadecimal, and times in nanoseconds.

  B DIRECTORY           a part begins, for this build directory
  G GLOBS               the value of INKDRY_REMAKE_SKIP
  T BEGAN,ENDED         when the files were used
  D DIRECTORY           the entries that follow are names in this directory:
    f SIZE,MTIME:NAME     a file that must be as it was
    k SIZE,MTIME:NAME     the same, unless it is newer than ENDED, which the build tool sees for itself
    g SIZE,MTIME:NAME     the same, or missing: the build makes it
    m :NAME               must be missing
    p :NAME               must be there
    c TIME:NAME           must not have changed since then
    s :NAME, = TEXT       a symlink with this text
  U PATH                an undeclared input whose producers' inputs all have `f`
  U =PATH               the same of a declared one, which another plan makes, or a rule that does not declare it
  S                     take every `k` and `g` for `f`: a new undeclared input may be made from any of them
  R                     search the logs, whatever the disk says
  E                     a part has ended
"""

import fcntl
import os
import re
import subprocess
import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

from launcher.incremental.settings import VARIABLE, Skipped
from launcher.incremental.stale.ignored import Ignored, source_of_module
from launcher.log.history.log_dir import log_paths
from launcher.log.history.state_location import private
from launcher.log.records import Action, Header, Version
from launcher.log.roots import BUILD, Roots, is_under_root
from launcher.native import shared_file
from launcher.plan.rule import PlanRule

NAME = "watch"

_TICK_NS = 20_000_000  # files are dated by a coarser clock
_GROUP = 512  # entries; a thread takes one group at a time
_MOST_GROWTH = 1 << 20  # bytes, beyond twice the first part
_UNDECLARED = re.compile(rb"\0U([^\0]*)")


class WatchEntries:
    """The records of one part. Paths are absolute."""

    def __init__(self, began_ns: int) -> None:
        self._began_ns = began_ns
        self._entries: dict[str, list[str]] = defaultdict(list)
        self.flags: list[str] = []

    def file(self, path: str, size: int, mtime_ns: int, known: bool, generated: bool) -> None:
        """A file is `known` if the build tool sees its changes."""
        self._add(f"{'f' if not known else 'g' if generated else 'k'}{size:x},{mtime_ns:x}", path)

    def missing(self, path: str) -> None:
        self._add("m", path)

    def present(self, path: str) -> None:
        self._add("p", path)

    def unchanged_since(self, path: str, time_ns: int) -> None:
        self._add(f"c{time_ns:x}", path)

    def as_it_is(self, path: str) -> None:
        try:
            self.unchanged_since(path, os.stat(path).st_ctime_ns)
        except OSError:
            self.missing(path)

    def link(self, path: str, text: str) -> None:
        self._add("s", path, f"\0={text}")

    def _add(self, head: str, path: str, tail: str = "") -> None:
        directory, _, name = path.rpartition("/")
        self._entries[directory or "/"].append(f"{head}:{name or '.'}{tail}")

    def encoded(self, ended_ns: int) -> bytes:
        records = [f"G{os.environ.get(VARIABLE, '')}", *self.flags, f"T{self._began_ns - _TICK_NS:x},{ended_ns:x}"]
        for directory, entries in self._entries.items():
            for start in range(0, len(entries), _GROUP):
                records += [f"D{directory}", *entries[start : start + _GROUP]]
        return os.fsencode("\0".join([*records, "E", ""]))


class WatchListWriter:
    """Appends what one build used. Should that fail, its part stays unfinished, and the next build reads the logs."""

    def __init__(self, state: str, header: Header) -> None:
        self._header = header
        self._roots = roots = Roots(header.roots, header.aliases)
        self._skipped = Skipped(roots.directories[BUILD])
        self._known: dict[str | None, set[Version]] = defaultdict(set)  # to the tool that a given action runs
        self._unknown: set[Version] = set()
        self._unordered: set[str] = set()  # known inputs that the build tool may look at before they are made
        self._declaring_plans: dict[str, str | None] = {}  # of each output; None if its rule does not declare it
        self._missing: set[str] = set()
        self._probed: set[str] = set()
        self._listed: set[str] = set()
        self._links: dict[str, str] = {}
        self._build_files: set[str] = set()
        self._needs_search = False
        self._descriptor: int | None = None
        with suppress(OSError):
            self._descriptor = _open_locked(state)
            self._needs_search = not os.fstat(self._descriptor).st_size and len(log_paths(state)) > 1
            os.write(self._descriptor, _beginning(roots.directories[BUILD]))

    def note(self, action: Action, rule: PlanRule | None) -> None:
        if self._skipped.everything or (rule is None and not action.parent and not action.outputs):
            return
        inputs, nested = set(action.inputs), self._known.pop(action.id, ())
        self._needs_search |= bool(action.exit) or not set(action.erased).isdisjoint(action.removed)
        if rule is None or rule.always or not rule.outputs:
            self._known[action.parent].update(inputs, nested)
        else:
            self._note_inputs(action, rule, inputs)
            self._unknown.update(nested)
        declared = set(map(self._roots.path, rule.outputs if rule else ()))
        self._declaring_plans |= {it.path: action.plan if it.path in declared else None for it in action.outputs}
        if rule and rule.defined_at and not rule.target:
            self._build_files.add(build_file(rule.defined_at))
        self._missing.update(action.missing)
        self._missing.difference_update((it.path for it in action.outputs), action.made_links, action.made_directories)
        self._probed.update(action.probed)
        self._listed.update(action.listed)
        self._links |= action.links

    def _note_inputs(self, action: Action, rule: PlanRule, inputs: set[Version]) -> None:
        declared = set(map(self._roots.path, rule.inputs))
        declared |= {self._resolved(path) for path in declared.intersection(action.links)}
        listed = set(action.depends).difference(declared) if rule.depfile else set()
        own = {output.path for output in action.outputs}.union(*(command.responses for command in action.commands))
        inputs = {version for version in inputs if version.path not in own}
        unknown = [version for version in inputs if version.path not in declared and version.path not in listed]
        self._unknown.update(unknown)
        self._known[action.parent] |= inputs.difference(unknown)
        generated = self._declaring_plans.keys() & (declared | listed)
        self._unordered.update(f"={path}" for path in generated if self._declaring_plans[path] != action.plan)
        if not (action.plan or "").endswith(".ninja"):
            self._unordered.update(path for path in listed if path.startswith("${BUILD}"))

    def _resolved(self, path: str) -> str:
        return self._roots.path(os.path.realpath(self._roots.expand(path)))

    def close(self) -> None:
        if self._descriptor is None:
            return
        with suppress(OSError), open(self._descriptor, "r+b") as file:
            file.seek(0)
            file.write(self._part(file.read()).encoded(time.time_ns()))

    def _part(self, earlier: bytes) -> WatchEntries:
        expand, began_ns = self._roots.expand, int(self._header.start * 1e9)
        part, ignored = WatchEntries(began_ns), Ignored(self._roots, self._header.shared, self._skipped)
        known = set[Version]().union(*self._known.values()) - self._unknown
        for version in (*self._unknown, *known):
            if version.path not in ignored:
                is_generated = version.path in self._declaring_plans
                part.file(expand(version.path), version.size, version.mtime_ns, version in known, is_generated)
            elif (source := source_of_module(version.path)) and source not in ignored:
                part.unchanged_since(expand(source), began_ns - _TICK_NS)
        for paths, add in ((self._missing, part.missing), (self._probed, part.present)):
            for path in paths:
                if path not in ignored:
                    add(expand(path))
        for path in self._listed:
            if is_under_root(path) and path not in ignored:
                part.unchanged_since(expand(path), began_ns - _TICK_NS)
        for path in self._build_files:
            part.as_it_is(expand(path))
        for path, text in self._links.items():
            if path not in ignored:
                part.link(expand(path), expand(text))

        undeclared = self._unordered.union(version.path for version in self._unknown if is_under_root(version.path))
        undeclared.difference_update(map(os.fsdecode, _UNDECLARED.findall(earlier)))
        if any(path.removeprefix("=") not in ignored for path in undeclared):
            part.flags.append("S")
        if self._needs_search or len(earlier) > 2 * earlier.find(b"\0E\0") + _MOST_GROWTH:
            part.flags.append("R")
        return part


def build_file(location: str) -> str:
    """The normalized path in a rule's `file:line`. An edit there may take away an input that the build tool knew."""
    name = location.rpartition(":")[0]
    return name if name.startswith(("${", "/")) else f"${{SOURCE}}/{name}"


def is_unchanged(state: str, build: str) -> bool:
    """Whether the disk is as a build directory's list has it."""
    with suppress(OSError), open(os.path.join(state, NAME), "rb") as file:
        if file.read(len(beginning := _beginning(build))) == beginning:
            return not subprocess.call([shared_file("inkdry-watch"), "test", state])
    return False


def size_of_list(state: str) -> int:
    with suppress(OSError):
        return os.path.getsize(os.path.join(state, NAME))
    return 0


def replace_list(state: str, build: str, records: bytes, size: int) -> None:
    """Make one part the whole list, unless a build is running, or has made the list larger than `size`."""
    path = os.path.join(state, NAME)
    with suppress(OSError), open(path, "ab", opener=private) as old:
        fcntl.flock(old, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if os.fstat(old.fileno()).st_size == size:
            with open(f"{path}.new", "wb", opener=private) as new:
                new.write(_beginning(build) + records)
            os.replace(new.name, path)


def ask_for_search(state: str) -> None:
    """Have every check read the logs, until the list is replaced."""
    with open(_open_locked(state), "r+b") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - 2, 0))
        if file.read() != b"R\0":
            file.write(b"R\0")


def undeclared_records(paths: Iterable[str]) -> list[str]:
    return [f"U{path}" for path in paths]


def _beginning(build: str) -> bytes:
    return os.fsencode(f"B{build}\0")


def _open_locked(state: str) -> int:
    """Open the list for appending, and keep it from being replaced meanwhile."""
    while True:
        descriptor = private(os.path.join(state, NAME), os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_CLOEXEC)
        with suppress(OSError):  # a file system without locks
            fcntl.flock(descriptor, fcntl.LOCK_SH)
        if os.fstat(descriptor).st_nlink:
            return descriptor
        os.close(descriptor)
