"""Finds the prerequisites that a makefile has no rule for, and that make can look for before the build has made them.

Make then stops with "No rule to make target". The plan alone shows the look, so the rule need not have run.
"""

from collections.abc import Iterator, Set
from functools import cache

from launcher.analysis.races.conflicts import MISSING, Conflict
from launcher.analysis.races.order import PlanInstance, Relation, RuleOrder
from launcher.analysis.races.writers import Writers
from launcher.log.records import Action, Plan
from launcher.plan.make.lookups import Lookups
from launcher.tools.syntax import depfile


def ruleless_prerequisites(order: RuleOrder, writers: Writers) -> Iterator[Conflict]:
    builds = [build for build in order.builds if build.plan.system == "make" and build.plan.id]
    plans = {build.plan.id: build.plan for build in builds}
    created = {path for one in order.actions.values() for path in (*one.created, *one.made_links)} if builds else set()
    ruleless = cache(lambda name: _ruleless(plans[name], created))
    for build in builds:
        if paths := ruleless(build.plan.id):
            yield from _conflicts(order, writers, build, paths)


def _ruleless(plan: Plan, created: Set[str]) -> set[str]:
    """The prerequisites of a plan that some action created, and that none of the plan's rules names."""
    inputs = {path for rule in plan.rules for path in (*rule.inputs, *rule.needs) if path in created}
    return inputs.difference(path for rule in plan.rules for path in (rule.file, *rule.outputs))


def _conflicts(order: RuleOrder, writers: Writers, build: PlanInstance, paths: set[str]) -> Iterator[Conflict]:
    lookups = Lookups(build.plan)
    for node in filter(order.wanted, build.nodes):
        rule, action = order.rules[node], order.actions.get(node)
        for path in sorted(paths.intersection((*rule.inputs, *rule.needs))):
            if writers.is_shared(path) or (action and path in rule.inputs and _may_be_from_depfile(action, path)):
                continue
            gates = [build.offset + index for index in lookups.finished_before(node - build.offset, path)]
            makers = [writer for writer in writers.of(path) if writer.makes(path)]
            if all(_can_be_late(order, copy, node, gates) for writer in makers for copy in writer.nodes):
                for writer in makers[:1]:
                    if order.together(node, producer := order.owner(writer.nodes)):
                        yield Conflict(MISSING, "error", path, "lookup", node, producer, writer, action, by_tool=True)


def _can_be_late(order: RuleOrder, producer: int, reader: int, gates: list[int]) -> bool:
    """Whether a producer can be unfinished when make comes to the reader. By then only the `gates` have ended."""
    relation = order.relation(producer, reader)
    if relation != Relation.BEFORE:
        return relation == Relation.UNORDERED
    maker, own = order.meet(producer, reader) or (producer, reader)
    return own == reader and not any(gate == maker or order.graph.before(maker, gate) for gate in gates)


def _may_be_from_depfile(action: Action, path: str) -> bool:
    """A clean build has no depfile, and so does not look for what only a depfile names."""
    if action.depends:
        return path in action.depends
    return action.depfile is not None or any(output.path.endswith(depfile.SUFFIXES) for output in action.outputs)
