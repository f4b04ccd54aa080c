"""The two ways into CMake, and what they must leave as it was."""

import json
import os

import pytest

from launcher.log.load import load
from tests.support.guarding import APP, PROJECT, assert_undisturbed, holds, messages
from tests.support.project import GENERATORS, LAUNCH, MAKE, NINJA, Project, inkdry, run
from tests.support.versions import NEWER, label, versions

each_generator = pytest.mark.parametrize("generator", GENERATORS)

GENERATED = """
    add_custom_command(OUTPUT value.h COMMAND echo "#define VALUE 42" > value.h VERBATIM)
    add_executable(app main.c value.h)
    target_include_directories(app PRIVATE ${CMAKE_BINARY_DIR})
"""


def simple(project, before="", after=""):
    return project.write({"CMakeLists.txt": PROJECT + before + GENERATED + after, "main.c": APP})


def kinds(project):
    return sorted(action["kind"] for action in project.actions())


@each_generator
@pytest.mark.parametrize("cmake", versions("cmake"), ids=label)
def test_every_command_is_one_action_run_once(project, generator, cmake):
    env = {"PATH": f"{NEWER}:{os.environ['PATH']}"} if label(cmake) == "newer" else {}
    steps = """
        add_library(static STATIC part.c)
        add_library(shared SHARED part.c)
        set_property(TARGET shared PROPERTY VERSION 1)
        target_link_libraries(app static shared)
        add_custom_command(TARGET app PRE_LINK COMMAND echo before >> steps.txt)
        add_custom_command(TARGET app POST_BUILD COMMAND echo after >> steps.txt)
        install(TARGETS app DESTINATION ${CMAKE_BINARY_DIR}/installed)
    """
    simple(project, after=steps).write({"part.c": "int part;"}).configure(generator=generator, env=env)
    assert_undisturbed(project, project.build(env=env))
    assert (project.binary / "steps.txt").read_text() == "before\nafter\n"
    project.build("--target", "install", env=env, check=True)
    assert kinds(project) == ["archive", "compile", "compile", "compile", "custom", "link", "link"]
    assert not any("inkdry" in word for action in project.actions() for word in action["argv"])


@each_generator
@pytest.mark.parametrize(
    "setting",
    [
        'set_property(GLOBAL PROPERTY RULE_LAUNCH_COMPILE "CCACHE_CPP2=yes ccache")',
        "set_property(DIRECTORY PROPERTY RULE_LAUNCH_COMPILE ccache)",
        "set(CMAKE_C_COMPILER_LAUNCHER ccache)",
        f"set(CMAKE_C_COMPILER_LAUNCHER {LAUNCH} ccache)",
    ],
    ids=["global", "directory", "variable", "twice"],
)
def test_projects_own_launcher_stays(project, tmp_path, generator, setting):
    simple(project, before=setting).configure(generator=generator)
    assert_undisturbed(project, project.build(env={"CCACHE_DIR": tmp_path / "cache"}))
    (compiled,) = (action for action in load(str(project.binary)).actions if action.kind == "compile")
    assert any(path.endswith("/ccache") for path in compiled.executed)


def test_users_own_includes_stay_and_the_hook_survives_reconfiguration(project):
    variables = ("CMAKE_PROJECT_INCLUDE", "CMAKE_PROJECT_INCLUDE_BEFORE", "CMAKE_PROJECT_TOP_LEVEL_INCLUDES")
    simple(project).write({f"{name}.cmake": f'message(STATUS "saw {name}.")' for name in variables})
    project.configure(*(f"-D{name}={project.source}/{name}.cmake" for name in variables))
    for again in (inkdry("cmake", project.binary, check=True), run("cmake", project.binary, check=True)):
        assert [again.stdout.count(f"saw {name}.") for name in variables] == [1, 1, 1]
    with open(project.source / "CMakeLists.txt", "a") as lists:
        lists.write("add_custom_target(more ALL COMMAND touch more.txt)\n")
    assert_undisturbed(project, project.build())
    assert kinds(project) == ["compile", "custom", "custom", "link"]

    run("cmake", "-U", "CMAKE_PROJECT_INCLUDE_BEFORE", project.binary, check=True)
    assert "inkdry-" not in (project.binary / "build.ninja").read_text()


