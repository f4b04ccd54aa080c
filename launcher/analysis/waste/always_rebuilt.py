"""Finds the rules that run in every build although nothing has changed, and says why and how to stop it.

One build is enough: what a rule has left behind shows that the build tool will find it out of date again.
"""

import os
import posixpath
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Literal, NamedTuple

from launcher.analysis.findings import Finding, RuleRef
from launcher.analysis.races.order import RuleOrder
from launcher.analysis.wording import it, short, some
from launcher.incremental.stale.history import RuleHistory
from launcher.log.records import Action, Log, Rule
from launcher.log.roots import BUILD, is_under_root

KIND = "always-rebuilt"

_LINES = 3
_Cause = Literal["unwritten", "depfile", "unchanged"]


class _Rerun(NamedTuple):
    action: Action
    rule: Rule
    cause: _Cause
    outputs: list[str]
    others: list[str]  # what it wrote instead, what its depfile names in vain, or the newer inputs


def always_rebuilt(log: Log, order: RuleOrder) -> Iterator[Finding]:
    """One note for each place in the build files, or each file that is to blame, the costliest first."""
    search, groups = _Search(log, order), defaultdict(list)
    for rerun in filter(search.is_current, search.reruns()):
        place = rerun.rule.location or rerun.rule.id
        groups[rerun.cause, place if rerun.cause == "unwritten" else rerun.others[0]].append(rerun)
    for group in sorted(groups.values(), key=lambda group: -_seconds(group)):
        yield _note(group, log.plans[group[0].action.plan or ""].system.startswith("cmake"))


class _Search:
    def __init__(self, log: Log, order: RuleOrder) -> None:
        self._log, self._order = log, order

    @cached_property
    def _history(self) -> RuleHistory:
        """Slow to make, so it is asked last."""
        return RuleHistory(self._log)

    def reruns(self) -> Iterator[_Rerun]:
        order = self._order
        for node, action in order.actions.items():
            rule = order.rules[node]
            if rule.always or not rule.outputs or action.exit or action.unchecked:
                continue
            unmade = (path for path in rule.outputs if order.leaves_unmade(node, path))
            if unwritten := [path for path in unmade if self._is_absent(path) and path not in self._aliases]:
                written = [one.path for one in action.outputs if one.path not in (*rule.outputs, action.depfile)]
                alike = [path for path in written if any(_stem(path) == _stem(other) for other in unwritten)]
                if alike or self._is_meant_as_file(action, rule, unwritten):
                    yield _Rerun(action, rule, "unwritten", unwritten, alike or written)
            elif absent := self._absent_from_depfile(action, rule):
                yield _Rerun(action, rule, "depfile", [rule.outputs[0]], absent)
            elif not order.build_of[node].is_ninja and (newer := self._newer_inputs(action, rule)):
                yield _Rerun(action, rule, "unchanged", [rule.outputs[0]], newer)

    def is_current(self, rerun: _Rerun) -> bool:
        """Whether it is the last run of its rule, which may have copies."""
        return self._current.get(rerun.action.id) is rerun.action

    @cached_property
    def _current(self) -> dict[str, Action]:
        return {action.id: action for action in self._history.current}

    def _is_meant_as_file(self, action: Action, rule: Rule, unwritten: list[str]) -> bool:
        """A goal such as `test` or `install`, and an output such as `force`, are left unwritten on purpose."""
        if not any(is_under_root(output.path) for output in action.outputs) or action.id in self._history.parents:
            return False
        is_stamp = len(unwritten) == len(rule.outputs) and rule.inputs and unwritten[0] in self._needed_by_files
        return bool(is_stamp) or any(posixpath.splitext(path)[1] for path in unwritten)

    @cached_property
    def _aliases(self) -> set[str | None]:
        """The targets of rules without commands, as in `docs.all: index.html`. Their absence reruns nothing."""
        return {rule.file for rule in self._order.rules}

    @cached_property
    def _needed_by_files(self) -> set[str]:
        rules = (self._history.rule(action) for action in self._history.current if self._history.targets(action))
        return {path for rule in rules if rule for path in rule.inputs}

    def _absent_from_depfile(self, action: Action, rule: Rule) -> list[str]:
        """A compiler lists only what it has read."""
        if action.kind == "compile" or not action.depends or not os.path.isdir(self._order.roots.directories[BUILD]):
            return []
        unseen = set(action.depends).difference((one.path for one in action.inputs), action.probed)
        absent = sorted(filter(self._is_absent, unseen))
        return [path for path in absent if path in rule.inputs or self._history.heeds_depfile(action)]

    def _newer_inputs(self, action: Action, rule: Rule) -> list[str]:
        """Ninja's `restat` remembers that a rule left its output as it was. Make has only the times."""
        output = next((one for one in action.outputs if one.path == rule.outputs[0]), None)
        if not output or output.mtime_ns / 1e9 > action.start - 0.02:
            return []
        history = self._history
        read = {one.path: one.mtime_ns for one in action.inputs}
        known = history.known_inputs(action)
        # A rule that reads none of them only stands for the rule of its stamp, as Automake's for config.h does.
        if known.isdisjoint(read) or self._mtime(output.path) not in (0, output.mtime_ns):
            return []
        newer = [path for path in known if output.mtime_ns < read.get(path, self._mtime(path)) <= action.end * 1e9]
        writers = filter(None, map(history.writer, newer))
        return sorted(newer) if all(map(history.targets, writers)) else []

    def _mtime(self, path: str) -> int:
        try:
            return os.stat(self._order.roots.expand(path)).st_mtime_ns
        except (OSError, ValueError):
            return 0

    def _is_absent(self, path: str) -> bool:
        """Whether a file is not there, and no action has written it."""
        return path not in self._written and not os.path.lexists(self._order.roots.expand(path))

    @cached_property
    def _written(self) -> set[str]:
        return {output.path for action in self._log.actions for output in action.outputs}


