"""Where CMake's targets and custom commands are written down.

The File API is exact, but answers only if a client asked before the directory was generated, and says nothing of custom
commands. For the rest, the CMakeLists.txt of the target's directory is searched.
"""

import os
from functools import cache

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from launcher.plan.cmake import source_directory
from launcher.plan.cmake_lists import Call, ListFile
from launcher.plan.files import Paths, Sources, optional_content, optional_text
from launcher.plan.graph import Graph, Node

_INSTALL_HEADING = "# Install script for directory: "

Place = tuple[str, int]


class _Frame(Struct):
    file: int
    line: int | None = None
    command: int | None = None
    parent: int | None = None


class _Backtraces(Struct):
    commands: list[str]
    files: list[str]
    nodes: list[_Frame]


class _Reply(Struct, rename="camel"):
    name: str
    backtrace: int
    backtrace_graph: _Backtraces

    def places(self, source: str) -> list[Place]:
        """From the command that made the target, out through the functions that called it, within one file's body."""
        graph = self.backtrace_graph
        found: list[Place] = []
        frame = graph.nodes[self.backtrace]
        while frame.line and frame.command is not None and len(found) < len(graph.nodes):
            if graph.commands[frame.command] in ("include", "find_package"):
                break
            found.append((os.path.join(source, graph.files[frame.file]), frame.line))
            if frame.parent is None:
                break
            frame = graph.nodes[frame.parent]
        return found


def locate(graph: Graph, directories: dict[str, str], paths: Paths, sources: Sources) -> None:
    """Fill in the locations of targets and rules. `directories` has each target's, from the top of the build tree."""
    if not (source := source_directory(paths.directory)):
        return
    finder = _Finder(source, paths, sources)
    places = {target.name: finder.target(target.name, directories[target.name]) for target in graph.targets}
    locations = {name: paths.location(*found[-1]) for name, found in places.items() if found}
    graph.targets = [replace(target, location=locations.get(target.name)) for target in graph.targets]
    for node in graph.nodes:
        if node.target is None or node.phony:
            continue
        node.target_location = locations.get(node.target)
        if node.always:
            node.location = node.target_location
            node.builds_nothing |= not node.outputs and finder.uses_terminal(places[node.target])
        elif node.outputs and f"CMakeFiles/{node.target}.dir/" not in node.outputs[0]:
            place = finder.command(node, places[node.target], directories[node.target])
            node.location = paths.location(*place) if place else None


class _Finder:
    def __init__(self, source: str, paths: Paths, sources: Sources) -> None:
        self._source = source
        self._build = paths.directory
        self._replies = _read_replies(os.path.join(paths.directory, ".cmake/api/v1/reply"), source, sources)
        self._file = cache(ListFile)
        self._list_of = cache(self._find_list)

    def target(self, name: str, directory: str) -> list[Place]:
        if places := self._replies.get(name):
            return places
        path = self._list_of(directory)
        call = self._file(path).defining(name)
        return [(path, call.line)] if call else []

    def command(self, node: Node, target_places: list[Place], directory: str) -> Place | None:
        for path in dict.fromkeys([*(path for path, _ in target_places[-1:]), self._list_of(directory)]):
            if call := self._file(path).declaring(node.outputs[0]):
                return path, call.line
        return None

    def uses_terminal(self, places: list[Place]) -> bool:
        """CMake's Makefiles keep no trace of this option."""
        call: Call | None = self._file(places[0][0]).at(places[0][1]) if places else None
        return call is not None and call.command == "add_custom_target" and "USES_TERMINAL" in call.arguments

    def _find_list(self, directory: str) -> str:
        """A build directory need not have its source directory's name, but its install script gives that."""
        heading = optional_text(os.path.join(self._build, directory, "cmake_install.cmake")).partition("\n")[0]
        named = heading.startswith(_INSTALL_HEADING)
        source = heading.removeprefix(_INSTALL_HEADING) if named else os.path.join(self._source, directory)
        return os.path.join(source, "CMakeLists.txt")


def _read_replies(directory: str, source: str, sources: Sources) -> dict[str, list[Place]]:
    sources.watch(directory)
    found = {}
    for name in sorted(os.listdir(directory)) if os.access(directory, os.R_OK | os.X_OK) else ():
        if name.startswith("target-"):
            text = optional_content(os.path.join(directory, name)).decode(errors="replace")
            try:
                reply = msgspec.json.decode(text, type=_Reply)
                found[reply.name] = reply.places(source)
            except (msgspec.MsgspecError, IndexError):
                continue
    return found