def test_project_that_displaces_the_hook_is_told_of(project):
    project.write(
        {"CMakeLists.txt": "set(CMAKE_PROJECT_INCLUDE_BEFORE ${CMAKE_SOURCE_DIR}/own)\n" + PROJECT, "own": ""}
    )
    assert "nothing is wrapped" in inkdry("cmake", "-S", project.source, "-B", project.binary, check=True).stderr


def test_workflow_is_guarded_only_after_its_preset_was_configured_and_says_so(project):
    steps = [{"type": kind, "name": "p"} for kind in ("configure", "build")]
    presets = {
        "version": 6,
        "configurePresets": [{"name": "p", "binaryDir": str(project.binary), "generator": NINJA}],
        "buildPresets": [{"name": "p", "configurePreset": "p"}],
        "workflowPresets": [{"name": "p", "steps": steps}],
    }
    simple(project).write({"CMakePresets.json": json.dumps(presets)})
    assert "wraps nothing" in inkdry("cmake", "--workflow", "--preset", "p", cwd=project.source, check=True).stderr
    assert not (project.binary / ".inkdry").exists()
    inkdry("cmake", "--preset", "p", cwd=project.source, check=True)
    run("cmake", "--workflow", "--preset", "p", cwd=project.source, check=True)
    assert kinds(project) == ["compile", "custom", "link"]


def test_command_too_long_for_a_shell_line_runs_once(project):
    lines = " ".join(f"COMMAND : {'x' * 2000}" for _ in range(80))
    steps = f"add_custom_target(long ALL {lines} COMMAND echo once >> ${{CMAKE_BINARY_DIR}}/ran WORKING_DIRECTORY /)"
    simple(project, after=steps).configure()
    assert list(project.binary.glob("CMakeFiles/long-*.sh"))
    assert_undisturbed(project, project.build())
    assert (project.binary / "ran").read_text() == "once\n"
    assert len(project.actions("--target", "long")) == 1


@each_generator
def test_steps_that_build_nothing_run_untouched(project, generator):
    steps = """
        add_custom_target(suite COMMAND grep "^Seccomp:" /proc/self/status USES_TERMINAL VERBATIM)
        add_custom_target(setuid COMMAND grep "^Seccomp:" /proc/self/status VERBATIM)
    """
    simple(project, after=steps).configure(generator=generator)
    plain = run("grep", "^Seccomp:", "/proc/self/status").stdout
    assert plain in project.build("--target", "setuid", env={"INKDRY_EXEMPT": "other:set*"}).stdout
    assert "Seccomp:\t2" in project.build("--target", "setuid").stdout
    if generator == NINJA:
        assert plain in project.build("--target", "suite").stdout


def test_multi_config_and_odd_directory_names(tmp_path):
    project = simple(Project(tmp_path / "a b" / ("long" * 40)))
    project.configure(generator="Ninja Multi-Config")
    for config in ("Debug", "Release"):
        assert messages(project.build("--config", config, check=True)) == []
        run(project.binary / config / "app", check=True)
    assert kinds(project).count("link") == 2


@each_generator
@pytest.mark.parametrize("name", ["half-written-header", "reader-first", "post-processed", "source-tree-header"])
def test_compiler_launcher_alone_holds_a_compile(project, generator, name):
    project.copy(f"corpus/race-{name}").configure(generator=generator, way="launcher")
    assert not (project.binary / ".inkdry").exists()
    project.build(check=True)
    assert project.app_is_right()


@each_generator
def test_compiler_launcher_alone_leaves_a_correct_build_undisturbed(project, generator):
    project.copy("corpus/race-reader-first").configure("-DFIXED=ON", generator=generator, way="launcher")
    assert_undisturbed(project, project.build())


def test_configure_checks_give_the_same_results_and_leave_no_trace(project):
    project.copy("corpus/ok-configure-time-header").configure(way="plain", env={"CMAKE_C_COMPILER_LAUNCHER": LAUNCH})
    assert (project.binary / "config.h").read_text() == "#define HAVE_STDIO_H 1\n#define HAVE_NO_SUCH_HEADER_H 0\n"
    assert not list(project.binary.parent.rglob(".inkdry"))
    assert_undisturbed(project, project.build())


