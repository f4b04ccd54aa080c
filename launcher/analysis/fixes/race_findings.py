"""Groups conflicts by their fix, and makes a finding of each group."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cache

from msgspec.structs import replace

from launcher.analysis.findings import SEVERITIES, Finding, RuleRef, TargetEdge
from launcher.analysis.fixes.choose_edges import ConflictFix, Met, between_rules, between_targets, prerequisite_graph
from launcher.analysis.fixes.dialects import CMake, Dialect, dialect
from launcher.analysis.fixes.evidence import evidence
from launcher.analysis.fixes.race_fixes import RaceFixes, eraser, is_prerequisite, met, runs_twice
from launcher.analysis.fixes.reproduce import Reproducer
from launcher.analysis.races.conflicts import COPIED, DIRECTORY, MISSING, REVERSED, REWRITTEN, WRITERS, Conflict
from launcher.analysis.races.order import PlanInstance, Relation, RuleOrder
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
_PREREQUISITE = "{reader} needs {paths}, which make can look for before {producer} has made {it}"
_OVERWRITES = "{reader} and {producer} each write their own {paths}, over the other's"
_CREATES = "{reader} and {producer} can each be the first to make {paths}, and it matters to {reader} which is"
_DELETES = "{reader} can delete {paths} while {producer} makes {it}"
_DELETED = "{reader} reads {paths}, which {producer} can delete at the same time"
_KINDS = list(_MESSAGES)


class RaceFindings:
    def __init__(self, order: RuleOrder) -> None:
        self._order = order
        self._dialect = cache(lambda build: dialect(order, build))
        self._prerequisites = cache(prerequisite_graph)
        self._fixes = RaceFixes(order, self.dialect)
        self._reproducer = Reproducer(order, self.dialect)

    def dialect(self, node: int) -> Dialect:
        return self._dialect(self._order.build_of[node])

    def findings(self, conflicts: Iterable[Conflict]) -> Iterator[Finding]:
        groups = [sorted(group, key=self._precedence) for group in self._groups(list(map(self._restated, conflicts)))]
        for lack in (lack for group in groups for lack in self._fixes.lacks(group)):
            self.dialect(lack.reader).lacks[lack.reader].append(lack)
        return map(self._finding, groups)

    def count(self, conflicts: Iterable[Conflict]) -> int:
        """How many findings there would be, which is far quicker to tell."""
        return len(list(self._groups(list(map(self._restated, conflicts)))))

    def _restated(self, conflict: Conflict) -> Conflict:
        """Call a reversed dependency a missing one, if a new prerequisite would override the present order.

        That is so where the order comes from remaking included makefiles first, or from .NOTPARALLEL.
        """
        reader, producer = met(self._order, conflict)
        build = self._order.build_of[reader]
        if conflict.kind != REVERSED or build.plan.system != "make" or build is not self._order.build_of[producer]:
            return conflict
        is_reversed = self._prerequisites(build).before(reader - build.offset, producer - build.offset)
        return conflict if is_reversed else replace(conflict, kind=MISSING, curable=True)

    def _groups(self, conflicts: Sequence[Conflict]) -> Iterable[list[ConflictFix]]:
        """Make one group for each missing edge, but only one for a reader's listings, and one for its doubts."""
        groups: dict[Hashable, list[ConflictFix]] = defaultdict(list)
        certain = list(self._cure(one for one in conflicts if not one.unconfirmed))
        by_edge = {self._key(one) for one in certain if one.conflict.access != "list" and not one.implied}
        listed = [one for one in certain if one.edge and not one.implied and self._key(one) not in by_edge]
        lacking = defaultdict(set)
        for cured in listed:
            lacking[self._reader_name(cured.conflict)].add(self._key(cured))
        together = {name: frozenset(keys) for name, keys in lacking.items()}
        keys: dict[Hashable, Hashable] = {one.edge: together[self._reader_name(one.conflict)] for one in listed}
        clashing: dict[Hashable, set[int]] = defaultdict(set)  # the same rules may share several files
        for conflict in (one.conflict for one in certain if self._key(one) == (WRITERS, one.conflict.path)):
            clashing[WRITERS, conflict.path].update((conflict.reader, conflict.producer))
        keys |= {key: (WRITERS, frozenset(nodes)) for key, nodes in clashing.items()}
        for cured in certain:
            key = self._key(cured)
            groups[keys.get(cured.edge or key, key)].append(cured)
        edges = {one.edge for one in certain if one.edge}
        for cured in self._cure(one for one in conflicts if one.unconfirmed):
            if cured.edge not in edges:
                groups["unconfirmed", self._reader_name(cured.conflict), bool(cured.edge)].append(cured)
        return groups.values()

    def _cure(self, conflicts: Iterable[Conflict]) -> Iterator[ConflictFix]:
        order = self._order
        by_build: dict[PlanInstance, list[Met]] = defaultdict(list)
        for conflict in conflicts:
            reader, producer = met(order, conflict)
            build = order.build_of[reader]
            planned = build is order.build_of[producer] and reader != producer
            if not planned or not conflict.curable or conflict.severity == "note" or runs_twice(order, conflict):
                yield ConflictFix(conflict, None)
            elif is_prerequisite(order, conflict):  # no order of the reader's own would delay make's look
                yield ConflictFix(conflict, None if order.graph.before(reader, producer) else (reader, producer))
            else:
                by_build[build].append((conflict, reader, producer))
        for build, found in by_build.items():
            yield from between_targets(order, build, found) if build.is_cmake else between_rules(build, found)

    def _key(self, cured: ConflictFix) -> Hashable:
        conflict = cured.conflict
        reader, producer = met(self._order, conflict)
        if isinstance(cured.edge, TargetEdge):
            return cured.edge
        if cured.edge:
            return cured.edge[1]  # however many rules lack that prerequisite
        if runs_twice(self._order, conflict):
            return COPIED, self._order.rules[reader].location, self._order.rules[reader].inputs
        if conflict.kind == WRITERS:
            return WRITERS, reader if eraser(conflict) == conflict.reader else conflict.path
        if conflict.severity == "note":  # its advice is the same for every reader, and all the targets of one recipe
            return conflict.kind, self._order.rules[producer].location or self._party(producer).name
        return conflict.kind, self._party(reader).name, self._party(producer).name

    def _precedence(self, cured: ConflictFix) -> tuple[bool, int, int, str, str]:
        conflict = cured.conflict
        gravity, kind = SEVERITIES.index(conflict.severity), _KINDS.index(conflict.kind)
        return cured.implied, gravity, kind, self._order.rules[conflict.reader].id, conflict.path

    def _party(self, node: int) -> RuleRef:
        return self.dialect(node).party(node)

    def _reader_name(self, conflict: Conflict) -> str:
        return self._party(met(self._order, conflict)[0]).name

    def _finding(self, group: Sequence[ConflictFix]) -> Finding:
        conflicts, edge, first = [cured.conflict for cured in group], group[0].edge, group[0].conflict
        own = [one.conflict for one in group if one.implied == group[0].implied and one.conflict.kind == first.kind]
        reader, producer = self._parties(first, edge)
        return Finding(
            kind=first.kind,
            severity=min((conflict.severity for conflict in conflicts), key=SEVERITIES.index),
            paths=tuple(sorted({conflict.path for conflict in conflicts})),
            message=self._message(own, edge),
            evidence=tuple(evidence(self._order, conflicts)),
            readers=tuple(sorted({one.action.id for one in conflicts if one.action})),
            producers=tuple(sorted({one.writer.action.id for one in conflicts if one.writer.action})),
            reader=reader,
            producer=producer,
            edges=tuple(dict.fromkeys(one.edge for one in group if isinstance(one.edge, TargetEdge))),
            needs=tuple(sorted({(self._reader_name(one), one.path) for one in conflicts})),
            unconfirmed=first.unconfirmed,
            **self._fixes.fix(group).fields(),
            **self._reproducer.race(first, *met(self._order, first)),
        )

    def _parties(self, conflict: Conflict, edge: object) -> tuple[RuleRef, RuleRef]:
        nodes = edge if isinstance(edge, tuple) else met(self._order, conflict)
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
        readers = sorted(set(map(self._reader_name, own)))
        producers = sorted({self._party(met(self._order, one)[1]).name for one in own})
        template = self._template(first)
        if first.kind == WRITERS:
            readers = [name for name in readers if name != producer]
        if reader == producer:
            reader, producer = (
                f"the rule for {self.dialect(node).rule_name(node)}" for node in met(self._order, first)
            )
        elif not isinstance(edge, TargetEdge) and len(readers) > 1:
            reader = f"each of {some(readers)}" if first.kind not in (WRITERS, COPIED) else some(readers)
        if first.kind == MISSING and len(producers) > 1:
            template = template.replace("{producer}, which", "the rules that").replace("makes", "make")
            template = template.replace("writes", "write")
        elif any(path.endswith(f"/{producer}") for path in paths):
            template = template.replace("{producer}, which", "the rule that")
        return template.format(reader=reader, producer=producer, paths=some(paths), it=it(paths))

    def _template(self, conflict: Conflict) -> str:
        order = self._order
        if conflict.minds_existing:
            return _CREATES
        if runs_twice(order, conflict):
            return _RUNS_TWICE
        if conflict.kind == COPIED and met(order, conflict) != (conflict.reader, conflict.producer):
            return _SUB_MAKES
        if (node := eraser(conflict)) is not None:
            return _DELETED if node == conflict.producer else _DELETES
        if is_prerequisite(order, conflict):
            return _PREREQUISITE
        if conflict.kind == WRITERS and order.relation(conflict.producer, conflict.reader) != Relation.UNORDERED:
            return _OVERWRITES
        return _LISTS if conflict.access == "list" else _MESSAGES[conflict.kind]
