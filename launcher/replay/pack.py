"""Writes a bundle."""

from collections.abc import Sequence
from typing import BinaryIO

from msgspec import Struct
from msgspec.structs import replace

from launcher.analysis.diff.causes import is_volatile
from launcher.log.atomic_write import replacing
from launcher.log.bundle.archive import BundleWriter
from launcher.log.bundle.contents import Recording
from launcher.log.records import Log, Version
from launcher.replay.inputs.probe_disk import DiskProbe
from launcher.replay.inputs.required import RequiredFiles, required_files
from launcher.replay.inputs.writers import WriteHistory
from launcher.replay.schedule import select, with_producers
from launcher.replay.tree.validate_paths import refuse_escapes


class PackResult(Struct):
    actions: int
    contents: int
    size: int
    lacking: list[str]  # inputs that are no longer at hand, and that no packed action remakes


def pack(recording: Recording, destination: str, only: Sequence[str], tools: bool) -> PackResult:
    """The destination is replaced only by a whole bundle."""
    refuse_escapes(recording)
    history = WriteHistory(recording.log)
    chosen = with_producers(select(history, only), history, recording)
    with replacing(destination, "bundle") as file:
        return _write(file, recording, history, chosen, tools)


def _write(file: BinaryIO, recording: Recording, history: WriteHistory, chosen: list[int], tools: bool) -> PackResult:
    writer, disk = BundleWriter(file, _part(recording.log, chosen)), DiskProbe(recording)
    remade = {(each.path, each.sha256) for index in chosen for each in history.actions[index].outputs}
    tried: set[Version] = set()
    lacking: set[str] = set()
    for index in chosen:
        needs = required_files(index, history, disk)
        required = [*needs.files.values(), *(_tools(needs, history, disk) if tools else ())]
        for version in (*required, *needs.contents()):
            if version.sha256 and version not in tried:
                tried.add(version)
                writer.add(version.sha256, recording.pieces(version))
        absent = (version for version in required if version.sha256 and version.sha256 not in writer.contents)
        lacking.update(version.path for version in absent if (version.path, version.sha256) not in remade)
    writer.finish(disk.survey)
    return PackResult(len(chosen), len(writer.contents), file.tell(), sorted(lacking))


def _tools(needs: RequiredFiles, history: WriteHistory, disk: DiskProbe) -> list[Version]:
    for path in needs.system_paths:
        if not is_volatile(path):
            disk.file(path)
    loaders = [version for program in needs.action.executed for version in disk.loaders(program)]
    used = (*needs.system.values(), *loaders)
    return [version for version in used if not is_volatile(version.path) and version.path not in history.results.shared]


def _part(log: Log, chosen: list[int]) -> Log:
    """Part of a build goes without the plan, which may be far larger than the part."""
    if len(chosen) == len(log.actions):
        return log
    actions = [replace(log.actions[index], plan=None, rule=None) for index in chosen]
    digests = {version.sha256 for action in actions for version in (*action.inputs, *action.outputs)}
    facts = {digest: fact for digest, fact in log.facts.items() if digest in digests}
    return replace(log, actions=actions, plans={}, uses=[], facts=facts)
