"""Finds CMake's targets in the Ninja manifest that it wrote.

Comments name the target of each compile and link. A custom command belongs to every target that lists its outputs:
a utility target does so in its own phony edge, and a compiled one in the phony edge that its objects wait for.
"""

import re
from collections.abc import Iterator

from msgspec import Struct, field

from launcher.log.records import Target
from launcher.plan.cmake.locations import LocationFinder
from launcher.plan.graph import RuleGraph, distinct
from launcher.plan.ninja.parse import BuildStatement
from launcher.plan.paths import Paths, Sources

_SECTION = re.compile(
    r"# (?:(?:Object|Link) build statements for (?P<type>\w+) target (?P<compiled>\S+)"
    r"|Utility command for (?P<utility>\S+)|(?:Phony c|C)ustom command for .*|(?:Target aliases|Folder targets)\.)"
)
_ORDER = "cmake_object_order_depends_target_"
_SHORT = re.compile(r"\.o/[0-9a-f]{8}/")
_GLOBAL_OUTPUT = re.compile(r"(?:.*/)?CMakeFiles/.*\.util")
_HOUSEKEEPING = ("RERUN_CMAKE", "VERIFY_GLOBS", "CLEAN", "CLEAN_ADDITIONAL", "HELP")


class _Target(Struct):
    type: str
    directory: str = ""
    rules: list[int] = field(default_factory=list)  # those of its own section
    gates: list[int] = field(default_factory=list)  # those of them that wait for other targets
    last: int | None = None


class CMakeEdges:
    def __init__(self, edges: list[BuildStatement], makers: dict[str, int]) -> None:
        self._edges = edges
        self._makers = makers
        self._targets: dict[str, _Target] = {}
        self._own_commands: dict[str, list[int]] = {}
        self.symbolic = {name for name in makers if name.endswith(".util") and _GLOBAL_OUTPUT.fullmatch(name)}
        for index, name, kind in self._sections():
            self._take(index, name, self._targets.setdefault(name, _Target(kind)))

    def is_housekeeping(self, edge: BuildStatement) -> bool:
        return edge.rule_name in _HOUSEKEEPING or any(map(_GLOBAL_OUTPUT.fullmatch, edge.outputs[:1]))

    def _sections(self) -> Iterator[tuple[int, str, str]]:
        name = kind = None
        for index, edge in enumerate(self._edges):
            for found in filter(None, map(_SECTION.fullmatch, edge.comments)):
                name, kind = found["compiled"] or found["utility"], found["type"] or "UTILITY"
                if found["utility"] and (self.is_housekeeping(edge) or name == "list_install_components"):
                    name = None
            if name and kind and edge.outputs:
                yield index, name, kind

    def _take(self, index: int, name: str, target: _Target) -> None:
        edge = self._edges[index]
        output = edge.outputs[0]
        target.rules.append(index)
        if target.type == "UTILITY":
            target.directory, _, own_name = output.rpartition("/")
            self._take_utility(name, own_name, edge)
        elif f"CMakeFiles/{name}.dir/" in output:
            target.directory = output.rpartition(f"CMakeFiles/{name}.dir/")[0].rstrip("/")
        if output.startswith(_ORDER):
            target.gates.append(index)
        elif edge.rule_name == "phony" or "_LINKER_" in edge.rule_name:
            target.gates.append(index)
            target.last = index
            if _SHORT.match("".join(edge.inputs[:1])):  # such objects do not show their target's directory
                target.directory = output.rpartition("/")[0]
        elif edge.rule_name.startswith("CMAKE_SYMLINK"):
            target.last = index

    def _take_utility(self, name: str, own_name: str, edge: BuildStatement) -> None:
        """Finds a custom target's commands, whose output is CMakeFiles/NAME, or NAME-CONFIG, and is never written."""
        for candidate in edge.inputs:
            base = f"/{candidate}".rpartition("/CMakeFiles/")[2]
            if base in (name, own_name.replace(":", "-")) and "CMakeFiles/" in candidate and candidate in self._makers:
                index = self._makers[candidate]
                own = self._edges[index]
                self._own_commands.setdefault(name, []).append(index)
                self.symbolic.update(twin for twin in own.outputs + own.implicit_outputs if twin.endswith(candidate))

    def name(self, graph: RuleGraph, paths: Paths, sources: Sources) -> None:
        """Give each rule its target, and the graph its targets."""
        rules = graph.rules
        for name, target in self._targets.items():
            for index in target.rules + self._own_commands.get(name, []):
                rules[index].target, rules[index].direct = name, True
        ends = {index for target in self._targets.values() for index in (*target.gates, target.last)}
        depends = {
            name: distinct(
                other
                for gate in target.gates
                for index in rules[gate].after
                if index in ends and (other := rules[index].target) and other != name
            )
            for name, target in self._targets.items()
        }
        first = {name: target.gates + self._own_commands.get(name, []) for name, target in self._targets.items()}
        for index, owners in self._owners(graph).items():
            # CMake orders a shared command only after what all of its targets depend on.
            earliest = [name for name in owners if owners.keys().isdisjoint(depends[name])] or list(owners)
            chosen = min(earliest, key=lambda name: (not owners[name], self._targets[name].type != "UTILITY"))
            rules[index].target, rules[index].direct = chosen, owners[chosen]
            for name in earliest:
                first[name].append(index)
        graph.targets = [
            Target(name, target.type, None, depends[name], tuple(first[name]), target.last)
            for name, target in self._targets.items()
        ]
        LocationFinder({name: target.directory for name, target in self._targets.items()}, paths, sources).locate(graph)

    def _owners(self, graph: RuleGraph) -> dict[int, dict[str, bool]]:
        """For each custom command, the targets that list it, and whether each does so directly."""
        rules = graph.rules
        owners: dict[int, dict[str, bool]] = {}
        for name, target in self._targets.items():
            lists = [gate for gate in target.gates if rules[gate].phony]
            commands = distinct(index for at in lists for index in rules[at].after if self._is_loose(graph, index))
            users = self._own_commands.get(name, []) if target.type == "UTILITY" else target.rules
            direct = {index for user in users for index in rules[user].triggers}
            indirect = {index for command in commands for index in rules[command].triggers}
            for index in commands:
                owners.setdefault(index, {})[name] = index in direct or index not in indirect
        return owners

    def _is_loose(self, graph: RuleGraph, index: int) -> bool:
        return self._edges[index].rule_name == "CUSTOM_COMMAND" and graph.rules[index].target is None
