"""Decides what a launcher's command is: a new action, the next line of one, or something to leave alone."""

import fnmatch
import hashlib
import itertools
import os
import stat
import time
from collections.abc import Callable, Mapping

from msgspec.structs import replace

from launcher.errors import UserError
from launcher.live.actions import procfs
from launcher.live.actions.action import Launch, LiveAction, Run
from launcher.live.actions.run_reply import RunReplies
from launcher.live.actions.strip_prefixes import bare, with_link_script_inlined
from launcher.live.actions.tool_runs import ToolRuns
from launcher.live.early.runs import EarlyRuns
from launcher.live.ipc.access_buffer import Notes
from launcher.live.ipc.protocol import Connection, ProtocolError, Start
from launcher.live.settings import mode_of
from launcher.log.roots import Roots
from launcher.normalize.command import Normalized, Normalizer
from launcher.plan.api import Job
from launcher.plan.cmake.build_dir import is_bookkeeping, is_sub_make
from launcher.plan.match_job import launchers_in, wrapped_lines
from launcher.plan.paths import in_real_directory
from launcher.plan.rule import PlanRule
from launcher.saved_settings import globs_in
from launcher.tools.describe import DescriptionCache, describe
from launcher.tools.description import Description
from launcher.tools.syntax.shell import plain_command, script_position


class Admission:
    def __init__(
        self,
        *,
        actions: dict[str, LiveAction],
        roots: Roots,
        runs: ToolRuns,
        early: EarlyRuns,
        orders: RunReplies,
        normalizer: Normalizer,
        caller: Mapping[str, str] | None,
        misuse: str | None,
    ) -> None:
        """`caller` is the topmost build tool's environment, and `misuse` a reason to refuse every command."""
        self.actions = actions  # those that have not ended, by token; only this class changes it
        self._roots, self._runs, self._early, self._orders = roots, runs, early, orders
        self._normalizer, self._caller, self._misuse = normalizer, caller, misuse
        self._tokens = (f"{os.getpid()}.{number}" for number in itertools.count())
        self._open_rules: dict[tuple[int, object], LiveAction] = {}
        self._ids: dict[str, str] = {}  # id: work

    def admit(self, connection: Connection, start: Start, again: Callable[[], None]) -> Launch | None:
        """Adds a command to its action. Returns None if it has had its answer, or will when `again` is called."""
        mode = mode_of(start.env)
        if self._misuse:
            raise UserError(self._misuse)
        argv = bare(start.argv)
        early = self._early.named(start.parent) if start.way == "early" else None
        if start.way == "early":
            start = replace(start, way="job", parent=early.run.parent.token if early and early.run.parent else "")
        parent = self.actions.get(start.parent)
        if (
            parent
            and not early
            and (start.tool in (0, parent.tool) or (parent.kind != "custom" and start.way != "job"))
        ):
            self._orders.run_untouched(connection, start, self._normalize(argv, start, parent.run))
            return None
        if start.way == "job" and (is_bookkeeping(argv) or is_sub_make(argv)):
            self._orders.run_untouched(connection, start, Normalized(argv, {}, False))
            return None

        run, tool_argv = (early.run, ()) if early else self._runs.join(start, parent) if start.tool else (None, ())
        if run and not early and not self._runs.require_plan(run, again):
            return None

        argv = with_link_script_inlined(argv, start.cwd) if start.way == "job" else argv
        description = describe(argv, start.cwd, readings=(readings := DescriptionCache()))
        outputs = tuple(map(in_real_directory, description.outputs))
        rule = early.rule if early else self._identify(run, tool_argv, start, outputs) if run else None
        if run and rule and not early and self._early.intercept(connection, start, run, rule, again):
            return None
        if (rule and rule.builds_nothing) or _is_exempt(start, rule, description, outputs):
            self._orders.run_untouched(connection, start, Normalized(argv, {}, False))
            return None

        is_wrapper = start.way == "wrapper"
        normalized = Normalized(argv, {}, False) if is_wrapper else self._normalize(argv, start, run, readings)
        notes = _take_notes(connection)
        key = (start.tool, rule.id if rule else start.target) if rule or start.target else None
        action = early.action if early else self._open_rules.get(key) if key else None
        # A make that has remade its makefiles starts again in the same process, and may run a rule a second time.
        if not action or (run and action.plan is not run.plan):
            action = self._new_action(start, run, rule, argv, outputs, description)
            action.mode, action.parent = mode, parent
            if early:
                early.action, action.early, action.lines_left = action, early, None
            elif key:
                self._open_rules[key] = action
        launch = Launch(
            connection=connection,
            start=start,
            action=action,
            argv=argv,
            normalized=normalized,
            description=description,
            notes=notes,
            is_only_compiler=description.kind == "compile" and _is_one_program(argv, description),
        )
        if depfile := (rule and rule.depfile) or description.depfile:
            action.depfile = os.path.realpath(depfile) if os.path.islink(depfile) else in_real_directory(depfile)
        _find_redirections(launch)
        action.launches.append(launch)
        return launch

    def close(self, action: LiveAction) -> None:
        """Removes an action that has ended. One that no rule names is named after a file that it wrote."""
        del self.actions[action.token]
        start = action.launches[0].start
        if self._open_rules.get(key := (start.tool, action.rule.id if action.rule else start.target)) is action:
            del self._open_rules[key]
        if action.id == action.work and not action.rule and not action.has_nested:
            names = (self._relative(path) for path, stamp in action.after.items() if stamp)
            action.id = self._distinct(min(names, default=action.id), action.work, action.parent)

    def _normalize(
        self, argv: tuple[str, ...], start: Start, run: Run | None, readings: DescriptionCache | None = None
    ) -> Normalized:
        assigned = run.plan.assigned_variables if run and run.plan else ()
        return self._normalizer.apply(argv, start.cwd, start.env, self._caller, readings, assigned)

    def _identify(
        self, run: Run, tool_argv: tuple[str, ...], start: Start, outputs: tuple[str, ...]
    ) -> PlanRule | None:
        run.ways.add(start.way)
        if not run.plan:
            return None
        # A launcher that is itself the job has taken the place of the job's own words.
        words = procfs.argv_of(start.job) if start.way == "plain" else start.argv
        rule = run.plan.identify(Job(words, tool_argv, outputs, start.target or None, start.cwd))
        if start.way == "step" and not rule:  # a long command is a script, which the job runs
            rule = run.plan.identify(Job(procfs.argv_of(start.job), tool_argv, outputs, None, start.cwd))
        self._runs.mark_outputs(run)
        return rule

    def _new_action(
        self,
        start: Start,
        run: Run | None,
        rule: PlanRule | None,
        argv: tuple[str, ...],
        outputs: tuple[str, ...],
        description: Description,
    ) -> LiveAction:
        parent = self.actions.get(start.parent)
        if rule:
            name, work = rule.id, self._relative(rule.outputs[0]) if rule.outputs else rule.id
        else:
            text = self._roots.normalize("\0".join((start.cwd, *argv)))
            digest = hashlib.sha256(os.fsencode(text)).hexdigest()[:10]
            work = f"{os.path.basename(description.argv[0]) if description.argv else ''}-{digest}"
            name = start.target or (self._relative(outputs[0]) if outputs else work)
        action = LiveAction(
            token=next(self._tokens),
            id=work if name == work and not rule else self._distinct(name, work, parent),
            work=work,
            run=run,
            plan=run.plan if run else None,
            rule=rule,
            tool=start.tool,
            declared=rule.outputs if rule else outputs,
            lines_left=_lines(start, run, rule),
            start=time.time(),
        )
        self.actions[action.token] = action
        if parent:
            parent.has_nested = True
        return action

    def _distinct(self, name: str, work: str, parent: object) -> str:
        """Returns a unique id. Different commands may write one file, and nested builds may run one rule."""
        if isinstance(parent, LiveAction):
            name = f"{parent.id} > {name}"
        return name if self._ids.setdefault(name, work) == work else f"{name} ({work})"

    def _relative(self, path: str) -> str:
        return self._roots.path(path).removeprefix("${BUILD}/")


