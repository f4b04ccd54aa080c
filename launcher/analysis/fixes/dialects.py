"""What each build system calls a rule, and how its files say that one thing needs another."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from functools import cached_property

from launcher.analysis.findings import Party, TargetEdge
from launcher.analysis.races.order import Build, Order
from launcher.analysis.wording import each, short
from launcher.log.records import Kind, Rule, Target

_PLAIN_CMAKE_WORD = re.compile(r"[\w.+/-]+", re.ASCII)
_MESON_OBJECTS = re.compile(r"([^/]+)\.p/")


class Dialect:
    """A general makefile. The others differ from it where they override it."""

    def __init__(self, order: Order, build: Build) -> None:
        self.order = order
        self.build = build

    def party(self, node: int) -> Party:
        return Party(self.rule_name(node), self.order.rules[node].location)

    def rule_name(self, node: int) -> str:
        rule = self.order.rules[node]
        return rule.goal or (self.file(rule.outputs[0]) if rule.outputs else short(rule.id))

    def file(self, path: str) -> str:
        """A path as seen from where the build tool runs."""
        expand = self.order.roots.expand
        return posixpath.relpath(expand(path), expand(self.build.plan.directory) or "/") if path[:1] == "$" else path

    def after(self, readers: Sequence[int], producer: int, paths: Sequence[str], kind: Kind) -> str:
        """How to order some rules after another, for the sake of these files."""
        declared = [self.file(path) for path in paths if path in self.order.rules[producer].outputs]
        if declared and not any(path in self._directories(producer) for path in paths):
            return self._prerequisites(readers, declared, order_only=False)
        return self._prerequisites(readers, declared or [self.rule_name(producer)], order_only=True)

    def inputs(self, readers: Sequence[int], paths: Sequence[str], kind: Kind) -> str:
        """How to have some rules rerun when these files change."""
        return self._prerequisites(readers, list(map(self.file, paths)), order_only=False)

    def outputs(self, producer: int, paths: Sequence[str]) -> str:
        """How to declare further outputs of a rule."""
        if not self.order.rules[producer].outputs:
            return f"give {each(map(self.file, paths))} a rule, as a prerequisite of {self.rule_name(producer)}"
        names = [self.rule_name(producer), *map(self.file, paths)]
        return f"make {each(names)} targets of one rule, with `&:` in place of its `:`"

    def grouped(self, copies: Iterable[int]) -> str:
        """How to have the recipe of several targets run once."""
        nodes = sorted(set(copies))
        prerequisites = [self.file(path) for path in self.order.rules[nodes[0]].inputs]
        return " ".join([*(_make_word(self.rule_name(node)) for node in nodes), "&:", *map(_make_word, prerequisites)])

    def _prerequisites(self, readers: Sequence[int], names: Sequence[str], order_only: bool) -> str:
        targets = " ".join(sorted({_make_word(self.rule_name(node)) for node in readers}))
        return f"{targets}: {'| ' if order_only else ''}{' '.join(map(_make_word, names))}"

    def _directories(self, node: int) -> Sequence[str]:
        action = self.order.actions.get(node)
        return action.made_directories if action else ()


class Ninja(Dialect):
    def outputs(self, producer: int, paths: Sequence[str]) -> str:
        names = " ".join(_ninja_word(self.file(path)) for path in paths)
        return f"add `| {names}` to the outputs of `build {_ninja_word(self.rule_name(producer))}`"

    def _prerequisites(self, readers: Sequence[int], names: Sequence[str], order_only: bool) -> str:
        statements = each(f"`build {_ninja_word(self.rule_name(node))}`" for node in readers)
        return f"add `{'||' if order_only else '|'} {' '.join(map(_ninja_word, names))}` to the inputs of {statements}"


class Meson(Dialect):
    def party(self, node: int) -> Party:
        """Meson keeps the objects of a target in NAME.p. The lines of its manifest are no place for a fix."""
        name = self.rule_name(node)
        return Party(found[1] if (found := _MESON_OBJECTS.search(name)) else name)

    def after(self, readers: Sequence[int], producer: int, paths: Sequence[str], kind: Kind) -> str:
        place = {"compile": "the sources", "link": "`link_depends:`"}.get(kind, "`depends:`")
        return (
            f"in meson.build, add the target that makes {self.party(producer).name} to {place} of {self._of(readers)}"
        )

    def inputs(self, readers: Sequence[int], paths: Sequence[str], kind: Kind) -> str:
        place = "`link_depends:`" if kind == "link" else "`depend_files:`"
        return f"in meson.build, add {each(paths)} to {place} of {self._of(readers)}"

    def outputs(self, producer: int, paths: Sequence[str]) -> str:
        return f"in meson.build, add {each(paths)} to `output:` of the target that makes {self.rule_name(producer)}"

    def _of(self, readers: Sequence[int]) -> str:
        return each(self.party(node).name for node in readers)


class CMake(Dialect):
    @cached_property
    def targets(self) -> dict[str, Target]:
        return {target.name: target for target in self.build.plan.targets}

    def party(self, node: int) -> Party:
        rule = self.order.rules[node]
        return self.target_party(rule.target, rule) if rule.target else super().party(node)

    def target_party(self, name: str, rule: Rule | None = None) -> Party:
        location = self.targets[name].location if name in self.targets else None
        return Party(name, location, rule.location if rule and rule.location != location else None)

    def rule_name(self, node: int) -> str:
        rule = self.order.rules[node]
        return short(rule.outputs[0]) if rule.outputs else rule.target or short(rule.id)

    def after(self, readers: Sequence[int], producer: int, paths: Sequence[str], kind: Kind) -> str:
        outputs = self.order.rules[producer].outputs
        return self.inputs(readers, [path for path in paths if path in outputs] or outputs[:1] or paths, kind)

    def inputs(self, readers: Sequence[int], paths: Sequence[str], kind: Kind) -> str:
        if kind == "compile":
            sources = (path for node in readers for path in self.order.rules[node].inputs[:1])
            return f"add {each(paths)} to the OBJECT_DEPENDS property of {each(sources) or 'its sources'}"
        if kind in ("link", "archive"):
            targets = each(self.party(node).name for node in readers)
            return f"add {each(paths)} to the LINK_DEPENDS property of {targets}, or use target_link_libraries"
        return f"add {each(paths)} to the DEPENDS of the command for {each(map(self.rule_name, readers))}"

    def outputs(self, producer: int, paths: Sequence[str]) -> str:
        if is_external_step(self.order.rules[producer]):
            return f"add {each(paths)} to the BUILD_BYPRODUCTS of {self.party(producer).name}"
        return f"add {each(paths)} to the BYPRODUCTS of the command for {self.rule_name(producer)}"


def dialect(order: Order, build: Build) -> Dialect:
    if build.is_cmake:
        return CMake(order, build)
    if build.plan.system == "make":
        return Dialect(order, build)
    names = (name for rule in build.plan.rules for name in (rule.id, *rule.outputs))
    return (Meson if any("meson-internal__" in name for name in names) else Ninja)(order, build)


def is_external_step(rule: Rule) -> bool:
    """Whether it is a step of an ExternalProject, whose commands are CMake's to declare."""
    return any(f"/{rule.target}-stamp/" in path for path in rule.outputs[:1])


def cmake_word(text: str) -> str:
    return text if _PLAIN_CMAKE_WORD.fullmatch(text) else cmake_quoted(text)


def cmake_quoted(text: str) -> str:
    escaped = re.sub(r'[\\"$;]', r"\\\g<0>", text).replace("\n", r"\n").replace("\r", r"\r")
    return f'"{escaped}"'


def cmake_lines(edge: TargetEdge) -> list[str]:
    """An edge as it would stand in a CMakeLists.txt."""
    target, dependency = cmake_word(edge.target), cmake_word(edge.dependency)
    if not edge.linked:
        return [f"add_dependencies({target} {dependency})"]
    between = cmake_word(f"{edge.dependency}-before-{edge.target}")
    return [
        f"add_custom_target({between})",
        f"add_dependencies({between} {dependency})",
        f"add_dependencies({target} {between})",
    ]


def _make_word(name: str) -> str:
    return re.sub(r"[ #:%]", r"\\\g<0>", name).replace("$", "$$")


def _ninja_word(name: str) -> str:
    return re.sub(r"[$ :]", r"$\g<0>", name)
