"""Chooses the fix for a group of conflicts: edges where they cure it, and otherwise advice."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from launcher.analysis.findings import TargetEdge
from launcher.analysis.fixes.choose_edges import ConflictFix
from launcher.analysis.fixes.dialects import CMake, Dialect, Make, Meson, MissingEdge
from launcher.analysis.fixes.fix import Fix, advise, combined
from launcher.analysis.outputs import is_cmakes_to_declare
from launcher.analysis.races.conflicts import COPIED, DIRECTORY, MISSING, REWRITTEN, WRITERS, Conflict
from launcher.analysis.races.order import RuleOrder
from launcher.analysis.wording import some
from launcher.plan.fix_syntax import add_dependencies
from launcher.plan.reachability import Dependencies

_PRECOMPILED = (".gch", ".pch")  # no depfile names them
_MODULES = (".mod", ".smod", ".mod0", ".smod0")  # gfortran writes the last two, and renames them


def met(order: RuleOrder, conflict: Conflict) -> tuple[int, int]:
    """The rules that stand for a conflict's reader and producer in the innermost plan that has both."""
    nodes = order.meet(conflict.reader, conflict.producer)
    return nodes if nodes and nodes[0] != nodes[1] else (conflict.reader, conflict.producer)


def runs_twice(order: RuleOrder, conflict: Conflict) -> bool:
    """Whether it is a makefile's `a b: c`, meant as one rule with two outputs."""
    build = order.build_of[conflict.reader]
    return conflict.kind == COPIED and not build.is_cmake and build is order.build_of[conflict.producer]


def is_prerequisite(order: RuleOrder, conflict: Conflict) -> bool:
    """Whether a makefile names the file as a prerequisite, and has no rule that makes it."""
    reader, producer = met(order, conflict)
    rule = order.rules[reader]
    named = conflict.path in (*rule.inputs, *rule.needs) and conflict.path not in order.rules[producer].outputs
    return named and conflict.kind == MISSING and order.build_of[reader].plan.system == "make"


def eraser(conflict: Conflict) -> int | None:
    """The side that only deletes the file."""
    if conflict.writer.erases:
        return conflict.producer
    erases = conflict.access == "write" and conflict.action is not None and conflict.path in conflict.action.erased
    return conflict.reader if erases else None


def _wrote_the_same(conflict: Conflict) -> bool:
    """Whether two writers left the same bytes, as two runs of one generator do."""
    actions = filter(None, (conflict.action, conflict.writer.action))
    digests = [one.sha256 for action in actions for one in action.outputs if one.path == conflict.path]
    return len(digests) == 2 and digests[0] == digests[1] is not None


