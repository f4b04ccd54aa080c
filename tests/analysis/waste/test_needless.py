"""Needless dependencies in real builds. Each advice is taken, and the build is then checked again."""

import json

import pytest

from launcher.analysis.races.order import RuleOrder
from launcher.analysis.waste.needless import waste
from tests.support.project import GENERATORS, MAKE, inkdry, run
from tests.support.sketch import Sketch

LISTS = """
    cmake_minimum_required(VERSION 3.20)
    project(p NONE)
    add_custom_target(headers)
    function(step name command)
      add_custom_command(OUTPUT ${name}.h COMMAND sh -c "${command}" VERBATIM)
      add_custom_target(${name} ${ARGN} DEPENDS ${name}.h)
    endfunction()
    step(quick "echo 1 > quick.h")
    step(other "echo 2 > other.h")
    step(slow "sleep 1 && echo 3 > slow.h")
    add_dependencies(headers quick other slow)
    step(wide "cat quick.h other.h slow.h > wide.h" ALL)
    add_dependencies(wide headers)
    function(user name command)
      step(${name} "${command}" ALL)
      add_dependencies(${name} headers)
    endfunction()
    user(one "cat quick.h > one.h")
    user(two "cat other.h > two.h")
    step(later "cat one.h other.h > later.h" ALL)
    add_dependencies(later one)
"""


def findings(directory, kind="needless-dependency"):
    result = inkdry("check", directory, "--format", "json", check=True)
    return [finding for finding in json.loads(result.stdout)["findings"] if finding["kind"] == kind]


@pytest.mark.parametrize("generator", GENERATORS)
def test_one_line_of_cmake_is_one_note_whose_advice_leaves_no_race(project, generator):
    project.write({"CMakeLists.txt": LISTS}).configure(generator=generator).build(check=True)
    (note,) = findings(project.binary)
    assert note["severity"] == "note"
    assert "wait for headers (CMakeLists.txt:16)" in note["message"]
    expected = {"add_dependencies(one quick)", "add_dependencies(two other)", "add_dependencies(later other)"}
    assert set(note["fix"].splitlines()) == expected

    lists = (project.source / "CMakeLists.txt").read_text().replace("add_dependencies(${name} headers)", "")
    project.write({"CMakeLists.txt": lists + note["fix"]}).build("--target", "clean", check=True)
    project.build("--target", "later", check=True)
    assert not (project.binary / "slow.h").exists()
    project.build("--clean-first", check=True)
    assert findings(project.binary) == []


def test_what_only_the_dependency_had_built_stays_in_all(project):
    lists = LISTS.partition("    step(wide")[0] + 'step(app "cat quick.h > app.h" ALL)\n'
    project.write({"CMakeLists.txt": lists + "add_dependencies(app headers)"}).configure().build(check=True)
    (note,) = findings(project.binary)
    project.write({"CMakeLists.txt": lists + note["fix"]}).build("--clean-first", check=True)
    assert (project.binary / "slow.h").exists()


def built_by_make(project, slow, user="echo > app", edge="| slow"):
    text = f"all: app\napp: {edge}\n\t{user}\nslow:\n\t{slow}\n"
    project.write({"Makefile": text, "input": ""})
    inkdry("run", "--", "make", "-j4", cwd=project.source, check=True)
    return findings(project.source)


def test_a_prerequisite_in_a_makefile(project):
    (note,) = built_by_make(project, "sleep 1; echo > slow")
    assert note["message"].startswith("app waits for slow (Makefile:")
    assert "uses nothing" in note["message"]
    project.write({"Makefile": (project.source / "Makefile").read_text().replace("| slow", "") + note["fix"]})
    (project.source / "slow").unlink()
    run("make", cwd=project.source, check=True)
    assert (project.source / "slow").exists()


@pytest.mark.parametrize(
    ("slow", "user"),
    [
        ("sleep 1; echo > slow", "cat slow > app"),
        ("sleep 1; echo > slow", "test -f slow && echo > app"),
        ("sleep 1; mkdir out; echo > slow", "echo > out/x; echo > app"),
        ("sleep 1; echo 1 > both; echo > slow", "echo 2 > both; echo > app"),
        ("sleep 1; cat input > slow", "echo > input; echo > app"),
        ("sleep 1; mkdir -p d; echo > d/x; echo > slow", "mkdir -p d; ls d > app"),
        ("sleep 1; echo > slow", "ln -s slow link; echo > app"),
        ("sleep 1; test -f input", "echo > app"),
        ("echo > slow", "echo > app"),
    ],
    ids=["read", "lookup", "directory", "writers", "overwrites-its-input", "listing", "link", "a-test", "quick"],
)
def test_a_dependency_that_is_needed_or_costs_nothing(project, slow, user):
    assert built_by_make(project, slow, user) == []


@pytest.mark.parametrize(("user", "notes"), [("echo $^ > app", 0), ("echo $< > app", 0), ("echo > app", 1)])
def test_a_prerequisite_that_is_part_of_the_command_is_needed(project, user, notes):
    assert len(built_by_make(project, "sleep 1; echo > slow", user, edge="slow")) == notes


@pytest.mark.parametrize(("listed", "notes"), [("crowded", 0), ("empty", 1)])
def test_whoever_lists_a_crowded_directory_keeps_its_order(listed, notes):
    sketch = Sketch().rule("crowded/slow", end=9.0)
    for number in range(300):
        sketch.rule(f"crowded/{number}")
    log = sketch.rule("app", "crowded/slow", listed=listed).log()
    assert len(list(waste(log, RuleOrder(log)))) == notes


def test_each_prerequisite_that_makes_the_directory_is_needed(project):
    makefile = "out/app: | one two ; echo > $@\none two: ; sleep 1; mkdir -p out; echo > $@\n"
    inkdry("run", "--", "make", "-j4", cwd=project.write({"Makefile": makefile}).source, check=True)
    assert findings(project.source) == []


def test_the_order_between_two_copies_of_a_rule_is_needed(project):
    lists = """
        cmake_minimum_required(VERSION 3.20)
        project(p NONE)
        add_custom_command(OUTPUT gen.h COMMAND sh -c "sleep 1 && echo > gen.h" VERBATIM)
        add_custom_target(owner ALL DEPENDS gen.h)
        add_custom_target(side ALL DEPENDS gen.h COMMAND sh -c "echo > side.txt" VERBATIM)
        add_dependencies(side owner)
    """
    project.write({"CMakeLists.txt": lists}).configure(generator=MAKE).build(check=True)
    assert findings(project.binary) == findings(project.binary, "copied-rule") == []


def test_libraries_are_noted_at_the_add_dependencies_and_not_where_they_are_linked(project):
    lists = """
        cmake_minimum_required(VERSION 3.20)
        project(p C)
        function(library name)
          add_library(obj.${name} OBJECT ${name}.c)
          add_library(${name} $<TARGET_OBJECTS:obj.${name}>)
          foreach(other ${ARGN})
            target_link_libraries(${name} ${other})
            add_dependencies(obj.${name} ${other})
          endforeach()
        endfunction()
        add_custom_command(OUTPUT base.c COMMAND sleep 1 COMMAND cp ../src/one.c base.c)
        library(base)
        library(one base)
        library(two base)
    """
    project.write({"CMakeLists.txt": lists, "one.c": "int one;", "two.c": "int two;"}).configure().build(check=True)
    (note,) = findings(project.binary)
    assert "wait for base (CMakeLists.txt:8)" in note["message"]
