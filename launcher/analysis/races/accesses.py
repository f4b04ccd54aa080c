"""Works out what an action observed of the files that the build writes.

A lookup counts whether it failed or not, and a listing counts for the files that would be in it, so that the answer
does not depend on who came first.
"""

import posixpath
from collections.abc import Collection, Iterator

from launcher.log.records import Access, Action
from launcher.log.sets.intersect import PathFilter


def needs(action: Action, written: PathFilter, unlisted: Collection[str]) -> dict[str, Access]:
    """The files that an action read, ran or looked for by name.

    `unlisted` are the inputs that its depfile lacks. A depfile counts as read, since a cache may read nothing.
    """
    found: dict[str, Access] = dict.fromkeys(written.paths(action.missing), "lookup")
    for path in written.paths(action.probed):
        if posixpath.dirname(path) not in action.listed:  # `find` and `ls -l` look at every entry
            found[path] = "lookup"
    for hold in action.holds:
        in_passing = hold.access == "lookup" and posixpath.dirname(hold.path) in action.listed
        if hold.access in ("read", "exec", "lookup") and not in_passing and hold.path in written.wanted:
            found.setdefault(hold.path, hold.access)  # an exec of a missing file stays a lookup
    for path in (*written.paths(action.depends), *unlisted, *action.links):
        if path in written.wanted:
            found[path] = "read"
    for path in action.executed:
        if path in written.wanted:
            found[path] = "exec"
    return found


def missed_directories(action: Action) -> set[str]:
    """The directories above an action's failed lookups. One of them may be a symlink that was not there yet."""
    return {place for directory in set(map(posixpath.dirname, action.missing)) for place in lineage(directory)}


def missed(action: Action, path: str) -> bool:
    """Whether an action failed to find a path, or found nothing by way of it."""
    if path in action.missing:
        return True
    return path not in action.links and any(other.startswith(f"{path}/") for other in action.missing)


def listed_directories(action: Action) -> set[str]:
    """The directories that an action listed, or that the guard refused to let it list."""
    refused = (hold.path for hold in action.holds if hold.access == "list" and hold.outcome == "refused")
    return {*action.listed, *(place for path in refused for place in (path, posixpath.dirname(path)))}


def lineage(path: str) -> Iterator[str]:
    """A path, and each directory above it."""
    while path:
        yield path
        path = path.rpartition("/")[0]
