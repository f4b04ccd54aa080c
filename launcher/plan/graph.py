"""What every reader of build files gives: one graph, with absolute paths."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from msgspec import Struct, field

from launcher.log.records import Plan, Rule, System, Target
from launcher.log.roots import Roots

Item = TypeVar("Item")


class Node(Struct, omit_defaults=True, gc=False):
    """A rule. See `Rule` and `Step` for the fields that it shares with them."""

    id: str
    outputs: tuple[str, ...] = ()
    inputs: tuple[str, ...] = ()
    after: tuple[int, ...] = ()
    commands: tuple[str, ...] = ()
    target: str | None = None
    location: str | None = None
    target_location: str | None = None
    goal: str | None = None
    depfile: str | None = None
    phony: bool = False
    in_all: bool = False
    builds_nothing: bool = False
    tolerant: bool = False
    direct: bool = False
    copies: tuple[int, ...] = ()  # every copy of the rule, itself included, if there are several
    triggers: tuple[int, ...] = ()  # the rules whose running can make this one run
    names: tuple[str, ...] = ()  # what the build tool calls its outputs, files or not
    always: bool = False  # it runs in every build that wants it
    # Ninja
    restat: bool = False
    generator: bool = False
    deps_log: bool = False  # its depfile is moved into .ninja_deps
    response: str = ""  # the content of its response file, which counts as part of its command
    response_file: str | None = None
    dyndep: str | None = None
    pool: str | None = None
    # Make
    lines: tuple[str, ...] = ()  # its recipe, where that differs from `commands`
    ignored: tuple[int, ...] = ()  # the positions of the lines whose failure make ignores
    varies: bool = False  # its recipe uses `$?` or $(realpath), and so depends on when it is expanded
    passes_inputs: bool = False
    incidental: tuple[int, ...] = ()
    gates: tuple[int, ...] = ()
    file: str | None = None
    byproducts: int = 0  # how many of the last outputs make itself does not know of
    makefile: str | None = None  # the build.make that holds it
    directory: str | None = None  # what the paths in its depfile start from
    marks: tuple[str, ...] = ()  # the files in CMakeFiles/Progress that show that it has begun
    skipped: bool = False  # an intermediate file that nothing needs remade
    learned: tuple[str, ...] = ()  # inputs known only from an earlier build's depfile

    def order_only(self) -> tuple[int, ...]:
        if self.after == self.triggers:
            return ()
        reruns = set(self.triggers)
        return tuple(index for index in self.after if index not in reruns)

    def rule(self, roots: Roots) -> Rule:
        return Rule(
            id=self.id,
            outputs=tuple(map(roots.path, self.outputs)),
            inputs=() if self.phony else tuple(map(roots.path, self.inputs + self.learned)),
            after=self.after,
            target=self.target,
            location=self.location,
            goal=self.goal and roots.normalize(self.goal),
            phony=self.phony,
            in_all=self.in_all,
            copy_of=self.copies[0] if self.copies else None,
            direct=self.direct,
            uses_depfile=self.depfile is not None or bool(self.learned),
            always=self.always and not self.phony,
            order_only=self.order_only(),
            gates=self.gates,
            incidental=self.incidental,
            passes_inputs=self.passes_inputs,
            file=self.file and roots.path(self.file),
        )


class Graph(Struct):
    system: System
    nodes: list[Node] = field(default_factory=list)
    targets: list[Target] = field(default_factory=list)
    defaults: list[int] = field(default_factory=list)  # what is built when no goal is given
    validations: list[tuple[int, int]] = field(default_factory=list)  # wanting the first rule wants the second
    settings: dict[str, str] = field(default_factory=dict)
    pools: dict[str, int] = field(default_factory=dict)  # the depth of each
    secrets: dict[str, str] = field(default_factory=dict)  # the variables that have the names of secrets

    def add(self, node: Node) -> int:
        self.nodes.append(node)
        return len(self.nodes) - 1

    def mark_all(self, goals: Iterable[int]) -> None:
        """Set `in_all` on these rules and on all that they need."""
        validations: dict[int, list[int]] = {}
        for index, validation in self.validations:
            validations.setdefault(index, []).append(validation)
        for index in reach(goals, lambda index: (*self.nodes[index].after, *validations.get(index, ()))):
            self.nodes[index].in_all = True

    def distinguish_ids(self) -> None:
        """Number the rules whose names lead to one path."""
        taken: dict[str, int] = {}
        for node in self.nodes:
            while count := taken.get(node.id):
                taken[node.id] += 1
                node.id = f"{node.id}#{count + 1}"
            taken[node.id] = 1

    def plan(self, plan_id: str, directory: str, roots: Roots) -> Plan:
        rules = tuple(node.rule(roots) for node in self.nodes)
        return Plan(plan_id, self.system, roots.path(directory), rules, tuple(self.targets))


def distinct(items: Iterable[Item]) -> tuple[Item, ...]:
    return tuple(dict.fromkeys(items))


def reach(starts: Iterable[Item], onward: Callable[[Item], Iterable[Item]]) -> list[Item]:
    """These items and all that they lead to, each once, depth first."""
    seen: dict[Item, None] = {}
    pending = list(starts)[::-1]
    while pending:
        if (item := pending.pop()) not in seen:
            seen[item] = None
            pending += list(onward(item))[::-1]
    return list(seen)
