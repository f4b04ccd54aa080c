"""The plan of a running Ninja: its goals, its dyndep files, and its own idea of what is dirty."""

import os
import subprocess
from collections.abc import Container, Iterable
from functools import cached_property

from msgspec.structs import replace

from launcher.errors import UserError
from launcher.plan.api import Invocation, Job, Recipe, RecipeLine, Step
from launcher.plan.base import StoredPlan
from launcher.plan.cache import Store
from launcher.plan.graph import Node, distinct, reach
from launcher.plan.ninja.logs import BuildLog, DepsLog
from launcher.plan.ninja.parse import Manifest, canonical
from launcher.plan.paths import Paths, Sources, mtime, optional_content
from launcher.plan.tool_args import Arguments, job_count
from launcher.tools.syntax.depfile import prerequisites


class NinjaPlan(StoredPlan):
    def __init__(self, plan_id: str, store: Store, paths: Paths, invocation: Invocation, arguments: Arguments) -> None:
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
        """`FILE^` asks for the first rule that reads FILE."""
        if not goal.endswith("^"):
            return self.find("name", canonical(goal))
        path = self.paths.source(goal[:-1])
        return next(([index] for index in range(self.store.summary.size) if path in self.node(index).inputs), [])

    def identify(self, job: Job) -> Step | None:
        candidates = self.matching(job)
        for index in candidates if self._unloaded else ():
            self._load_dyndep(self.node(index).dyndep)
        return self.choose(candidates, job)

    # Running a rule early

    @cached_property
    def job_limit(self) -> int | None:
        if given := self._arguments.values("j"):
            return job_count(given[-1])
        if "--jobserver-auth=fifo:" in self.invocation.env.get("MAKEFLAGS", ""):
            return None  # Ninja 1.13 takes its slots from make
        processors = len(os.sched_getaffinity(0))
        return processors + min(processors, 2) if processors != 2 else 3

    def recipe(self, step: Step) -> Recipe | None:
        node = self.node(step.index)
        if node.phony or node.builds_nothing or node.pool == "console":
            return None
        files = (*map(self.paths.output, node.names), *filter(None, (node.depfile, node.response_file)))
        pool, depth = self.pool(step) or (None, 0)
        return Recipe(
            commands=(RecipeLine(("/bin/sh", "-c", node.commands[0])),),
            cwd=self.paths.directory,
            directories=distinct(map(os.path.dirname, files)),
            response=step.response,
            pool=pool,
            pool_depth=depth,
        )

    def ran_early(self, step: Step) -> None:
        if not self.is_wanted(step.index):
            if not self._log.exists():
                asked = subprocess.run([self.invocation.executable, "--version"], capture_output=True, check=False)
                self._log.create(os.fsdecode(asked.stdout))
            node = self.node(step.index)
            newest = max(map(mtime, node.inputs), default=0) if node.restat else 0
            times = {name: max(mtime(self.paths.output(name)), newest) for name in node.names}
            self._log.append(times, node.commands[0], node.response)

    # Dirtiness

    def refresh(self) -> None:
        self._log.refresh()

    def has_run(self, index: int, finished: Container[int]) -> bool:
        return index in finished or self._log.finished(self.node(index).names[0])

    def triggers(self, index: int) -> Iterable[int]:
        node = self.node(index)
        paths = (*(self._discover(index) or ()), *filter(None, [node.dyndep]))
        return [*node.triggers, *(maker for path in paths for maker in self.find("output", path))]

    def out_of_date(self, index: int, finished: Container[int]) -> bool:
        node = self.node(index)
        if node.phony:
            return node.always and not all(mtime(self.paths.output(name)) for name in node.names)
        if node.dyndep in self._unloaded and any(self.has_run(at, finished) for at in self.find("output", node.dyndep)):
            self._load_dyndep(node.dyndep)
            node = self.node(index)
        if not all(times := [mtime(self.paths.output(name)) for name in node.names]):
            return True
        if (discovered := self._discover(index)) is None or not all(map(mtime, discovered)):
            return True
        newest = max(map(self._time_seen, node.inputs + discovered), default=0)
        return self._behind(node, times, newest) or self._forced(index, finished)

    def _behind(self, node: Node, times: list[int], newest: int) -> bool:
        """With `restat` the log's time replaces the output's, which may stay older than its inputs for good."""
        command_hash = self._log.command_hash(node.commands[0], node.response)
        for name, written in zip(node.names, times, strict=True):
            if not (entry := self._log.entry(name)):
                if not node.generator or written < newest:
                    return True
            elif (entry.mtime if node.restat else min(entry.mtime, written)) < newest or (
                not node.generator and command_hash not in (None, entry.command_hash)
            ):
                return True
        return False

    def _forced(self, index: int, finished: Container[int]) -> bool:
        """A rule without `restat` reruns its users, whether or not it changed anything."""
        found = reach(self.triggers(index), lambda at: self.node(at).triggers if self.node(at).phony else ())
        plain = (at for at in found if not self.node(at).phony and not self.node(at).restat)
        return any(self.has_run(at, finished) and self._reruns(index, at) for at in plain)

    def _reruns(self, index: int, trigger: int) -> bool:
        """A dyndep file may be only an order-only input."""
        node = self.node(index)
        return trigger in node.triggers or node.dyndep not in self.node(trigger).outputs

    def _time_seen(self, path: str) -> int:
        """Ninja looks at a source once, when it starts, and does not see it change during the build."""
        written = mtime(path)
        return 0 if written > self.started_ns + 20_000_000 and not self.find("output", path) else written

    @cached_property
    def _deps(self) -> DepsLog:
        return DepsLog(os.path.join(self.store.summary.settings["builddir"], ".ninja_deps"))

    def _discover(self, index: int) -> tuple[str, ...] | None:
        """The inputs that a rule's last run reported. None if Ninja has lost them, and so runs the rule."""
        if index not in self._discovered:
            names = self._reported(self.node(index))
            self._discovered[index] = None if names is None else tuple(map(self.paths.output, names))
        return self._discovered[index]

    def _reported(self, node: Node) -> list[str] | None:
        if node.deps_log and self._deps.readable:
            record = self._deps.lookup(node.names[0])
            return (
                None
                if not record or record[0] < mtime(self.paths.output(node.names[0])) < self.started_ns
                else record[1]
            )
        if node.depfile and not node.deps_log:
            return prerequisites(saved) if (saved := optional_content(node.depfile)) else None
        return []

    # Dyndep files

    def finished(self, step: Step) -> None:
        for path in step.outputs:
            self._load_dyndep(path, again=bool(self.store.summary.dyndeps))

    def _load_dyndep(self, path: str | None, again: bool = False) -> None:
        if path is None or not (again or path in self._unloaded) or not (users := self.find("dyndep", path)):
            return
        self._unloaded.discard(path)
        try:
            manifest = Manifest(self.paths.directory, path, Sources(), builtin="dyndep")
        except UserError:
            return  # Ninja stops the build, and says why
        by_name = {name: index for index in users for name in self.store.node(index).names}
        for edge in manifest.edges:
            if edge.outputs and (index := by_name.get(edge.outputs[0])) is not None:
                node = self.store.node(index)
                completed = replace(
                    node,
                    names=distinct([*node.names, *edge.implicit_outputs]),
                    outputs=distinct([*node.outputs, *map(self.paths.output, edge.implicit_outputs)]),
                    inputs=distinct([*node.inputs, *map(self.paths.output, edge.implicit_inputs)]),
                    restat=node.restat or bool(edge.bindings.get("restat")),
                )
                self.learn(index, completed)
                self._unlinked.add(index)
        self._link_learned()

    def _link_learned(self) -> None:
        """Order rules after the producers of their new inputs, which another dyndep file may name only later."""
        for index in list(self._unlinked):
            node, declared = self.node(index), set(self.store.node(index).inputs)
            makers = [self.find("output", path) for path in node.inputs if path not in declared]
            if all(makers):
                self._unlinked.discard(index)
            if added := [maker for found in makers for maker in found if maker != index and maker not in node.triggers]:
                after, triggers = distinct([*node.after, *added]), distinct([*node.triggers, *added])
                self.learn(index, replace(node, after=after, triggers=triggers))
