"""Loads the plan of a general makefile. It is never cached, since a makefile can depend on anything."""

import hashlib
import os
import re
from collections.abc import Container

from launcher.errors import UserError
from launcher.plan import match_job
from launcher.plan.api import Invocation, Job, Recipe, RecipeLine
from launcher.plan.cache import pack, unchanged
from launcher.plan.make.dirty import MakePlan
from launcher.plan.make.graph import MAKEFILES, graph_of_rules
from launcher.plan.make.query import query_rules
from launcher.plan.make.recipes import ListedJob, RecipeExpander
from launcher.plan.paths import Paths, stamp
from launcher.plan.rule import PlanRule
from launcher.plan.tool_args import ToolArguments

_EXPANSION = re.compile(r"\$[({].*[)}]|\$.", re.DOTALL)
_READABLE = 60  # characters of a plan's id


def _plan_id(arguments: ToolArguments, makefiles: list[str], paths: Paths) -> str:
    """Returns an id such as `lib/Makefile install DESTDIR 1f0c52ab`. Values may be secret, so they are hashed."""
    path = paths.id(os.path.basename(makefiles[0]) if makefiles else "Makefile")
    chosen = [f"-f {name}" for name in makefiles] if len(makefiles) > 1 or "/" in "".join(makefiles) else []
    variables = sorted(set(map(paths.roots.normalize, arguments.variables)))
    names = [variable.partition("=")[0] for variable in variables]
    words = paths.roots.normalize(" ".join([*chosen, *arguments.goals, *names]))
    if variables or len(words) > _READABLE:
        digest = hashlib.sha256(os.fsencode("\n".join([words, *variables]))).hexdigest()
        words = f"{words[:_READABLE].rstrip()} {digest[:8]}"
    return f"{path} {words}".rstrip()


class GnuPlan(MakePlan):
    def __init__(self, invocation: Invocation, arguments: ToolArguments, makefiles: list[str], paths: Paths) -> None:
        found = query_rules(invocation, arguments, makefiles)
        plan_id = _plan_id(arguments, makefiles, paths)
        store = pack(plan_id, paths, graph_of_rules(found, arguments.goals, paths, arguments.values("j")))
        super().__init__(plan_id, store, paths, invocation, arguments)
        specific = (name if "$" in value else f"{name}={value}" for name, value in found.specific)
        self.assigned_variables = frozenset([*found.variables, *specific])
        evaluates = "evaluates" in store.summary.settings
        self._expander = RecipeExpander(invocation, arguments, makefiles, found, evaluates)
        self._old = {index for name in arguments.values("o") for index in self.find("name", name)}
        # Make judges all the double-colon rules of a target by the time that it had before the first of them ran.
        doubled = {file.name for file in found.files if file.double_colon and self.sees_every_job}
        indices = [index for name in doubled for index in self.find("name", name)]
        self._due_at_start = {index for index in indices if MakePlan.out_of_date(self, index, ())}
        remakers = (index for gate in self.find("name", MAKEFILES) for index in self.rule_at(gate).after)
        self._remaking = [index for index in remakers if self._may_change(index)]
        self._watched = [stamp(path) for index in self._remaking for path in self.rule_at(index).outputs]

    def _may_change(self, index: int) -> bool:
        return not self.rule_at(index).phony and (self.is_due(index, ()) or self.left_traces(self.rule_at(index)))

    def stale(self) -> bool:
        """Whether make has remade its makefiles, after which it starts again in the same process."""
        while self._remaking and not self.is_due(self._remaking[-1], self.begun):
            self._remaking.pop()
        return not self._remaking and not unchanged(self._watched)

    def identify(self, job: Job) -> PlanRule | None:
        if job.target is None:
            return self.choose(self.matching(job), job)
        path = self.paths.output(job.target)
        return self.choose(self.find("name", job.target) or self.find("output", path), job)

    def recipe(self, rule: PlanRule) -> Recipe | None:
        try:
            jobs = None if rule.phony else self._expander.jobs_of(rule.names, rule.varies)
        except (UserError, OSError):
            return None
        if jobs is None or (jobs := self._own_part(rule.index, jobs)) is None:
            return None
        # A line can expand to several jobs or to none, and then only make knows which of them may fail.
        ignored = rule.ignored if len(jobs) == len(rule.lines) else range(len(jobs) if rule.tolerant else 0)
        lines = tuple(RecipeLine(job.argv, at in ignored) for at, job in enumerate(jobs))
        env, target = (jobs[0].env, jobs[0].target) if jobs else (None, rule.names[0])
        return Recipe(lines, self.paths.directory, env, target)

    def _own_part(self, index: int, jobs: list[ListedJob]) -> list[ListedJob] | None:
        """Picks one rule's jobs from those of all the double-colon rules of its target, which are listed end to end."""
        sizes = {at: len(self.rule_at(at).lines) for at in sorted(self.find("name", self.rule_at(index).names[0]))}
        if len(sizes) == 1:
            return jobs
        start = sum(size for at, size in sizes.items() if at < index)
        return jobs[start : start + sizes[index]] if sum(sizes.values()) == len(jobs) else None

    def fits(self, line: str, job: Job) -> bool:
        """Whether a job has the text that stands around the variables of a recipe line."""
        text = match_job.whole(match_job.text_of(job.argv))
        return all(match_job.whole(part) in text for part in _EXPANSION.split(line))

    def out_of_date(self, index: int, finished: Container[int]) -> bool:
        return index in self._due_at_start or super().out_of_date(index, finished)

    def left_traces(self, rule: PlanRule) -> bool:
        return rule.index not in self._due_at_start and super().left_traces(rule)

    def has_run(self, index: int, finished: Container[int]) -> bool:
        return self.rule_at(index).skipped or index in self._old or super().has_run(index, finished)
