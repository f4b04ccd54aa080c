"""What an action needed of the files that the build writes.

A lookup counts whether it failed or not, and a listing counts for the files that would be in it, so that the answer
does not depend on who came first.
"""

import fnmatch
import posixpath
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence, Set

from launcher.log.records import Access, Action
from launcher.log.sieve import Sieve

_LINKER = re.compile(r"[-/](?:ld(?:\.\w+)?|gold|lld|mold)$")
_PYTHON = re.compile(r"/(?:python|pypy)[\d.]*$")
_LIBRARY = re.compile(r"(?:^|[\s,])-l\s*(:?[^\s,;'\"]+)")
_GLOB = re.compile(r"[^\s;|&<>()=`]*[*?][^\s;|&<>()`]*")
_ROOT = re.compile(r"\$\{\w+\}")
_LIBTOOL_DIRECTORY = "/.libs"  # libtool lists it to delete the old versions of the one library that it makes


def needs(action: Action, written: Sieve, unlisted: Collection[str]) -> dict[str, Access]:
    """`unlisted` are the inputs that its depfile lacks. A depfile counts as read, since a cache may read nothing."""
    found: dict[str, Access] = dict.fromkeys(written.paths(action.missing), "lookup")
    for path in written.paths(action.probed):
        if posixpath.dirname(path) not in action.listed:  # `find` and `ls -l` look at every entry
            found[path] = "lookup"
    for hold in action.holds:
        if hold.access in ("read", "exec", "lookup") and written.paths([hold.path]):
            found.setdefault(hold.path, hold.access)  # an exec of a missing file stays a lookup
    found |= dict.fromkeys(written.paths(action.depends) | written.paths([*unlisted, *action.links]), "read")
    found |= dict.fromkeys(written.paths(action.executed), "exec")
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
    globs = _globs(action, directory)
    if not globs and any(map(_LINKER.search, action.executed)):
        globs = [glob for name in _LIBRARY.findall(_text(action)) for glob in _library_files(name)]
    elif not globs and _imports_from(action, directory):
        # A module that it imported is among its reads. One that was not there yet made it fail.
        globs = ["*.py", "*.so"] if action.exit else []
    elif not globs and action.kind != "compile" and not directory.endswith(_LIBTOOL_DIRECTORY):
        globs = ["[!.]*"]
    return re.compile("|".join(map(fnmatch.translate, globs)) or "(?!)").match


def _text(action: Action) -> str:
    return " ".join(word for command in action.commands for word in (*command.argv, *command.responses.values()))


def _globs(action: Action, directory: str) -> list[str]:
    """The patterns for names in this directory that stand in the action's own command."""
    found = []
    for word in _GLOB.findall(_text(action)):
        head, _, name = word.replace('"', "").replace("'", "").rpartition("/")
        places = {posixpath.normpath(posixpath.join(command.cwd, head)) for command in action.commands}
        if (directory in places or (head and f"/{directory}".endswith(f"/{head}"))) and name.strip("$?"):
            found.append(name)
    return found


def _library_files(name: str) -> list[str]:
    return [name[1:]] if name.startswith(":") else [f"lib{name}.so", f"lib{name}.a"]


def _imports_from(action: Action, directory: str) -> bool:
    """Whether Python lists a directory only because it is on its search path for modules."""
    if not any(map(_PYTHON.search, action.executed)):
        return False
    for command in action.commands:
        if directory in command.env.get("PYTHONPATH", "").split(":"):
            return True
        if directory == command.cwd and re.search(r"python[\d.]*\S* +(?:-\w+ +)*-\w*[cm]\b", " ".join(command.argv)):
            return True
    if re.search(rf"PYTHONPATH=\S*{re.escape(directory)}(?![\w/])", _text(action)):
        return True
    modules = re.compile(
        rf"{re.escape(directory)}/(?:[^/]+\.py|__pycache__/[^/]+|[^/]+/(?:__pycache__/)?__init__\.[^/]+)"
    )
    return any(modules.fullmatch(version.path) for version in action.inputs)
