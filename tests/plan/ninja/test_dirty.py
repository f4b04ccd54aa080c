"""Which rules are due, against what Ninja then really runs."""

import os
import time

import pytest

from tests.support.plans import TICK, due, opened
from tests.support.project import run
from tests.support.versions import label, versions

MANIFEST = """
    rule generate
      command = echo $out >> ran && { cmp -s $in $out || cp $in $out; }
      restat = 1
    rule compile
      command = echo $out >> ran && cat $in > $out && echo "$out: $header" > $out.d $flag
      depfile = $out.d
      deps = $deps_mode
    rule link
      command = echo $out >> ran && cat $out.rsp > $out
      rspfile = $out.rsp
      rspfile_content = $in $library
    rule say
      command = echo $out >> ran
    build gen.h: generate gen.in
    build a.o: compile a.c || gen.h
      header = gen.h
      deps_mode = gcc
    build b.o: compile b.c
      header = b.h
    build objects: phony a.o b.o
    build app: link objects
    build force: phony
    build forced: generate b.c | force
    build never_written: say
    default app
"""
FILES = {"build.ninja": MANIFEST, "gen.in": "1", "a.c": "a", "b.c": "b", "b.h": ""}


def append(name, text):
    def change(directory):
        with open(directory / name, "a") as file:
            file.write(text)

    return change


def remove(name):
    return lambda directory: os.unlink(directory / name)


def build(ninja, directory, *goals):
    (directory / "ran").write_text("")
    run(ninja, *goals, cwd=directory, check=True)
    time.sleep(TICK)
    return set((directory / "ran").read_text().split())


@pytest.fixture(params=versions("ninja"), ids=label)
def ninja(request):
    return request.param


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (append("unrelated", "x"), set()),
        (append("a.c", "x"), {"a.o", "app"}),
        (append("b.h", "x"), {"b.o", "app"}),
        (append("gen.in", "x"), {"gen.h", "a.o", "app"}),
        (append("build.ninja", "flag = && true\n"), {"a.o", "b.o", "app"}),
        (append("build.ninja", "library = -lm\n"), {"app"}),
        (remove("app"), {"app"}),
        (remove("b.h"), {"b.o", "app"}),
        (remove("b.o.d"), {"b.o", "app"}),
        (remove(".ninja_deps"), {"a.o", "app"}),
        (remove(".ninja_log"), {"gen.h", "a.o", "b.o", "app"}),
    ],
)
def test_due_rules_are_those_that_ninja_runs_and_stop_being_due(project, ninja, change, expected):
    directory = project.write(FILES).source
    build(ninja, directory)
    change(directory)
    plan = opened(directory, ninja)
    assert due(plan) == expected
    assert build(ninja, directory) == expected
    assert due(plan) == set()


def test_an_unchanged_output_settles_its_users_and_stays_clean_though_older_than_its_input(project, ninja):
    directory = project.write(FILES).source
    build(ninja, directory)
    os.utime(directory / "gen.in")
    plan = opened(directory, ninja)
    assert due(plan) == {"gen.h", "a.o", "app"}
    assert due(plan, "gen.h") == set()
    assert build(ninja, directory) == {"gen.h"}
    assert due(opened(directory, ninja)) == set()


def test_a_source_edited_after_ninja_began_makes_nothing_due(project, ninja):
    directory = project.write(FILES).source
    build(ninja, directory)
    plan = opened(directory, ninja)
    append("a.c", "x")(directory)
    assert due(plan) == set()


@pytest.mark.parametrize("opened_late", [False, True])
def test_rules_that_always_run_are_due_once_a_build(project, ninja, opened_late):
    directory = project.write(FILES).source
    goals = "forced", "never_written"
    build(ninja, directory, *goals)
    plan = opened(directory, ninja, *goals)
    assert due(plan) == set(goals)
    assert build(ninja, directory, *goals) == set(goals)
    if opened_late:
        plan = opened(directory, ninja, like=plan)
    assert due(plan) == set()


def test_commands_of_every_length_hash_as_in_ninja(project, ninja):
    text = ": " + "".join(map(str, range(100)))
    edges = "".join(f"build {size}: run\n  text = {text[:size]}\n" for size in range(1, 150))
    directory = project.write({"build.ninja": f"rule run\n  command = $text\n{edges}"}).source
    project.write({str(size): "" for size in range(1, 150)})
    assert len(due(opened(directory, ninja))) == 149
    build(ninja, directory)
    assert due(opened(directory, ninja)) == set()
