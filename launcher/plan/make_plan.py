"""What make will do, by its own rule: a target is remade if it is missing, phony, or older than a prerequisite.

Make keeps no record of what it has run. A rule that inkdry did not see has run if one of its outputs is younger than
the build, or if a rule that comes after it has begun.
"""

import os
from collections.abc import Container, Iterable

from launcher.plan.arguments import Arguments
from launcher.plan.files import Paths, mtime, optional_content
from launcher.plan.graph import Node
from launcher.plan.model import Invocation, Job, Step
from launcher.plan.store import Store
from launcher.plan.stored import StoredPlan
from launcher.tools.depfile import prerequisites


class MakePlan(StoredPlan):
    def __init__(self, plan_id: str, store: Store, paths: Paths, invocation: Invocation, arguments: Arguments) -> None:
        super().__init__(plan_id, store, paths, invocation)
        self.arguments = arguments
        self._unclimbed: list[int] = []
        self._above_begun = 0
        self._reported: dict[int, tuple[str, ...]] = {}

    def asked_for(self) -> Iterable[int]:
        return self.store.summary.defaults

    def choose(self, candidates: list[int], job: Job) -> Step | None:
        step = super().choose(candidates, job)
        if step and len(candidates) == 1:
            self._unclimbed.append(step.index)
        return step

    def has_run(self, index: int, finished: Container[int]) -> bool:
        """One copy that has run stands for all, since the others then find their outputs up to date."""
        node = self.node(index)
        if self._unclimbed:
            self._above_begun |= self.order.above(self._unclimbed)
            self._unclimbed = []
        if any(at in finished or self.order.precedes(at, self._above_begun) for at in node.copies or (index,)):
            return True
        return self.left_traces(node)

    def left_traces(self, node: Node) -> bool:
        times = [mtime(path) for path in node.outputs]
        if not node.makefile and node.byproducts:  # a whole target, which has run when its rules have
            return False
        return max(times, default=0) >= self.started_ns and all(times[: len(times) - node.byproducts][:1])

    def out_of_date(self, index: int, finished: Container[int]) -> bool:
        node = self.node(index)
        if node.always or (self.arguments.values("B") and not node.phony):
            return True
        if not (known := node.outputs[: len(node.outputs) - node.byproducts]):
            return False
        written = min(map(mtime, self.decisive(known)))
        return not written or any(not 0 < mtime(path) <= written for path in self._inputs(index))

    def decisive(self, outputs: tuple[str, ...]) -> tuple[str, ...]:
        """The outputs whose times make compares."""
        return outputs

    def triggers(self, index: int) -> Iterable[int]:
        makers = (maker for path in self._inputs(index) for maker in self.find("output", path))
        return [*self.node(index).triggers, *(maker for maker in makers if self.order.ordered(maker, index))]

    def _inputs(self, index: int) -> tuple[str, ...]:
        node = self.node(index)
        if node.depfile and node.directory and index not in self._reported:
            names = prerequisites(optional_content(node.depfile))
            self._reported[index] = tuple(self.paths.output(os.path.join(node.directory, name)) for name in names)
        return node.inputs + node.learned + self._reported.get(index, ())
