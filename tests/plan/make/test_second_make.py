"""Reading a makefile again changes nothing, and gives the rules and the commands that the running make has."""

import contextlib
import os
import socket
import subprocess

import pytest
from msgspec.structs import replace

from launcher.native import shared_file
from launcher.plan.load import open_plan, roots_of
from launcher.plan.make import recipes
from tests.support.plans import invocation, opened, rules_of
from tests.support.project import finish, start
from tests.support.versions import label, versions


@pytest.fixture(params=versions("make"), ids=label)
def make(request):
    return request.param


def write(project, makefile, **files):
    project.write({"Makefile": makefile, **files})
    path = project.source / "Makefile"
    path.write_bytes(path.read_bytes().replace(b"\n    ", b"\n\t"))
    return project.source


def tree(directory):
    return {path.name: (path.is_file() and path.read_bytes(), path.lstat().st_ctime_ns) for path in directory.iterdir()}


@contextlib.contextmanager
def running(directory, make, watched):
    """The plan of a make that is in its first job. The makefile's first rule must be `pause`."""
    run = invocation(directory, make)
    preload = {"LD_PRELOAD": shared_file("libinkdry-jobs.so"), "INKDRY_DISABLE": "1"} if watched else {}
    build = start(make, "-s", cwd=directory, env=run.env | preload, stdin=subprocess.PIPE)
    assert build.stdout.readline() == "paused\n"
    before = tree(directory)
    yield open_plan(replace(run, pid=build.pid), roots_of(str(directory)), None)
    assert tree(directory) == before
    finish(build, check=True)


PAUSE = """
        pause:
            echo paused; cat
        %.out:
            touch $@
"""


def wanted(plan):
    return {name for name, rule in rules_of(plan).items() if plan.wanted(rule)} - {"pause"}


def test_the_plan_has_the_answers_that_the_running_make_got(project, make):
    makefile = """
        bump = n=$$(($$(cat number) + 1)); echo $$n > number; echo $$n
        A := $(shell $(bump))
        B != $(bump)
        C := $(shell exit 3)$(.SHELLSTATUS)
        D := $(file <marks)x
        $(file >marks,$D)
        $(file >>history,read)
        E := $(if $(wildcard stamp),again,first$(shell touch stamp))
        F := $(words $(shell seq 30000))
        .SECONDEXPANSION:
        all: pause $(addsuffix .out,$A $B $C $D $E $F) $$(shell $$(bump)).out
    """
    directory = write(project, makefile + PAUSE, number="100\n", marks="x\n")
    with running(directory, make, watched=True) as plan:
        assert {"101.out", "102.out", "3.out", "xx.out", "first.out", "30000.out", "103.out"} == wanted(plan)
    assert {path.name for path in directory.glob("*.out")} == wanted(plan)


def test_with_no_transcript_commands_run_again_and_their_changes_vanish(project, make):
    makefile = """
        A := $(shell n=$$(($$(cat number) + 1)); echo $$n > number && cat number)
        B := $(shell echo b > list && touch list && chmod +x list && cp list copy && mkdir -p made && cat copy)
        C := $(shell t=$$(mktemp) && echo c > $$t && cat $$t && rm $$t)
        D := $(shell mv -f old older; rm -f spare; ln -sf list link; echo d | tee -a history)
        E := $(shell python3 send.py; echo e)
        $(file >>history,read)
        all: pause $(addsuffix .out,$A $B $C $D $E)
    """
    send = "import socket\nsocket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(b'x', 'inbox')\n"
    directory = write(project, makefile + PAUSE, number="100\n", old="", **{"send.py": send})
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as inbox:
        inbox.bind(f"/proc/self/fd/{os.open(directory, os.O_PATH)}/inbox")
        with running(directory, make, watched=False) as plan:
            assert wanted(plan) == {"101.out", "b.out", "c.out", "d.out", "e.out"}
        assert inbox.recv(1, socket.MSG_DONTWAIT) == b"x"
        with pytest.raises(BlockingIOError):
            inbox.recv(1, socket.MSG_DONTWAIT)


def lines(plan, name):
    return [(line.argv[-1], line.tolerant) for line in plan.recipe(plan.rule_named(name)).commands]


def test_a_recipe_has_inherited_variables_and_nothing_else_is_touched(project, make, monkeypatch):
    makefile = """
        export WHO = top
        all: tool app loud a.o b.o
        app: WHAT = inherited
        app: export WHO = app
        app: gen.h
        gen.h:
            -@./tool $(WHAT)
            echo [$(MAKECMDGOALS)] $(GIVEN) > $@
        tool app:
            +touch $@
        loud:
            echo $(shell touch ran-shell)$(file >ran-file,x)$(error never)
        %.o: %.mid
            cp $< $@
        %.mid: %.in
            cp $< $@
        spare:
            $(nothing)
    """
    directory = write(project, makefile, **{"a.in": "", "b.in": ""})
    plan = opened(directory, make, "app", "GIVEN=1")
    (directory / "a.mid").touch()
    before, makes, run = tree(directory), [], recipes.run_second_make
    monkeypatch.setattr(recipes, "run_second_make", lambda *arguments: makes.append(1) or run(*arguments))
    assert lines(plan, "gen.h") == [("inherited", True), ("echo [app] 1 > gen.h", False)]
    assert [plan.recipe(plan.rule_named(name)).env["WHO"] for name in ("gen.h", "tool")] == ["app", "top"]
    assert plan.recipe(plan.rule_named("b.o")).commands[0].argv == ("cp", "b.mid", "b.o")
    assert len(makes) == 1
    assert lines(plan, "spare") == []
    assert tree(directory) == before


def test_a_recipe_that_asks_the_disk_is_expanded_when_it_is_about_to_run(project, make):
    makefile = """
        all: plain shell names newer listed
        plain:
            echo plain
        shell:
            echo $(shell cat value)
        names:
            echo $(wildcard *.new)
        newer: value old
            echo $?
        listed:
            $(file >listed.rsp,text)
            cat listed.rsp
        log::
            echo one
        log::
            echo two
    """
    directory = write(project, makefile, value="old", old="", newer="")
    plan = opened(directory, make)
    assert lines(plan, "plain") == [("plain", False)]
    project.write({"value": "new", "a.new": ""})
    found = [lines(plan, name)[0][0] for name in ("shell", "names", "newer", "log", "log#2")]
    assert found == ["new", "a.new", "value", "one", "two"]
    assert not (directory / "listed.rsp").exists()
    assert lines(plan, "listed") == [("listed.rsp", False)]
    assert (directory / "listed.rsp").read_text() == "text\n"


@pytest.mark.parametrize(
    ("setting", "expected"),
    [("VALUE = $(eval VALUE := $(shell cat value))$(VALUE)\nSET = $(VALUE)", "7"), ("SET = $(eval VALUE := 7)", None)],
    ids=["set when first used", "set by a recipe that may have run"],
)
def test_a_variable_that_a_recipe_sets_is_right_or_the_rule_does_not_run_early(project, make, setting, expected):
    makefile = f"all: done other late\nall: ANY = 1\n{setting}\ndone other:\n\ttrue $(SET)\nlate:\n\techo $(VALUE)\n"
    makefile = makefile if expected else makefile.replace("all: done other", "all: done")
    plan = opened(write(project, makefile, value="7", done=""), make)
    recipe = plan.recipe(plan.rule_named("late"))
    assert (recipe and recipe.commands[0].argv[-1]) == expected
