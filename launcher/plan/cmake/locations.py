"""Where CMake's targets and custom commands are written down.

The File API is exact, but answers only if a client asked before the directory was generated, and says nothing of custom
commands. For the rest, the CMakeLists.txt of the target's directory is searched.
"""

import os
import re
from functools import cache

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from launcher.plan.cmake.build_dir import source_directory
from launcher.plan.graph import RuleGraph
from launcher.plan.paths import Paths, Sources, optional_content, optional_text

_TOKEN = re.compile(
    r"""\#?\[(?P<level>=*+)\[.*?(?:\](?P=level)\]|\Z)|\#[^\n]*+|"(?:[^"\\]|\\.)*"?|[()]|(?:[^\s()\#"\\]|\\.)+""",
    re.DOTALL,
)
_VARIABLE = re.compile(r"\$\{[^{}]*+\}|\$<[^<>]*+>")
_DEFINING = ("add_custom_target", "add_executable", "add_library")
_USING = re.compile(
    r"add_(?:dependencies|subdirectory|test|custom_command)|(?:target|set|get|find|cmake)_.*"
    r"|set|unset|list|string|file|project|option|message|install|export|include|if|elseif|foreach|function|macro"
)
_DECLARING = ("OUTPUT", "BYPRODUCTS", "BUILD_BYPRODUCTS")


class CMakeCall(Struct, frozen=True):
    command: str
    arguments: list[str]
    line: int

    def declared(self, *keywords: str) -> list[str]:
        """The base names that follow these keywords."""
        found, active = [], False
        for argument in self.arguments:
            if argument.isupper() and argument.replace("_", "").isalpha():
                active = argument in keywords
            elif active:
                found.append(os.path.basename(argument))
        return found


class ListFile:
    """The calls of one file, with the variables that it sets to one plain word filled in."""

    def __init__(self, path: str) -> None:
        self.calls = _substituted(_calls(optional_text(path).removeprefix("\ufeff")))
        self._makers = [call for call in self.calls if call.arguments and not _USING.fullmatch(call.command)]
        self._makers.sort(key=lambda call: call.command not in _DEFINING)
        self._by_name = {call.arguments[0]: call for call in reversed(self._makers)}
        self._by_output = {name: call for call in reversed(self.calls) for name in call.declared(*_DECLARING)}

    def at(self, line: int) -> CMakeCall | None:
        return next((call for call in self.calls if call.line == line), None)

    def defining(self, target: str) -> CMakeCall | None:
        """The call that names a target, or else the helper whose first argument is the largest part of that name."""
        if call := self._named(self._by_name, target):
            return call
        parts = [name for name in self._by_name if len(name) > 2 and name in target]
        helpers = [self._by_name[name] for name in sorted(parts, key=len, reverse=True)]
        return next((call for call in helpers if call.command not in _DEFINING), None)

    def declaring(self, output: str) -> CMakeCall | None:
        """The call that declares an output, or else the helper that takes it first, as `mlir_tablegen` does."""
        name = os.path.basename(output)
        helper = self._by_name.get(name)
        return self._named(self._by_output, name) or (helper if helper and helper.command not in _DEFINING else None)

    @staticmethod
    def _named(calls: dict[str, CMakeCall], name: str) -> CMakeCall | None:
        """A name with variables in it counts if it is the only one to fit."""
        if name in calls:
            return calls[name]
        fitting = [call for pattern, call in calls.items() if "$" in pattern and _fits(pattern, name)]
        return fitting[0] if len(fitting) == 1 else None


def _fits(pattern: str, name: str) -> bool:
    first, *rest = _VARIABLE.split(pattern)
    if not rest or not any((first, *rest)) or not name.startswith(first):
        return False
    position = len(first)
    for part in rest[:-1]:
        if (position := name.find(part, position)) < 0:
            return False
        position += len(part)
    return name[position:].endswith(rest[-1])


def _calls(text: str) -> list[CMakeCall]:
    calls: list[CMakeCall] = []
    depth, name, line, counted = 0, "", 1, 0
    for found in _TOKEN.finditer(text):
        token = found[0]
        if token == "(":
            if not depth:
                line, counted = line + text.count("\n", counted, found.start()), found.start()
                calls.append(CMakeCall(name.lower(), [], line))
            depth += 1
        elif token == ")":
            depth = max(depth - 1, 0)
        elif token.startswith("#"):
            continue
        elif depth:
            calls[-1].arguments.append(token.strip('"'))
        else:
            name = token
    return calls


def _substituted(calls: list[CMakeCall]) -> list[CMakeCall]:
    values: dict[str, str] = {}
    for call in calls:
        call.arguments[:] = [_VARIABLE.sub(lambda found: values.get(found[0], found[0]), it) for it in call.arguments]
        if call.command == "project" and call.arguments:
            values["${PROJECT_NAME}"] = call.arguments[0][:256]
        elif call.command == "set" and len(call.arguments) == 2 and len(call.arguments[1]) < 256:
            values[f"${{{call.arguments[0]}}}"] = call.arguments[1]
    return calls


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


class Finder:
    """For one build tree. `directories` has each target's, from the top of that tree."""

    def __init__(self, directories: dict[str, str], paths: Paths, sources: Sources) -> None:
        self._paths = paths
        self._source = source_directory(paths.directory) or paths.directory
        self._file = cache(ListFile)
        lists = {directory: self._find_list(directory) for directory in set(directories.values())}
        self._lists = {name: lists[directory] for name, directory in directories.items()}
        replies = _read_replies(os.path.join(paths.directory, ".cmake/api/v1/reply"), self._source, sources)
        self._places = {name: replies.get(name) or self._search(name) for name in directories}

    def locate(self, graph: RuleGraph) -> None:
        """Fill in the locations of targets and rules."""
        locations = {name: self._paths.location(*found[-1]) for name, found in self._places.items() if found}
        graph.targets = [replace(target, location=locations.get(target.name)) for target in graph.targets]
        for rule in graph.rules:
            if rule.target is None or rule.phony:
                continue
            rule.target_defined_at = locations.get(rule.target)
            if rule.always:
                rule.defined_at = rule.target_defined_at
                rule.builds_nothing |= not rule.outputs and self._uses_terminal(rule.target)
            elif rule.outputs and f"CMakeFiles/{rule.target}.dir/" not in rule.outputs[0]:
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

    def _search(self, target: str) -> list[Place]:
        call = self._file(self._lists[target]).defining(target)
        return [(self._lists[target], call.line)] if call else []

    def _declaring(self, target: str, output: str) -> tuple[str, CMakeCall] | None:
        for path in dict.fromkeys([*(path for path, _ in self._places[target][-1:]), self._lists[target]]):
            if call := self._file(path).declaring(output):
                return path, call
        return None

    def _uses_terminal(self, target: str) -> bool:
        """CMake's Makefiles keep no trace of this option."""
        calls = (self._file(path).at(line) for path, line in self._places[target][:1])
        return any(call and call.command == "add_custom_target" and "USES_TERMINAL" in call.arguments for call in calls)

    def _find_list(self, directory: str) -> str:
        """A build directory need not have its source directory's name, but its install script gives that."""
        script = os.path.join(self._paths.directory, directory, "cmake_install.cmake")
        heading = optional_text(script).partition("\n")[0]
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
