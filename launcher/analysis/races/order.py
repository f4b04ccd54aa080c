"""Says what order the plans of a log guarantee, across nested builds.

A node is one rule in one use of a plan, or an action that has no rule. Nodes of different builds are compared where
their lines of parents meet: a nested job is ordered as the rule that ran it is.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from functools import cached_property

from launcher.analysis.races.accesses import lineage
from launcher.log.records import Action, Log, Plan, PlanUse, Rule
from launcher.plan.reachability import Dependencies

_ALL = 1


class Relation(IntEnum):
    """How one node stands to another. Of several copies of a writer, the lowest counts."""

    BEFORE = 0
    FAMILY = 1  # one runs the other, or one recipe runs both: it is for that recipe to order them
    UNORDERED = 2
    AFTER = 3
    UNKNOWN = 4  # no plan has both


class PlanInstance:
    """The nodes of one plan under one parent."""

    def __init__(self, plan: Plan, offset: int) -> None:
        self.plan, self.offset = plan, offset
        self.nodes = range(offset, offset + len(plan.rules))
        self.is_cmake, self.is_ninja = plan.system.startswith("cmake"), plan.system.endswith("ninja")
        self.parent: int | None = None
        self.runs: list[list[int]] = []  # the goals of each
        self.compiles_only = False

    @cached_property
    def is_meson(self) -> bool:
        names = (name for rule in self.plan.rules for name in (rule.id, *rule.outputs))
        return self.plan.system == "ninja" and any("meson-internal__" in name for name in names)

    @cached_property
    def utilities(self) -> set[str]:
        return {target.name for target in self.plan.targets if target.type == "UTILITY"}


class RuleOrder:
    """The rules of all the plans in a log, as one graph of numbered nodes, with the action of each that ran."""

    def __init__(self, log: Log) -> None:
        self._leading: dict[tuple[int, ...], list[int]] = {}
        self.header = log.header
        self.roots = log.roots
        self.rules: list[Rule] = []
        self.builds: list[PlanInstance] = []
        self.build_of: list[PlanInstance] = []
        self.actions: dict[int, Action] = {}
        self.planless: set[int] = set()
        self._after: list[Sequence[int]] = []
        self._copies: dict[int, list[int]] = {}
        self._place(log)
        self.parents = {build.parent for build in self.builds}  # the rules that run nested builds
        self.graph = Dependencies(self._after)
        self._wanted = self._spread_goals()

    def relation(self, first: int, then: int) -> Relation:
        met = self.meet(first, then)
        if met is not None and met[0] != met[1]:
            if self.graph.before(*met):
                return Relation.BEFORE
            return Relation.AFTER if self.graph.before(met[1], met[0]) else Relation.UNORDERED
        if first in self.with_parents(then) or then in self.with_parents(first):
            return Relation.FAMILY
        # No plan speaks. Timing can never prove order, but an overlap proves the lack of it.
        if self._overlapped(first, then):
            return Relation.UNORDERED
        return Relation.UNKNOWN if met is None else Relation.FAMILY

    def best(self, copies: Iterable[int], then: int) -> Relation:
        return min(self.relation(copy, then) for copy in copies)

    def with_parents(self, node: int) -> list[int]:
        """A node, then the rule that ran its build, and so on outwards."""
        nodes = [node]
        while (parent := self.build_of[nodes[-1]].parent) is not None and parent not in nodes:
            nodes.append(parent)
        return nodes

    def actions_within(self, build: PlanInstance) -> Iterator[tuple[int, Action]]:
        """The actions of a build and of those nested in it, each with its rule in that build."""
        for node, action in self.actions.items():
            for outer in (node,) if self.build_of[node] is build else self.with_parents(node):
                if self.build_of[outer] is build:
                    yield outer, action

    def meet(self, first: int, second: int) -> tuple[int, int] | None:
        """The rules that stand for two nodes in the innermost plan that has both."""
        if self.build_of[first] is self.build_of[second]:
            return first, second
        outwards = {self.build_of[node]: node for node in self.with_parents(second)}
        shared = (node for node in self.with_parents(first) if self.build_of[node] in outwards)
        return next(((node, outwards[self.build_of[node]]) for node in shared), None)

    def position(self, node: int) -> list[int]:
        """A sort key by which nothing comes before what it waits for."""
        return [self.graph.rank[outer] for outer in reversed(self.with_parents(node))]

    def copies(self, node: int) -> Sequence[int]:
        """The copies of a rule that CMake's Makefiles have, itself among them."""
        return self._copies.get(node) or (node,)

    def leading(self, copies: Sequence[int]) -> list[int]:
        """Those copies of a rule that could be the first to run."""
        if len(copies) == 1:
            return list(copies)
        if (key := tuple(copies)) not in self._leading:  # each output of a rule has the same copies
            found = self._leading[key] = []
            for node in sorted(copies, key=self.position):
                if all(self.relation(other, node) > Relation.FAMILY for other in found):
                    found.append(node)
        return self._leading[key]

    def owner(self, copies: Sequence[int]) -> int:
        """The copy to wait for: that of a target which lists the output itself, and does little else."""

        def unfit(node: int) -> tuple[bool, bool, bool, str, list[str], int]:
            rule = self.rules[node]
            utility = rule.target in self.build_of[node].utilities
            # Nested builds are numbered as they happened to run, so the names of the rules around them decide first.
            names = [self.rules[outer].id for outer in reversed(self.with_parents(node))]
            return not rule.direct, not utility, not self.wanted(node), rule.target or rule.id, names, node

        return copies[0] if len(copies) == 1 else min(self.leading(copies), key=unfit)

    def wanted(self, node: int) -> bool:
        """Whether a rule is part of `all`, or of a goal that was asked for."""
        return all(self._wanted[outer] for outer in self.with_parents(node))

    def asked_for(self, node: int) -> bool:
        return self._wanted[node] > _ALL

    def in_all(self, node: int) -> bool:
        return self.wanted(node) and bool(self._wanted[self.with_parents(node)[-1]] & _ALL)

    def together(self, first: int, second: int) -> bool:
        """Whether one run of the build tool has both. `ninja format` and then `ninja` is no race."""
        met = self.meet(first, second)
        if met is None:
            return self._overlapped(first, second)
        both_run = all(self.wanted(node) or node in self.actions for node in (first, second))
        return both_run and bool(self._wanted[met[0]] & self._wanted[met[1]])

    def can_overlap(self, first: int, second: int) -> bool:
        return self.relation(first, second) == Relation.UNORDERED and self.together(first, second)

    def recipe(self, node: int, action: Action | None = None) -> tuple[str | None, str, frozenset[str]]:
        """The same for the actions of one place in the build files that run the same programs."""
        action = action or self.actions[node]
        place = self.rules[node].location or (action.id if action.kind == "custom" else None)
        return place, action.kind, frozenset(action.executed)

    def directories_by_ninja(self, node: int) -> set[str]:
        """Ninja makes the directories of a rule's outputs before it runs the rule."""
        outputs = self.rules[node].outputs if self.build_of[node].is_ninja else ()
        return {place for path in outputs for place in lineage(path.rpartition("/")[0])}

    def always_runs(self, node: int) -> bool:
        """Whether a rule runs in every build that wants it."""
        rule = self.rules[node]
        return rule.always or not rule.outputs or any(self.leaves_unmade(node, path) for path in rule.outputs)

    def leaves_unmade(self, node: int, path: str) -> bool:
        """Whether a rule has run and passed, and one of its declared outputs is not there."""
        action = self.actions.get(node)
        if action is None or action.exit or path in action.made_links or path in action.made_directories:
            return False
        return path not in [output.path for output in action.outputs]

    def _overlapped(self, first: int, second: int) -> bool:
        one, other = self.actions.get(first), self.actions.get(second)
        return bool(one and other and one.host == other.host and one.start < other.end and other.start < one.end)

    def _place(self, log: Log) -> None:
        builds: dict[tuple[str | None, str | None], PlanInstance] = {}
        runs: list[PlanUse | Action] = [*log.uses, *log.actions]
        for name, parent in dict.fromkeys((one.plan, one.parent) for one in runs):
            if name is not None and name in log.plans:
                builds[name, parent] = self._add(log.plans[name])
        for use in log.uses:
            if build := builds.get((use.plan, use.parent)):
                goals = [build.offset + goal for goal in use.goals]
                # CMake's Makefiles take their goals one by one.
                build.runs += [[goal] for goal in goals] if build.plan.system == "cmake-make" else [goals]
                build.compiles_only = use.compiles_only
        indices = {name: {rule.id: index for index, rule in enumerate(plan.rules)} for name, plan in log.plans.items()}
        parents = [(build, parent) for (_, parent), build in builds.items()]
        for action in log.actions:
            index = indices.get(action.plan or "", {}).get(action.rule or "")
            if index is not None:
                self.actions[builds[action.plan, action.parent].offset + index] = action
            else:
                parents.append((self._add_planless(action), action.parent))
        nodes = {action.id: node for node, action in self.actions.items()}
        for build, parent in parents:
            build.parent = nodes.get(parent or "")

    def _add(self, plan: Plan) -> PlanInstance:
        offset = len(self.rules)
        build = PlanInstance(plan, offset)
        self.builds.append(build)
        self.rules += plan.rules
        self.build_of += [build] * len(plan.rules)
        self._after += [[offset + index for index in rule.after] if offset else rule.after for rule in plan.rules]
        groups: dict[int, list[int]] = defaultdict(list)
        for node, rule in enumerate(plan.rules if build.is_cmake else (), offset):
            if rule.copy_of is not None:
                self._copies[node] = groups[rule.copy_of]
                self._copies[node].append(node)
        return build

    def _add_planless(self, action: Action) -> PlanInstance:
        build = self._add(Plan("", "make", "", (Rule(action.id, target=action.target),)))
        build.runs.append([build.offset])
        self.actions[build.offset] = action
        self.planless.add(build.offset)
        return build

    def _spread_goals(self) -> list[int]:
        """For each node, one bit for each run of the build tool that includes it, and one for `all`."""
        wanted = [0] * len(self.rules)
        for build in self.builds:
            if build.parent is None or not any(build.runs):
                for node in build.nodes:
                    wanted[node] = _ALL if self.rules[node].in_all else 0
            for number, goals in enumerate(build.runs, 1):
                for goal in goals:
                    wanted[goal] |= _ALL << number
        for node in reversed(self.graph.sorted):
            if bits := wanted[node]:
                for other in self._after[node]:
                    wanted[other] |= bits
        return wanted
