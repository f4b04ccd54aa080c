"""What a build is told about holds, warnings and refusals."""

import os
import re
import shlex

from launcher.live.actions.action import LiveAction, live
from launcher.live.actions.procfs import Process
from launcher.live.actions.strip_prefixes import bare
from launcher.live.actions.tool_runs import Run
from launcher.live.guard.decide import Obstacle, Request
from launcher.live.guard.failed_writes import Failure
from launcher.live.guard.producers import Planned
from launcher.log.printable import printable
from launcher.log.roots import BUILD, Roots
from launcher.plan.api import Step
from launcher.plan.cmake.build_dir import is_bookkeeping
from launcher.tools.describe import describe

_VERBS = {"read": "reads", "exec": "runs", "lookup": "looks for", "list": "lists", "write": "writes", "start": "makes"}
_SUMMARY_LENGTH = 100


class Explainer:
    def __init__(self, roots: Roots) -> None:
        self._roots = roots
        self._check = f"`inkdry check {shlex.quote(roots.directories[BUILD])}`"

    def waiting(self, request: Request) -> str:
        obstacle = _obstacle(request)
        who = self._name(live(request.actor))
        return printable(f"inkdry: {who} waits for {self._short(obstacle.path)}, from {self._other(obstacle)}")

    def released(self, request: Request, seconds: float) -> str:
        return printable(
            f"inkdry: held {self._name(live(request.actor))} for {seconds:.1f} s, because of "
            f"{self._short(_obstacle(request).path)}; {self._check} names what the build lacks"
        )

    def complaint(self, request: Request, severity: str) -> str:
        """A refusal, a warning or a note: who touches what, who makes it, and the fix."""
        action, obstacle = live(request.actor), _obstacle(request)
        path = self._short(obstacle.path)
        verb = _VERBS[request.access] + (" the directory of" if request.access == "list" else "")
        role = "other:   " if obstacle.reason == "in-use" else "producer:"
        lines = [
            f"inkdry: {severity}: {self._name(action)} {verb} {path}, {_trouble(obstacle)}",
            f"  {role} {self._other(obstacle)}",
            f"  fix:      {self._fix(action, obstacle)}",
        ]
        return "\n".join(map(printable, lines))

    def producer(self, action: LiveAction) -> str:
        return self._rule(action.principal.description.argv, action.step)

    def _name(self, action: LiveAction) -> str:
        name = self._short(action.declared[0]) if action.declared else action.id
        target = action.step.target if action.step else None
        return f"{name} (target {target})" if target and target != name else name

    def _short(self, path: str) -> str:
        return re.sub(r"^\$\{(?:BUILD|SOURCE)\}/", "", self._roots.path(path))

    def _rule(self, argv: tuple[str, ...], step: Step | None) -> str:
        words = " ".join(os.path.basename(word) if word.startswith("/") else word for word in argv)
        words = words if len(words) <= _SUMMARY_LENGTH else f"{words[: _SUMMARY_LENGTH - 3]}..."
        return f"{words} (target {step.target})" if step and step.target else words

    def _other(self, obstacle: Obstacle) -> str:
        match obstacle.blockers[0] if obstacle.blockers else obstacle.cause:
            case LiveAction() as other:
                return f"{self.producer(other)}, {'running' if other.active else 'finished'}"
            case Planned(_, step, state):
                return f"{self._rule(_planned_words(step), step)}, {state}"
            case Failure(_, producer, _):
                return f"{producer}, which failed or was killed"
            case str(other_build):
                return other_build
            case Process(pid, name):
                return f"{name} (process {pid}, outside inkdry), which has it open for writing"
            case str(text):
                return text
        return "whichever rule makes that directory"

    def _fix(self, action: LiveAction, obstacle: Obstacle) -> str:
        cause = obstacle.blockers[0] if obstacle.blockers else obstacle.cause
        if isinstance(cause, Failure):
            return f"rm {shlex.quote(obstacle.path)} and build again, so that its rule is rerun"
        if isinstance(cause, str):
            return "run one build at a time"
        if isinstance(cause, Process):
            return "let that process finish first, or name the file in INKDRY_SHARED"
        places = {member.run: member.place for member in action.chain()}
        others: list[tuple[Run | None, Step | None]] = []
        if isinstance(cause, Planned):
            others = [(cause.run, cause.step)]
            cause = cause.run.parent
        if isinstance(cause, LiveAction):
            others += [(member.run, member.place) for member in cause.chain()]
        for run, producer in others if obstacle.reason not in ("in-use", "copy") else ():
            if run and producer and (reader := places.get(run)):
                return self._edge(run, reader, producer, obstacle.path)
        return f"{self._check} names what the build lacks"

    def _edge(self, run: Run, reader: Step, producer: Step, path: str) -> str:
        assert run.plan
        place = f"   # {reader.location}" if reader.location else ""
        if run.plan.ordered(reader.index, producer.index):
            apart = reader.target != producer.target
            first, then = ((apart and step.target) or step.id for step in (reader, producer))
            return f"{then} is ordered after {first}; turn that dependency round{place}"
        if not reader.target or not producer.target:
            return f"{reader.goal or reader.id}: {producer.goal or producer.id}{place}"
        if reader.target == producer.target:
            return f"add {self._short(path)} to the DEPENDS or OBJECT_DEPENDS of the rule that reads it{place}"
        return f"add_dependencies({reader.target} {producer.target}){place}"


def _obstacle(request: Request) -> Obstacle:
    assert request.obstacle
    return request.obstacle


def _trouble(obstacle: Obstacle) -> str:
    if obstacle.reason == "in-use":
        running = any(live(other).active for other in obstacle.blockers)
        return "which another action is using" if running else "which has changed since it read it"
    if isinstance(obstacle.cause, LiveAction):
        return "which another action has overwritten since it wrote it"
    if obstacle.reason == "copy":
        return "as does a copy of its rule"
    if obstacle.reason == "unordered" and isinstance(obstacle.cause, Planned):
        return "which has not been made"
    return "which is not finished"


def _planned_words(step: Step) -> tuple[str, ...]:
    lines = [line for line in step.commands if not is_bookkeeping(("sh", "-c", line))]
    return describe(bare(("sh", "-c", " && ".join(lines))), "/").argv if lines else (f"the rule for {step.id}",)
