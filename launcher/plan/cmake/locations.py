"""Finds the file and line of CMake's targets, dependencies and custom commands.

The File API is exact, but answers only if a client asked before the directory was generated, and says nothing of custom
commands. For the rest, the CMakeLists.txt of the target's directory is searched.
"""

import os
from functools import cache

from msgspec.structs import replace

from launcher.log.records import Target
from launcher.plan.cmake.build_dir import OWN_TARGET, is_in_target_directory, source_directory
from launcher.plan.cmake.file_api import Place, read_replies
from launcher.plan.cmake.list_file import CMakeCall, ListFile
from launcher.plan.graph import RuleGraph
from launcher.plan.paths import Paths, Sources, optional_text

_INSTALL_HEADING = "# Install script for directory: "


class LocationFinder:
    """Finds locations for one build tree. `directories` has each target's, from the top of that tree."""

    def __init__(self, directories: dict[str, str], paths: Paths, sources: Sources) -> None:
        self._paths = paths
        self._source = source_directory(paths.directory) or paths.directory
        self._file = cache(lambda path: ListFile(sources.consult(path)))
        self._location = cache(paths.location)
        lists = {directory: self._find_list(directory) for directory in set(directories.values())}
        self._lists = {name: lists[directory] for name, directory in directories.items()}
        self._replies = read_replies(paths.directory, self._source, sources)
        made = {name: reply.made for name, reply in self._replies.items()}
        self._places = {name: made.get(name) or self._search(name) for name in directories}

    def locate(self, graph: RuleGraph) -> None:
        """Fill in the locations of targets and rules."""
        locations = {name: self._paths.location(*found[-1]) for name, found in self._places.items() if found}
        utilities = {target.name for target in graph.targets if target.type == "UTILITY"}
        graph.targets = [
            replace(target, location=locations.get(target.name), depends_at=self._depends_at(target, utilities))
            for target in graph.targets
        ]
        for rule in graph.rules:
            if rule.target is None or rule.phony:
                continue
            rule.target_defined_at = locations.get(rule.target)
            if rule.always:
                rule.defined_at = rule.target_defined_at
                rule.builds_nothing |= not rule.outputs and self._uses_terminal(rule.target)
            elif rule.outputs and not is_in_target_directory(rule.outputs[0]):
                found = self._declaring(rule.target, rule.outputs[0])
                rule.defined_at = self._paths.location(found[0], found[1].line) if found else None

    def companions(self, target: str, byproduct: str) -> list[str]:
        """The base names of the outputs of the command that declares a byproduct."""
        if not (found := self._declaring(target, byproduct)):
            return []
        call = found[1]
        if call.command == "externalproject_add":
            return [f"{target}-build"]
        return call.declared("OUTPUT") if call.command == "add_custom_command" else call.arguments[:1]

    def _depends_at(self, target: Target, utilities: set[str]) -> tuple[tuple[str, ...], ...]:
        found = [self._dependency_places(target.name, other, other in utilities) for other in target.depends]
        return tuple(tuple(self._location(*place) for place in places) for places in found) if any(found) else ()

    def _dependency_places(self, target: str, dependency: str, is_utility: bool) -> list[Place]:
        """Returns the innermost call that names a dependency, and its callers.

        A library's place is always the add_dependencies, since a function that is given its name may link it too.
        """
        if dependency == OWN_TARGET:
            return []
        if target not in self._replies:
            call = self._file(self._lists[target]).adding_dependency(target, dependency)
            return [(self._lists[target], call.line)] if call else []
        places = self._replies[target].dependencies.get(dependency, [])
        for depth, (path, line) in enumerate(places if is_utility else places[:1]):
            if call := self._file(path).naming(dependency, line):
                return [(path, call.line), *places[depth + 1 :]]
        return places

    def _search(self, target: str) -> list[Place]:
        call = self._file(self._lists[target]).defining(target)
        return [(self._lists[target], call.line)] if call else []

    def _declaring(self, target: str, output: str) -> tuple[str, CMakeCall] | None:
        for path in dict.fromkeys([*(path for path, _ in self._places[target][-1:]), self._lists[target]]):
            if call := self._file(path).declaring(output):
                return path, call
        return None

    def _uses_terminal(self, target: str) -> bool:
        """Whether a target has USES_TERMINAL, of which CMake's Makefiles keep no trace."""
        calls = (self._file(path).at(line) for path, line in self._places[target][:1])
        return any(call and call.command == "add_custom_target" and "USES_TERMINAL" in call.arguments for call in calls)

    def _find_list(self, directory: str) -> str:
        """Returns the CMakeLists.txt of a build subdirectory, whose install script names its source directory."""
        script = os.path.join(self._paths.directory, directory, "cmake_install.cmake")
        heading = optional_text(script).partition("\n")[0]
        named = heading.startswith(_INSTALL_HEADING)
        source = heading.removeprefix(_INSTALL_HEADING) if named else os.path.join(self._source, directory)
        return os.path.join(source, "CMakeLists.txt")
