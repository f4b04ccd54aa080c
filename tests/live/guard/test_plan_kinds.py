"""Guarded builds whose plans are out of the ordinary: the faulty ones are healed, and the correct ones stay silent."""

import os
import time

import pytest

from tests.support.plans import TICK
from tests.support.project import inkdry, run, shown
from tests.support.versions import label, versions


def guarded(tool, directory, *arguments):
    return inkdry("run", "--", tool, "-j8", *arguments, cwd=directory, env={"INKDRY_GUARD": "wait"})


def silent(tool, directory, *arguments):
    """In this mode every hold and every warning would fail the build."""
    return inkdry("run", "--", tool, "-j8", *arguments, cwd=directory, env={"INKDRY_GUARD": "refuse"}, check=True)


def write_makefile(project, makefile, files=()):
    path = project.write({"Makefile": makefile, **dict.fromkeys(files, "1\n")}).source / "Makefile"
    path.write_text(path.read_text().replace("\n    ", "\n\t"))
    return project.source


MODULES = """
    rule run
      command = $text
    build mods.dd: run mods.in
      text = cp mods.in mods.dd
    build slow: run || mods.dd
      text = sleep 1 && touch slow
    build a.o: run || mods.dd slow
      text = echo module > a.mod && touch a.o
      dyndep = mods.dd
    build user.o: run || mods.dd
      text = cat a.mod > user.o
      dyndep = mods.dd
"""


@pytest.mark.parametrize("ninja", versions("ninja"), ids=label)
@pytest.mark.parametrize("fixed", [False, True])
def test_an_output_that_only_a_dyndep_file_declares(project, ninja, fixed):
    dyndep = f"ninja_dyndep_version = 1\nbuild a.o | a.mod: dyndep\nbuild user.o: dyndep {'| a.mod' * fixed}\n"
    directory = project.write({"build.ninja": MODULES, "mods.in": dyndep}).source
    if not fixed:
        assert run(ninja, "-j8", cwd=directory).returncode != 0
        run(ninja, "-t", "clean", cwd=directory, check=True)
    assert (silent if fixed else guarded)(ninja, directory).returncode == 0
    assert (directory / "user.o").read_text() == "module\n"
    assert inkdry("check", directory).returncode == (0 if fixed else 1)


def test_a_race_in_a_multi_config_build_is_healed(project):
    project.copy("corpus/race-reader-first").configure(generator="Ninja Multi-Config")
    project.build("--config", "Release", check=True)
    assert run(project.binary / "Release/app").returncode == 0
    assert "add_dependencies(app " in inkdry("check", project.binary).stdout


AUTOMAKE = """
    all: config.h
        $(MAKE) all-am
    all-am: a.o config.h
    a.o: a.c
        cat config.h a.c > $@
    config.h: stamp-h1
        @test -f $@ || rm -f stamp-h1
        @test -f $@ || $(MAKE) stamp-h1
    stamp-h1: config.in
        cmp -s config.in config.h || cp config.in config.h
        sleep 0.02; touch $@
    .PHONY: all all-am
"""


@pytest.mark.parametrize("make", versions("make"), ids=label)
def test_a_header_that_is_always_older_than_its_stamp_holds_nobody(project, make):
    directory = write_makefile(project, AUTOMAKE, ["a.c", "config.in"])
    for edited in ("a.c", "a.c", "config.in"):
        time.sleep(TICK)
        os.utime(directory / edited)
        silent(make, directory)
        assert inkdry("check", directory).returncode == 0


STAMPED = """
    user: proto.h
        cp proto.h $@
    proto.h: stamp
        cp in $@
    stamp: in
        -cmp -s in proto.h
        {}
        touch $@
"""


@pytest.mark.parametrize("mode", ["wait", "refuse"])
@pytest.mark.parametrize("writes", [True, False])
def test_a_stamps_rule_may_compare_the_file_that_it_then_writes(project, mode, writes):
    directory = write_makefile(project, STAMPED.format("cp in proto.h" if writes else "true"), ["in"])
    result = inkdry("run", "--", "make", "-j8", cwd=directory, env={"INKDRY_GUARD": mode})
    assert ("stamp reads proto.h, which has not been made" in result.stderr) == (not writes)
    assert (directory / "user").exists() == (writes or mode == "wait")


INCLUDED = """
    all: copy
    include rules.mk
    rules.mk:
        echo made >> log
        printf 'all: gen\\ngen: slow\\n\\techo whole > gen\\n' > $@
    slow:
        sleep 1; touch $@
    copy:
        +echo copied >> log
        cat gen > $@
"""


@pytest.mark.parametrize("make", versions("make"), ids=label)
def test_rules_from_a_generated_makefile_are_guarded_and_no_recipe_runs_twice(project, make):
    directory = write_makefile(project, INCLUDED)
    assert run(make, "-j8", cwd=directory).returncode != 0
    for name in ("rules.mk", "log", "slow", "copy"):
        (directory / name).unlink()
    (directory / "gen").unlink(missing_ok=True)
    assert guarded(make, directory).returncode == 0
    assert [(directory / name).read_text() for name in ("copy", "log")] == ["whole\n", "made\ncopied\n"]
    assert {action["id"] for action in shown(directory)} == {"rules.mk", "slow", "gen", "copy"}


@pytest.mark.parametrize("make", versions("make"), ids=label)
def test_a_depfile_does_not_hide_a_missing_prerequisite(project, make):
    makefile = "all: gen.h a.o\ngen.h:\n    touch $@\nCFLAGS = -MMD\n-include a.d\n"
    directory = write_makefile(project, makefile)
    for _ in range(2):
        time.sleep(TICK)
        project.write({"a.c": '#include "gen.h"\n'})
        assert guarded(make, directory).returncode == 0
        assert "a.o: gen.h" in inkdry("check", directory).stdout


def test_a_recipe_stays_one_action_while_make_waits_to_print_its_next_line(project):
    directory = write_makefile(project, f"out:\n    @touch $@\n    : {'x' * 100_000}\n")
    run("sh", "-c", "inkdry run -- make | { until test -e out; do sleep 0.05; done; sleep 1; cat; }", cwd=directory)
    assert [len(action["commands"]) for action in shown(directory)] == [2]
