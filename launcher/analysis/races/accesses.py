"""What an action needed of the files that the build writes.

A lookup counts whether it failed or not, and a listing counts for the files that would be in it, so that the answer
does not depend on who came first.
"""

import posixpath
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence, Set

from launcher.log.records import Access, Action
from launcher.log.sets.intersect import Sieve
from launcher.tools import listings

_LINKER = re.compile(r"[-/](?:ld(?:\.\w+)?|gold|lld|mold)$")
_PYTHON = re.compile(r"/(?:python|pypy)[\d.]*$")
_ROOT = re.compile(r"\$\{\w+\}")
_LIBTOOL_DIRECTORY = "/.libs"  # libtool lists it to delete the old versions of the one library that it makes


def needs(action: Action, written: Sieve, unlisted: Collection[str]) -> dict[str, Access]:
    """`unlisted` are the inputs that its depfile lacks. A depfile counts as read, since a cache may read nothing."""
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


def listed_files(action: Action, contents: Mapping[str, Sequence[str]], roots: Set[str]) -> Iterator[str]:
    """The files in the directories that an action listed, as far as it could care about them."""
    refused = [hold.path for hold in action.holds if hold.access == "list"]
    directories = {*action.listed, *(path if path in contents else posixpath.dirname(path) for path in refused)}
    for directory in directories & contents.keys() - roots:
        if not _ROOT.fullmatch(directory):
            matters = _interest(action, directory)
            yield from (path for path in contents[directory] if matters(posixpath.basename(path)))


def _interest(action: Action, directory: str) -> Callable[[str], object]:
    """Which names in a directory its listing was for."""
    text = action.text
    if globs := listings.own_globs(text, [command.cwd for command in action.commands], directory):
        return listings.matcher(globs)
    if any(map(_LINKER.search, action.executed)):
        return listings.matcher(listings.library_globs(text))
    # A module that it imported is among its reads. One that was not there yet made it fail.
    if listings.has_search_path(text):
        return listings.matcher(listings.INTERFACES if action.exit else ())
    if _imports_from(action, text, directory):
        return listings.matcher(listings.MODULES if action.exit else ())
    in_earnest = action.kind != "compile" and not directory.endswith(_LIBTOOL_DIRECTORY)
    return listings.matcher(listings.EVERYTHING if in_earnest else ())


def _imports_from(action: Action, text: str, directory: str) -> bool:
    """Whether Python lists a directory only because it is on its search path for modules."""
    if not any(map(_PYTHON.search, action.executed)):
        return False
    if any(listings.is_module_path(text, one.cwd, one.env.get("PYTHONPATH", ""), directory) for one in action.commands):
        return True
    modules = re.compile(
        rf"{re.escape(directory)}/(?:[^/]+\.py|__pycache__/[^/]+|[^/]+/(?:__pycache__/)?__init__\.[^/]+)"
    )
    return any(modules.fullmatch(version.path) for version in action.inputs)
