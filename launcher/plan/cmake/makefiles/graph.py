"""Reads CMake's Unix Makefiles into a graph.

Makefile2 orders whole targets. Each target is two runs of make on its own build.make: `depend`, which runs the custom
commands that its sources need, and then `build`. Phony rules mark its start and the end of each run.
"""

import os
import re

from launcher.log.records import Target
from launcher.plan.cmake.build_dir import TARGET_DIRECTORY, TOP
from launcher.plan.cmake.locations import LocationFinder
from launcher.plan.cmake.makefiles.byproducts import assign_byproducts
from launcher.plan.cmake.makefiles.parse import Makefile, MakeTarget
from launcher.plan.graph import RuleGraph, distinct, reach
from launcher.plan.paths import Paths, Sources, unescape
from launcher.plan.rule import PlanRule

# The rules of each directory's own Makefile, by a word of their commands. The last stands for any other.
HOUSEKEEPING = {
    "cmake_install.cmake": "install",
    "ctest": "test",
    "cpack": "package",
    "cmake_clean": "clean",
    "cmake_directory_clean": "clean",
    "": "rebuild_cache",
}

_TARGET = re.compile(rf"((?:(.*)/)?{TARGET_DIRECTORY})/all")
_LINK_SCRIPT = re.compile(r" -E cmake_link_script (.*) --verbose=")
_PROGRESS = re.compile(r"--progress-num=([\d,]+)")
_LINKING = re.compile(r'"Linking \S+ (executable|static library|shared library|shared module) ')
_DEPFILE = re.compile(r'^  "(?:[^"\\]|\\.)*" "((?:[^"\\]|\\.)*)" "\w+" "((?:[^"\\]|\\.)*)"$', re.MULTILINE)
_TYPES = {"shared module": "MODULE_LIBRARY"}


def read_cmake_makefiles(paths: Paths, sources: Sources) -> RuleGraph:
    top = Makefile(sources).read(os.path.join(paths.directory, TOP))
    graph = RuleGraph("cmake-make")
    ends = {name: graph.add(PlanRule(name, phony=True, names=(name,))) for name in top.entries if _is_all(name)}
    names = _target_names(top)
    readers = []
    for name, end in ends.items():
        awaited = distinct(ends[other] for other in top.entries[name].prerequisites if other in ends)
        graph.rules[end].id = paths.id(name)
        if name in names and (found := _TARGET.fullmatch(name)):
            readers.append(_TargetReader(graph, paths, sources, found[1], found[2] or "", names[name]))
            depends = distinct(names[other] for other in top.entries[name].prerequisites if other in names)
            graph.targets.append(readers[-1].read(awaited, end, depends))
        else:
            graph.rules[end].after, graph.rules[end].goal = awaited, name
    if "codegen" in top.entries and "codegen" not in names.values():
        codegen = {f"{reader.home}/codegen": reader for reader in readers}
        _add_codegen(graph, paths, top, {name: it.generated() for name, it in codegen.items() if name in top.entries})
    _join_copies(graph)
    finder = LocationFinder({reader.name: reader.directory for reader in readers}, paths, sources)
    assign_byproducts(graph, paths, sources, finder, {reader.name: (reader.home, reader.customs) for reader in readers})
    for name in distinct(HOUSEKEEPING.values()):
        graph.add(
            PlanRule(paths.id(f"CMakeFiles/{name}.util"), names=(f"{name}.util",), goal=name, builds_nothing=True)
        )
    graph.defaults = [ends["all"]] if "all" in ends else []
    graph.mark_all(graph.defaults)
    finder.locate(graph)
    return graph


def _target_names(top: Makefile) -> dict[str, str]:
    """Maps each goal DIRECTORY/all to its target's name, from the rules `NAME: DIRECTORY/rule`."""
    rules = ((name, "".join(entry.prerequisites)) for name, entry in top.entries.items())
    return {f"{needed.removesuffix('/rule')}/all": name for name, needed in rules if needed.endswith("/rule")}


