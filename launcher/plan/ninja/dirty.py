"""Says which rules a running Ninja wants and takes for dirty, and follows its dyndep files."""

import os
import subprocess
from collections.abc import Container, Iterable
from functools import cached_property

from msgspec.structs import replace

from launcher.errors import UserError
from launcher.plan.api import Invocation, Job, Recipe, RecipeLine
from launcher.plan.base import StoredPlan
from launcher.plan.cache import RuleStore
from launcher.plan.graph import distinct, reach
from launcher.plan.ninja.logs import BuildLog, DepsLog
from launcher.plan.ninja.parse import Manifest, canonical
from launcher.plan.paths import Paths, Sources, mtime, optional_content
from launcher.plan.rule import PlanRule
from launcher.plan.tool_args import NINJA, ToolArguments, job_count, parse
from launcher.tools.syntax.depfile import prerequisites


class NinjaPlan(StoredPlan):
    def __init__(
        self, plan_id: str, store: RuleStore, paths: Paths, invocation: Invocation, arguments: ToolArguments
    ) -> None:
        super().__init__(plan_id, store, paths, invocation)
        self._arguments = arguments
        self.build_log = path = os.path.join(store.summary.settings["builddir"], ".ninja_log")
        self._log = BuildLog(path, self.started_ns)
        self._discovered: dict[int, tuple[str, ...] | None] = {}
        self._unlinked: set[int] = set()
        self._unloaded = set(store.summary.dyndeps)
        for path in store.summary.dyndeps:
            if mtime(path) and not any(self.is_due(index, ()) for index in self.find("output", path)):
                self._load_dyndep(path)

    def asked_for(self) -> Iterable[int]:
        if not self._arguments.goals:
            return self.store.summary.defaults
        return [index for goal in self._arguments.goals for index in self._named(goal)]

    def _named(self, goal: str) -> list[int]:
        """Returns the rules of a goal. `FILE^` asks for the first rule that reads FILE."""
        if not goal.endswith("^"):
            return self.find("name", canonical(goal))
        path = self.paths.source(goal[:-1])
        return next(([index] for index in range(self.store.summary.size) if path in self.rule_at(index).inputs), [])

    def identify(self, job: Job) -> PlanRule | None:
        candidates = self.matching(job)
        for index in candidates if self._unloaded else ():
            self._load_dyndep(self.rule_at(index).dyndep)
        return self.choose(candidates, job)

    # Running a rule early

    @cached_property
    def job_limit(self) -> int | None:
        is_samurai = os.path.basename(self.invocation.executable).startswith("samu")
        inherited = parse(self.invocation.env.get("SAMUFLAGS", "").split() if is_samurai else (), NINJA)
        if given := inherited.values("j") + self._arguments.values("j"):
            return job_count(given[-1])
        if "--jobserver-auth=fifo:" in self.invocation.env.get("MAKEFLAGS", ""):
            return None  # Ninja 1.13 takes its slots from make
        processors = len(os.sched_getaffinity(0))
        return processors + min(processors, 2) if processors != 2 else 3

    def recipe(self, rule: PlanRule) -> Recipe | None:
        if rule.phony or rule.builds_nothing or rule.pool == "console":
            return None
        files = (*map(self.paths.output, rule.names), *filter(None, [rule.depfile]), *(rule.response or ())[:1])
        pool, depth = self.pool(rule) or (None, 0)
        return Recipe(
            commands=(RecipeLine(("/bin/sh", "-c", rule.commands[0])),),
            cwd=self.paths.directory,
            directories=distinct(map(os.path.dirname, files)),
            response=rule.response,
            pool=pool,
            pool_depth=depth,
        )

    def ran_early(self, rule: PlanRule) -> None:
        if not self.is_wanted(rule.index):
            if not self._log.exists():
                asked = subprocess.run([self.invocation.executable, "--version"], capture_output=True, check=False)
                self._log.create(os.fsdecode(asked.stdout))
            newest = max(map(mtime, rule.inputs), default=0) if rule.restat else 0
            times = {name: max(mtime(self.paths.output(name)), newest) for name in rule.names}
            self._log.append(times, rule.commands[0], rule.response)

    # Dirtiness

    def refresh(self) -> None:
        self._log.refresh()

    def has_run(self, index: int, finished: Container[int]) -> bool:
        return index in finished or self._log.finished(self.rule_at(index).names[0])

    def triggers(self, index: int) -> Iterable[int]:
        rule = self.rule_at(index)
        paths = (*(self._discover(index) or ()), *filter(None, [rule.dyndep]))
        return [*rule.triggers, *(maker for path in paths for maker in self.find("output", path))]

    def out_of_date(self, index: int, finished: Container[int]) -> bool:
        rule = self.rule_at(index)
        if rule.phony:
            return rule.always and not all(mtime(self.paths.output(name)) for name in rule.names)
        if rule.dyndep in self._unloaded and any(self.has_run(at, finished) for at in self.find("output", rule.dyndep)):
            self._load_dyndep(rule.dyndep)
            rule = self.rule_at(index)
        if not all(times := [mtime(self.paths.output(name)) for name in rule.names]):
            return True
        if (discovered := self._discover(index)) is None or not all(map(mtime, discovered)):
            return True
        newest = max(map(self._time_seen, rule.inputs + discovered), default=0)
        return self._behind(rule, times, newest) or self._forced(index, finished)

    def _behind(self, rule: PlanRule, times: list[int], newest: int) -> bool:
        """Whether an output is too old or its command has changed. With `restat`, the log's time counts."""
        command_hash = self._log.command_hash(rule.commands[0], rule.response)
        for name, written in zip(rule.names, times, strict=True):
            if not (entry := self._log.entry(name)):
                if not rule.generator or written < newest:
                    return True
            elif (entry.mtime if rule.restat else min(entry.mtime, written)) < newest or (
                not rule.generator and command_hash not in (None, entry.command_hash)
            ):
                return True
        return False

    def _forced(self, index: int, finished: Container[int]) -> bool:
        """Whether a prerequisite without `restat` has run, which reruns this rule even if it changed nothing."""
        found = reach(self.triggers(index), lambda at: self.rule_at(at).triggers if self.rule_at(at).phony else ())
        plain = (at for at in found if not self.rule_at(at).phony and not self.rule_at(at).restat)
        return any(self.has_run(at, finished) and self._reruns(index, at) for at in plain)

    def _reruns(self, index: int, trigger: int) -> bool:
        """Whether running a trigger reruns a rule. A dyndep file that is only an order-only input does not."""
        rule = self.rule_at(index)
        return trigger in rule.triggers or rule.dyndep not in self.rule_at(trigger).outputs

    def _time_seen(self, path: str) -> int:
        """Returns a file's mtime, or 0 for a source that changed after Ninja looked at it."""
        written = mtime(path)
        return 0 if written > self.started_ns + 20_000_000 and not self.find("output", path) else written

    @cached_property
    def _deps(self) -> DepsLog:
        return DepsLog(os.path.join(self.store.summary.settings["builddir"], ".ninja_deps"))

    def _discover(self, index: int) -> tuple[str, ...] | None:
        """The inputs that a rule's last run reported. None if Ninja has lost them, and so runs the rule."""
        if index not in self._discovered:
            names = self._reported(self.rule_at(index))
            self._discovered[index] = None if names is None else tuple(map(self.paths.output, names))
        return self._discovered[index]

    def _reported(self, rule: PlanRule) -> list[str] | None:
        if rule.deps_log and self._deps.readable:
            record = self._deps.lookup(rule.names[0])
            return (
                None
                if not record or record[0] < mtime(self.paths.output(rule.names[0])) < self.started_ns
                else record[1]
            )
        if rule.depfile and not rule.deps_log:
            return prerequisites(saved) if (saved := optional_content(rule.depfile)) else None
        return []

    # Dyndep files

    def finished(self, rule: PlanRule) -> None:
        for path in rule.outputs:
            self._load_dyndep(path, again=bool(self.store.summary.dyndeps))

    def _load_dyndep(self, path: str | None, again: bool = False) -> None:
        if path is None or not (again or path in self._unloaded) or not (users := self.find("dyndep", path)):
            return
        self._unloaded.discard(path)
        try:
            manifest = Manifest(self.paths.directory, path, Sources(), builtin="dyndep")
        except UserError:
            return  # Ninja stops the build, and says why
        by_name = {name: index for index in users for name in self.declared_rule(index).names}
        for edge in manifest.edges:
            if edge.outputs and (index := by_name.get(edge.outputs[0])) is not None:
                rule = self.declared_rule(index)
                completed = replace(
                    rule,
                    names=distinct([*rule.names, *edge.implicit_outputs]),
                    outputs=distinct([*rule.outputs, *map(self.paths.output, edge.implicit_outputs)]),
                    inputs=distinct([*rule.inputs, *map(self.paths.output, edge.implicit_inputs)]),
                    restat=rule.restat or bool(edge.bindings.get("restat")),
                )
                self.learn(index, completed)
                self._unlinked.add(index)
        self._link_learned()

    def _link_learned(self) -> None:
        """Order rules after the producers of their new inputs, which another dyndep file may name only later."""
        for index in list(self._unlinked):
            rule, declared = self.rule_at(index), set(self.declared_rule(index).inputs)
            makers = [self.find("output", path) for path in rule.inputs if path not in declared]
            if all(makers):
                self._unlinked.discard(index)
            if added := [maker for found in makers for maker in found if maker != index and maker not in rule.triggers]:
                after, triggers = distinct([*rule.after, *added]), distinct([*rule.triggers, *added])
                self.learn(index, replace(rule, after=after, triggers=triggers))
