"""Lists the files, links and directories that one action needs to run again. Paths here are normalized."""

import os
from dataclasses import dataclass, field

from msgspec.structs import replace

from launcher.analysis.diff.compare_runs import is_volatile
from launcher.log.bundle.archive import Listing
from launcher.log.records import Action, Version
from launcher.log.roots import is_under_root
from launcher.replay.inputs.probe_disk import DiskProbe
from launcher.replay.inputs.writers import WriteHistory
from launcher.replay.results import Doubt

_REWRITE_WHOLE = ("compile", "link", "tablegen")  # whatever these find of their old output, the new one is the same


@dataclass
class RequiredFiles:
    action: Action
    files: dict[str, Version] = field(default_factory=dict)  # it cannot run without these contents
    extras: dict[str, Version] = field(default_factory=dict)  # restored if they are at hand
    stand_ins: dict[str, Version] = field(default_factory=dict)  # never opened: if not at hand, any bytes will do
    system: dict[str, Version] = field(default_factory=dict)  # the machine's own files: tools, libraries, headers
    earlier_results: list[Version] = field(default_factory=list)  # those of the extras that it may build upon
    directories: set[str] = field(default_factory=set)
    listings: dict[str, Listing] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)
    system_links: dict[str, str] = field(default_factory=dict)
    system_paths: set[str] = field(default_factory=set)  # what else it looked at on the machine
    altered: set[str] = field(default_factory=set)  # paths that an experiment has added or taken away
    absent: tuple[str, ...] = ()  # those that it has taken away, each with a final slash
    doubts: list[Doubt] = field(default_factory=list)

    def is_taken_away(self, path: str) -> bool:
        return f"{path}/".startswith(self.absent)

    def contents(self) -> list[Version]:
        return [*self.files.values(), *self.extras.values(), *self.stand_ins.values()]


def required_files(index: int, history: WriteHistory, disk: DiskProbe) -> RequiredFiles:
    action = history.actions[index]
    finder = _Finder(RequiredFiles(action), history, disk)
    jobs = [history.actions[child] for child in history.descendants(index)]
    for member in (action, *jobs):
        finder.add_inputs(member)
        finder.add_surroundings(member)
    needs = finder.needs
    # With its jobs' outputs in place, a nested build tool has little or nothing to do.
    needs.extras |= {each.path: each for job in jobs for each in job.outputs if history.is_build_file(each.path)}
    if jobs:
        needs.doubts.append(Doubt("nested build"))
    if action.unchecked or action.observed != "traced":
        needs.doubts.append(Doubt("incomplete record"))
    finder.add_unopened()
    return needs


class _Finder:
    def __init__(self, needs: RequiredFiles, history: WriteHistory, disk: DiskProbe) -> None:
        self.needs, self._history, self._disk = needs, history, disk
        action = needs.action
        self._outputs = {version.path for version in action.outputs}
        self._responses = {path for command in action.commands for path in command.responses}

    def add_inputs(self, member: Action) -> None:
        needs, is_build_file = self.needs, self._history.is_build_file
        for version in member.inputs:
            if not is_build_file(version.path):
                needs.system[version.path] = version
            elif version.path not in self._responses:
                self._add_input(version, own=member is needs.action)

    def _add_input(self, version: Version, own: bool) -> None:
        needs, path = self.needs, version.path
        if version.sha256 is None and not is_volatile(path):
            needs.doubts.append(Doubt("unknown input", (path,)))
            version = self._disk.file(path, opened=True) or version
        if not own or version.sha256 is None or path in self._history.results.shared:
            needs.extras.setdefault(path, version)
        elif path in self._outputs:
            needs.extras[path] = version
            if needs.action.kind not in _REWRITE_WHOLE:
                needs.earlier_results.append(version)
        else:
            needs.files[path] = version

    def add_surroundings(self, member: Action) -> None:
        needs, action = self.needs, self.needs.action
        wanted = {*member.directories, *member.listed, *(os.path.dirname(each.path) for each in member.outputs)}
        wanted.update(map(os.path.dirname, member.made_links))
        needs.directories |= set(filter(is_under_root, wanted)) - set(action.made_directories)
        for path, text in member.links.items():
            if not is_under_root(path):
                needs.system_links[path] = text
            elif "/" in path and path not in action.made_links:  # a bare root is an alias, which the layout provides
                needs.links[path] = text
        needs.system_paths.update(path for path in (*member.probed, *member.listed) if not is_under_root(path))

    def add_unopened(self) -> None:
        needs, action = self.needs, self.needs.action
        for version in self._history.earlier_outputs(action):
            if not self._has(version.path):
                self._add_input(version, own=True)
        for version in action.outputs:
            if version.path in action.unchanged:
                needs.extras.setdefault(version.path, version)
        for path in (*action.probed, *action.erased):
            if self._history.is_build_file(path) and not self._has(path):
                self._add_probed(path)
        # After a hit in a compiler cache, only the depfile tells what the compiler itself would read.
        for path in filter(is_under_root, action.depends if action.kind == "compile" else ()):
            if not self._has(path) and "/../" not in path and (found := self._find(path, opened=True)):
                needs.extras[path] = found
        for path in filter(is_under_root, action.listed):
            self._add_listing(path)

    def _has(self, path: str) -> bool:
        return path in self.needs.files or path in self.needs.extras or path in self._responses

    def _find(self, path: str, opened: bool = False) -> Version | None:
        return self._history.as_found(path, self.needs.action) or self._disk.file(path, opened)

    def _add_probed(self, path: str) -> None:
        action = self.needs.action
        if path in self._outputs or path in action.erased or path in action.removed:
            # What is on disk now is not what it found. It may have looked only after it had made the file itself.
            if earlier := self._history.as_found(path, action):
                self.needs.stand_ins[path] = replace(earlier, sha256=None)
            elif path in action.erased and path in action.probed and path not in self._outputs:
                self.needs.stand_ins[path] = Version(path, None)
            return
        found = self._find(path)
        self.needs.stand_ins[path] = found or Version(path, None)
        if path not in self._history.results.shared and (found is None or found.mtime_ns > action.end * 1e9):
            self.needs.doubts.append(Doubt("changed input" if found else "missing input", (path,)))

    def _add_listing(self, path: str) -> None:
        needs, action, listing = self.needs, self.needs.action, self._disk.listing(path)
        own = path in action.made_directories
        if listing.mtime_ns > (self._history.end + 1) * 1e9 if listing else not own:
            needs.doubts.append(Doubt("changed directory", (path,)))
        if listing is None:
            return

        def was_there(entry: str) -> bool:
            return not self._history.came_later(entry, action) and entry not in action.missing

        if not own:
            needs.listings[path] = listing
        needs.directories.update(filter(was_there, set(listing.directories) - set(action.made_directories)))
        needs.links = {entry: text for entry, text in listing.links.items() if was_there(entry)} | needs.links
        for version in listing.files:
            if not self._has(version.path) and was_there(version.path):
                needs.stand_ins.setdefault(version.path, version)
