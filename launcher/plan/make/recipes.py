"""Gets the exact commands and environment of a general makefile's rules, for running one ahead of make.

A second make walks the same goals and lists each job instead of running it, so variables that a rule inherits from the
target that needs it are right. One listing serves every rule, except those whose recipe depends on the moment at which
it is expanded: each of them is expanded when it is about to run.
"""

import os
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice

from msgspec import Struct, field

from launcher.plan.api import Invocation
from launcher.plan.make.query import MakefileRules
from launcher.plan.make.second_make import run_second_make
from launcher.plan.tool_args import ToolArguments

_OF_THE_BUILD = ("MAKEFLAGS", "MFLAGS", "LD_PRELOAD")


class ListedJob(Struct, frozen=True):
    target: str
    argv: tuple[str, ...]
    env: dict[str, str]


class JobListing(Struct):
    jobs: dict[str, list[ListedJob]] = field(default_factory=dict)  # by target
    varying: set[str] = field(default_factory=set)  # the targets that used $(shell), $(file) or $(wildcard)
    is_complete: bool = False


class RecipeExpander:
    def __init__(
        self,
        invocation: Invocation,
        arguments: ToolArguments,
        makefiles: list[str],
        rules: MakefileRules,
        evaluates: bool,
    ) -> None:
        """`evaluates` says whether any recipe uses $(eval), and so may set what a later one reads."""
        self._invocation, self._arguments, self._makefiles = invocation, arguments, makefiles
        self._goals = [*arguments.goals, *filter(None, [rules.default_goal])]
        self._inherits = bool(rules.specific)
        self._evaluates = evaluates

    def jobs_of(self, names: Sequence[str], varies: bool) -> list[ListedJob] | None:
        """The jobs of the rule that has these targets. None if make cannot come to it, or if they are in doubt."""
        everything = self._list(["-B"], self._goals) if self._evaluates else self._everything
        # Of several targets, `$@` is the one that make comes to first.
        name = next(filter(everything.jobs.__contains__, names), names[0])
        listed = None if varies or not everything.varying.isdisjoint(names) else everything.jobs.get(name)
        if listed is not None and not self._evaluates:
            return listed
        jobs = self._expand_now(name)
        # `everything` has the $(eval) of every earlier recipe, and `jobs` only of those that are still due. The running
        # make lies between the two.
        return jobs if listed is None or listed == jobs else None

    def _expand_now(self, name: str) -> list[ListedJob] | None:
        goals = [*self._goals, name] if self._inherits or self._evaluates else [name]
        # Only the first try gives `$?` its true value. The second is for a rule that make's times do not show as due.
        for options in ([], ["-B"]):
            listing = self._list(options, goals, name)
            if name in listing.jobs:
                return listing.jobs[name]
        return [] if listing.is_complete else None

    @cached_property
    def _everything(self) -> JobListing:
        return self._list(["-B"], self._goals)

    def _list(self, options: list[str], goals: Sequence[str], chosen: str | None = None) -> JobListing:
        given = self._arguments
        options = options + [f"-{letter}{value}" for letter, value in given.options if letter in "BEIRWeiors"]
        words = [*options, "-k", "-j1", *(f"-f{name}" for name in self._makefiles), "--", *given.variables, *goals]
        asked = " ".join(given.goals).replace("$", "$$").replace("#", "\\#")
        setup = f"MAKECMDGOALS := {asked}" if asked else "undefine MAKECMDGOALS"
        variables = {"INKDRY_REREAD_LIST": f"{setup}\nexport INKDRY_TARGET = $(value @)"}
        if self._evaluates:
            variables["INKDRY_REREAD_EVAL"] = "1"
        if chosen:
            variables["INKDRY_REREAD_TARGET"] = chosen
        printed = run_second_make(self._invocation, words, variables)
        listing = JobListing(is_complete=printed.status == 0)
        if printed.status >= 0:  # a make that was killed leaves half a listing
            _parse(iter(os.fsdecode(printed.listing).split("\0")[:-1]), listing)
        return listing


def _parse(strings: Iterator[str], listing: JobListing) -> None:
    env: dict[str, str] = {}
    for kind in strings:
        target = next(strings, "")
        if kind == "varies":
            listing.varying.add(target)
            continue
        argv = tuple(islice(strings, int(next(strings, 0))))
        if (count := next(strings, "same")) != "same":
            entries = (entry.partition("=") for entry in islice(strings, int(count)))
            env = {name: value for name, _, value in entries if name not in _OF_THE_BUILD and name[:7] != "INKDRY_"}
        listing.jobs.setdefault(target, []).append(ListedJob(target, argv, env))
