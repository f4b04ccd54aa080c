"""Gathers conflicts by their cure, and words each group as a finding."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cache

from launcher.analysis.findings import SEVERITIES, Addition, Finding, Party, TargetEdge
from launcher.analysis.fixes.choose_edges import Cured, Met, between_rules, between_targets
from launcher.analysis.fixes.dialects import CMake, Dialect, cmake_lines, cmake_word, dialect
from launcher.analysis.fixes.reproduce import evidence, reproduce
from launcher.analysis.races.conflicts import COPIED, DIRECTORY, MISSING, REVERSED, REWRITTEN, WRITERS, Conflict
from launcher.analysis.races.order import Build, Order
from launcher.analysis.wording import it, some

# Of the conflicts that one edge cures, the first of these names the finding.
_MESSAGES = {
    COPIED: "{reader} and {producer} each have a copy of the rule for {paths}, and can run both at once",
    MISSING: "{reader} needs {paths}, but is not ordered after {producer}, which makes {it}",
    REWRITTEN: "{reader} reads {paths}, which {producer} can rewrite at the same time",
    WRITERS: "{reader} and {producer} can write {paths} at the same time",
    DIRECTORY: "{reader} needs the directory {paths}, but is not ordered after {producer}, which makes {it}",
    REVERSED: "{reader} needs {paths}, but is ordered before {producer}, which makes {it}",
}
_RUNS_TWICE = "the one recipe for {paths} runs once for each of its targets, and can run twice at once"
_SUB_MAKES = "{reader} and {producer} each start a build that makes {paths}, and can run both at once"
_LISTS = "{reader} lists a directory, but is not ordered after {producer}, which writes {paths} into it"
_DELETES = "{reader} can delete {paths} while {producer} makes {it}"
_DELETED = "{reader} reads {paths}, which {producer} can delete at the same time"
_KINDS = list(_MESSAGES)


class Explainer:
    def __init__(self, order: Order) -> None:
        self._order = order
        self._dialect = cache(lambda build: dialect(order, build))

    def dialect(self, node: int) -> Dialect:
        return self._dialect(self._order.build_of[node])

    def findings(self, conflicts: Iterable[Conflict]) -> Iterator[Finding]:
        groups: dict[Hashable, list[Cured]] = defaultdict(list)
        for cured in self._cure(conflicts):
            groups[self._key(cured)].append(cured)
        for group in groups.values():
            yield self._finding(sorted(group, key=self._precedence))

    def _cure(self, conflicts: Iterable[Conflict]) -> Iterator[Cured]:
        by_build: dict[Build, list[Met]] = defaultdict(list)
        for conflict in conflicts:
            reader, producer = self._meet(conflict)
            build = self._order.build_of[reader]
            planned = build is self._order.build_of[producer] and reader != producer
            if planned and conflict.curable and conflict.severity != "note" and not self._runs_twice(conflict):
                by_build[build].append((conflict, reader, producer))
            else:
                yield Cured(conflict, None)
        for build, met in by_build.items():
            yield from between_targets(self._order, build, met) if build.is_cmake else between_rules(build, met)

    def _meet(self, conflict: Conflict) -> tuple[int, int]:
        met = self._order.meet(conflict.reader, conflict.producer)
        return met if met and met[0] != met[1] else (conflict.reader, conflict.producer)

    def _runs_twice(self, conflict: Conflict) -> bool:
        """Whether it is a makefile's `a b: c`, meant as one rule with two outputs."""
        build = self._order.build_of[conflict.reader]
        return conflict.kind == COPIED and not build.is_cmake and build is self._order.build_of[conflict.producer]

    def _key(self, cured: Cured) -> Hashable:
        conflict = cured.conflict
        reader, producer = self._meet(conflict)
        if isinstance(cured.edge, TargetEdge):
            return cured.edge
        if cured.edge:
            return cured.edge[1]  # however many rules lack that prerequisite
        if self._runs_twice(conflict):
            return COPIED, self._order.rules[reader].location, self._order.rules[reader].inputs
        if conflict.kind == WRITERS:
            return WRITERS, reader if _erases(conflict) else conflict.path
        return conflict.kind, conflict.severity == "note", self._party(reader).name, self._party(producer).name

    def _precedence(self, cured: Cured) -> tuple[bool, int, int, str, str]:
        conflict = cured.conflict
        gravity, kind = SEVERITIES.index(conflict.severity), _KINDS.index(conflict.kind)
        return cured.implied, gravity, kind, self._order.rules[conflict.reader].id, conflict.path

    def _party(self, node: int) -> Party:
        return self.dialect(node).party(node)

    def _finding(self, group: Sequence[Cured]) -> Finding:
        conflicts, edge, first = [cured.conflict for cured in group], group[0].edge, group[0].conflict
        own = [one.conflict for one in group if one.implied == group[0].implied and one.conflict.kind == first.kind]
        reader, producer = self._parties(first, edge)
        return Finding(
            kind=first.kind,
            severity=min((conflict.severity for conflict in conflicts), key=SEVERITIES.index),
            paths=tuple(sorted({conflict.path for conflict in conflicts})),
            message=self._message(own, edge),
            fix=self._fix(group, own),
            evidence=tuple(evidence(self._order, conflicts)),
            readers=tuple(sorted({one.action.id for one in conflicts if one.action})),
            producers=tuple(sorted({one.writer.action.id for one in conflicts if one.writer.action})),
            reader=reader,
            producer=producer,
            reproduce=reproduce(self._order, first, *self._meet(first)),
            language="cmake" if isinstance(edge, TargetEdge) else None,
            additions=(Addition(edge.directory, tuple(cmake_lines(edge)), (edge.target, edge.dependency)),)
            if isinstance(edge, TargetEdge)
            else (),
            needs=tuple(sorted({(self._party(self._meet(one)[0]).name, one.path) for one in conflicts})),
            edges=(edge,) if isinstance(edge, TargetEdge) else (),
        )

    def _parties(self, conflict: Conflict, edge: object) -> tuple[Party, Party]:
        nodes = edge if isinstance(edge, tuple) else self._meet(conflict)
        words = self.dialect(nodes[0])
        if isinstance(edge, TargetEdge) and isinstance(words, CMake):
            rules = {self._order.rules[node].target: self._order.rules[node] for node in nodes}
            return (
                words.target_party(edge.target, rules.get(edge.target)),
                words.target_party(edge.dependency, rules.get(edge.dependency)),
            )
        return self._party(nodes[0]), self._party(nodes[1])

    def _message(self, own: Sequence[Conflict], edge: object) -> str:
        first, paths = own[0], sorted({conflict.path for conflict in own})
        reader, producer = (party.name for party in self._parties(first, edge))
        nodes = self._meet(first)
        if reader == producer:
            reader, producer = (f"the rule for {self.dialect(node).rule_name(node)}" for node in nodes)
        elif (
            not isinstance(edge, TargetEdge) and len(names := {self._party(self._meet(one)[0]).name for one in own}) > 1
        ):
            reader = f"each of {some(sorted(names))}" if first.kind not in (WRITERS, COPIED) else some(sorted(names))
        template = self._template(first)
        if any(path.endswith(f"/{producer}") for path in paths):
            template = template.replace("{producer}, which", "the rule that")
        return template.format(reader=reader, producer=producer, paths=some(paths), it=it(paths))

    def _template(self, conflict: Conflict) -> str:
        if self._runs_twice(conflict):
            return _RUNS_TWICE
        if conflict.kind == COPIED and self._meet(conflict) != (conflict.reader, conflict.producer):
            return _SUB_MAKES
        if conflict.writer.erases or _erases(conflict):
            return _DELETED if conflict.writer.erases else _DELETES
        return _LISTS if conflict.access == "list" else _MESSAGES[conflict.kind]

    def _fix(self, group: Sequence[Cured], own: Sequence[Conflict]) -> str:
        edge, first, paths = group[0].edge, own[0], sorted({conflict.path for conflict in own})
        if isinstance(edge, TargetEdge):
            lines = cmake_lines(edge)
            if edge.tool:
                lines = [f"if(TARGET {cmake_word(edge.dependency)})", *(f"  {line}" for line in lines), "endif()"]
            return "\n".join(lines)
        if edge:
            waiting = sorted({cured.edge[0] for cured in group if isinstance(cured.edge, tuple)})
            action = self._order.actions.get(edge[0], first.action)
            needed = [] if first.either_way else paths
            return self.dialect(edge[0]).after(waiting, edge[1], needed, action.kind if action else "custom")
        if self._runs_twice(first):
            return self.dialect(first.reader).grouped(node for one in own for node in (one.reader, one.producer))
        return self._advice(first, paths)

    def _advice(self, conflict: Conflict, paths: Sequence[str]) -> str:
        """The cure, where that is no edge."""
        nodes = self._meet(conflict)
        reader, producer = (self._party(node).name for node in nodes)
        if conflict.writer.erases or _erases(conflict):
            eraser = producer if conflict.writer.erases else reader
            return (
                f"run {eraser} by itself, not in one parallel build with the rest; or have it leave {some(paths)} alone"
            )
        if conflict.kind == WRITERS and not conflict.curable:
            return f"give each rule its own name for {some(paths)}; order between them would only hide the clash"
        if conflict.severity == "note":
            return f"none is needed while {reader} is not meant to use what {producer} makes; else order it after that"
        if any(node in self._order.planless for node in nodes):
            return f"have whatever starts them wait for {producer} before it starts {reader}"
        words = self.dialect(nodes[0])
        if isinstance(words, CMake) and producer in words.targets and reader in words.targets[producer].depends:
            turned, wrong = (cmake_lines(TargetEdge(*pair))[0] for pair in ((reader, producer), (producer, reader)))
            return (
                f"{turned} in place of {wrong}, or of the link that implies it; "
                f"if both are needed, make {some(paths)} in a target of its own"
            )
        return (
            f"no edge can be added, since it would close a cycle: make {some(paths)} in a rule that need not wait "
            f"for {reader}, and order {reader} after that"
        )


def _erases(conflict: Conflict) -> bool:
    return conflict.access == "write" and conflict.action is not None and conflict.path in conflict.action.erased
