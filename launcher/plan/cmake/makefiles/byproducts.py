"""Finds the rule behind each of BYPRODUCTS, which CMake's Makefiles name only among the files that `clean` removes.

A byproduct comes from a custom command that is in every target that lists it, and in no other. Where that leaves
several, CMakeLists.txt may tell which. Failing that, its producer is the whole target: a rule without commands, which
ends when they all have.
"""

import os
import re

from launcher.plan.cmake.locations import LocationFinder
from launcher.plan.graph import RuleGraph, distinct
from launcher.plan.paths import Paths, Sources, unescape
from launcher.plan.rule import PlanRule

_CLEANED = re.compile(r'^  "((?:[^"\\]|\\.)*)"$', re.MULTILINE)
_NEVER_WRITTEN = (".pdb", ".manifest", ".dll.a")


def assign_byproducts(
    graph: RuleGraph, paths: Paths, sources: Sources, finder: LocationFinder, targets: dict[str, tuple[str, list[int]]]
) -> None:
    """Adds byproducts to their rules. `targets` has each target's directory and its custom commands."""
    rules = graph.rules
    declared = {path for rule in rules for path in rule.outputs}
    listers: dict[str, set[str]] = {}
    for name, (home, customs) in targets.items():
        for path in _cleaned(paths, sources, home, name) if customs else ():
            if path not in declared:
                listers.setdefault(path, set()).add(name)
    undecided: dict[str, dict[str, list[int]]] = {}
    for path, names in listers.items():
        for name in sorted(names):
            customs = [index for index in targets[name][1] if path not in rules[index].inputs] or targets[name][1]
            fitting = [index for index in customs if _targets_with(graph, index) == names] or customs
            if len(fitting) > 1:
                declared_with = finder.companions(name, path)
                fitting = [at for at in fitting if os.path.basename(rules[at].names[0]) in declared_with] or fitting
            if len(fitting) == 1:
                rules[fitting[0]].outputs += (path,)
                rules[fitting[0]].byproducts += 1
            else:
                undecided.setdefault(name, {})[path] = fitting
    for target in graph.targets:
        if target.name in undecided and target.last is not None:
            whole = _whole_target(paths.id(f"{targets[target.name][0]}/byproducts"), undecided[target.name])
            whole.target, whole.goal, whole.after = target.name, target.name, rules[target.last].after
            rules[target.last].after = (graph.add(whole),)


def _whole_target(rule_id: str, candidates: dict[str, list[int]]) -> PlanRule:
    triggers = distinct(index for indices in candidates.values() for index in indices)
    return PlanRule(rule_id, outputs=tuple(candidates), byproducts=len(candidates), triggers=triggers, direct=True)


def _targets_with(graph: RuleGraph, index: int) -> set[str | None]:
    return {graph.rules[copy].target for copy in graph.rules[index].copies or (index,)}


def _cleaned(paths: Paths, sources: Sources, home: str, target: str) -> list[str]:
    script = sources.consult(os.path.join(paths.directory, home, "cmake_clean.cmake"))
    directory = os.path.dirname(os.path.dirname(home))
    names = [os.path.join(directory, unescape(name)) for name in _CLEANED.findall(script)]
    own_rule = os.path.join(directory, "CMakeFiles", target)
    return [
        paths.output(name)
        for name in names
        if not name.endswith(_NEVER_WRITTEN) and not name.startswith(f"{home}/") and name != own_rule
    ]
