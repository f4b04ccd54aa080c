"""Reads a Ninja manifest into a graph."""

import os
import re

from launcher.log.secrets import is_secret_name
from launcher.plan.cmake.ninja_targets import CMakeEdges
from launcher.plan.graph import RuleGraph, distinct, reach
from launcher.plan.ninja.parse import BuildStatement, Manifest, canonical
from launcher.plan.paths import Paths, Sources, mtime
from launcher.plan.rule import PlanRule

_MESON_COMMAND = re.compile(
    r"meson-(?:internal__.*|test|benchmark|install|uninstall|dist|clean|clean-ctlist)|reconfigure"
)


def read_ninja(name: str, paths: Paths, sources: Sources) -> RuleGraph:
    return _Reader(name, paths, sources).read()


class _Reader:
    def __init__(self, name: str, paths: Paths, sources: Sources) -> None:
        self.name = canonical(name)
        self.paths = paths
        self.sources = sources
        self.manifest = Manifest(paths.directory, name, sources)
        self.edges = self.manifest.edges
        self.makers: dict[str, int] = {}
        for index, edge in enumerate(self.edges):
            for output in edge.outputs + edge.implicit_outputs:
                self.makers.setdefault(output, index)
        self.aliases: dict[str, list[str]] = {}
        self.stand_ins: set[str] = set()  # sources that are phony outputs only so that they may be missing
        for edge in self.edges:
            if edge.rule_name == "phony" and (edge.inputs or edge.implicit_inputs or edge.order_only):
                for output in edge.outputs + edge.implicit_outputs:
                    if not os.path.isfile(paths.output(output)):  # or else Ninja goes by the file's own time
                        self.aliases[output] = edge.inputs + edge.implicit_inputs
            elif edge.rule_name == "phony":
                self.stand_ins.update(edge.outputs)
        is_cmake = any("# CMAKE generated file: DO NOT EDIT!" in line for line in self.manifest.heading)
        self.cmake = CMakeEdges(self.edges, self.makers) if is_cmake else None
        self.symbolic = self.cmake.symbolic if self.cmake else set()
        if "REGENERATE_BUILD" in self.manifest.scope.rules:
            self.symbolic = set(filter(_MESON_COMMAND.fullmatch, self.makers))

    def read(self) -> RuleGraph:
        graph = RuleGraph("cmake-ninja" if self.cmake else "ninja", [self.rule(edge) for edge in self.edges])
        graph.settings["builddir"] = os.path.join(self.paths.directory, self.manifest.scope.variable("builddir"))
        graph.pools = self.manifest.pools
        for variables in (self.manifest.scope.variables, *(edge.bindings for edge in self.edges)):
            graph.secrets |= {name: variables[name] for name in filter(is_secret_name, variables)}
        for index, edge in enumerate(self.edges):
            graph.validations += [(index, validation) for validation in self.makers_of(edge.validations)]
        graph.defaults = list(self.makers_of(self.manifest.defaults) or self.roots(graph))
        graph.mark_all(self.makers_of(["all"]) if self.cmake else graph.defaults)
        if self.cmake:
            self.cmake.name(graph, self.paths, self.sources)
        if forcing := {name for name in self.stand_ins if not mtime(self.paths.output(name))}:
            for rule, edge in zip(graph.rules, self.edges, strict=True):
                rule.always |= not (rule.phony or forcing.isdisjoint(edge.inputs + edge.implicit_inputs))
        return graph

    def roots(self, graph: RuleGraph) -> list[int]:
        """Returns the rules with an output that nothing uses, which Ninja builds if there is no `default`."""
        used = {name for edge in self.edges for name in edge.inputs + edge.implicit_inputs + edge.order_only}
        return [index for index, rule in enumerate(graph.rules) if not used.issuperset(rule.names)]

    def makers_of(self, names: list[str]) -> tuple[int, ...]:
        return distinct(self.makers[name] for name in names if name in self.makers)

    def rule(self, edge: BuildStatement) -> PlanRule:
        names = tuple(edge.outputs + edge.implicit_outputs)
        inputs = edge.inputs + edge.implicit_inputs
        own = self.makers[names[0]]
        rule = PlanRule(
            id=self.paths.id(names[0]),
            names=names,
            goal=names[0],
            phony=edge.rule_name == "phony",
            triggers=self.makers_of(inputs),
            after=tuple(index for index in self.makers_of(inputs + edge.order_only) if index != own),
        )
        if rule.phony:
            rule.always = not (inputs or edge.order_only or edge.validations)
        else:
            rule.inputs = self.files(inputs)
            self.describe(rule, edge)
        return rule

    def describe(self, rule: PlanRule, edge: BuildStatement) -> None:
        value = self.manifest.value
        files = [name for name in rule.names if name not in self.symbolic]
        rule.commands = (value(edge, "command", quoted=True),)
        if response_file := value(edge, "rspfile"):
            rule.response = self.paths.output(response_file), value(edge, "rspfile_content", quoted=True)
        rule.restat = bool(value(edge, "restat"))
        rule.generator = bool(value(edge, "generator"))
        rule.deps_log = bool(value(edge, "deps"))
        rule.pool = value(edge, "pool") or None
        # CMake leaves out `restat` only where it has been told that an output is SYMBOLIC.
        is_symbolic = self.cmake is not None and edge.rule_name == "CUSTOM_COMMAND" and not rule.restat
        rule.always = is_symbolic or len(files) < len(rule.names)
        if depfile := value(edge, "depfile"):
            rule.depfile = self.paths.output(depfile)
        if dyndep := value(edge, "dyndep"):
            rule.dyndep = self.paths.output(dyndep)
        if not self.cmake:
            rule.defined_at = self.paths.location(edge.file, edge.line)
        rule.builds_nothing = (
            self.name in rule.names
            or (not files and rule.pool == "console")
            or (self.cmake is not None and self.cmake.is_housekeeping(edge))
        )
        rule.outputs = () if rule.builds_nothing else distinct(map(self.paths.output, files))

    def files(self, names: list[str]) -> tuple[str, ...]:
        """The files behind some inputs. A phony edge stands for its own inputs, or with none for a source."""
        found = reach(names, lambda name: self.aliases.get(name, ()))
        return distinct(
            self.paths.output(name) if name in self.makers and name not in self.stand_ins else self.paths.source(name)
            for name in found
            if name not in self.aliases and name not in self.symbolic
        )
