"""Which rule to run ahead of the build tool, and how."""

import os
import re
import time

import pytest

from launcher.plan.api import Invocation
from launcher.plan.load import open_plan, roots_of
from tests.support.plans import TICK, opened, rules_of
from tests.support.project import MAKE, run
from tests.support.versions import label, versions

MANIFEST = """
    pool one
      depth = 1
    rule run
      command = cat $in | cmp -s - $out || cat $in > $out
      restat = 1
    rule list
      command = cp $out.rsp $out
      rspfile = $out.rsp
      rspfile_content = $in
    build first: run source
    build order: run source
    build alias: phony order
    build second: run first || alias
    build sub/third: list second
      pool = one
    build terminal: run source
      pool = console
    build other: run source
"""
MAKEFILE = """
    sub/third: second
    \tmkdir -p sub; echo $^ > $@
    second: first | alias
    alias: order
    first order other: source
    first order other second:
    \tcat $< | cmp -s - $@ || cat $< > $@
"""


def carry_out(recipe):
    for directory in recipe.directories:
        os.makedirs(directory, exist_ok=True)
    if recipe.response:
        with open(recipe.response[0], "w") as file:
            file.write(recipe.response[1])
    for line in recipe.commands:
        run(
            "env",
            *(f"{name}={value}" for name, value in (recipe.env or {}).items()),
            *line.argv,
            cwd=recipe.cwd,
            check=not line.tolerant,
        )


def made_early(plan, name):
    """The rules that had to run, in their order."""
    ran = {}
    while rule := plan.next_to_run(plan.rule_named(name), ran):
        carry_out(plan.recipe(rule))
        ran[rule.index] = rule.id
        plan.finished(rule)
        plan.ran_early(rule)
    return list(ran.values())


@pytest.mark.parametrize("tool", versions("ninja") + versions("make"), ids=lambda it: f"{label(it)}-{it[-4:]}")
def test_prerequisites_outside_the_goals_run_deepest_first_and_only_while_they_change(project, tool):
    directory = project.write({"build.ninja": MANIFEST, "Makefile": MAKEFILE, "source": "1"}).source
    assert made_early(opened(directory, tool, "other"), "sub/third") == ["first", "order", "second", "sub/third"]
    assert (directory / "sub/third").read_text().strip() == "second"
    assert re.search("no work to do|is up to date", run(tool, "sub/third", cwd=directory).stdout)
    assert made_early(opened(directory, tool, "other"), "sub/third") == []
    time.sleep(TICK)
    (directory / "source").touch()
    assert made_early(opened(directory, tool, "other"), "sub/third") == ["first", "order"]


def test_a_busy_rule_is_given_only_when_nothing_else_can_start(project):
    plan = opened(project.write({"build.ninja": MANIFEST, "source": ""}).source, "ninja")
    rules = rules_of(plan)
    first, order = rules["first"].index, rules["order"].index
    assert plan.next_to_run(rules["sub/third"], ()).id == "first"
    assert plan.next_to_run(rules["sub/third"], (), {first}).id == "order"
    assert plan.next_to_run(rules["sub/third"], {order}, {first}).id == "first"
    assert plan.next_to_run(rules["sub/third"], {order, first}).id == "second"
    assert (plan.pool(rules["sub/third"]), plan.pool(rules["first"])) == (("one", 1), None)
    assert plan.recipe(rules["terminal"]) is None


def test_a_long_chain_and_a_wide_rule_each_take_one_walk(project, monkeypatch):
    size = 2000
    lines = ["rule r\n  command = true $out", "build c0: r", f"build wide: r {' '.join(f'w{n}' for n in range(size))}"]
    lines += [f"build c{number + 1}: r c{number}\nbuild w{number}: r" for number in range(size)]
    plan = opened(project.write({"build.ninja": "\n".join([*lines, ""])}).source, "ninja")
    asked, has_run = [], plan.has_run
    monkeypatch.setattr(plan, "has_run", lambda *arguments: asked.append(1) or has_run(*arguments))
    finished = set()
    for name in ("wide", f"c{size}"):
        while rule := plan.next_to_run(plan.rule_named(name), finished):
            finished.add(rule.index)
    assert len(finished) == 2 * size + 2
    assert len(asked) < 10 * len(finished)


def test_a_rule_of_cmakes_makefiles_runs_after_the_targets_that_it_waits_for(project):
    lists = """
        cmake_minimum_required(VERSION 3.20)
        project(p NONE)
        add_custom_command(OUTPUT a COMMAND echo $$ > a)
        add_custom_target(A DEPENDS a)
        add_custom_command(OUTPUT b c COMMAND cp a c COMMAND sleep 0.02 COMMAND cp a b)
        add_custom_target(B ALL DEPENDS b c)
        add_dependencies(B A)
    """
    project.write({"CMakeLists.txt": lists}).configure(generator=MAKE, way="plain")
    plan = opened(project.binary, "make")
    assert (plan.job_limit, plan.is_serial_makefile) == (1, False)
    assert made_early(plan, "b") == ["a", "b"]
    written = [(project.binary / name).stat().st_mtime_ns for name in "abc"]
    project.build(check=True)
    assert [(project.binary / name).stat().st_mtime_ns for name in "abc"] == written


@pytest.mark.parametrize("make", versions("make"), ids=label)
@pytest.mark.parametrize(
    ("text", "arguments", "flags", "limit"),
    [
        ("", [], "", 1),
        ("", ["-j", "3"], "", 3),
        ("", ["-j"], "", None),
        ("", [], " -j5 --jobserver-auth=97,98", 5),
        ("MAKEFLAGS += -j4", [], "", 4),
        ("MAKEFLAGS += -j4", ["-j1"], "", 1),
        (".NOTPARALLEL:", ["-j8"], "", 1),
    ],
)
def test_the_job_limit_of_make(project, make, text, arguments, flags, limit):
    plan = opened(
        project.write({"Makefile": f"all:;true\n{text}\n"}).source, make, *arguments, env={"MAKEFLAGS": flags}
    )
    assert (plan.job_limit, plan.is_serial_makefile) == (limit, limit == 1)


def test_the_job_limit_of_ninja(project):
    directory = project.write({"build.ninja": ""}).source
    assert [opened(directory, "ninja", f"-j{count}").job_limit for count in (1, 7, 0)] == [1, 7, None]
    said = run("ninja", "--help")
    assert f"[default={opened(directory, 'ninja').job_limit} " in said.stdout + said.stderr


@pytest.mark.parametrize(("words", "limit"), [((), 17), (("-j5",), 5)])
def test_the_job_limit_of_samurai_can_come_from_its_variable(project, words, limit):
    directory = str(project.write({"build.ninja": ""}).source)
    started = Invocation("ninja", "/usr/bin/samu", ("samu", *words), directory, {"SAMUFLAGS": "-v -j 17"}, 0)
    assert open_plan(started, roots_of(directory), None).job_limit == limit
