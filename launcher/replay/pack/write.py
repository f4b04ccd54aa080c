"""Writes a bundle: the log of the chosen actions, and the contents that they read."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import BinaryIO

from msgspec import Struct
from msgspec.structs import replace

from launcher.analysis.diff.compare_runs import is_volatile
from launcher.log.atomic_write import replacing
from launcher.log.bundle.archive import BundleWriter
from launcher.log.bundle.contents import Recording
from launcher.log.records import Log, Version
from launcher.replay.inputs.probe_disk import DiskProbe
from launcher.replay.inputs.required import RequiredFiles, required_files
from launcher.replay.inputs.writers import WriteHistory
from launcher.replay.pack.private import PrivateFiles
from launcher.replay.schedule import select, with_producers
from launcher.replay.tree.validate_paths import refuse_escapes


class PackResult(Struct):
    actions: int
    contents: int
    size: int
    lacking: list[str]  # inputs that are no longer at hand, and that no packed action remakes
    left_out: dict[str, str]  # private files, with the reason


@dataclass(frozen=True)
class PackOptions:
    only: Sequence[str] = ()
    tools: bool = False
    include: Sequence[str] = ()  # globs of private files to pack all the same


def pack(recording: Recording, destination: str, options: PackOptions) -> PackResult:
    """Write a bundle. The destination is replaced only once it is whole."""
    refuse_escapes(recording)
    history = WriteHistory(recording.log)
    selected = select(history, options.only)
    private = PrivateFiles(recording, history, options.include)
    private.follow(selected)
    chosen = with_producers(selected, history, recording, withheld=private.reason)
    with replacing(destination, "bundle") as file:
        return _write(file, recording, history, chosen, options.tools, private)


def _write(
    file: BinaryIO, recording: Recording, history: WriteHistory, chosen: list[int], tools: bool, private: PrivateFiles
) -> PackResult:
    writer, disk = BundleWriter(file, _part(recording.log, chosen)), DiskProbe(recording)
    remade = {(each.path, each.sha256) for index in chosen for each in history.actions[index].outputs}
    tried: set[Version] = set()
    lacking: set[str] = set()
    left_out: dict[str, str] = {}
    for index in chosen:
        needs = required_files(index, history, disk)
        required = [*needs.files.values(), *(_tools(needs, history, disk) if tools else ())]
        for version in (*required, *needs.extras.values()):  # not the stand-ins, which were never opened
            if version.sha256 and version not in tried:
                tried.add(version)
                if reason := private.reason(version, needs.action):
                    left_out[version.path] = reason
                else:
                    writer.add(version.sha256, recording.pieces(version))
        absent = (version for version in required if version.sha256 and version.sha256 not in writer.contents)
        lacking.update(version.path for version in absent if (version.path, version.sha256) not in remade)
    # The digest of a short secret would give it away.
    files = disk.facts.files.items()
    unpacked = {path: replace(each, sha256=None) for path, each in files if each.sha256 not in writer.contents}
    writer.finish(replace(disk.facts, files=disk.facts.files | unpacked))
    lacking -= left_out.keys()
    return PackResult(len(chosen), len(writer.contents), file.tell(), sorted(lacking), dict(sorted(left_out.items())))


def _tools(needs: RequiredFiles, history: WriteHistory, disk: DiskProbe) -> list[Version]:
    for path in needs.system_paths:
        if not is_volatile(path):
            disk.file(path)
    loaders = [version for program in needs.action.executed for version in disk.loaders(program)]
    used = (*needs.system.values(), *loaders)
    return [version for version in used if not is_volatile(version.path) and version.path not in history.results.shared]


def _part(log: Log, chosen: list[int]) -> Log:
    """The log of the chosen actions. A part goes without the plan, which may be far larger than it."""
    if len(chosen) == len(log.actions):
        return log
    actions = [replace(log.actions[index], plan=None, rule=None) for index in chosen]
    digests = {version.sha256 for action in actions for version in (*action.inputs, *action.outputs)}
    facts = {digest: fact for digest, fact in log.facts.items() if digest in digests}
    return replace(log, actions=actions, plans={}, uses=[], facts=facts)
