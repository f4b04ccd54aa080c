"""Lets the tools in a bundle take the place of the machine's, where those are missing or different."""

import os

from launcher.analysis.diff.causes import is_volatile
from launcher.replay.inputs.required import RequiredFiles
from launcher.replay.inputs.writers import under_root
from launcher.replay.session import ReplaySession


def add_packed_tools(needs: RequiredFiles, session: ReplaySession) -> None:
    recording, disk = session.recording, session.disk
    if not (session.bubblewrap and recording.bundle and recording.bundle.survey.loaders):
        return
    loaders = {each.path: each for program in needs.action.executed for each in disk.loaders(program)}
    needs.system = {path: each for path, each in loaders.items() if not under_root(path)} | needs.system
    needs.files |= {
        each.path: each for each in session.system_files.changed(needs.system.values()) if recording.packed(each)
    }
    needs.system_links = disk.survey.links | needs.system_links
    for path, text in needs.system_links.items():
        link, wanted = recording.roots.expand(path), recording.roots.expand(text)
        if not is_volatile(path) and not (os.path.islink(link) and os.readlink(link) == wanted):
            needs.links[path] = text
    for path in needs.system_paths - needs.system.keys():
        if not os.path.exists(recording.roots.expand(path)) and (version := disk.file(path)):
            needs.stand_ins[path] = version
