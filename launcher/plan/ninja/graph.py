"""From a Ninja manifest to a graph."""

import os
import re

from launcher.log.secrets import is_secret_name
from launcher.plan.cmake.ninja_targets import CMakeEdges
from launcher.plan.graph import Graph, Node, distinct, reach
from launcher.plan.ninja.parse import Edge, Manifest, canonical
from launcher.plan.paths import Paths, Sources, mtime

_MESON_COMMAND = re.compile(
    r"meson-(?:internal__.*|test|benchmark|install|uninstall|dist|clean|clean-ctlist)|reconfigure"
)


def read_ninja(name: str, paths: Paths, sources: Sources) -> Graph:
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
                self.aliases |= dict.fromkeys(edge.outputs + edge.implicit_outputs, edge.inputs + edge.implicit_inputs)
            elif edge.rule_name == "phony":
                self.stand_ins.update(edge.outputs)
        is_cmake = any("# CMAKE generated file: DO NOT EDIT!" in line for line in self.manifest.heading)
        self.cmake = CMakeEdges(self.edges, self.makers) if is_cmake else None
        self.symbolic = self.cmake.symbolic if self.cmake else set()
        if "REGENERATE_BUILD" in self.manifest.scope.rules:
            self.symbolic = set(filter(_MESON_COMMAND.fullmatch, self.makers))

    def read(self) -> Graph:
        graph = Graph("cmake-ninja" if self.cmake else "ninja", [self.node(edge) for edge in self.edges])
        graph.settings["builddir"] = os.path.join(self.paths.directory, self.manifest.scope.variable("builddir"))
        graph.pools = self.manifest.pools
        for variables in (self.manifest.scope.variables, *(edge.bindings for edge in self.edges)):
            graph.secrets |= {name: variables[name] for name in filter(is_secret_name, variables)}
        for index, edge in enumerate(self.edges):
            graph.validations += [(index, validation) for validation in self.rules(edge.validations)]
        graph.defaults = list(self.rules(self.manifest.defaults) or self.roots(graph))
        graph.mark_all(self.rules(["all"]) if self.cmake else graph.defaults)
        if self.cmake:
            self.cmake.name(graph, self.paths, self.sources)
        if forcing := {name for name in self.stand_ins if not mtime(self.paths.output(name))}:
            for node, edge in zip(graph.nodes, self.edges, strict=True):
                node.always |= not (node.phony or forcing.isdisjoint(edge.inputs + edge.implicit_inputs))
        return graph

    def roots(self, graph: Graph) -> list[int]:
        """With no `default`, Ninja builds every output that nothing uses."""
        used = {name for edge in self.edges for name in edge.inputs + edge.implicit_inputs + edge.order_only}
        return [index for index, node in enumerate(graph.nodes) if not used.issuperset(node.names)]

    def rules(self, names: list[str]) -> tuple[int, ...]:
        return distinct(self.makers[name] for name in names if name in self.makers)

    def node(self, edge: Edge) -> Node:
        names = tuple(edge.outputs + edge.implicit_outputs)
        inputs = edge.inputs + edge.implicit_inputs
        own = self.makers[names[0]]
        node = Node(
            id=self.paths.id(names[0]),
            names=names,
            goal=names[0],
            phony=edge.rule_name == "phony",
            triggers=self.rules(inputs),
            after=tuple(index for index in self.rules(inputs + edge.order_only) if index != own),
        )
        if node.phony:
            node.always = not (inputs or edge.order_only or edge.validations)
        else:
            node.inputs = self.files(inputs)
            self.describe(node, edge)
        return node

    def describe(self, node: Node, edge: Edge) -> None:
        value = self.manifest.value
        files = [name for name in node.names if name not in self.symbolic]
        node.commands = (value(edge, "command", quoted=True),)
        node.response = value(edge, "rspfile_content", quoted=True)
        if response_file := value(edge, "rspfile"):
            node.response_file = self.paths.output(response_file)
        node.restat = bool(value(edge, "restat"))
        node.generator = bool(value(edge, "generator"))
        node.deps_log = bool(value(edge, "deps"))
        node.pool = value(edge, "pool") or None
        node.always = len(files) < len(node.names)
        if depfile := value(edge, "depfile"):
            node.depfile = self.paths.output(depfile)
        if dyndep := value(edge, "dyndep"):
            node.dyndep = self.paths.output(dyndep)
        if not self.cmake:
            node.location = self.paths.location(edge.file, edge.line)
        node.builds_nothing = (
            self.name in node.names
            or (not files and node.pool == "console")
            or (self.cmake is not None and self.cmake.is_housekeeping(edge))
        )
        node.outputs = () if node.builds_nothing else distinct(map(self.paths.output, files))

    def files(self, names: list[str]) -> tuple[str, ...]:
        """The files behind some inputs. A phony edge stands for its own inputs, or with none for a source."""
        found = reach(names, lambda name: self.aliases.get(name, ()))
        return distinct(
            self.paths.output(name) if name in self.makers and name not in self.stand_ins else self.paths.source(name)
            for name in found
            if name not in self.aliases and name not in self.symbolic
        )
