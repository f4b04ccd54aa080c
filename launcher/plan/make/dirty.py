"""Says which rules make will run: those whose target is missing, phony, or older than a prerequisite.

Make keeps no record of what it has run. A rule that inkdry did not see has run if one of its outputs is younger than
the build, or if a rule that comes after it has begun.
"""

import os
from collections.abc import Container, Iterable
from functools import cached_property
from itertools import islice

from launcher.plan import match_job
from launcher.plan.api import Invocation, Job
from launcher.plan.base import StoredPlan
from launcher.plan.cache import RuleStore
from launcher.plan.cmake.build_dir import is_bookkeeping
from launcher.plan.paths import Paths, mtime, optional_content
from launcher.plan.rule import PlanRule
from launcher.plan.tool_args import ToolArguments, job_count
from launcher.tools.syntax.depfile import prerequisites

_MANY, _FEW = 64, 4  # of many rules that share a line, only the next few and those in progress are compared with a job


class MakePlan(StoredPlan):
    def __init__(
        self, plan_id: str, store: RuleStore, paths: Paths, invocation: Invocation, arguments: ToolArguments
    ) -> None:
        super().__init__(plan_id, store, paths, invocation)
        self.arguments = arguments
        self.sees_every_job = not invocation.env.keys().isdisjoint(("INKDRY_RUN", "INKDRY_ACTION"))
        self._unclimbed: list[int] = []
        self._above_begun = 0
        self._lines_begun: dict[int, int] = {}
        self._half_run: set[int] = set()
        self._reported: dict[int, tuple[str, ...]] = {}

    @cached_property
    def job_limit(self) -> int | None:
        """Returns make's `-j`. A makefile can add one to MAKEFLAGS, but the command line's wins."""
        settings = self.store.summary.settings
        return 1 if "serial" in settings else job_count([settings.get("jobs", "1"), *self.arguments.values("j")][-1])

    def _declared_rule(self, index: int) -> PlanRule:
        rule = self.store.rule_at(index)
        if self.arguments.values("i"):
            rule.tolerant, rule.ignored = True, tuple(range(len(rule.lines or rule.commands)))
        return rule

    def asked_for(self) -> Iterable[int]:
        return self.store.summary.defaults

    def choose(self, candidates: list[int], job: Job) -> PlanRule | None:
        """Of rules with the same line, the one that has come as far as that line."""
        certain = len(candidates) == 1
        if len(candidates) > _MANY and not job.outputs:
            candidates = [*self._half_run.intersection(candidates), *islice(self.in_turn(candidates, job), _FEW)]
        places = {index: place for index in candidates if (place := self._next_place(index, job))}
        if places:
            fewest = min(skipped for skipped, _ in places.values())
            candidates = [index for index, (skipped, _) in places.items() if skipped == fewest]
        if (rule := super().choose(candidates, job)) and rule.index in places:
            self._lines_begun[rule.index] = places[rule.index][1] + 1
            rule = self.rule_at(rule.index)
            self._half_run.discard(rule.index)
            if self._lines_begun[rule.index] < len(rule.lines or rule.commands):
                self._half_run.add(rule.index)
        if rule and certain:
            self._unclimbed.append(rule.index)
        return rule

    def _next_place(self, index: int, job: Job) -> tuple[int, int] | None:
        """How many of a rule's commands must have gone unseen if a job is its own, and which line the job is."""
        rule = self.rule_at(index)
        lines = rule.lines or rule.commands
        skipped = 0
        for position in range(self._lines_begun.get(index, 0), len(lines)):
            if self.fits(lines[position], job):
                return skipped, position
            skipped += not is_bookkeeping([lines[position]])
        return None

    def fits(self, line: str, job: Job) -> bool:
        return not match_job.keys_of_line(line).isdisjoint(match_job.keys_of_job(job.argv))

    def has_run(self, index: int, finished: Container[int]) -> bool:
        """Whether a rule or any copy of it has run, since the other copies then find their outputs up to date."""
        rule = self.rule_at(index)
        if self._unclimbed:
            self._above_begun |= self.order.above(self._unclimbed)
            self._unclimbed = []
        if any(at in finished or self.order.precedes(at, self._above_begun) for at in rule.copies or (index,)):
            return True
        return self.left_traces(rule)

    def left_traces(self, rule: PlanRule) -> bool:
        times = [mtime(path) for path in rule.outputs]
        if not rule.names:  # a whole target, which has run when its rules have
            return False
        return max(times, default=0) >= self.started_ns and all(times[: len(times) - rule.byproducts][:1])

    def out_of_date(self, index: int, finished: Container[int]) -> bool:
        rule = self.rule_at(index)
        if rule.always or (self.arguments.values("B") and rule.names and not rule.phony):
            return True
        if not self.invocation.forced.isdisjoint(rule.outputs):
            return True
        if not (known := rule.outputs[: len(rule.outputs) - rule.byproducts]):
            return False
        written = min(map(mtime, self.decisive(known)))
        return not written or any(self._is_newer(path, written) for path in self._inputs(index))

    def _is_newer(self, path: str, than: int) -> bool:
        """Whether a prerequisite is newer. A missing one is, unless it is an intermediate that make skips."""
        if written := mtime(path):
            return written > than
        return not any(self.rule_at(maker).skipped for maker in self.find("output", path))

    def decisive(self, outputs: tuple[str, ...]) -> tuple[str, ...]:
        """The outputs whose times make compares."""
        return outputs

    def triggers(self, index: int) -> Iterable[int]:
        makers = (maker for path in self._inputs(index) for maker in self.find("output", path))
        return [*self.rule_at(index).triggers, *(maker for maker in makers if self.order.before(maker, index))]

    def _inputs(self, index: int) -> tuple[str, ...]:
        rule = self.rule_at(index)
        if rule.depfile and rule.directory and index not in self._reported:
            names = prerequisites(optional_content(rule.depfile))
            self._reported[index] = tuple(self.paths.output(os.path.join(rule.directory, name)) for name in names)
        return rule.inputs + self._reported.get(index, ())