TABLEGEN = """
    add_custom_command(OUTPUT table.inc DEPENDS table.td VERBATIM
      COMMAND /usr/lib/llvm-19/bin/llvm-tblgen ${CMAKE_SOURCE_DIR}/table.td -o table.inc --write-if-changed)
    add_custom_target(table DEPENDS table.inc)
    add_custom_command(OUTPUT value.h DEPENDS table.inc VERBATIM
      COMMAND sed -n "s/.*int value = \\\\(.*\\\\);/#define VALUE \\\\1/p" table.inc > value.h)
    add_executable(app main.c value.h)
    add_dependencies(app table)
    target_include_directories(app PRIVATE ${CMAKE_BINARY_DIR})
"""


@each_generator
@pytest.mark.parametrize("way", ["cmake", "launcher"])
def test_incremental_builds_are_undisturbed(project, generator, way):
    table = "def answer { int value = 42; }\n"
    project.write({"CMakeLists.txt": PROJECT + TABLEGEN, "main.c": APP, "table.td": table})
    project.configure(generator=generator, way=way)
    for edit in ({}, {"main.c": APP + "\n"}, {"table.td": table + "// a comment\n"}, {"main.c": APP}):
        assert_undisturbed(project, project.write(edit).build())
    broken = project.write({"table.td": "def {"}).build()
    assert broken.returncode != 0
    assert messages(broken) == []
    assert_undisturbed(project, project.write({"table.td": table, "main.c": APP + "\n"}).build())


LATE = """
    add_executable(app main.c)
    add_executable(twin main.c)
    add_executable(triplet main.c)
    include_directories(${CMAKE_BINARY_DIR}/not/yet)
    add_custom_command(OUTPUT not/yet/value.h COMMAND mkdir -p not/yet
      COMMAND echo "#define VALUE 42" > not/yet/value.h VERBATIM)
    add_custom_target(first COMMAND sleep 0.5)
    add_custom_target(zz_header ALL DEPENDS not/yet/value.h)
    add_dependencies(zz_header first)
"""


@pytest.mark.parametrize("make", versions("make"), ids=label)
def test_held_jobs_lend_their_tokens_and_make_gets_them_back(project, make):
    project.write({"CMakeLists.txt": PROJECT + LATE, "main.c": APP}).configure(generator=MAKE).save()
    assert run(make, "-j2", cwd=project.binary, env={"INKDRY_DISABLE": "1"}).returncode != 0
    result = run(make, "-j2", cwd=project.restore().binary, check=True)
    assert "jobserver" not in result.output
    assert project.app_is_right()
    assert {hold.reason for hold in holds(project.binary)} <= {"due", "running"}


def test_a_serial_build_gets_a_missing_file_and_then_its_new_version(project):
    lists = (PROJECT + LATE).replace("VERBATIM)", "COMMAND cat ../src/seed >> not/yet/value.h DEPENDS seed VERBATIM)")
    project.write({"CMakeLists.txt": lists, "main.c": APP, "seed": ""}).configure(generator=MAKE).save()
    assert project.build(jobs=1, env={"INKDRY_DISABLE": "1"}).returncode
    project.restore().build(jobs=1, check=True)
    assert project.app_is_right()
    assert "add_dependencies(app zz_header)" in inkdry("check", project.binary).stdout
    project.write({"seed": "#undef VALUE\n#define VALUE 7", "main.c": APP + "\n"}).build(jobs=1, check=True)
    assert not project.app_is_right()


@each_generator
def test_a_rule_outside_the_goals_is_run_if_it_is_part_of_all_and_otherwise_explains_the_failure(project, generator):
    project.write({"CMakeLists.txt": PROJECT + LATE.replace(" ALL ", " "), "main.c": APP})
    failed = project.configure(generator=generator).build("--target", "app")
    assert failed.returncode
    assert "inkdry: note: " in failed.output
    assert "not among this build's goals" in failed.output
    project.write({"CMakeLists.txt": PROJECT + LATE}).build("--target", "app", check=True)
    assert project.app_is_right()