class RaceFixes:
    def __init__(self, order: RuleOrder, dialect: Callable[[int], Dialect]) -> None:
        self._order = order
        self._dialect = dialect

    def fix(self, group: Sequence[ConflictFix]) -> Fix:
        """The fix for a group, whose first conflict names the finding."""
        first = group[0].conflict
        words = self._dialect(met(self._order, first)[0])
        if group[0].edge is None:
            return self._without_edge([cured.conflict for cured in group], words)
        lacks = self.lacks(group)
        if not isinstance(words, CMake):
            fix = words.dependency_fix(lacks)
            fix += self._within_sub_makes(group) if fix.edits else Fix()
            return fix + self._byproducts(group, words) if isinstance(words, Meson) else fix
        edges = dict.fromkeys(cured.edge for cured in group if isinstance(cured.edge, TargetEdge))
        fix = combined([*map(words.edge_fix, edges), words.dependency_fix(lacks)])
        if not fix.edits and not fix.advice:
            return self._cycle_advice(first, [first.path])
        return fix + self._byproducts(group, words)

    def _byproducts(self, group: Sequence[ConflictFix], words: Dialect) -> Fix:
        """Advice to declare the files that a producer makes on the side."""
        undeclared = [one.conflict for one in group if self._is_byproduct(one.conflict)]
        paths = sorted({one.path for one in undeclared if one.producer == undeclared[0].producer})
        return words.output_fix(met(self._order, undeclared[0])[1], paths) if undeclared else Fix()

    def _within_sub_makes(self, group: Sequence[ConflictFix]) -> Fix:
        """Have the reader's own makefile name the file too. Order between sub-makes reruns none of their rules."""
        order = self._order
        needs: dict[Dialect, dict[int, set[str]]] = defaultdict(lambda: defaultdict(set))
        for conflict in (cured.conflict for cured in group):
            node, outer, words = conflict.reader, met(order, conflict)[0], self._dialect(conflict.reader)
            is_inner = node != outer and node not in order.planless and type(words) is type(self._dialect(outer))
            # A file that it only looked for, and did without, may be missing from other configurations.
            is_used = conflict.access in ("read", "exec") or (conflict.action and conflict.action.exit)
            if not (is_inner and is_used and conflict.kind == MISSING and words.stamp(node)):
                continue
            if conflict.path not in order.rules[node].inputs and not self._is_learned(conflict, node):
                needs[words][node].add(conflict.path)
        return combined(
            [
                words.dependency_fix([MissingEdge(node, None, tuple(sorted(paths))) for node, paths in own.items()])
                for words, own in needs.items()
            ]
        )

    def lacks(self, group: Sequence[ConflictFix]) -> list[MissingEdge]:
        """What the rules of a group lack, beside edges between targets."""
        found: dict[tuple[int, int, bool, bool], dict[str, None]] = defaultdict(dict)
        for cured in group:
            conflict, edge = cured.conflict, cured.edge
            reader, producer = edge if isinstance(edge, tuple) and not cured.implied else met(self._order, conflict)
            own_edge = isinstance(edge, tuple) and not cured.implied
            reruns = self._reruns(conflict, reader, producer)
            learned = reruns and self._is_learned(conflict, reader)
            if edge is None or not (own_edge or (reruns and not self._follows(reader, edge, learned))):
                continue
            paths = found[reader, producer, learned, own_edge and is_prerequisite(self._order, conflict)]
            paths.update({conflict.path: None} if reruns else {})
        return [MissingEdge(one, other, tuple(sorted(paths)), *flags) for (one, other, *flags), paths in found.items()]

    def _reruns(self, conflict: Conflict, reader: int, producer: int) -> bool:
        """Whether the fix should also run the reader again when the file changes."""
        order = self._order
        if conflict.either_way or conflict.kind == DIRECTORY:
            return False
        if conflict.path in order.rules[producer].outputs or is_prerequisite(order, conflict):
            return True
        if conflict.kind == REWRITTEN and not self._dialect(producer).stamp(producer):
            return False
        return self._dialect(reader).stamp(reader) is not None

    def _is_learned(self, conflict: Conflict, reader: int) -> bool:
        """Whether the build tool learns of the file from the reader's depfile."""
        rule, action = self._order.rules[reader], conflict.action
        if not action or reader != conflict.reader or conflict.path.endswith(_PRECOMPILED):
            return False
        system = self._order.build_of[reader].plan.system
        if not (rule.uses_depfile or (system.endswith("make") and action.depfile)):
            return False
        # A compiler that did not find a header would name it once it does. If it wrote its depfile and still failed,
        # it was the assembler that missed the file.
        would_name = conflict.access == "lookup" and not (action.exit and action.depends)
        return would_name or conflict.path in action.depends or (bool(action.exit) and not action.depends)

    def _follows(self, reader: int, edge: TargetEdge | tuple[int, int], learned: bool) -> bool:
        """Whether a reader that another's edge orders will also be run again."""
        if isinstance(edge, TargetEdge):
            return False
        return learned or not set(self._order.rules[edge[0]].outputs).isdisjoint(self._order.rules[reader].inputs)

    def _is_byproduct(self, conflict: Conflict) -> bool:
        """Whether its producer should declare the file. Cleaning would then delete it, so it must be no source."""
        is_declared = conflict.path in self._order.rules[met(self._order, conflict)[1]].outputs
        is_built = conflict.path.startswith("${BUILD}/") and not is_cmakes_to_declare(conflict.path)
        return conflict.kind == MISSING and is_built and not is_declared

    def _without_edge(self, conflicts: Sequence[Conflict], words: Dialect) -> Fix:
        order, first = self._order, conflicts[0]
        nodes, paths = met(order, first), sorted({one.path for one in conflicts if one.kind == first.kind})
        reader, producer = (self._dialect(node).party(node).name for node in nodes)
        if runs_twice(order, first) and isinstance(words, Make):
            return words.grouped_fix(node for one in conflicts for node in (one.reader, one.producer))
        if first.minds_existing:
            return advise(f"have {reader} accept that {some(paths)} may be there already, as `mkdir -p` does")
        if (node := eraser(first)) is not None:
            name = producer if node == first.producer else reader
            return advise(
                f"run {name} by itself, not in one parallel build with the rest; or have it leave {some(paths)} alone"
            )
        if first.kind == WRITERS and not first.curable:
            targets = [order.rules[node].target or "" for one in conflicts for node in met(order, one)]
            is_module = all(path.endswith(_MODULES) for path in paths) and len(set(targets)) > 1
            if isinstance(words, CMake) and is_module and all(name in words.targets for name in targets):
                return words.module_fix(targets) + advise("order between them would only hide the clash")
            if any(first.path in order.rules[node].outputs for node in nodes) and _wrote_the_same(first):
                return advise(
                    f"both write the same {some(paths)}: make them one rule that declares all of its outputs"
                    + (", with `&:`" if isinstance(words, Make) else "")
                )
            return advise(
                f"give each rule its own name for {some(paths)}; order between them would only hide the clash"
            )
        if first.severity == "note":
            return advise(
                f"none is needed while {reader} is not meant to use what {producer} makes; else order it after that"
            )
        if order.build_of[nodes[0]] is not order.build_of[nodes[1]] or not order.planless.isdisjoint(nodes):
            return advise(f"have whatever starts them wait for {producer} before it starts {reader}")
        if isinstance(words, CMake) and producer in words.targets and reader in words.targets[producer].depends:
            return self._turned(words, conflicts, reader, producer)
        return self._cycle_advice(first, paths)

    def _turned(self, words: CMake, conflicts: Sequence[Conflict], reader: str, producer: str) -> Fix:
        """The fix for an edge between targets that points the wrong way."""
        paths = sorted({one.path for one in conflicts})
        if self._is_needless(words, producer, reader) and (fix := words.turned_fix(reader, producer)):
            pairs = ((one, *met(self._order, one)) for one in conflicts)
            return fix + words.dependency_fix(
                [MissingEdge(node, other, (one.path,), self._is_learned(one, node)) for one, node, other in pairs]
            )
        return advise(
            f"replace {add_dependencies(producer, reader)}, or the link that implies it, with "
            f"{add_dependencies(reader, producer)}; if both are needed, make {some(paths)} in a target of its own"
        )

    def _is_needless(self, words: CMake, target: str, dependency: str) -> bool:
        """Whether a target uses nothing that a direct dependency makes, and has no other way to it."""
        order, numbers = self._order, {name: number for number, name in enumerate(words.targets)}
        graph = Dependencies(
            [
                [numbers[name] for name in one.depends if name in numbers and (one.name, name) != (target, dependency)]
                for one in words.targets.values()
            ]
        )
        if graph.before(numbers[dependency], numbers[target]):
            return False
        made = {
            path
            for node in words.build.nodes
            if order.rules[node].target == dependency
            for path in order.rules[node].outputs
        }
        actions = (action for node, action in order.actions.items() if order.rules[node].target == target)
        return not any(one.path in made for action in actions for one in action.inputs)

    def _cycle_advice(self, conflict: Conflict, paths: Sequence[str]) -> Fix:
        node = met(self._order, conflict)[0]
        reader = self._dialect(node).party(node).name
        return advise(
            f"no edge can be added, since it would close a cycle: make {some(paths)} in a rule that need not wait "
            f"for {reader}, and order {reader} after that"
        )