def _add_codegen(graph: RuleGraph, paths: Paths, top: Makefile, generated: dict[str, tuple[int, ...]]) -> None:
    """Adds the `codegen` goals. Each target's waits for some whole targets, and then runs only its own `triggers`."""
    goals = [name for name in top.entries if name.rpartition("/")[2] == "codegen" and top.entries[name].prerequisites]
    for name in distinct([*goals, *generated]):
        graph.add(PlanRule(paths.id(name), phony=True, names=(name,), goal=name, triggers=generated.get(name, ())))
    indices = {rule.names[0]: index for index, rule in enumerate(graph.rules) if rule.phony}
    for name in (*goals, *generated):
        needed = top.entries[name].prerequisites
        graph.rules[indices[name]].after = distinct(indices[other] for other in needed if other in indices)


def _is_all(name: str) -> bool:
    return name == "all" or name.endswith("/all")


def _join_copies(graph: RuleGraph) -> None:
    """Marks the copies of each custom command, which CMake puts into every target that needs it."""
    by_id: dict[str, list[int]] = {}
    for index, rule in enumerate(graph.rules):
        if not rule.phony:
            by_id.setdefault(rule.id, []).append(index)
    for indices in by_id.values():
        copies = tuple(indices) if len(indices) > 1 else ()
        for index in copies:
            rule = graph.rules[index]
            rule.id, rule.copies = f"{rule.id}@{rule.target}", copies


