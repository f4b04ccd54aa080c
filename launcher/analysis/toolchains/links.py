"""Works out what went into each link: the compiles behind its objects, and the prebuilt libraries."""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain

from launcher.abi.compiler_identity import Compiler, compiler_named, from_macros
from launcher.abi.facts import NOTHING, Fact, facts_in
from launcher.abi.file_kinds import is_compiler, is_source, link_inputs, tool_name
from launcher.log.records import Action, Command, Log, Version
from launcher.log.sets.intersect import known_versions, read_versions
from launcher.tools.describe import Description, describe
from launcher.tools.syntax.response_files import split

_MAX_RESPONSES = 2000


@dataclass(eq=False)
class LinkPart:
    """A file that goes into a link."""

    version: Version
    name: str  # its path, or that of an archive that it is in
    compilers: tuple[Compiler, ...] = ()
    unit: Action | None = None  # the action that compiled it
    prebuilt: bool = False
    inner: list["LinkPart"] = field(default_factory=list)  # what the build made it from

    def leaves(self, seen: set["LinkPart"]) -> Iterator["LinkPart"]:
        """Yield the objects and prebuilt libraries in this part, other than those already `seen`."""
        pending = [self]
        while pending:
            if (part := pending.pop()) not in seen:
                seen.add(part)
                pending += reversed(part.inner)
                if part.unit or part.prebuilt:
                    yield part


