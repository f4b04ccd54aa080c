"""What the dialects have in common: how rules are named, and which file a reader has to depend on."""

import posixpath
import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from functools import cache, cached_property
from typing import NamedTuple

from launcher.analysis.findings import RuleRef
from launcher.analysis.fixes.fix import Fix, advise, combined
from launcher.analysis.fixes.tool_command import tool_command
from launcher.analysis.races.order import PlanInstance, RuleOrder
from launcher.analysis.wording import it, short, some
from launcher.plan.fix_syntax import can_name
from launcher.plan.paths import optional_text
from launcher.plan.tool_args import MAKE, NINJA, ToolArguments, parse

_LISTED_READERS = 3  # more commands than this, with different needs, are better served by a depfile


class MissingEdge(NamedTuple):
    """What one rule has to wait for, or to be run again for."""

    reader: int
    producer: int | None  # None for sources
    paths: tuple[str, ...] = ()  # those whose change must run the reader again. With none, order is all it lacks.
    learned: bool = False  # its depfile names them
    named: bool = False  # they are prerequisites already, which make looks for before the producer has run


class Dialect(ABC):
    def __init__(self, order: RuleOrder, build: PlanInstance) -> None:
        self.order = order
        self.build = build
        # Those of all the races, by reader. A statement that is replaced has to serve each of its findings.
        self.lacks: dict[int, list[MissingEdge]] = defaultdict(list)
        self.text = cache(self._read)
        self._line_starts = cache(lambda path: [0, *(found.end() for found in re.finditer("\n", self.text(path)))])

    def dependency_fix(self, lacks: Sequence[MissingEdge]) -> Fix:
        """Order some rules after others, and have them run again when their files change."""
        nodes = {node for lack in lacks for node in (lack.reader, lack.producer) if node is not None}
        paths = sorted({path for lack in lacks for path in lack.paths})
        return self._renaming([*paths, *map(self.rule_name, sorted(nodes))]) or self._dependency_fix(lacks)

    def output_fix(self, producer: int, paths: Sequence[str]) -> Fix:
        """Declare further outputs of a rule."""
        return self._renaming([*paths, self.rule_name(producer)]) or self._output_fix(producer, paths)

    @abstractmethod
    def _dependency_fix(self, lacks: Sequence[MissingEdge]) -> Fix: ...

    @abstractmethod
    def _output_fix(self, producer: int, paths: Sequence[str]) -> Fix: ...

    def _by_reader(self, lacks: Sequence[MissingEdge]) -> dict[int, list[MissingEdge]]:
        """For each reader of these, all that it lacks in any finding."""
        found: dict[int, list[MissingEdge]] = {}
        for lack in lacks:
            found.setdefault(lack.reader, list(self.lacks.get(lack.reader, ()))).append(lack)
        return found

    def _renaming(self, names: Sequence[str]) -> Fix | None:
        """Advice, if no code can name one of these."""
        if odd := [name for name in names if not can_name(self.build.plan.system, name)]:
            return advise(f"rename {some(odd)}, which the build files have no way to write, and check again")
        return None

    def input_fix(self, needs: Mapping[int, Sequence[str]]) -> Fix:
        """Have each rule run again when its paths change."""
        commands = [node for node in needs if node in self.order.actions and self.order.actions[node].kind != "compile"]
        if len({tuple(needs[node]) for node in commands}) > _LISTED_READERS:
            programs = some(posixpath.basename(self.order.actions[node].command.argv[0]) for node in commands)
            return advise(
                f"have {programs} write a depfile that names what it reads, and declare that where these "
                f"{len(commands):,} rules are made{', with DEPFILE' if self.build.is_cmake else ''}"
            )
        lacks, left = [], set[str]()
        for reader, paths in needs.items():
            by_producer = defaultdict(list)
            for path in paths:
                by_producer[self._makers.get(path)].append(path)
            for producer, own in by_producer.items():
                if producer is None or self._can_depend(reader, producer, own):
                    lacks.append(MissingEdge(reader, producer, tuple(own)))
                else:
                    left.update(own)
        fixes = [self.dependency_fix(lacks)] if lacks else []
        if left:
            names = some(sorted(left))
            fixes.append(advise(f"make {names} in a rule that declares {it(left)} and runs first, and depend on that"))
        return combined(fixes)

    @cached_property
    def command(self) -> list[str]:
        """How to run the build tool again, for other goals."""
        return tool_command(self.order, self.build)

    @cached_property
    def arguments(self) -> ToolArguments:
        """Those of the build tool."""
        return parse(self.command[1:], NINJA if self.build.is_ninja else MAKE)

    def statement_at(self, path: str, line: int, pattern: re.Pattern[str]) -> str:
        """What a pattern matches from the start of a line of one of the project's files."""
        starts = self._line_starts(path)
        found = pattern.match(self.text(path), starts[line - 1]) if 0 < line <= len(starts) else None
        return found[0] if found else ""

    def party(self, node: int) -> RuleRef:
        return RuleRef(self.rule_name(node), self.order.rules[node].location)

    def rule_name(self, node: int) -> str:
        rule = self.order.rules[node]
        return rule.goal or (self.file(rule.outputs[0]) if rule.outputs else short(rule.id))

    def file(self, path: str) -> str:
        """A path as seen from where the build tool runs."""
        expand = self.order.roots.expand
        return posixpath.relpath(expand(path), expand(self.build.plan.directory) or "/") if path[:1] == "$" else path

    def stamp(self, node: int) -> str | None:
        """The file that changes when a rule has run. A rule that always runs, or never makes its target, has none."""
        rule, action = self.order.rules[node], self.order.actions.get(node)
        if rule.always or not rule.outputs:
            return None
        never_made = action and not action.exit and all(one.path != rule.outputs[0] for one in action.outputs)
        return None if never_made else rule.outputs[0]

    def prerequisites(self, lack: MissingEdge) -> list[str]:
        """The files to depend on. For one that its producer does not declare, that is the producer's stamp."""
        if lack.producer is None:
            return list(lack.paths)
        declared = self.order.rules[lack.producer].outputs
        found = (path if path in declared else self.stamp(lack.producer) for path in lack.paths)
        return list(dict.fromkeys(filter(None, found)))

    def spelling(self, path: str, producer: int | None) -> str:
        """A file as its rule names it, since the build tool takes another spelling for another file."""
        is_first = producer is not None and self.order.rules[producer].outputs[:1] == (path,)
        return self.rule_name(producer) if is_first and producer is not None else self.file(path)

    def delays_only(self, users: Sequence[int], readers: Container[int], producer: int | None) -> bool:
        """Whether making a source wait for a producer delays none of its users but these readers."""
        others = (node for node in users if node not in readers)
        return producer is None or all(self.order.graph.before(producer, node) for node in others)

    def _can_depend(self, reader: int, producer: int, paths: Sequence[str]) -> bool:
        """An edge to a rule that comes later would close a cycle, and Ninja rejects a file that has no rule."""
        is_later = producer == reader or self.order.graph.before(reader, producer)
        return not is_later and all(self.prerequisites(MissingEdge(reader, producer, (path,))) for path in paths)

    @cached_property
    def _makers(self) -> dict[str, int]:
        """The rule of this build that makes each file, itself or through a build that it runs."""
        order = self.order
        found = {output.path: node for node, action in order.actions_within(self.build) for output in action.outputs}
        for node in self.build.nodes:
            if not order.rules[node].phony:
                found.update(dict.fromkeys(order.rules[node].outputs, order.owner(order.copies(node))))
        return found

    @cached_property
    def _users(self) -> dict[str, list[int]]:
        found = defaultdict(list)
        for node in self.build.nodes:
            for path in self.order.rules[node].inputs:
                found[path].append(node)
        return found

    def _read(self, path: str) -> str:
        """One of the project's files. It is empty where the log has come without them."""
        return optional_text(self.order.roots.expand(path)).removeprefix("\ufeff").replace("\r\n", "\n")


def place_of(location: str) -> tuple[str, int]:
    """The normalized path and the line of a `file:line`."""
    file, _, line = location.rpartition(":")
    return file if file.startswith(("$", "/")) else f"${{SOURCE}}/{file}", int(line) if line.isdecimal() else 0
