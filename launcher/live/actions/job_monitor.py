"""Tells from the build tools' processes whether a rule is over, runs unwrapped, or the whole build is stalled."""

import os
import time
from collections.abc import Collection, Container, Iterator, Set

from launcher.live.actions import procfs
from launcher.live.actions.action import LiveAction, Run, live
from launcher.live.actions.procfs import Process
from launcher.plan.api import Job
from launcher.plan.cmake.build_dir import is_sub_make
from launcher.plan.match_job import is_launcher
from launcher.plan.rule import PlanRule

_BETWEEN_LINES_SECONDS = 2.0  # a make that is held for longer may be waiting for a reader of the rule's output


class JobMonitor:
    def __init__(self, actions: Collection[LiveAction]) -> None:
        self._actions = actions  # a live view of those that have not ended
        self._tree = procfs.ProcessTree()
        self._is_fresh = self._has_wait_channels = False
        self._rules: dict[tuple[int, int, tuple[str, ...]], PlanRule | None] = {}

    def forget(self) -> None:
        """Has the next question read the process tree again."""
        self._is_fresh = False

    def _child_ids(self, pid: int) -> Set[int]:
        if not self._is_fresh:
            self._tree.refresh()
            self._is_fresh = True
        return self._tree.children(pid)

    def _jobs_of(self, tool: int) -> Set[int]:
        """Make and Ninja have one thread, so their children can be listed without a look at every process."""
        listed = procfs.listed_children(tool)
        return self._child_ids(tool) if listed is None else listed

    def children(self, pid: int, but: Set[int] = frozenset()) -> list[Process]:
        return list(filter(None, map(procfs.process, self._child_ids(pid) - but)))

    def _known(self) -> set[int]:
        return {launch.start.job for action in self._actions for launch in action.launches}

    def finished_rules(self, lingering: Collection[LiveAction]) -> list[LiveAction]:
        """Returns those of the actions whose recipes have no more lines to come.

        Nothing marks a recipe's last line. But make starts the next line as soon as it has reaped one, so a rule is
        over if, in this order, its job is gone, its make is asleep, and that make has only other rules' jobs. It
        also sleeps between two lines, while a call of its own is trapped. That is no sign, unless it lasts.
        """
        reaped = [action for action in lingering if not os.path.exists(f"/proc/{action.launches[-1].start.job}")]
        tools = {pid: procfs.process(pid) for pid in {action.tool for action in reaped}}
        busy = {pid for pid, tool in tools.items() if tool and tool.is_asleep and self._is_in_passing_wait(pid)}
        reaped = [one for one in reaped if one.tool not in busy or time.time() - one.end > _BETWEEN_LINES_SECONDS]
        self.forget()
        known = self._known() if reaped else set()
        unheard = {
            pid: set(map(_target_of, self._jobs_of(pid) - known))
            for pid, tool in tools.items()
            if tool and tool.is_asleep
        }
        return [
            action
            for action in reaped
            if not (tool := tools[action.tool])
            or tool.state == "Z"
            or (tool.is_asleep and not any(_may_share_rule(action, target) for target in unheard[tool.pid]))
        ]

    def _is_in_passing_wait(self, pid: int) -> bool:
        """Whether a sleeping process may only be waiting for a trapped call, or for its output to be read."""
        channel = procfs.wait_channel(pid)
        self._has_wait_channels = self._has_wait_channels or bool(channel) or procfs.has_wait_channels()
        return b"seccomp" in channel or b"pipe_write" in channel or (self._has_wait_channels and not channel)

    def runs_unwrapped(self, run: Run, rule: PlanRule) -> bool:
        known = self._known()
        for tool, argv in self._tools(run.tool.pid, known):
            children = self.children(tool, but=known)
            rules = (self._rule_of(run, child, argv) for child in children if not child.is_tool)
            if any(found and _overlap(found, rule) for found in rules):
                return True
            if rule.makefile in argv:
                make = procfs.process(tool)
                between_lines = make and (not make.is_asleep or any(child.state == "Z" for child in children))
                if between_lines or not self._child_ids(tool) or not rule.commands:
                    return True
        return False

    def _tools(self, pid: int, known: Set[int]) -> Iterator[tuple[int, tuple[str, ...]]]:
        """A tool, and the sub-makes that carry out its plan."""
        yield pid, procfs.argv_of(pid)
        pending = list(self._child_ids(pid) - known)
        while pending:
            if is_sub_make(argv := procfs.argv_of(pid := pending.pop())):
                pending += self._child_ids(pid) - known
                if (child := procfs.process(pid)) and child.is_tool:
                    yield pid, argv

    def _rule_of(self, run: Run, job: Process, tool_argv: tuple[str, ...]) -> PlanRule | None:
        key = job.pid, job.start, procfs.argv_of(job.pid)
        if key not in self._rules and run.plan and key[2]:
            self._rules[key] = run.plan.identify(Job(key[2], tool_argv, cwd=procfs.link_of(job.pid, "cwd")))
        return self._rules.get(key)

    def is_stalled(self, top: int, held: Container[object], idle_pids: Set[int]) -> bool:
        """Whether nothing in the build can go on unless a hold ends. `idle_pids` are launchers kept waiting."""
        owners: set[int] = set()  # the launchers and jobs that are judged as actions

        def is_stuck(action: LiveAction) -> bool:
            if action in held or not action.active:
                return True
            if nested := {child.run.tool.pid for child in map(live, action.children) if child.run}:
                return all(map(is_idle, filter(None, map(procfs.process, nested))))
            return bool(action.locks) and any(map(procfs.waits_for_lock, processes_of(action)))

        def is_idle(process: Process) -> bool:
            if not owners:
                owners.update(idle_pids, *(launch.pids for action in self._actions for launch in action.active))
            if process.pid in owners:
                return True
            children = self.children(process.pid)
            return process.is_asleep and bool(children) and all(map(is_idle, children))

        tool = procfs.process(top)
        return all(map(is_stuck, self._actions)) and (not tool or tool.state == "Z" or is_idle(tool))


def processes_of(action: LiveAction) -> list[int]:
    """Finds an action's processes, orphans too, by the ticket in their environment."""
    ticket = f"{action.token}:"
    pids = procfs.all_pids()
    return [pid for pid in pids if procfs.environment_of(pid).get("INKDRY_ACTION", "").startswith(ticket)]


def _target_of(job: int) -> str:
    """Make's `$@` for a job whose launcher has not been heard yet, if its command line tells."""
    match procfs.argv_of(job):
        case launcher, "--job", target, *_ if is_launcher(launcher):
            return target
    return ""


def _may_share_rule(action: LiveAction, target: str) -> bool:
    own = action.launches[-1].start.target
    return not target or not own or target == own


def _overlap(first: PlanRule, second: PlanRule) -> bool:
    return first.index == second.index or not set(first.outputs).isdisjoint(second.outputs)
