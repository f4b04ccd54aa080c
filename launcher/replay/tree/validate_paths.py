"""Refuses a log whose paths would lead restoring out of the scratch directory. It runs before anything is written."""

import os
from collections.abc import Iterator

from launcher.errors import UserError
from launcher.log.bundle.archive import DiskFacts
from launcher.log.bundle.contents import Recording
from launcher.log.records import Action
from launcher.log.roots import Roots, is_under_root

MAX_PATH_BYTES = 4096


def refuse_escapes(recording: Recording) -> None:
    roots = recording.roots
    facts = recording.bundle.facts if recording.bundle else DiskFacts()
    for directory in (*roots.directories.values(), *roots.aliases):
        _check(directory, directory)
    if unknown := set(roots.aliases.values()) - roots.directories.keys():
        raise UserError(f"refused: the log has an alias for {min(unknown)}, which is none of its roots")
    paths = set(_paths_in(facts))
    for action in recording.log.actions:
        restored = _restored(action)
        _check_links(action.links, restored, roots)
        paths |= restored
    for listing in facts.listings.values():
        _check_links(listing.links, set(facts.files), roots)
    for path in paths:
        _check(path, roots.expand(path))


def _check(path: str, absolute: str) -> None:
    if not absolute.startswith("/") or "/../" in f"{absolute}/":
        raise UserError(f"refused: the entry {path[:200]} points outside the scratch directory")
    if "\0" in absolute or len(absolute) > MAX_PATH_BYTES:
        raise UserError(f"refused: the entry {path[:200]} is no possible path")


def _check_links(links: dict[str, str], paths: set[str], roots: Roots) -> None:
    """Refuse a path beneath a link that leaves the roots. A true log has none, since its symlinks are resolved."""
    for link, text in links.items():
        if not is_under_root(link) or "/" not in link:
            continue
        target = os.path.normpath(os.path.join(os.path.dirname(roots.expand(link)), roots.expand(text)))
        if roots.path(target) == target and (beneath := [path for path in paths if path.startswith(f"{link}/")]):
            raise UserError(f"refused: the entry {beneath[0]} points outside the scratch directory, through {link}")


def _restored(action: Action) -> set[str]:
    paths = {version.path for version in action.inputs}
    paths.update(version.path for version in action.outputs)
    paths.update(action.probed, action.listed, action.directories, action.links, action.made_links, action.erased)
    for command in action.commands:
        paths.update(command.responses, filter(None, (command.cwd, command.stdin, command.stdout)))
    return paths


def _paths_in(facts: DiskFacts) -> Iterator[str]:
    yield from (*facts.files, *facts.listings, *facts.links)
    yield from (version.path for version in facts.files.values())
    yield from (version.path for loaders in facts.loaders.values() for version in loaders)
    for listing in facts.listings.values():
        yield from (*listing.directories, *listing.links, *(version.path for version in listing.files))
