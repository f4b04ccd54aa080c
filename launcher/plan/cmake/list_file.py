"""Finds calls in a CMakeLists.txt or a module, without running it."""

import os
import re
from bisect import bisect_left

from msgspec import Struct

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
_BOUNDS = ("function", "endfunction", "macro", "endmacro")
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

    def __init__(self, text: str) -> None:
        self.calls = _substituted(_calls(text.removeprefix("\ufeff")))
        self._by_line = {call.line: call for call in reversed(self.calls)}
        self._functions = [call.line for call in self.calls if call.command in _BOUNDS]  # each start, then its end
        self._setting: dict[str, list[CMakeCall]] = {}
        for call in self.calls:
            for name in call.arguments[1:] if call.command in ("set", "list") else ():
                self._setting.setdefault(name, []).append(call)
        adding = (call for call in reversed(self.calls) if call.command == "add_dependencies")
        self._by_dependency = {(call.arguments[0], name): call for call in adding for name in call.arguments[1:]}
        self._makers = [call for call in self.calls if call.arguments and not _USING.fullmatch(call.command)]
        self._makers.sort(key=lambda call: call.command not in _DEFINING)
        self._by_name = {call.arguments[0]: call for call in reversed(self._makers)}
        self._by_output = {name: call for call in reversed(self.calls) for name in call.declared(*_DECLARING)}

    def at(self, line: int) -> CMakeCall | None:
        return self._by_line.get(line)

    def naming(self, name: str, line: int) -> CMakeCall | None:
        """The call at a line if it has `name` as an argument, or else its function's last `set` or `list` that has."""
        if (call := self.at(line)) and name in call.arguments:
            return call
        position = bisect_left(self._functions, line)
        if position % 2 == 0:
            return None
        earlier = (call for call in self._setting.get(name, ()) if self._functions[position - 1] < call.line < line)
        return max(earlier, key=lambda call: call.line, default=None)

    def adding_dependency(self, target: str, dependency: str) -> CMakeCall | None:
        return self._by_dependency.get((target, dependency))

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
        """Returns the call for a name. One with variables in it counts if it is the only one to fit."""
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
