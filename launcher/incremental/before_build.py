"""Looks for stale outputs before a build, marks their rules for the build tool, and says so."""

import os
import re
import shutil
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress

from launcher.errors import UserError
from launcher.incremental import marks, watch_list
from launcher.incremental.marks import make as make_marks
from launcher.incremental.marks import ninja as ninja_marks
from launcher.incremental.messages import left_alone_line, names, reasons, remaking_line
from launcher.incremental.settings import Skipped
from launcher.incremental.stale.changing_outputs import changing_producers
from launcher.incremental.stale.goals import Goals, producers
from launcher.incremental.stale.search import Stale, StaleSearch
from launcher.log.history.state_location import private
from launcher.log.load import load
from launcher.log.printable import printable
from launcher.log.records import Action, Plan, Rule
from launcher.log.roots import BUILD, Roots
from launcher.plan.api import Invocation
from launcher.plan.base import StoredPlan
from launcher.plan.load import cmake_build_directory, open_plan
from launcher.plan.paths import optional_content
from launcher.plan.tool_args import of_make
from launcher.saved_settings import FILE as SETTINGS_FILE


def mark_stale(
    build: str, state: str, invocation: Invocation, is_step: bool, unfinished: Callable[[str, Roots], Collection[str]]
) -> bool:
    """Returns whether anything was marked."""
    size = watch_list.size_of_list(state)
    forget_marks(state, build)
    if Skipped(build).everything:
        part = watch_list.WatchEntries(0)
        part.as_it_is(os.path.join(build, SETTINGS_FILE))
        watch_list.replace_list(state, build, part.encoded(time.time_ns()), size)
        return False
    log = load(build)
    left = {log.roots.path(path) for path in unfinished(state, log.roots)}
    search = StaleSearch(log, left)
    orphans = left.difference(*map(search.history.targets, search.history.current))
    stale = list(search.stale)
    if not stale and not search.followed and not orphans:
        save_watch_list(search, state, build, size)
        return False

    goals = Goals(search.history, invocation, _live_plan(invocation, log.roots, state))
    changing = changing_producers(search, state, remember=True)
    stale += search.about_to_be_stale(goals.may_want, [*changing, *_with_new_commands(search, goals)], goals.is_due)
    stale = list({one.action.id: one for one in reversed(stale)}.values())[::-1]
    stale = [one._replace(runs_anyway=one.runs_anyway and goals.is_due(one.action)) for one in stale]
    due = [one for one in stale if not one.edited]
    if changing or due or orphans or not search.is_settled:
        watch_list.ask_for_search(state)
    else:
        save_watch_list(search, state, build, size)
    told = [one for one in stale if not one.runs_anyway and goals.want(one.action)]
    saved = _save_copies(search, [one for one in due if not one.runs_anyway and goals.may_want(one.action)], state)
    _say_once(state, invocation, [remaking_line(told, log.roots), saved, left_alone_line(told, log.roots)])
    marker = _Marker(search, state, goals, invocation, is_step)
    marker.mark(due)
    marker.mark_orphans(orphans)
    if not told and (why := reasons((it for one in due if not one.runs_anyway for it in one.changes), log.roots)):
        make_marks.tell_later(state, f"inkdry: remaking the stale outputs that these goals need, because {why}\n")
    if marker.outputs:
        marks.note_forced(state, invocation.pid, marker.outputs)
    return bool(marker.outputs)


def forget_marks(state: str, build: str) -> None:
    ninja_marks.take_back(state)
    make_marks.clear(state, build)


def save_watch_list(search: StaleSearch, state: str, build: str, size: int) -> None:
    """Let later builds skip the search until something changes."""
    log = search.history.log
    part = search.watch_list()
    part.as_it_is(os.path.join(build, SETTINGS_FILE))
    for plan in log.plans.values() if search.followed else ():  # a new command may change a followed file
        if "ninja" in plan.system:
            part.as_it_is(_manifest(plan, log.roots))
    watch_list.replace_list(state, build, part.encoded(search.disk.began_ns), size)


def _manifest(plan: Plan, roots: Roots) -> str:
    return os.path.join(roots.directories[BUILD], roots.expand(plan.id))


def _live_plan(invocation: Invocation, roots: Roots, state: str) -> StoredPlan | None:
    if invocation.tool == "make" and not cmake_build_directory(
        invocation.cwd, of_make(invocation.argv, invocation.env)
    ):
        return None
    with suppress(UserError):  # the build tool says what is wrong with its files
        plan = open_plan(invocation, roots, os.path.join(state, "plans"))
        return plan if isinstance(plan, StoredPlan) else None
    return None


def _with_new_commands(search: StaleSearch, goals: Goals) -> Iterator[Action]:
    """The producers whose command Ninja will find changed."""
    if goals.live and "ninja" in goals.live.system:
        log = ninja_marks.build_log(goals.live)
        for action in search.upstream:
            if any(ninja_marks.has_new_command(log, copy) for copy in goals.copies(action)):
                yield action


def _save_copies(search: StaleSearch, due: list[Stale], state: str) -> str:
    """Keep the texts that may hold someone's edits. Returns the line that says so."""
    roots, folder = search.history.roots, os.path.join(state, "replaced")
    paths = [path for one in due if not one.action.exit for path in search.edits.doubtful(one.action)]
    for path in paths:
        copy = os.path.join(folder, roots.expand(path).removeprefix(roots.directories[BUILD]).lstrip("/"))
        os.makedirs(os.path.dirname(copy), 0o700, exist_ok=True)
        shutil.copyfile(roots.expand(path), copy)
    return f"{names(paths, roots)} had been written outside inkdry; see {printable(folder)} for a copy" if paths else ""


