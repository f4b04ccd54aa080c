"""Implements the part of `LivePlan` that is the same for every build tool."""

import os
import zlib
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property, lru_cache
from itertools import islice

from launcher.log.records import PlanUse, Rule
from launcher.plan import match_job
from launcher.plan.api import Invocation, Job, Recipe
from launcher.plan.cache import RuleStore, Table, unchanged
from launcher.plan.graph import distinct
from launcher.plan.paths import Paths, mtime
from launcher.plan.prerequisites import PrerequisiteWalk
from launcher.plan.reachability import Reachability
from launcher.plan.rule import PlanRule


class StoredPlan(ABC):
    """A `LivePlan` over a cached graph, for one run of a build tool."""

    def __init__(self, plan_id: str, store: RuleStore, paths: Paths, invocation: Invocation) -> None:
        self.id = plan_id
        self.system = store.summary.system
        self.build_log: str | None = None
        self.assigned_variables: frozenset[str] = frozenset()
        self.store = store
        self.paths = paths
        self.invocation = invocation
        self.started_ns = int(invocation.started * 1e9)
        self.order = Reachability(store.packed.groups)
        self.begun: set[int] = set()  # the rules whose jobs have been identified
        self._settled: set[int] = set()  # rules found not to be due, which they then stay
        self._twins = lru_cache(maxsize=256)(self._in_order)
        self._learned: dict[int, PlanRule] = {}
        self._learned_outputs: dict[str, int] = {}
        self.declared_rule = lru_cache(maxsize=16_384)(self._declared_rule)
        self._copies = cache(lambda index: self.declared_rule(index).copies)
        self._changes: list[int] = []  # the rules, in the order in which something was learned of them
        self._walk = PrerequisiteWalk(self._prerequisites)

    @property
    @abstractmethod
    def job_limit(self) -> int | None: ...

    @abstractmethod
    def identify(self, job: Job) -> PlanRule | None: ...

    @abstractmethod
    def recipe(self, rule: PlanRule) -> Recipe | None: ...

    @abstractmethod
    def asked_for(self) -> Iterable[int]:
        """The rules that the command line names."""

    @abstractmethod
    def has_run(self, index: int, finished: Container[int]) -> bool:
        """Whether a rule has had its turn in this build."""

    @abstractmethod
    def out_of_date(self, index: int, finished: Container[int]) -> bool:
        """Whether a rule that has not run will, even if nothing more happens to its inputs."""

    @abstractmethod
    def triggers(self, index: int) -> Iterable[int]:
        """The rules whose running can put a rule out of date."""

    def rule_at(self, index: int) -> PlanRule:
        return self._learned.get(index) or self.declared_rule(index)

    def _declared_rule(self, index: int) -> PlanRule:
        """A rule as the build files give it, with what only the running tool knows filled in."""
        return self.store.rule_at(index)

    def find(self, table: Table, text: str) -> list[int]:
        found = self.store.find(table, text)
        if table == "output" and text in self._learned_outputs:
            found.append(self._learned_outputs[text])
        elif table == "directory":
            found += [index for path, index in self._learned_outputs.items() if os.path.dirname(path) == text]
        return found

    def learn(self, index: int, rule: PlanRule) -> None:
        """Put a rule in the place of the stored one, with what the build's own scanning has added to it."""
        before = self.rule_at(index)
        self._learned[index] = rule
        self._learned_outputs |= {output: index for output in rule.outputs if output not in before.outputs}
        self._changes.append(index)
        if rule.after != before.after:
            self.order.replace(index, rule.after)
            self.forget()

    def all_rules(self) -> Iterator[PlanRule]:
        return map(self.rule_at, range(self.store.summary.size))

    def rule_named(self, rule_id: str) -> PlanRule | None:
        return next(map(self.rule_at, self.find("id", rule_id)), None)

    @property
    def is_serial_makefile(self) -> bool:
        return self.system == "make" and self.job_limit == 1

    @property
    def secrets(self) -> Mapping[str, str]:
        return self.store.secrets

    def pool(self, rule: PlanRule) -> tuple[str, int] | None:
        depth = self.store.summary.pools.get(rule.pool or "")
        return (rule.pool, depth) if rule.pool and depth else None

    def ran_early(self, rule: PlanRule) -> None:  # noqa: B027 (only Ninja keeps a record)
        pass

    def stale(self) -> bool:
        return not unchanged(self.store.summary.stamps[:1])

    def producers(self, path: str) -> Sequence[PlanRule]:
        found = self.find("output", path)
        return list(map(self.rule_at, sorted(found, key=self._rank) if len(found) > 1 else found))

    def _rank(self, index: int) -> tuple[bool, bool]:
        rule = self.rule_at(index)
        return not rule.direct, bool(rule.copies) and not self.is_wanted(index)

    def outputs_in(self, directory: str) -> Sequence[str]:
        outputs = (path for index in self.find("directory", directory) for path in self.rule_at(index).outputs)
        return distinct(path for path in outputs if os.path.dirname(path) == directory)

    def output_hashes(self, start: int = 0) -> Sequence[int]:
        stored = memoryview(self.store.packed.output_hashes).cast("I")
        if start >= len(stored) + len(self._learned_outputs):
            return ()
        learned = islice(self._learned_outputs, max(start - len(stored), 0), None)
        return [*stored[start:], *(zlib.crc32(os.fsencode(path)) for path in learned)]

    def output_directories(self) -> Iterable[str]:
        return distinct([*self.store.output_directories(), *map(os.path.dirname, self._learned_outputs)])

    def ordered(self, first: int, then: int) -> bool:
        return self.order.before(first, then)

    @cached_property
    def goals(self) -> frozenset[int]:
        """The rules that were asked for, with the validations that they bring."""
        goals = set(self.asked_for())
        while validations := [pair for pair in self.store.summary.validations if pair[1] not in goals]:
            above = self.order.above(goals)
            brought = {check for index, check in validations if index in goals or self.order.precedes(index, above)}
            if not brought:
                break
            goals |= brought
        return frozenset(goals)

    @cached_property
    def above_goals(self) -> int:
        return self._above_goals()

    def _above_goals(self) -> int:
        if self.goals == set(self.store.summary.defaults) and not self.store.summary.dyndeps:
            return int.from_bytes(self.store.packed.above_defaults)
        return self.order.above(self.goals)

    def forget(self) -> None:
        """Drop what was worked out from an order that has since grown."""
        vars(self).pop("above_goals", None)
        self._settled.clear()
        self._walk = PrerequisiteWalk(self._prerequisites)
        self._twins.cache_clear()

    def is_wanted(self, index: int) -> bool:
        return index in self.goals or self.order.precedes(index, self.above_goals)

    def wanted(self, rule: PlanRule) -> bool:
        return self.is_wanted(rule.index)

    def due(self, rule: PlanRule, finished: Container[int]) -> bool:
        return self.is_due(rule.index, finished)

    def is_due(self, start: int, finished: Container[int]) -> bool:
        return start not in finished and self.is_wanted(start) and self.may_run(start, finished)

    def next_to_run(self, rule: PlanRule, finished: Container[int], busy: Container[int] = ()) -> PlanRule | None:
        def has_run(index: int) -> bool:
            return self.has_run(index, finished)

        def busy_copy(index: int) -> int | None:
            if index in busy:
                return index
            return next(filter(busy.__contains__, copies), None) if (copies := self._copies(index)) else None

        def must_run(index: int) -> bool:
            return bool(self.rule_at(index).names) and not self.rule_at(index).phony and self.may_run(index, finished)

        self.refresh()
        while True:
            walk = self._walk
            found = walk.deepest(rule.index, has_run, must_run, busy_copy)
            if walk is self._walk:  # or else a dyndep file has added prerequisites on the way
                return None if found is None else self.rule_at(found)

    def _prerequisites(self, index: int) -> Sequence[int]:
        return distinct([*self.rule_at(index).after, *self.triggers(index)])

    def refresh(self) -> None:  # noqa: B027 (only Ninja keeps a record)
        """Take in what the build tool has recorded since the last question."""

    def may_run(self, start: int, finished: Container[int]) -> bool:
        """Whether a rule that has not run is out of date, or one that can make it so is."""
        self.refresh()
        seen, pending = {start}, [start]
        while pending:
            index = pending.pop()
            if index in self._settled or self.has_run(index, finished):
                continue
            if self.out_of_date(index, finished):
                return True
            fresh = set(self.triggers(index)) - seen
            seen |= fresh
            pending += fresh
        self._settled |= seen
        return False

    def finished(self, rule: PlanRule) -> None:  # noqa: B027 (only Ninja learns from outputs)
        pass

    def count_learned(self) -> int:
        return len(self._changes)

    def logged_rule(self, index: int) -> Rule:
        return self.store.rule_at(index).logged(self.paths.roots)

    def frame(self) -> bytes:
        return self.store.packed.frame

    def use(self, parent: str | None, since: int = 0) -> PlanUse:
        learned = tuple((at, self._learned[at].logged(self.paths.roots)) for at in sorted(set(self._changes[since:])))
        return PlanUse(self.id, tuple(sorted(self.goals)), parent, learned, serial=self.is_serial_makefile)

    def matching(self, job: Job, eligible: Callable[[int], bool] | None = None) -> list[int]:
        """The rules that have a job's command, or else that declare its outputs."""
        keys = match_job.keys_of_job(job.argv)
        lookups: list[tuple[Table, Iterable[str]]] = [
            ("command", [next(keys)]),
            ("output", job.outputs),
            ("command", keys),
        ]
        for table, texts in lookups:
            for text in texts:
                found = self.find(table, text)
                if found := list(filter(eligible, found)) if eligible else found:
                    return found
        return []

    def choose(self, candidates: list[int], job: Job) -> PlanRule | None:
        """Of the rules that fit a job, the one that the build tool is most likely to be running."""
        if not candidates:
            return None
        chosen = candidates[0]
        if len(candidates) > 1:
            makers = {index for path in job.outputs for index in self.find("output", path)}
            if not makers.isdisjoint(candidates):
                candidates = [index for index in candidates if index in makers]
            chosen = self.in_turn(candidates, job)[0]
        self.begun.add(chosen)
        return self.rule_at(chosen)

    def _in_order(self, candidates: tuple[int, ...], cwd: str | None) -> deque[int]:
        """Returns the candidates that fit a job best, sorted so that each follows those that it waits for."""
        move = match_job.whole(f"cd {cwd} &&")
        here = [index for index in candidates if move in match_job.whole(" ".join(self.rule_at(index).commands))]
        wanted = list(filter(self.is_wanted, here or candidates)) or here or candidates
        return deque(sorted(wanted, key=lambda index: self.order.above((index,)).bit_count()))

    def in_turn(self, candidates: list[int], job: Job) -> deque[int]:
        """Returns the candidates with the next to start first. Thousands may share a command, so this is cached."""
        twins = self._twins(tuple(candidates), job.cwd)
        for _ in range(len(twins)):
            if twins[0] not in self.begun and (self._lacks_output(twins[0]) or self.is_due(twins[0], ())):
                break
            twins.rotate(-1)
        return twins

    def _lacks_output(self, index: int) -> bool:
        """Whether a rule's first output is missing, which is the quickest sign that it is due."""
        return not all(map(mtime, self.rule_at(index).outputs[:1]))
