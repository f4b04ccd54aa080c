"""Which names a command is after when it lists a directory, as far as its text tells. Paths are all absolute, or all
normalized."""

import fnmatch
import posixpath
import re
from collections.abc import Callable, Collection, Iterable

EVERYTHING = ("[!.]*",)
MODULES = ("*.py", "*.so")
INTERFACES = ("*.cmi", "*.class")

_LIBRARY = re.compile(r"(?:^|[\s,])-l\s*(:?[^\s,;'\"]+)")
_GLOB = re.compile(r"[^\s;|&<>()=`]*[*?][^\s;|&<>()`]*")
_SEARCHERS = re.compile(r"(?:^|[\s/])(?:ocamlc|ocamlopt|javac)(?:\.opt)?\s")
_IMPORTS_FROM_CWD = re.compile(r"python[\d.]*\S* +(?:-\w+ +)*-\w*[cm]\b")


def own_globs(text: str, cwds: Collection[str], directory: str) -> list[str]:
    """The patterns for names in a directory that stand in the command itself."""
    found = []
    for word in _GLOB.findall(text):
        head, _, name = word.replace('"', "").replace("'", "").rpartition("/")
        places = {posixpath.normpath(posixpath.join(cwd, head)) for cwd in cwds}
        if (directory in places or (head and f"/{directory}".endswith(f"/{head}"))) and name.strip("$?"):
            found.append(name)
    return found


def library_globs(text: str) -> list[str]:
    """What a linker looks for in its -L directories."""
    names = _LIBRARY.findall(text)
    return [glob for name in names for glob in ([name[1:]] if name[0] == ":" else [f"lib{name}.so", f"lib{name}.a"])]


def has_search_path(text: str) -> bool:
    """Whether it runs a compiler that lists directories to find the INTERFACES of other modules."""
    return _SEARCHERS.search(text) is not None


def is_module_path(text: str, cwd: str, python_path: str, directory: str) -> bool:
    """Whether Python would list a directory in search of modules."""
    if directory == cwd and _IMPORTS_FROM_CWD.search(text):
        return True
    entries = ":".join([python_path, *re.findall(r"PYTHONPATH=[\"']?([^\s\"']*)", text)]).split(":")
    scripts = [posixpath.dirname(name) or "." for name in re.findall(r"[^\s\"'=]+\.py\b", text)]
    places = filter(None, entries + scripts)
    return any(directory in (place, posixpath.normpath(posixpath.join(cwd, place))) for place in places)


def matcher(globs: Iterable[str]) -> Callable[[str], object]:
    return re.compile("|".join(map(fnmatch.translate, globs)) or "(?!)").match
