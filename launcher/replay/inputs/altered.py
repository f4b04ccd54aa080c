"""Changes the files that an action finds, for the experiments of `flip_paths`."""

import dataclasses
import hashlib
import os
from collections.abc import Mapping

from msgspec.structs import replace

from launcher.log.records import Version
from launcher.log.roots import is_under_root
from launcher.replay.inputs.probe_disk import DiskProbe
from launcher.replay.inputs.required import RequiredFiles
from launcher.replay.inputs.writers import WriteHistory

# For a file that is gone. An empty one in its place would hide that the action reads it.
PLACEHOLDER_TEXT = b"(a file that the build made and removed)\n"
PLACEHOLDER = Version("", hashlib.sha256(PLACEHOLDER_TEXT).hexdigest(), len(PLACEHOLDER_TEXT))
_NEARBY_ENTRIES, _NEARBY_BYTES = 500, 16 << 20


def add_nearby_files(needs: RequiredFiles, history: WriteHistory, disk: DiskProbe) -> None:
    """Add files that the action never opened, nearest first. In a changed tree it may turn out to need them."""
    action = needs.action
    own = {*action.missing, *action.removed, *action.erased, *action.made_directories, *action.made_links}
    own.update(version.path for version in action.outputs)
    own.update(path for command in action.commands for path in command.responses)
    near = [*action.listed, *(command.cwd for command in action.commands), *map(os.path.dirname, needs.files)]
    queue = list(dict.fromkeys(filter(is_under_root, [*near, *(f"${{{name}}}" for name in disk.roots.directories)])))
    entries, size = 0, 0

    def was_there(path: str) -> bool:
        return not (path in own or history.came_later(path, action) or history.results.is_shared(path))

    for directory in queue:
        if entries >= _NEARBY_ENTRIES or not was_there(directory) or not (listing := disk.listing(directory)):
            continue
        entries += 1
        needs.directories.add(directory)
        needs.links = {path: text for path, text in listing.links.items() if was_there(path)} | needs.links
        queue += sorted(set(listing.directories).difference(queue))
        for file in sorted(listing.files, key=lambda version: version.size):
            listed = file.path in needs.files or file.path in needs.extras
            if not listed and was_there(file.path) and entries < _NEARBY_ENTRIES and size + file.size <= _NEARBY_BYTES:
                entries, size = entries + 1, size + file.size
                needs.stand_ins[file.path] = disk.file(file.path, opened=True) or file


def with_paths(
    needs: RequiredFiles, present: Mapping[str, bool], history: WriteHistory, disk: DiskProbe
) -> RequiredFiles:
    """A copy in which each of the paths exists or does not. An absent directory takes along all that is in it."""
    absent = tuple(f"{path}/" for path, there in present.items() if not there)
    altered = dataclasses.replace(needs, altered=set(present), absent=absent)
    altered.directories = {path for path in needs.directories if not altered.is_taken_away(path)}
    tables = ("files", "extras", "stand_ins", "links", "listings")
    for name in tables:
        kept = {path: value for path, value in getattr(needs, name).items() if not altered.is_taken_away(path)}
        setattr(altered, name, kept)
    for path in (path for path, there in present.items() if there):
        if path not in altered.directories and not any(path in getattr(altered, name) for name in tables):
            _add(altered, path, history, disk)
    return altered


def _add(needs: RequiredFiles, path: str, history: WriteHistory, disk: DiskProbe) -> None:
    """Add one path, as it is on disk or else as the build made it."""
    absolute = disk.roots.expand(path)
    links = [action.made_links[path] for action in history.actions if path in action.made_links]
    if os.path.islink(absolute):
        needs.links[path] = disk.roots.normalize(os.readlink(absolute))
    elif found := disk.file(path, opened=True):
        needs.stand_ins[path] = found
    elif os.path.isdir(absolute) or any(path in action.made_directories for action in history.actions):
        needs.directories.add(path)
    elif links:
        needs.links[path] = links[-1]
    else:
        written = history.last_written(path) or Version(path, None)
        needs.stand_ins[path] = replace(written, sha256=PLACEHOLDER.sha256, size=PLACEHOLDER.size, embeds=())