def test_listing_waits_for_the_directorys_declared_outputs(project):
    steps = """
        add_custom_command(OUTPUT parts/late COMMAND sleep 1 COMMAND touch parts/late)
        add_custom_command(OUTPUT index COMMAND ls parts > index)
        add_custom_target(both ALL DEPENDS index parts/late)
        file(MAKE_DIRECTORY ${CMAKE_BINARY_DIR}/parts)
    """
    project.write({"CMakeLists.txt": PROJECT + steps}).configure().save()
    project.build(check=True)
    assert (project.binary / "index").read_text() == "late\n"
    plain = {"INKDRY_DISABLE": "1"}
    assert any(project.restore().build(env=plain) and not (project.binary / "index").read_text() for _ in range(5))


def test_python_that_lists_its_directory_is_let_through_to_a_generator_that_waits_for_it(project):
    steps = """
        file(MAKE_DIRECTORY ${CMAKE_BINARY_DIR}/parts)
        add_custom_command(OUTPUT parts/late VERBATIM
          COMMAND sh -c "until [ -e go ]; do sleep 0.1; done" COMMAND touch parts/late)
        add_custom_command(OUTPUT early WORKING_DIRECTORY parts VERBATIM
          COMMAND python3 -c "import json" COMMAND touch ../early ../go)
        add_custom_target(both ALL DEPENDS early parts/late)
    """
    project.write({"CMakeLists.txt": PROJECT + steps})
    project.configure().build(check=True)
    assert {hold.outcome for hold in holds(project.binary)} == {"released"}


@each_generator
def test_link_waits_for_a_shared_library_and_its_symlinks(project, generator):
    steps = """
        add_library(answer SHARED answer.c)
        set_target_properties(answer PROPERTIES VERSION 1.2 SOVERSION 1)
        add_custom_command(TARGET answer PRE_LINK COMMAND sleep 1)
        add_executable(app main.c)
        target_link_libraries(app -Wl,-L.,-lanswer,-rpath,${CMAKE_BINARY_DIR})
    """
    main = "extern int answer;\nint main(void) { return answer != 42; }\n"
    project.write({"CMakeLists.txt": PROJECT + steps, "main.c": main, "answer.c": "int answer = 42;\n"})
    project.configure(generator=generator).save().build(check=True)
    assert project.app_is_right()
    assert any(project.restore().build(env={"INKDRY_DISABLE": "1"}).returncode for _ in range(5))


@each_generator
def test_reader_of_a_rule_that_has_failed_is_told_so(project, generator):
    failing = LATE.replace('COMMAND echo "#define VALUE 42" > not/yet/value.h', "COMMAND false")
    result = project.write({"CMakeLists.txt": PROJECT + failing, "main.c": APP}).configure(generator=generator).build()
    assert "(target zz_header), which has failed in this build" in result.output


@pytest.mark.parametrize(
    ("looks", "is_fault"),
    [("rm -f", False), ("${CMAKE_COMMAND} -E rm -f", False), ("test ! -e", False), ("test -e", True)],
)
def test_deleting_a_later_rules_output_is_no_use_of_it(project, looks, is_fault):
    steps = f"""
        add_custom_command(OUTPUT first COMMAND {looks} later COMMAND touch first)
        add_custom_command(OUTPUT later COMMAND touch later DEPENDS first)
        add_custom_target(both ALL DEPENDS later)
    """
    result = project.write({"CMakeLists.txt": PROJECT + steps}).configure().build()
    assert bool(result.returncode) == bool(messages(result)) == is_fault
    assert inkdry("check", project.binary).returncode == is_fault


@pytest.mark.parametrize("way", ["cmake", "run"])
def test_rule_that_is_slow_to_reach_its_first_command_is_still_due(project, way):
    """Make prints its progress line, and then runs a script that removes the old archive."""
    project.copy("corpus/race-library-by-path").configure(generator=MAKE, way=way)
    with open(project.binary / "CMakeFiles/answer.dir/cmake_clean_target.cmake", "a") as script:
        script.write("execute_process(COMMAND sleep 1)\n")
    project.build(check=True)
    assert project.app_is_right()
