"""Finds the make or ninja that a command belongs to, reads its plan, and marks the plan's outputs as wet."""

import os
import threading
from collections.abc import Callable, Iterable

from msgspec.structs import replace

from launcher.errors import UserError
from launcher.incremental.marks import forced_outputs
from launcher.live.actions import procfs
from launcher.live.actions.action import LiveAction
from launcher.live.actions.action import Run as Run
from launcher.live.actions.preload import without_preload
from launcher.live.ipc.protocol import Start
from launcher.live.ipc.wet_table import WetTable, crc
from launcher.log.roots import Roots
from launcher.plan.api import Invocation, LivePlan
from launcher.plan.cmake.build_dir import is_sub_make
from launcher.plan.load import open_plan
from launcher.plan.rule import PlanRule


class ToolRuns:
    def __init__(
        self, roots: Roots, table: WetTable, cache: Callable[[], str], later: Callable[[Callable[[], None]], None]
    ) -> None:
        """`later` has the main thread call a function."""
        self._roots, self._table, self._cache, self._later = roots, table, cache, later
        self._by_tool: dict[tuple[int, int], tuple[Run, tuple[str, ...]]] = {}
        self.planned: list[Run] = []

    def join(self, start: Start, parent: LiveAction | None) -> tuple[Run | None, tuple[str, ...]]:
        """Returns a command's run, and the arguments of the tool that started it. A new run begins to read its plan."""
        key = start.tool, start.tool_start
        if key not in self._by_tool:
            tools = (found for found in procfs.ancestors(start.tool) if found.is_tool)
            tool = next((found for found in tools if not is_sub_make(procfs.argv_of(found.pid))), None)
            if not (tool := tool or procfs.process(start.tool)):
                return None, ()
            if (tool.pid, tool.start) not in self._by_tool:
                run = Run(tool, _invocation(tool), parent)
                self._by_tool[tool.pid, tool.start] = run, run.invocation.argv
                self.read_plan(run)
            self._by_tool[key] = self._by_tool[tool.pid, tool.start][0], procfs.argv_of(start.tool)
        return self._by_tool[key]

    def require_plan(self, run: Run, again: Callable[[], None]) -> bool:
        """Reads a run's plan again if it is stale. Returns whether reading is over, or else calls `again` later."""
        if run.waiting is None and run.plan and run.plan.stale():
            self.read_plan(run)
        if run.waiting is not None:
            run.waiting.append(again)
        return run.waiting is None

    def read_plan(self, run: Run) -> None:
        """Reads a plan in a thread. Other runs go on meanwhile, and this one's jobs wait in its `waiting`."""

        def read() -> None:
            plan = None
            try:
                cache = self._cache()
                invocation = replace(run.invocation, forced=forced_outputs(os.path.dirname(cache)))
                plan = open_plan(invocation, self._roots, cache)
            except (UserError, OSError) as error:
                run.problem = str(error)
            finally:
                self._later(lambda: self._adopt(run, plan))

        run.waiting = []
        threading.Thread(target=read, daemon=True).start()

    def _adopt(self, run: Run, plan: LivePlan | None) -> None:
        run.plan, run.marked, run.logged = plan, 0, False
        run.finished, run.failed, run.settled = set(), set(), set()
        self.planned = [other for other in self.planned if other is not run and other.is_alive()]
        if plan:
            self.planned.append(run)
            directories = list(plan.output_directories())
            for directory in directories:
                self._table.expect_in(directory)
            run.directories = _with_ancestors(directories)
            self._table.mark_hashes(map(crc, run.directories))
            self.mark_outputs(run)
        waiting, run.waiting = run.waiting or [], None
        for resume in waiting:
            resume()

    def mark_outputs(self, run: Run) -> None:
        """Marks the plan's outputs as wet, including those that dyndep files and scans have added since."""
        if run.plan and (hashes := run.plan.output_hashes(run.marked)):
            self._table.mark_hashes(hashes)
            run.marked += len(hashes)

    def settle(self, run: Run, path: str) -> None:
        """Unmarks a finished output, so that its readers need not ask about it."""
        if path not in run.settled:
            run.settled.add(path)
            self._table.unmark(path)

    def finish(self, run: Run, rule: PlanRule, has_failed: bool = False) -> None:
        if has_failed:
            run.failed.add(rule.index)
            return
        run.finished.add(rule.index)
        for path in rule.outputs:
            others = run.plan.producers(path) if run.plan and run.plan.system == "make" else ()  # double-colon rules
            if not any(run.plan and run.plan.due(other, run.finished) for other in others):
                self.settle(run, path)
        if run.plan:
            run.plan.finished(rule)
            self.mark_outputs(run)

    def drop_children_of(self, parent: LiveAction) -> None:
        self.planned = [run for run in self.planned if run.parent is not parent]
        self._by_tool = {key: found for key, found in self._by_tool.items() if found[0].parent is not parent}


def _invocation(tool: procfs.Process) -> Invocation:
    # Whatever the plan's reader runs must not wait for the coordinator in turn.
    env = without_preload(procfs.environment_of(tool.pid)) | {"INKDRY_DISABLE": "1"}
    return Invocation(
        tool="make" if "make" in tool.name else "ninja",
        executable=procfs.link_of(tool.pid, "exe"),
        argv=procfs.argv_of(tool.pid),
        cwd=procfs.link_of(tool.pid, "cwd"),
        env=env,
        started=tool.started,
        pid=tool.pid,
    )


def _with_ancestors(directories: Iterable[str]) -> dict[str, list[str]]:
    below: dict[str, list[str]] = {}
    for directory in directories:
        above = directory
        while len(above) > 1:
            below.setdefault(above, []).append(directory)
            above = os.path.dirname(above)
    return below
