"""Words the messages that a build prints about holds, warnings and refusals."""

import os
import shlex

from launcher.live.actions.action import LiveAction, Run, live
from launcher.live.actions.strip_prefixes import bare
from launcher.live.guard.decide import Call, Obstacle
from launcher.live.guard.external_writers import OtherBuild, OutsideProcess
from launcher.live.guard.failed_writes import Failure
from launcher.live.guard.planned_producers import PlannedProducer, Progress
from launcher.log.printable import printable
from launcher.log.roots import BUILD, Roots
from launcher.plan.cmake.build_dir import is_bookkeeping
from launcher.plan.fix_syntax import missing_edge
from launcher.plan.rule import PlanRule
from launcher.tools.describe import describe

_VERBS = {"read": "reads", "exec": "runs", "lookup": "looks for", "list": "lists", "write": "writes", "start": "makes"}
_SUMMARY_LENGTH = 100


class Explainer:
    """Writes the messages, with paths relative to the build's roots."""

    def __init__(self, roots: Roots) -> None:
        self._roots = roots
        self._check = f"`inkdry check {shlex.quote(roots.directories[BUILD])}`"

    def waiting(self, call: Call) -> str:
        obstacle = _obstacle(call)
        who = self.name(live(call.actor))
        source = {"copy": "from a second copy of its own rule:", "in-use": "which is in use by"}.get(
            obstacle.reason, "from"
        )
        return printable(f"inkdry: {who} waits for {self._short(obstacle.path)}, {source} {self._other(obstacle)}")

    def released(self, call: Call, seconds: float) -> str:
        path = self._short(_obstacle(call).path)
        until = {
            "copy": f"a second copy of its rule had made {path}",
            "in-use": f"other steps had finished with {path}",
        }.get(_obstacle(call).reason, f"{path} was finished")
        return printable(
            f"inkdry: held {self.name(live(call.actor))} for {seconds:.1f} s, until {until}; "
            f"{self._check} names what the build lacks"
        )

    def complaint(self, call: Call, severity: str) -> str:
        """Returns a refusal, a warning or a note: who touches what, who makes it, and the fix."""
        action, obstacle = live(call.actor), _obstacle(call)
        path = self._short(obstacle.path)
        verb = _VERBS[call.access] + (" the directory of" if call.access == "list" else "")
        role = "other:   " if obstacle.reason == "in-use" else "producer:"
        lines = [
            f"inkdry: {severity}: {self.name(action)} {verb} {path}, {_trouble(obstacle)}",
            f"  {role} {self._other(obstacle)}",
            f"  fix:      {self._fix(action, obstacle)}",
        ]
        return "\n".join(map(printable, lines))

    def misled(self, writer: LiveAction, reader: LiveAction, path: str) -> str:
        """Returns the refusal for a writer that seemed to wait for its reader, and then changed the file."""
        lines = [
            f"inkdry: refused: {self.name(writer)} has changed {self._short(path)} since {self.name(reader)} read it",
            "  cause:    it seemed to be waiting for that reader, so the reader was let through too soon",
            f"  fix:      {self._check} names what the build lacks",
        ]
        return "\n".join(map(printable, lines))

    def producer(self, action: LiveAction) -> str:
        return self._rule(action.principal.description.argv, action.rule)

    def name(self, action: LiveAction) -> str:
        name = self._short(action.declared[0]) if action.declared else action.id
        target = action.rule.target if action.rule else None
        return f"{name} (target {target})" if target and target != name else name

    def _short(self, path: str) -> str:
        return self._roots.path(path).removeprefix("${BUILD}/").removeprefix("${SOURCE}/")

    def _rule(self, argv: tuple[str, ...], rule: PlanRule | None) -> str:
        words = " ".join(os.path.basename(word) if word.startswith("/") else word for word in argv)
        words = words if len(words) <= _SUMMARY_LENGTH else f"{words[: _SUMMARY_LENGTH - 3]}..."
        return f"{words} (target {rule.target})" if rule and rule.target else words

    def _other(self, obstacle: Obstacle) -> str:
        match obstacle.blockers[0] if obstacle.blockers else obstacle.cause:
            case LiveAction() as other:
                return f"{self.producer(other)}, {'running' if other.active else 'finished'}"
            case PlannedProducer(_, rule, progress):
                return f"{self._rule(_planned_words(rule), rule)}, {progress.value}"
            case Failure(_, producer):
                return f"the step for {producer}, which failed or was killed"
            case OtherBuild(producer):
                return f"the step for {producer}, in another build of this directory"
            case OutsideProcess(process):
                return f"{process.name} (process {process.pid}, outside inkdry), which has it open for writing"
            case str(text):
                return text
        return "whichever rule makes that directory"

    def _fix(self, action: LiveAction, obstacle: Obstacle) -> str:
        cause = obstacle.blockers[0] if obstacle.blockers else obstacle.cause
        path = shlex.quote(obstacle.path)
        match cause:
            case Failure(is_new=True):
                return f"rm {path} and build again, so that its rule is rerun"
            case Failure():  # the file is older than that step, and may hold someone's work
                return f"run that step again; or check the file, and if it is whole, touch {path}"
            case OtherBuild():
                return "run one build at a time"
            case OutsideProcess():
                return "let that process finish first, or name the file in INKDRY_SHARED"
        places = {member.run: member.place for member in action.chain()}
        others: list[tuple[Run | None, PlanRule | None]] = []
        if isinstance(cause, PlannedProducer):
            if obstacle.path not in cause.rule.outputs and cause.progress is Progress.FAILED:
                return "mend that rule, which the file's own rule needs"
            others = [(cause.run, cause.rule)]
            cause = cause.run.parent
        if isinstance(cause, LiveAction):
            others += [(member.run, member.place) for member in cause.chain()]
        for run, producer in others if obstacle.reason not in ("in-use", "copy") else ():
            if (
                run
                and producer
                and (reader := places.get(run))
                and (edge := _edge(run, reader, producer, obstacle.path))
            ):
                return edge
        return f"{self._check} names what the build lacks"


def _edge(run: Run, reader: PlanRule, producer: PlanRule, path: str) -> str | None:
    if not run.plan or run.plan.ordered(reader.index, producer.index):
        return None
    edge = missing_edge(run.plan.system, run.invocation.cwd, reader, producer, path)
    return f"{edge}   # {reader.location}" if edge and reader.location and run.plan.system != "ninja" else edge


def _obstacle(call: Call) -> Obstacle:
    assert call.obstacle
    return call.obstacle


def _trouble(obstacle: Obstacle) -> str:
    if obstacle.reason == "in-use":
        running = any(live(other).active for other in obstacle.blockers)
        return "which another action is using" if running else "which has changed since it read it"
    if isinstance(obstacle.cause, LiveAction):
        return "which another action has overwritten since it wrote it"
    if obstacle.reason == "copy":
        return "as does a second copy of its rule"
    if obstacle.reason == "unordered" and isinstance(obstacle.cause, PlannedProducer):
        return "which has not been made"
    return "which is not finished"


def _planned_words(rule: PlanRule) -> tuple[str, ...]:
    lines = [line for line in rule.commands if not is_bookkeeping(("sh", "-c", line))]
    return describe(bare(("sh", "-c", " && ".join(lines))), "/").argv if lines else (f"the rule for {rule.id}",)
