"""Finds the files that a rule reads without saying so."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Set

from launcher.analysis.findings import Finding
from launcher.analysis.fixes.dialects import is_external_step
from launcher.analysis.fixes.dialects.base import place_of
from launcher.analysis.fixes.race_findings import RaceFindings
from launcher.analysis.fixes.reproduce import stale_after_edit
from launcher.analysis.outputs import is_cmakes_to_declare
from launcher.analysis.races.conflicts import Conflict
from launcher.analysis.races.order import RuleOrder
from launcher.analysis.races.writers import TREES, Writers
from launcher.analysis.wording import it, short, some
from launcher.log.records import Action
from launcher.tools.syntax import depfile

INPUT = "undeclared-input"

_RULES_FOLLOWED = 200  # in search of a declared input that changes whenever an undeclared one does
_LINES = 3
_NAME = re.compile(r"\s*\w*")
_AUTOTOOLS = ("/libtool", "/depcomp", "/test-driver", "/ylwrap")  # tools, although they lie in the trees


class UndeclaredInputs:
    """Reads that will not rerun their rule when the file is edited."""

    def __init__(self, order: RuleOrder, writers: Writers, wording: RaceFindings) -> None:
        self._order = order
        self._writers = writers
        self._wording = wording

    def _undeclared(self, node: int, unlisted: Set[str]) -> Set[str]:
        """The files whose change would not rerun a rule. `unlisted` are the inputs that its depfile lacks."""
        rule, action = self._order.rules[node], self._order.actions[node]
        # A general makefile includes the depfiles once they exist, of which its plan may know nothing yet.
        heeded = rule.uses_depfile or self._order.build_of[node].plan.system == "make"
        if (heeded and not unlisted) or action.exit or node in self._order.planless or node in self._order.parents:
            return set()
        read = (unlisted if heeded else {*unlisted, *action.depends}) - {*rule.inputs, *rule.outputs}
        left = {path for path in read if path.startswith(TREES) and not self._is_no_input(node, path)}
        if not left or is_external_step(rule) or _lacks_depfile(action) or self._order.always_runs(node):
            return set()
        left = self._unreached(node, left)
        reruns = left and (self._follows_one_that_always_runs(node) or self._writers.is_cleared_first(node))
        return set() if reruns else left

    def _is_no_input(self, node: int, path: str) -> bool:
        """Whether a file is a tool, a tool's own, or the action's own."""
        if is_cmakes_to_declare(path) or path.endswith(_AUTOTOOLS) or self._writers.is_shared(path):
            return True
        commands = self._order.actions[node].commands
        return self._writers.wrote(node, path) or any(path in command.responses for command in commands)

    def _follows_one_that_always_runs(self, node: int) -> bool:
        """Whether it depends on a file that its rule never makes, which is a way to have it run in every build."""
        order = self._order
        return any(
            order.leaves_unmade(other, path)
            for path in order.rules[node].inputs
            for other in self._writers.declared.get(path, ())
        )

    def _cause(self, node: int) -> Hashable:
        """The place in the build files where one change would declare a rule's inputs, with those of its like."""
        rule, action, words = self._order.rules[node], self._order.actions[node], self._wording.dialect(node)
        kind, plan = action.kind, words.build.plan
        if kind == "tablegen" or (kind == "compile" and plan.system == "make"):
            return plan.directory, kind
        if kind == "custom" and words.build.is_cmake:
            # A function may make many commands. Their locations are then those of its calls, or unknown.
            if not rule.location:
                return plan.directory, frozenset(action.executed)
            function = words.statement_at(*place_of(rule.location), _NAME).strip().lower()
            if function and not function.startswith("add_custom_"):
                return plan.directory, function
        return (kind != "compile" and rule.location) or words.party(node).name, kind

    def _unreached(self, node: int, paths: set[str]) -> set[str]:
        """Leave out what reruns the rule all the same: a stamp's fellow outputs, or a declared tool's libraries."""
        order, pending = self._order, [node]
        for other in pending:
            if not paths:
                break
            paths.difference_update(order.rules[other].inputs, order.rules[other].outputs)
            if ran := order.actions.get(other):
                paths.difference_update(output.path for output in ran.outputs)
                if other != node:
                    paths.difference_update((one.path for one in ran.inputs) if _lacks_depfile(ran) else ran.depends)
            for path in order.rules[other].inputs if paths else ():
                if len(pending) < _RULES_FOLLOWED:
                    pending += [one for one in self._writers.declared.get(path, ()) if one not in pending]
        return {path for path in paths if not self._comes_with(path, pending)}

    def _comes_with(self, path: str, nodes: list[int]) -> bool:
        """Whether a build nested in one of these rules makes a file."""
        writers = self._writers.of(path) if path in self._writers.paths else ()
        return any(other in nodes for writer in writers for other in self._order.with_parents(writer.nodes[0]))

    def findings(self, unlisted: Mapping[int, Set[str]], conflicts: Iterable[Conflict]) -> Iterator[Finding]:
        """Yield one note for each cause. A read that is among the `conflicts` is cured with its race."""
        raced = {(one.reader, one.path) for one in conflicts if one.severity != "note"}
        groups: dict[Hashable, dict[int, list[str]]] = defaultdict(dict)
        for node, read in unlisted.items():
            if left := [path for path in self._undeclared(node, read) if (node, path) not in raced]:
                groups[self._cause(node)][node] = sorted(left)
        for group in groups.values():
            nodes = sorted(group, key=lambda node: self._order.rules[node].id)
            words = self._wording.dialect(nodes[0])
            paths, names = sorted({path for own in group.values() for path in own}), map(words.rule_name, nodes)
            yield Finding(
                kind=INPUT,
                severity="note",
                paths=tuple(paths),
                message=f"a change to {some(paths)} will not rebuild {some(names)}",
                evidence=tuple(
                    f"{short(self._order.actions[node].id)} read {some(group[node])}, and neither its rule nor a "
                    f"depfile names {it(group[node])}"
                    for node in nodes[:_LINES]
                ),
                readers=tuple(self._order.actions[node].id for node in nodes),
                reader=words.party(nodes[0]),
                needs=tuple(sorted({(words.party(node).name, path) for node in nodes for path in group[node]})),
                key=words.party(nodes[0]).name,
                **words.input_fix({node: group[node] for node in nodes}).fields(),
                **stale_after_edit(words, nodes[0], group[nodes[0]][0]),
            )


def _lacks_depfile(action: Action) -> bool:
    """Whether the log lacks the content of a depfile: libtool moves it, and for Fortran CMake writes it afterwards."""
    written = any(output.path.endswith(depfile.SUFFIXES) for output in action.outputs)
    return not action.depends and (written or (action.kind == "compile" and action.depfile is not None))
