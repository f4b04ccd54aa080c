"""Works out which units each unit has to follow, from the files that their actions touched."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from itertools import chain

from launcher.analysis.races.order import PlanInstance, RuleOrder
from launcher.analysis.waste.units import Unit
from launcher.log.records import Action
from launcher.log.sets.intersect import PathFilter
from launcher.tools.shared_files import SharedFiles

_MOST_FILLERS = 200  # whoever lists a directory with more writers keeps all its order, which is quicker to work out


class UnitNeeds:
    """Any contact with another unit's files counts, a mere lookup too: a doubt keeps an edge."""

    def __init__(self, order: RuleOrder, build: PlanInstance, units: Sequence[Unit], shared: SharedFiles) -> None:
        self._order, self._units = order, units
        self._unit_of = {node: number for number, unit in enumerate(units) for node in unit.nodes}
        self._unit_of |= {
            node: number
            for number, unit in enumerate(units)
            for node in unit.nodes
            if order.rules[node].target == unit.name
        }
        self._actions: dict[int, list[Action]] = defaultdict(list)  # of each rule, with those of its nested builds
        for node, action in order.actions_within(build):
            self._actions[node].append(action)
        self._writers: dict[str, list[int]] = defaultdict(list)
        self._makers: dict[str, list[int]] = defaultdict(list)  # of directories
        self._is_shared = cache(shared.__contains__)
        for node in build.nodes:
            self._index(node)
        self._sieve = PathFilter(self._writers.keys() | self._makers.keys())
        self.needs: list[set[int]] = [set() for _ in units]
        self.unknown: set[int] = set()  # units that may need anything that they now follow
        self.opaque: set[int] = set()  # units that may be waited for because of something other than their files
        for number, unit in enumerate(units):
            self._examine(number, unit)

    def _index(self, node: int) -> None:
        rule, actions = self._order.rules[node], self._actions.get(node, ())
        for path in {*(() if rule.phony else rule.outputs), *chain.from_iterable(map(_changed, actions))}:
            self._writers[path].append(node)
        for directory in {path for action in actions for path in action.made_directories}:
            self._makers[directory].append(node)

    @cached_property
    def _fillers(self) -> dict[str, set[int]]:
        """Who writes into each directory."""
        found = defaultdict(set)
        for path, nodes in self._writers.items():
            found[path.rpartition("/")[0]].update(nodes)
        return found

    def _examine(self, number: int, unit: Unit) -> None:
        order = self._order
        working = [node for node in unit.nodes if not order.rules[node].phony]
        actions = [action for node in working for action in self._actions.get(node, ())]
        if not working:
            self.needs[number].update(unit.depends)  # it is only a name for these
        copies = {node: order.copies(node) for node in working}
        unseen = {node for node in working if self._actions.keys().isdisjoint(copies[node])}
        if unit.kind == "STATIC_LIBRARY":
            unseen.discard(unit.last)  # an archiver reads only the objects that it is given
        if unseen or any(action.unchecked or action.exit or action.observed == "declared" for action in actions):
            self.unknown.add(number)
        if actions and not any(_changed(action) or action.made_directories for action in actions):
            self.opaque.add(number)  # a test, say, or a rule that starts a service
        for node in working:
            for copy in (copy for copy in copies[node] if copy != node):
                actions += self._actions.get(copy, ())
                if copy in self._unit_of and order.graph.before(copy, node):  # copies of one rule must not run at once
                    self.needs[number].add(self._unit_of[copy])
        touched = self._touched(actions)
        if unit.kind:  # without the dependency, CMake would copy the rule of a declared input into this target
            touched.update(path for node in working for path in order.rules[node].inputs if path in self._writers)
        own_directories = {path for action in actions for path in action.made_directories}
        for path in touched:
            others = [node for node in self._writers.get(path, ()) if self._unit_of.get(node) != number]
            if others and not self._is_shared(path):
                self._keep_order(number, others)
            if path in self._makers and path not in own_directories:
                self._follow_any(number, self._makers[path])
                makers = {self._unit_of.get(node) for node in self._makers[path]}
                self.needs[number].update(other for other in unit.depends if other in makers)
        for directory in {path for action in actions for path in action.listed}:
            if len(fillers := self._fillers.get(directory, ())) <= _MOST_FILLERS:
                self._keep_order(number, fillers)
            else:
                self.unknown.add(number)
                self.opaque.add(number)

    def _touched(self, actions: Sequence[Action]) -> set[str]:
        """The written paths among all that some actions used or changed."""
        path_filter, touched = self._sieve, set[str]()
        for action in actions:
            touched.update(path_filter.read(action), _changed(action), action.links, action.tested_directories)
            touched.update(*map(path_filter.paths, filter(None, (action.missing, action.probed, action.directories))))
            for link, text in action.made_links.items():
                touched.add(os.path.normpath(os.path.join(os.path.dirname(link), text)))
        return touched

    def _keep_order(self, number: int, writers: Iterable[int]) -> None:
        """Whichever of the two comes first now has to go on doing so."""
        before, unit = self._order.graph.before, self._units[number]
        for copies in {tuple(self._order.copies(node)) for node in writers}:
            if not self._follow_any(number, copies):
                for copy in copies:
                    if copy in self._unit_of and any(before(node, copy) for node in unit.nodes):
                        self.needs[self._unit_of[copy]].add(number)

    def _follow_any(self, number: int, nodes: Sequence[int]) -> bool:
        """Has a unit need one of these rules, if it follows any: they are copies, or make one directory."""
        before, last = self._order.graph.before, self._units[number].last
        if number in map(self._unit_of.get, nodes):
            return True
        earlier = [node for node in nodes if last is not None and before(node, last)]
        if earlier and (chosen := self._order.owner(earlier)) in self._unit_of:
            self.needs[number].add(self._unit_of[chosen])
        elif earlier:
            self.unknown.add(number)
        return bool(earlier)


def _changed(action: Action) -> list[str]:
    return [*[output.path for output in action.outputs], *action.removed, *action.erased, *action.made_links]
