"""Says which rules of CMake's Unix Makefiles are wanted and due, and which rule a job belongs to."""

import os
import re
import shlex
import time
from collections.abc import Iterable
from functools import cached_property

from launcher.plan import match_job
from launcher.plan.api import Job, Recipe, RecipeLine
from launcher.plan.cmake.build_dir import TARGET_DIRECTORY, is_bookkeeping, is_sub_make
from launcher.plan.cmake.makefiles.graph import HOUSEKEEPING
from launcher.plan.cmake.makefiles.parse import finish
from launcher.plan.cmake.makefiles.scanned_deps import Scans
from launcher.plan.graph import reach
from launcher.plan.make.dirty import MakePlan
from launcher.plan.match_job import launchers_in
from launcher.plan.paths import mtime
from launcher.plan.rule import PlanRule
from launcher.plan.tool_args import MAKE, parse

_AFTER_ALL = re.compile(r"all|default_target|preinstall|install(?:/local|/strip)?|package")
_WITHOUT_DEPENDENCIES = re.compile(rf".*(?:/fast|\.o|{TARGET_DIRECTORY}/(?:build|depend))")
# A progress mark is made just before its rule's first command starts, so a new one does not yet show that it has run.
_MARK_AGE_NS = 200_000_000


class CMakeMakePlan(MakePlan):
    # Goals

    def asked_for(self) -> Iterable[int]:
        return [*self._asked_by_name, *self._generated]

    @cached_property
    def _asked_by_name(self) -> list[int]:
        return [index for goal in self._goal_names for index in self._named(goal)]

    @cached_property
    def _generated(self) -> set[int]:
        """The rules that `codegen` runs, without much of what they wait for in other builds."""

        def is_codegen(index: int) -> bool:
            return self.rule_at(index).phony and self.rule_at(index).names[0].rpartition("/")[2] == "codegen"

        def below(index: int) -> Iterable[int]:
            return filter(is_codegen, self.rule_at(index).after)

        goals = reach(filter(is_codegen, self._asked_by_name), below)
        return {index for goal in goals for index in self.rule_at(goal).triggers}

    def _above_goals(self) -> int:
        return self.order.above(self._asked_by_name) if self._generated else super()._above_goals()

    @cached_property
    def _goal_names(self) -> list[str]:
        return self.arguments.goals or ["all"]

    def _named(self, goal: str) -> list[int]:
        here = os.path.relpath(os.path.realpath(self.invocation.cwd), self.paths.directory)
        if _AFTER_ALL.fullmatch(goal):
            return self.find("name", os.path.normpath(f"{here}/all"))
        local = os.path.normpath(f"{here}/{goal}") if goal == "codegen" else goal
        for name in (f"target {goal.removesuffix('/fast')}", local, goal.removesuffix("/rule") + "/all"):
            if found := self.find("name", name):
                return found
        return self._objects(here, goal) if goal.endswith(".o") else []

    def _objects(self, directory: str, goal: str) -> list[int]:
        """Returns the rules for `make a.o` or `make a.c.o`, which compile a source for each target of the directory."""
        prefix = "" if directory == "." else f"{re.escape(directory)}/"
        inside = re.compile(rf"{prefix}{TARGET_DIRECTORY}/(.*)\.o")
        source = re.compile(rf"(?:.*/)?{re.escape(goal[:-2])}(?:\.\w+)?")

        def compiles_it(rule: PlanRule) -> bool:
            """Whether a rule compiles the source. In a short directory only its inputs tell."""
            found = inside.fullmatch(rule.names[0]) if rule.names else None
            return bool(found and any(map(source.fullmatch, (found[1],) if ".dir/" in found[0] else rule.inputs)))

        return [rule.index for rule in self.all_rules() if compiles_it(rule)]

    @cached_property
    def _alone(self) -> dict[str | None, int] | None:
        """The targets asked for, if every goal skips their dependencies, as NAME/fast does. Otherwise None."""
        if not all(_WITHOUT_DEPENDENCIES.fullmatch(goal) for goal in self._goal_names):
            return None
        return {self.rule_at(index).target: index for index in self.goals}

    def is_wanted(self, index: int) -> bool:
        return super().is_wanted(index) and (self._alone is None or self.rule_at(index).target in self._alone)

    # Jobs

    @cached_property
    def _variables(self) -> dict[str, str]:
        given = dict(variable.split("=", 1) for variable in self.arguments.variables)
        program = self.invocation.argv[0] if self.invocation.argv else "make"
        return {"MAKE": program} | self.invocation.env | given

    @cached_property
    def _scans(self) -> Scans:
        return Scans(self)

    def _declared_rule(self, index: int) -> PlanRule:
        rule = super()._declared_rule(index)
        rule.commands = tuple(finish(line, self._variables) for line in rule.commands)
        rule.lines = tuple(finish(line, self._variables) for line in rule.lines)
        return rule

    def identify(self, job: Job) -> PlanRule | None:
        makefile = _makefile(job.tool_argv)
        home, text = os.path.dirname(makefile), match_job.text_of(job.argv)
        if not makefile.endswith("/build.make"):
            return None if is_bookkeeping(job.argv) or is_sub_make(job.argv) else self._housekeeping(text)
        if f"{home}/clean" in job.tool_argv:
            return self._housekeeping("cmake_clean")
        if {f"{home}/depend", f"{home}/codegen"}.isdisjoint(job.tool_argv):
            self._scans.take_in(home)

        def is_here(index: int) -> bool:
            return self.rule_at(index).makefile == makefile

        candidates = list(filter(is_here, self.find("name", job.target))) if job.target else []
        if job.target is None:
            candidates = self.matching(job, is_here)
        if not candidates and job.target is None and " -E cmake_depends " not in text:
            candidates = self._with_variables(job, makefile)
        return self.choose(candidates, job)

    def _housekeeping(self, text: str) -> PlanRule:
        name = next(name for word, name in HOUSEKEEPING.items() if word in text)
        return self.rule_at(self.find("name", f"{name}.util")[0])

    def _with_variables(self, job: Job, makefile: str) -> list[int]:
        """The rules that fit a job once `$(MAKE)` and the environment's variables are filled in."""
        indexed = {
            rule.index: {key for line in rule.lines or rule.commands for key in match_job.keys_of_line(line)}
            for rule in map(self.rule_at, self.find("makefile", makefile))
        }
        for key in match_job.keys_of_job(job.argv):
            if found := [index for index, keys in indexed.items() if key in keys]:
                return found
        return []

    def recipe(self, rule: PlanRule) -> Recipe | None:
        if rule.builds_nothing or not rule.makefile:
            return None
        lines = [
            RecipeLine(("/bin/sh", "-c", text), position in rule.ignored)
            for position, text in enumerate(rule.lines or rule.commands)
            if text and not is_bookkeeping([text])
        ]
        # Make would touch further outputs that are older than the first, after their readers have had them.
        if further := rule.names[1:]:
            lines.append(RecipeLine(("/bin/sh", "-c", shlex.join(["touch", "-c", "--", *further]))))
        return Recipe(tuple(lines), self.paths.directory, target=rule.names[0])

    # Dirtiness

    def decisive(self, outputs: tuple[str, ...]) -> tuple[str, ...]:
        """Returns only the first output if the others exist, since CMake merely touches an old one."""
        return outputs[:1] if all(map(mtime, outputs[1:])) else outputs

    def left_traces(self, rule: PlanRule) -> bool:
        if super().left_traces(rule):
            return True
        # On a busy machine a rule's first command can follow its mark by any time. A wrapped one is seen when it runs.
        if self.sees_every_job or any(map(launchers_in, rule.commands)):
            return False
        marks = (mtime(os.path.join(self.paths.directory, "CMakeFiles/Progress", mark)) for mark in rule.marks)
        return any(self.started_ns <= made < time.time_ns() - _MARK_AGE_NS for made in marks)


def _makefile(argv: tuple[str, ...]) -> str:
    return os.path.normpath(next(iter(parse(argv[1:], MAKE).values("f")), "Makefile"))