def _stem(path: str) -> str:
    return posixpath.basename(path).lower().partition(".")[0]


def _seconds(group: list[_Rerun]) -> float:
    return sum(rerun.action.end - rerun.action.start for rerun in group)


def _note(group: list[_Rerun], is_cmake: bool) -> Finding:
    first, paths = group[0], sorted({path for rerun in group for path in rerun.outputs})
    others = sorted({path for rerun in group for path in rerun.others})
    rules, one = some(rerun.rule.outputs[0] for rerun in group), len(group) == 1
    if first.cause == "unwritten":
        why = f"{'it never writes' if one else 'they never write'} {some(paths)}"
        meant = "give the output the SYMBOLIC property" if is_cmake else "make it phony"
        fix = f"declare the file that the command writes, or have it write {some(paths)}; to run it always, {meant}"
    elif first.cause == "depfile":
        why = f"{'its depfile names' if one else 'their depfiles name'} {some(others)}, where there is no file"
        fix = f"leave {it(others)} out of the depfile; a relative path there may start from the wrong directory"
    else:
        why = f"{'it leaves its output' if one else 'they leave their outputs'} older than {some(others)}"
        byproduct = ", with the file under BYPRODUCTS" if is_cmake else ""
        fix = f"touch the output after the command, or make the rule's output a stamp that it touches{byproduct}"
    place = f" ({short(first.rule.location)})" if first.rule.location else ""
    return Finding(
        kind=KIND,
        severity="note",
        paths=tuple(paths),
        message=f"the {'rule' if one else 'rules'} for {rules}{place} {'runs' if one else 'run'} in every build: {why}",
        fix=fix,
        evidence=(
            f"{len(group):,} {'command takes' if one else 'commands take'} {_seconds(group):.1f} s in each build",
            *(
                f"{short(rerun.action.id)} wrote {some(rerun.others)}, which it does not declare"
                for rerun in group[:_LINES]
                if rerun.cause == "unwritten" and rerun.others
            ),
        ),
        producers=tuple(rerun.action.id for rerun in group),
        producer=RuleRef(first.rule.target or short(first.rule.id), rule_location=first.rule.location),
    )