def _is_exempt(start: Start, rule: PlanRule | None, description: Description, outputs: tuple[str, ...]) -> bool:
    """Whether INKDRY_EXEMPT names the command's target, output or program."""
    if not (globs := globs_in(start.env, "INKDRY_EXEMPT")):
        return False
    names = [
        start.target,
        *description.argv[:1],
        *outputs,
        *((rule.id, rule.target or "", *rule.outputs) if rule else ()),
    ]
    names += [os.path.basename(name) for name in names]
    return any(fnmatch.fnmatchcase(name, glob) for name in names if name for glob in globs)


def _is_one_program(argv: tuple[str, ...], tool: Description) -> bool:
    """Whether a command runs nothing but the tool, perhaps through wrappers such as ccache."""
    return argv[0] == tool.argv[0] or script_position(plain_command(argv, tool.cwd)[0]) is None


def _lines(start: Start, run: Run | None, rule: PlanRule | None) -> int | None:
    """How many launchers the rule will have, or None if only make can tell."""
    if not run or not (rule or start.target):
        return 1
    if start.way == "job":
        return 1 if run.invocation.tool == "ninja" else None
    if rule and run.invocation.tool == "make" and rule.commands and not launchers_in(rule.commands[-1]):
        return None  # such as the line that makes a shared library's symlinks
    return (rule and wrapped_lines(rule)) or None


def _take_notes(connection: Connection) -> Notes:
    if not connection.descriptors:
        raise ProtocolError
    return Notes(connection.descriptors.pop())


def _find_redirections(launch: Launch) -> None:
    """Notes the files of `inkdry-launch tool < in > out`, which it never opens. The build's own log is neither."""
    start, rule = launch.start, launch.action.rule
    if start.way != "plain" or start.pid == start.job:
        return
    if rule and wrapped_lines(rule) and not any("<" in line or ">" in line for line in rule.commands):
        return
    stdin, stdout = (procfs.link_of(start.pid, f"fd/{number}") for number in (0, 1))
    inherited = [procfs.link_of(start.tool, f"fd/{number}") for number in (0, 1)] if start.tool else []
    if stdin not in inherited and _regular_size(stdin) is not None:
        launch.stdin = stdin
    if stdout not in inherited and _regular_size(stdout) == 0 and stdout != procfs.link_of(start.pid, "fd/2"):
        launch.stdout = stdout


def _regular_size(path: str) -> int | None:
    try:
        status = os.stat(path) if path.startswith("/") else None
    except OSError:
        return None
    return status.st_size if status and stat.S_ISREG(status.st_mode) else None