class Links:
    """The links of a log, with their parts and tools. Each is computed on first use, since most logs need none."""

    def __init__(self, log: Log) -> None:
        self.log = log
        self.roots = log.roots
        self.facts = facts_in(log.facts)
        self.actions = [action for action in log.actions if action.kind == "link"]
        self._parts: dict[tuple[str, str | None], LinkPart] = {}

    def fact(self, version: Version) -> Fact:
        return self.facts.get(version.sha256, NOTHING)

    @cached_property
    def versions(self) -> set[Version]:
        return known_versions(self.log.actions)

    @cached_property
    def tools(self) -> dict[str, dict[str | None, Version]]:
        """The versions of each program that was run, by digest."""
        found: dict[str, dict[str | None, Version]] = {
            path: {} for action in self.log.actions for path in action.executed
        }
        for version in read_versions(self.log.actions):
            if version.path in found and version.sha256:
                found[version.path][version.sha256] = version
        return found

    @cached_property
    def declared_inputs(self) -> dict[tuple[str | None, str | None], tuple[str, ...]]:
        """The declared inputs of each rule, by the ids of its plan and itself."""
        return {(plan.id, rule.id): rule.inputs for plan in self.log.plans.values() for rule in plan.rules}

    def reads(self, unit: Action) -> Iterator[Version]:
        """A compile's inputs, and those of the precompiled headers that the build made for it."""
        used = self._precompiled.intersection(unit.inputs) if self._precompiled else ()
        return chain(*(self._producers[version.path, version.sha256].inputs for version in used), unit.inputs)

    @cached_property
    def _precompiled(self) -> set[Version]:
        return {one for one in self.versions if one.path.endswith((".gch", ".pch")) and self.is_made(one)}

    def newest(self, path: str) -> Version:
        """The newest version of a file that any action read. A cache's hit does not open its headers."""
        return self._newest.get(path) or Version(path, None)

    @cached_property
    def _newest(self) -> dict[str, Version]:
        return {version.path: version for version in sorted(self.versions, key=lambda version: version.mtime_ns)}

    def tool(self, action: Action, path: str) -> Version | None:
        """The version of a program that an action ran."""
        if len(versions := self.tools[path]) == 1:
            return next(iter(versions.values()))
        return next((version for version in action.inputs if version.path == path and version.sha256), None)

    def drivers(self, action: Action) -> dict[Compiler, Version]:
        """The compilers that an action ran. A script or a cache in front of one is none."""
        versions = filter(None, (self.tool(action, path) for path in action.executed if is_compiler(path)))
        return {compiler: version for version in versions if (compiler := from_macros(self.fact(version).macros))}

    def leaves(self, link: Action) -> list[LinkPart]:
        return list(self._whole(link).leaves(set()))

    def is_made(self, version: Version) -> bool:
        producer = self._producers.get((version.path, version.sha256))
        return producer is not None and producer.kind in ("compile", "archive", "link")

    def compiles(self, action: Action) -> list[Description]:
        """An action's commands that translate sources, with absolute paths, and response files as they were."""
        found = (self._describe(command) for command in action.commands)
        return [description for description in found if description.sources]

    def _describe(self, command: Command) -> Description:
        expand = self.roots.expand
        texts = {posixpath.basename(path): text for path, text in command.responses.items()}
        words, pending, left = [], list(reversed(command.argv)), _MAX_RESPONSES
        while pending:
            word = pending.pop()
            if word[:1] != "@":
                words.append(expand(word))
            elif (left := left - 1) >= 0:
                path = posixpath.normpath(posixpath.join(command.cwd, word[1:]))
                pending += reversed(split(command.responses.get(path) or texts.get(posixpath.basename(word[1:]), "")))
        return describe(words, expand(command.cwd))

    @cached_property
    def _producers(self) -> dict[tuple[str, str | None], Action]:
        """A rule that runs a sub-make has that one's output too, so custom commands give way."""
        actions = sorted(self.log.actions, key=lambda action: action.kind != "custom")
        return {(output.path, output.sha256): action for action in actions for output in action.outputs}

    def _whole(self, link: Action) -> LinkPart:
        version = link.outputs[0] if link.outputs else Version(link.id, None)
        whole = LinkPart(version, version.path)
        pending = [(whole, link)]
        while pending:
            part, action = pending.pop()
            if action.kind == "compile" or (action.kind == "link" and self._translates(action)):
                part.unit = action
                part.compilers = self._compilers(action) or self._namesakes.get(tool_name(action), ())
            if action.kind != "compile":
                inputs = self._inputs(action, part.name if action.kind == "archive" else None)
                part.inner = [self._part(version, name, pending) for version, name in inputs]
        return whole

    def _compilers(self, unit: Action) -> tuple[Compiler, ...]:
        return (*self.drivers(unit), *(one for output in unit.outputs[:1] for one in self._signers(output)))[:1]

    @cached_property
    def _namesakes(self) -> dict[tuple[str, str], tuple[Compiler, ...]]:
        """The compiler that each command name last ran, for the cache hits that ran none."""
        compiles = (action for action in self.log.actions if action.kind == "compile")
        return {tool_name(action): found for action in compiles if (found := self._compilers(action))}

    def _translates(self, link: Action) -> bool:
        return any(map(is_source, (version.path for version in link.inputs)))

    def _inputs(self, action: Action, archive: str | None) -> Iterator[tuple[Version, str]]:
        """Each input of a link or archive, with the name to show: for a thin archive's member, that of the archive."""
        inputs = list(link_inputs(action))
        archives = {
            posixpath.basename(member): version.path for version in inputs for member in self.fact(version).members
        }
        for version in inputs:
            if self.fact(version).format not in ("thin", "script"):
                yield version, archive or archives.get(posixpath.basename(version.path), version.path)

    def _part(self, version: Version, name: str, pending: list[tuple[LinkPart, Action]]) -> LinkPart:
        key = version.path, version.sha256
        if key not in self._parts:
            part = self._parts[key] = LinkPart(version, name)
            if self.is_made(version):
                pending.append((part, self._producers[key]))
            else:
                part.prebuilt, part.compilers = True, self._signers(version)
        return self._parts[key]

    def _signers(self, version: Version) -> tuple[Compiler, ...]:
        return tuple(dict.fromkeys(filter(None, map(compiler_named, self.fact(version).compilers))))


def name_of(action: Action) -> str:
    """The name of an action's target, or else its id."""
    return action.target or action.id