class _TargetReader:
    """Adds the rules of one build.make."""

    def __init__(self, graph: RuleGraph, paths: Paths, sources: Sources, home: str, directory: str, name: str) -> None:
        self.graph, self.paths, self.sources = graph, paths, sources
        self.home, self.directory, self.name = home, directory, name
        self.customs: list[int] = []  # the rules that run commands of the project's own
        self.type = "UTILITY"
        self.own_rule = os.path.join(self.directory, "CMakeFiles", self.name)
        self.makefile = Makefile(sources).read(self._path("build.make"))
        for included in ("flags.make", "progress.make"):
            if os.path.exists(self._path(included)):
                self.makefile.read(self._path(included))
        listed = _DEPFILE.findall(sources.consult(self._path("DependInfo.cmake")))
        self.depfiles = {paths.output(unescape(output)): unescape(depfile) for output, depfile in listed}
        self.indices: dict[str, int] = {}
        self.twins: dict[str, list[str]] = {}
        for twin, entry in self.makefile.entries.items():
            # A rule's further outputs each depend on its first, and are only touched.
            if len(entry.prerequisites) == 1 and entry.recipe and all(map(_is_touch, entry.recipe)):
                self.twins.setdefault(entry.prerequisites[0], []).append(twin)
        self.firsts = {twin: first for first, twins in self.twins.items() for twin in twins}

    def _path(self, name: str) -> str:
        return os.path.join(self.paths.directory, self.home, name)

    def read(self, awaited: tuple[int, ...], end: int, depends: tuple[str, ...]) -> Target:
        rules = self.graph.rules
        start = gate = self._phony("start", awaited)
        for phase in ("depend", "build"):
            gate = self._phony(phase, (gate, *self._add_phase(f"{self.home}/{phase}", gate)))
        rules[end].after, rules[end].target, rules[end].goal = (gate,), self.name, self.name
        rules[end].names += (f"target {self.name}",)
        self._mark_direct()
        return Target(self.name, self.type, None, depends, (start,), end)

    def generated(self) -> tuple[int, ...]:
        """The rules that the `codegen` goal runs."""
        needed = self._behind([f"{self.home}/codegen"], through_recipes=True)
        return distinct(self.indices[name] for name in needed if name in self.indices)

    def _phony(self, suffix: str, after: tuple[int, ...]) -> int:
        name = f"{self.home}/{suffix}"
        return self.graph.add(PlanRule(self.paths.id(name), after=after, target=self.name, phony=True, names=(name,)))

    def _add_phase(self, goal: str, gate: int) -> list[int]:
        """Add the rules that a goal needs and that an earlier phase has not run."""
        added = {}
        for name in self._behind(self.makefile.entries.get(goal, MakeTarget()).prerequisites, through_recipes=True):
            if self._has_recipe(name) and name not in self.indices:
                added[name] = self.indices[name] = self.graph.add(self._rule(name))
        for name, index in added.items():
            rule = self.graph.rules[index]
            needed = self._behind(self.makefile.entries[name].prerequisites, through_recipes=False)
            rule.triggers = distinct(self.indices[it] for it in needed if it in self.indices and it != name)
            rule.after = (gate, *rule.triggers)
            rule.inputs = distinct(self._input(it) for it in needed if self._is_file(it) and it != name)
            rule.always |= "cmake_force" in needed
        return list(added.values())

    def _has_recipe(self, name: str) -> bool:
        return name not in self.firsts and bool(self.makefile.entries.get(name, MakeTarget()).recipe)

    def _is_file(self, name: str) -> bool:
        return name != self.own_rule and name not in self.makefile.phony

    def _input(self, name: str) -> str:
        is_source = os.path.isabs(name) and name not in self.makefile.entries
        return self.paths.source(name) if is_source else self.paths.output(name)

    def _behind(self, names: list[str], through_recipes: bool) -> list[str]:
        """These prerequisites and theirs, in the order in which make meets them."""

        def onward(name: str) -> list[str]:
            entry = self.makefile.entries.get(name)
            return entry.prerequisites if entry and (through_recipes or not self._has_recipe(name)) else []

        return reach(names, onward)

    def _rule(self, name: str) -> PlanRule:
        names = (name, *self.twins.get(name, ()))
        rule = PlanRule(
            self.paths.id(name), names=names, target=self.name, goal=self.name, always=not self._is_file(name)
        )
        rule.makefile = f"{self.home}/build.make"
        rule.outputs = distinct(self.paths.output(it) for it in names if self._is_file(it))
        if depfile := self.depfiles.get(self.paths.output(name)):
            rule.depfile, rule.directory = self.paths.output(depfile), self.paths.output(self.directory)
        self._add_recipe(rule, [self.makefile.expand(line) for line in self.makefile.entries[name].recipe])
        if name.startswith(f"{self.home}/"):
            self.type = "OBJECT_LIBRARY" if self.type == "UTILITY" and name.endswith(".o") else self.type
        elif any(not _is_generated(line) for line in rule.lines or rule.commands):
            self.customs.append(len(self.graph.rules))
        return rule

    def _add_recipe(self, rule: PlanRule, recipe: list[str]) -> None:
        commands: list[str] = []
        lines: list[str] = []
        for line in recipe:
            text = line.lstrip(" \t@+-")
            if "-" in line[: len(line) - len(text)]:
                rule.tolerant, rule.ignored = True, (*rule.ignored, len(lines))
            lines.append(text)
            if script := _LINK_SCRIPT.search(text):
                commands += self._link_lines(script[1])
            elif text:
                commands.append(text)
            if " -E cmake_echo_color " in text:
                rule.marks += tuple(mark for marks in _PROGRESS.findall(text) for mark in marks.split(","))
                if linking := _LINKING.search(text):
                    self.type = _TYPES.get(linking[1], linking[1].upper().replace(" ", "_"))
        rule.commands = tuple(commands)
        rule.lines = tuple(lines) if lines != commands else ()
        if rule.lines and self.type in ("UTILITY", "OBJECT_LIBRARY"):  # with CMAKE_RULE_MESSAGES off
            self.type = _type_of_file(rule.names[0])

    def _link_lines(self, script: str) -> list[str]:
        text = self.sources.read(self._path(os.path.basename(script.strip('"'))))
        return [line.replace("$", "$$") for line in text.split("\n") if line.strip()]

    def _mark_direct(self) -> None:
        """Marks the rules that the target's own rule, an object or the link needs, or that no other command does."""
        rules = self.graph.rules
        own = self.makefile.entries.get(self.own_rule, MakeTarget()).prerequisites
        direct = {self.indices.get(self.firsts.get(name, name)) for name in own}
        indirect: set[int] = set()
        for index in self.indices.values():
            if index in self.customs and not rules[index].lines:
                indirect.update(rules[index].triggers)
            else:
                direct.update(rules[index].triggers)
        for index in self.indices.values():
            rules[index].direct = index in direct or index not in indirect


def _is_touch(line: str) -> bool:
    return line.startswith("@$(CMAKE_COMMAND) -E touch_nocreate ")


def _is_generated(line: str) -> bool:
    return " -E cmake_" in line or "cmake_clean_target.cmake" in line


def _type_of_file(name: str) -> str:
    if name.endswith(".a"):
        return "STATIC_LIBRARY"
    return "SHARED_LIBRARY" if ".so" in os.path.basename(name) else "EXECUTABLE"