def _say_once(state: str, invocation: Invocation, lines: list[str]) -> None:
    """One make or ninja may check several times: after regenerating its files, or for each goal."""
    text, path = "".join(f"inkdry: {line}\n" for line in lines if line), os.path.join(state, "remake-said")
    started = optional_content(f"/proc/{invocation.pid}/stat").rpartition(b") ")[2].split()[19:20]
    if text and optional_content(path) != (said := f"{invocation.pid} {started} {text}".encode()):
        print(text, end="", file=sys.stderr, flush=True)
        with open(path, "wb", opener=private) as file:
            file.write(said)


class _Marker:
    def __init__(self, search: StaleSearch, state: str, goals: Goals, invocation: Invocation, is_step: bool) -> None:
        self._history, self._roots = search.history, search.history.roots
        self._state, self._goals, self._invocation, self._is_step = state, goals, invocation, is_step
        self._old_plans = search.old_plans
        self.outputs: list[str] = []  # the first of each rule that has been marked

    def mark(self, due: list[Stale]) -> None:
        rules = []
        for stale in due:
            plan, rule = self._history.plan(stale.action), self._history.rule(stale.action)
            # A mark that outlasts its build would have a plain one run the rule, whatever happens meanwhile.
            is_top = self._goals.live and plan.id == self._goals.live.id
            if rule and (not is_top or self._goals.want(stale.action)):
                rules.append((plan, rule))
        self._mark_rules(rules, {one.outputs[0] for one in due if one.runs_anyway})

    def mark_orphans(self, paths: set[str]) -> None:
        """What a killed build has left, of which its log may lack the action. A file that no rule declares is left."""
        plans = self._history.log.plans.values() if paths else ()
        rules = [(plan, rule) for plan in plans for rule in plan.rules if not paths.isdisjoint(rule.outputs)]
        live, directory = self._goals.live, self._roots.path(self._invocation.cwd)
        for path in paths.difference(*(rule.outputs for _, rule in rules)):
            absolute = self._roots.expand(path)
            if live and (copies := producers(live, absolute)):
                rule = Rule(copies[0].id, (path,), goal=copies[0].names[0], always=copies[0].always)
                rules.append((Plan(live.id, live.system, directory), rule))
        self._mark_rules([(plan, rule) for plan, rule in rules if not rule.always], set())

    def _mark_rules(self, rules: Iterable[tuple[Plan, Rule]], run_anyway: set[str]) -> None:
        for_ninja: dict[str, list[Rule]] = defaultdict(list)
        plans = {}
        for plan, rule in rules:
            self.outputs += map(self._roots.expand, rule.outputs[:1])
            if "ninja" in plan.system:
                for_ninja[plan.id].append(rule)
                plans[plan.id] = plan
            else:
                with suppress(FileNotFoundError):
                    self._mark_for_make(plan, rule)
        for name, own in for_ninja.items():
            self._mark_for_ninja(plans[name], own, run_anyway)

    def _mark_for_make(self, plan: Plan, rule: Rule) -> None:
        directory, output, live = (
            self._roots.expand(plan.directory),
            self._roots.expand(rule.outputs[0]),
            self._goals.live,
        )
        if self._is_step and live and live.id == plan.id:
            if copies := producers(live, output):
                make_marks.force_in_cmake(directory, copies[0].names[0], [copy.makefile or "" for copy in copies])
            return
        name = self._roots.expand(rule.goal or "")
        if plan.system == "cmake-make":
            name = output.removeprefix(f"{directory}/")
        outputs = list(map(self._roots.expand, rule.outputs))
        may_be_bare = not rule.inputs or (plan.id in self._old_plans and self._is_bare_now(rule, name))
        make_marks.mark_for_preload(self._state, directory, outputs, name if may_be_bare else "")

    def _is_bare_now(self, rule: Rule, name: str) -> bool:
        """Whether an edited makefile plainly has a rule for a name, with no prerequisites but order-only ones."""
        makefile = optional_content(self._roots.expand(watch_list.build_file(rule.location or "")))
        return re.search(rb"(?m)^%s[ \t]*:[ \t]*(?:$|[;|#\r])" % re.escape(os.fsencode(name)), makefile) is not None

    def _mark_for_ninja(self, plan: Plan, rules: list[Rule], run_anyway: set[str]) -> None:
        live = self._goals.live
        if not live or live.id != plan.id:
            argv = ("ninja", "-f", _manifest(plan, self._roots))
            nested = Invocation("ninja", "ninja", argv, self._roots.expand(plan.directory), {}, time.time())
            live = _live_plan(nested, self._roots, self._state)
        if not live:
            return
        copies = [copy for rule in rules for copy in producers(live, self._roots.expand(rule.outputs[0]))]
        ninja_marks.mark_in_log(self._state, ninja_marks.log_path(live), [copy.names[0] for copy in copies])
        is_log_read = self._is_step and live is self._goals.live
        unmarked = [copy for copy in copies if is_log_read or copy.generator]  # a generator's command is never compared
        unseen = [copy for copy in unmarked if self._roots.path(copy.outputs[0]) not in run_anyway]
        ninja_marks.make_look_old(self._state, unseen, self._invocation.pid)
