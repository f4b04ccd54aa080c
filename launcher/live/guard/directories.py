"""Says what a listing must wait for, and deals with directories that rules have not made yet."""

import os
from collections.abc import Container, Iterator
from contextlib import suppress
from typing import NamedTuple, cast

from launcher.live.actions.action import LiveAction, Question, Run, live
from launcher.live.guard.decide import Call, Obstacle
from launcher.live.guard.planned_producers import (
    PlannedProducers,
    is_outside_goals,
    is_phony,
    keeps_authors_order,
)
from launcher.log.roots import Roots
from launcher.plan.api import OBJECTS, LivePlan


class _Output(NamedTuple):
    path: str
    rule: int
    is_linked: bool


class DirectoryWaits:
    """Finds the rules that a listing, a missing include directory or a missing output directory must wait for."""

    def __init__(self, roots: Roots, planned: PlannedProducers) -> None:
        self._roots, self._planned = tuple(roots.directories.values()), planned
        self.new: set[str] = set()  # those that were not there when the build began
        self._unmade: dict[tuple[int, LivePlan, str], list[_Output]] = {}

    def shows_in_listing(self, call: Call, path: str) -> bool:
        """Whether a file in a listed directory can matter to the lister.

        A compiler or linker lists a directory only to find its libraries, as gold does. A phony rule that lists a root
        is left alone: if `rm *.o` waited for the objects, it would always delete them.
        """
        action = live(call.actor)
        tool = action.launches[-1].description
        if tool.kind == "custom":
            return not (is_phony(action) and call.path in self._roots)
        name = os.path.basename(path)
        return f":{name}" in tool.libraries or any(name in (f"lib{one}.so", f"lib{one}.a") for one in tool.libraries)

    def listing_obstacle(self, call: Call, begun: Container[str]) -> Obstacle | None:
        """Returns a due generator that will add to a listed directory.

        Compiles and links do not count, or one `ls` would pull the whole build forward.
        """
        action, directory = live(call.actor), call.path
        seeks_libraries = action.launches[-1].description.kind != "custom"
        for run, member in self._planned.runs_for(action):
            if not (plan := run.plan) or directory not in run.directories or keeps_authors_order(run, call):
                continue
            own = member and member.place
            for path, index, is_linked in self._unmade_in(run, plan, directory, own.index if own else 0):
                if path in begun or (is_linked and not seeks_libraries) or (own and plan.ordered(own.index, index)):
                    continue
                if path not in call.ignored and self.shows_in_listing(call, path) and not os.path.lexists(path):
                    found = self._planned.obstacle_in(run, member, call, path)
                    if found and found.reason in ("due", "outside"):
                        return found
        return None

    def _unmade_in(self, run: Run, plan: LivePlan, directory: str, offset: int) -> Iterator[_Output]:
        """Yields the outputs that a run has yet to add to a directory. They are cached, as every script may list it.

        Each lister begins at an `offset` of its own, so that their slots run different generators.
        """
        if (key := (run.tool.pid, plan, directory)) not in self._unmade:
            paths = (path for path in plan.outputs_in(directory) if not path.endswith(OBJECTS))
            self._unmade[key] = [
                _Output(path, rule.index, self._planned.is_linked(path))
                for path in paths
                if not os.path.lexists(path)
                for rule in plan.producers(path)
                if plan.wanted(rule)
            ]
        outputs = self._unmade[key]
        rotated = (outputs[(offset + at) % len(outputs)] for at in range(len(outputs)))
        return (output for output in rotated if output.path not in run.settled)

    def include_obstacle(self, call: Call, directory: str) -> Obstacle | None:
        """Returns a due rule that will write below a missing include directory, under a hand-written makefile.

        A compiler drops such a directory, and never looks for the header in it. It cannot be created here, because a
        recipe's plain `mkdir` would then fail.
        """
        for run, member in self._expecting(live(call.actor), directory):
            if run.plan and run.plan.system == "make":
                for path in (path for below in run.directories[directory] for path in run.plan.outputs_in(below)):
                    found = self._planned.obstacle_in(run, member, call, path)
                    if found and found.reason == "due" and not is_outside_goals(found):
                        return Obstacle("due", directory, cause=found.cause, doubtful=True)
        return None

    def create_include(self, action: LiveAction, directory: str) -> None:
        """Makes an include directory that will hold declared outputs, inside a root that is still there."""
        if not any(run.plan and run.plan.system != "make" for run, _ in self._expecting(action, directory)):
            return
        if any(directory.startswith(f"{root}/") and os.path.lexists(root) for root in self._roots):
            with suppress(OSError):
                os.makedirs(directory)
                self.new.add(directory)

    def parent_obstacle(self, call: Call, path: str) -> Obstacle | None:
        """Returns what a write into a missing directory waits for. Under Make another rule may create it."""
        run = (action := live(call.actor)).run
        if not run or not run.plan or run.plan.system != "make" or os.path.lexists(directory := os.path.dirname(path)):
            return None
        found = self._planned.obstacle(call, directory)
        if found and found.reason != "unordered":
            return found
        is_output = path in action.declared or action.kind != "custom"
        return Obstacle("due", directory, doubtful=True) if is_output and not keeps_authors_order(run, call) else None

    def _expecting(self, action: LiveAction, directory: str) -> list[tuple[Run, LiveAction | None]]:
        """The runs that will put outputs below a directory that a compiler has not found."""
        if action.kind == "custom":
            return []
        runs = [(run, member) for run, member in self._planned.runs_for(action) if directory in run.directories]
        return [] if not runs or os.path.lexists(directory) else runs


def is_late_compile(listing: Call, writer: LiveAction) -> bool:
    """Whether a compile or link began after a custom command's listing was held. To wait for those might never end."""
    since = cast(Question, listing).held_since
    is_late = since is not None and writer.start > since and writer.kind not in ("custom", "tablegen")
    return is_late and live(listing.actor).kind == "custom"
