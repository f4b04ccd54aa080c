"""The plans of CMake's build directories, under both generators."""

import os
import shlex
import time

import pytest

from launcher.plan.api import Job
from launcher.plan.cmake import build_dir
from tests.support.plans import TICK, due, logged, opened, ordered, request_names, rules_of, shell_job, tool_of
from tests.support.project import GENERATORS, MAKE, Project, remove, run
from tests.support.versions import label, versions

FILES = {
    "CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.20)
        project(sample C)
        enable_testing()
        add_custom_command(OUTPUT gen.h "two $x.h" BYPRODUCTS by.h
          COMMAND ${CMAKE_COMMAND} -E copy_if_different ${CMAKE_SOURCE_DIR}/in.txt gen.h
          COMMAND touch "two $x.h" by.h DEPENDS in.txt VERBATIM)
        add_custom_command(OUTPUT side.h COMMAND cp gen.h side.h COMMAND touch by.h DEPENDS gen.h)
        add_custom_target(Side DEPENDS side.h)
        add_custom_target(Gen DEPENDS gen.h)
        add_custom_target(Always COMMAND touch always.h BYPRODUCTS always.h)
        add_custom_target(Suite COMMAND echo passed USES_TERMINAL)
        add_subdirectory(source-of-lib lib)
        add_executable(${PROJECT_NAME} main.c)
        target_include_directories(sample PRIVATE ${CMAKE_BINARY_DIR})
        target_link_libraries(sample core)
        add_dependencies(sample Gen)
        add_custom_command(TARGET sample POST_BUILD COMMAND cp sample twin BYPRODUCTS twin)
        install(TARGETS sample)
    """,
    "source-of-lib/CMakeLists.txt": """
        function(add_sample_library name) # add_library(core
          add_library(${name} STATIC ${ARGN})
        endfunction()
        set_property(GLOBAL PROPERTY core ON)
        add_sample_library(core core.c)
    """,
    "source-of-lib/core.c": '#include "core.h"\nint core(void) { return 0; }',
    "source-of-lib/core.h": "",
    "main.c": '#include "gen.h"\nint main(void) { return 0; }',
    "in.txt": "",
}
MAIN, CORE, ARCHIVE = "CMakeFiles/sample.dir/main.c.o", "lib/CMakeFiles/core.dir/core.c.o", "lib/libcore.a"
QUICK = ("-DCMAKE_C_COMPILER_WORKS=ON", "-DCMAKE_C_ABI_COMPILED=ON")


def configure(directory, generator, program="cmake", names=False, files=FILES):
    project = Project(directory).write(files)
    if names:
        request_names(project.binary)
    run(program, "-G", generator, "-S", project.source, "-B", project.binary, *QUICK, check=True)
    project.tool, project.gen = tool_of(generator), "gen.h@Gen" if generator == MAKE else "gen.h"
    return project


@pytest.fixture(scope="module", params=versions("cmake"), ids=label)
def program(request):
    return request.param


@pytest.fixture(scope="module", params=GENERATORS)
def configured(request, program, tmp_path_factory):
    return configure(tmp_path_factory.mktemp("plan"), request.param, program)


@pytest.fixture(scope="module")
def makefiles(program, tmp_path_factory):
    return configure(tmp_path_factory.mktemp("plan with blanks"), MAKE, program)


def wanted(plan):
    return {name for name, rule in rules_of(plan).items() if plan.wanted(rule)}


def test_declared_outputs_are_the_files_that_rules_write(configured):
    plan = opened(configured.binary, configured.tool)
    outputs = {os.path.relpath(path, configured.binary) for rule in rules_of(plan).values() for path in rule.outputs}
    assert outputs == {"gen.h", "two $x.h", "by.h", "side.h", "always.h", "sample", "twin", MAIN, CORE, ARCHIVE}
    assert len(plan.output_hashes()) == len(outputs)
    names = ("by.h", "always.h", "twin")
    first = [plan.producers(f"{configured.binary}/{name}")[0] for name in names]
    assert [(rule.id, rule.target) for rule in first] == [
        (configured.gen, "Gen"),
        ("CMakeFiles/Always", "Always"),
        ("sample", "sample"),
    ]


def test_order_is_what_the_generator_guarantees(configured):
    plan = opened(configured.binary, configured.tool)
    assert ordered(plan, configured.gen, MAIN)
    assert ordered(plan, CORE, "sample")
    assert not ordered(plan, configured.gen, CORE)
    assert ordered(plan, ARCHIVE, MAIN) == (configured.tool == "make")


def test_goals(configured):
    everything = {configured.gen, MAIN, CORE, ARCHIVE, "sample"}
    assert wanted(opened(configured.binary, configured.tool)) == everything
    assert wanted(opened(configured.binary, configured.tool, "-j", "2", "core", "Gen")) == {
        CORE,
        ARCHIVE,
        configured.gen,
    }
    installing = opened(configured.binary, configured.tool, "install")
    assert wanted(installing) - {"CMakeFiles/install.util"} == everything
    assert {name for name, rule in rules_of(installing).items() if rule.in_all} == everything


@pytest.mark.parametrize("generator", GENERATORS)
@pytest.mark.parametrize("names", [False, True], ids=["searched", "file-api"])
def test_targets_and_commands_have_their_places(tmp_path, generator, program, names):
    project = configure(tmp_path, generator, program, names)
    plan = opened(project.binary, project.tool)
    targets = {it.name: (it.type, it.location, set(it.depends)) for it in logged(plan).targets}
    assert targets == {
        "Side": ("UTILITY", "CMakeLists.txt:8", set()),
        "Gen": ("UTILITY", "CMakeLists.txt:9", set()),
        "Always": ("UTILITY", "CMakeLists.txt:10", set()),
        "Suite": ("UTILITY", "CMakeLists.txt:11", set()),
        "sample": ("EXECUTABLE", "CMakeLists.txt:13", {"Gen", "core"}),
        "core": ("STATIC_LIBRARY", "source-of-lib/CMakeLists.txt:5", set()),
    }
    located = {rule.id: rule.location for rule in logged(plan).rules}
    assert (located[project.gen], located["side.h"]) == ("CMakeLists.txt:4", "CMakeLists.txt:7")
    assert rules_of(plan)[CORE].location == "source-of-lib/CMakeLists.txt:5"


def test_steps_that_build_nothing(configured):
    plan = opened(configured.binary, configured.tool)
    idle = {name for name, rule in rules_of(plan).items() if rule.builds_nothing}
    assert idle >= {"CMakeFiles/Suite", "CMakeFiles/install.util", "CMakeFiles/test.util"}
    assert set(rules_of(plan)) - idle == {name for name, rule in rules_of(plan).items() if rule.outputs}


def test_the_plan_is_the_same_in_another_checkout(configured, program, tmp_path):
    other = configure(tmp_path / "elsewhere", MAKE if configured.tool == "make" else "Ninja", program)
    assert logged(opened(other.binary, other.tool)) == logged(opened(configured.binary, configured.tool))


@pytest.mark.parametrize("generator", GENERATORS)
def test_due_rules_through_incremental_builds(tmp_path, generator, program):
    project = configure(tmp_path, generator, program)

    def edited(name, text, *goals):
        time.sleep(TICK)
        with open(project.source / name, "a") as file:
            file.write(text)
        plan = opened(project.binary, project.tool, *goals)
        before = due(plan)
        run(project.tool, *goals, cwd=project.binary, check=True)
        assert due(plan) == set()
        return before

    assert edited("unrelated", "") == {project.gen, MAIN, CORE, ARCHIVE, "sample"}
    assert edited("unrelated", "") == set()
    assert edited("source-of-lib/core.h", "\n") == {CORE, ARCHIVE, "sample"}
    assert edited("in.txt", "\n") == {project.gen, MAIN, "sample"}
    for _ in range(2):
        assert edited("unrelated", "", "Always") == {"CMakeFiles/Always"}
    os.utime(project.source / "in.txt")
    plan = opened(project.binary, project.tool)
    assert due(plan) == {project.gen, MAIN, "sample"}
    assert due(plan, project.gen) == set()


def test_each_configuration_of_a_multi_config_build(tmp_path, program):
    project = configure(tmp_path, "Ninja Multi-Config", program)
    plan = opened(project.binary, "ninja", "-f", "build-Release.ninja")
    assert plan.id == "build-Release.ninja"
    assert {"Release/sample", "lib/Release/libcore.a", "gen.h"} < wanted(plan)
    assert "Debug/sample" in wanted(opened(project.binary, "ninja"))
    assert [rule.outputs for rule in rules_of(plan).values() if rule.target == "Always"] == [
        (f"{project.binary}/always.h",)
    ]
    assert {it.name: set(it.depends) for it in logged(plan).targets}["sample"] == {"Gen", "core"}


def test_make_in_a_subdirectory_and_fast_goals(makefiles):
    plan = opened(makefiles.binary / "lib", "make")
    assert (plan.id, wanted(plan)) == ("Makefile", {CORE, ARCHIVE})
    assert wanted(opened(makefiles.binary, "make", "sample/fast")) == {MAIN, "sample"}
    assert wanted(opened(makefiles.binary, "make", "main.o")) == {MAIN}


def test_copies_of_a_rule(makefiles):
    plan = opened(makefiles.binary, "make", "Side", "Gen")
    copies = plan.producers(f"{makefiles.binary}/gen.h")
    assert [(rule.id, logged(plan).rules[rule.index].direct) for rule in copies] == [
        ("gen.h@Gen", True),
        ("gen.h@Side", False),
    ]
    assert len({logged(plan).rules[rule.index].copy_of for rule in copies} - {None}) == 1
    for rule in copies:
        job = shell_job(rule.commands[1], "make", "-f", f"CMakeFiles/{rule.target}.dir/build.make")
        assert plan.identify(job).id == rule.id
    assert due(plan, "gen.h@Side") == {"side.h"}


def test_one_line_in_two_rules_of_a_target_is_followed_through_each(tmp_path):
    lists = """
        cmake_minimum_required(VERSION 3.20)
        project(sample NONE)
        foreach(name a b)
          add_custom_command(OUTPUT ${name} BYPRODUCTS ${name}.log COMMAND touch ${name} COMMAND sync)
        endforeach()
        add_custom_command(OUTPUT c BYPRODUCTS named.txt COMMAND touch c)
        add_custom_target(both ALL DEPENDS a b c)
    """
    project = configure(tmp_path, MAKE, files={"CMakeLists.txt": lists})
    plan, tool = opened(project.binary, "make"), ("make", "-f", "CMakeFiles/both.dir/build.make")
    lines = [("touch", "b"), ("sync",), ("touch", "a"), ("sync",)]
    assert [plan.identify(Job(words, tool)).id for words in lines] == ["b", "b", "a", "a"]
    assert plan.identify(Job(("sync",), tool, target="b")).id == "b"
    [whole] = plan.producers(f"{project.binary}/a.log")
    assert (whole.target, whole.commands) == ("both", ())
    assert whole.id in due(plan, "a")
    assert due(plan, "a", "b", "c") == set()
    assert [rule.id for rule in plan.producers(f"{project.binary}/named.txt")] == ["c"]


def test_every_job_of_a_real_make_is_known(tmp_path, program):
    project = configure(tmp_path / "with blanks", MAKE, program)
    shell = tmp_path / "sh"
    shell.write_text(f'#!/bin/sh\n{{ cat /proc/$PPID/cmdline; echo "$2"; }} >> {tmp_path}/jobs\nexec /bin/sh "$@"\n')
    shell.chmod(0o755)
    plan = opened(project.binary, "make", "install")
    run("make", "install", f"SHELL={shell}", f"DESTDIR={tmp_path}", cwd=project.binary, check=True)
    seen = {}
    for line in (tmp_path / "jobs").read_text().splitlines():
        *tool, text = line.split("\0")
        argv = ("/bin/sh", "-c", text)
        if rule := plan.identify(Job(argv, tuple(tool))):
            seen.setdefault(rule.id, []).append(text)
            if "&&" not in text and not rule.builds_nothing:
                assert plan.identify(Job(tuple(shlex.split(text)), tuple(tool))).id == rule.id
        else:
            assert build_dir.is_bookkeeping(argv) or build_dir.is_sub_make(argv), text
    assert set(seen) == {"gen.h@Gen", MAIN, CORE, ARCHIVE, "sample", "CMakeFiles/install.util"}
    assert tuple(seen[MAIN]) == rules_of(plan)[MAIN].commands
    assert [build_dir.is_bookkeeping(("sh", "-c", text)) for text in seen[MAIN]] == [True, False]
    assert [" qc " in line for line in rules_of(plan)[ARCHIVE].commands[-2:]] == [True, False]


DEPENDENCIES = """
    cmake_minimum_required(VERSION 3.20)
    project(p C)
    function(wait name)
      add_dependencies(${name} ${ARGN})
    endfunction()
    function(library name)
      add_library(${name} main.c)
      list(APPEND ARGN listed)
      wait(${name} headers ${ARGN})
    endfunction()
    add_custom_target(deep)
    add_custom_target(headers)
    add_dependencies(headers deep)
    add_custom_target(extra)
    add_custom_target(listed)
    add_library(linked main.c)
    library(lib extra)
    target_link_libraries(lib linked)
"""


@pytest.mark.parametrize("generator", GENERATORS)
def test_a_dependency_has_the_place_of_the_innermost_call_that_names_it(tmp_path, generator):
    project = configure(tmp_path, generator, names=True, files={"CMakeLists.txt": DEPENDENCIES, "main.c": ""})

    def places():
        targets = logged(opened(project.binary, project.tool)).targets
        return {it.name: dict(zip(it.depends, it.depends_at, strict=True)) for it in targets if it.depends_at}

    plain = {"headers": {"deep": ("CMakeLists.txt:13",)}}
    lines = {"listed": (8, 17), "headers": (9, 17), "extra": (17,), "linked": ()}
    lib = {name: tuple(f"CMakeLists.txt:{line}" for line in found) for name, found in lines.items()}
    assert places() == plain | {"lib": lib}
    remove(project.binary / ".cmake")
    assert places() == plain


@pytest.mark.parametrize("generator", GENERATORS)
@pytest.mark.parametrize("cmake", versions("cmake")[1:], ids=label)
def test_short_directories_give_the_same_targets_and_order(tmp_path, generator, cmake, monkeypatch):
    def described(project):
        plan = opened(project.binary, project.tool)
        names = {rule.index: (str(rule.target), os.path.splitext(rule.id)[1]) for rule in rules_of(plan).values()}
        order = sorted((names[a], names[b]) for a in names for b in names if plan.ordered(a, b))
        return order, {(it.name, it.type, it.location, it.depends) for it in logged(plan).targets}

    usual = described(configure(tmp_path / "usual", generator, cmake))
    monkeypatch.setenv("CMAKE_INTERMEDIATE_DIR_STRATEGY", "SHORT")
    project = configure(tmp_path / "short", generator, cmake)
    assert described(project) == usual
    [main] = [it for it in rules_of(opened(project.binary, project.tool)).values() if "main.c" in "".join(it.inputs)]
    assert main.id.startswith(".o/")
    if generator == MAKE:
        plan = opened(project.binary, "make", "main.o")
        assert due(plan) == {main.id}
        assert plan.identify(shell_job(main.commands[-1], "make", "-f", main.makefile)).id == main.id


@pytest.mark.parametrize("cmake", versions("cmake")[1:], ids=label)
def test_the_codegen_goal_wants_what_make_runs_for_it(tmp_path, cmake):
    lists = """
        cmake_minimum_required(VERSION 3.31)
        project(p C)
        add_custom_command(OUTPUT g.h COMMAND touch g.h)
        add_custom_target(gen DEPENDS g.h)
        add_custom_command(OUTPUT x.c COMMAND touch x.c CODEGEN)
        add_library(linked main.c)
        add_executable(app main.c x.c)
        add_dependencies(app gen)
        target_link_libraries(app linked)
    """
    project = configure(tmp_path, MAKE, cmake, files={"CMakeLists.txt": lists, "main.c": ""})
    plan = opened(project.binary, "make", "codegen")
    assert due(plan) == {"g.h", "x.c"}
    run("make", "codegen", cwd=project.binary, check=True)
    assert {it.id for it in rules_of(plan).values() if any(map(os.path.exists, it.outputs))} == {"g.h", "x.c"}
