"""`inkdry run` on builds that inkdry has not configured, and nested builds under either way in."""

import os
import re
import signal

import pytest

from launcher.log.load import load
from tests.support.guarding import APP, PROJECT, assert_undisturbed, holds, messages
from tests.support.project import BIN, GENERATORS, INKDRY, MAKE, NINJA, inkdry, run
from tests.support.versions import NEWER, label, versions

each_make = pytest.mark.parametrize("make", versions("make"), ids=label)


def guarded(*command, **options):
    return inkdry("run", "--", *command, **options)


def closing_line(result):
    return result.stderr.splitlines()[-1]


def files_of(directory):
    return {path: path.stat().st_mtime_ns for path in directory.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("generator", "tool"),
    [(generator, tool) for generator, name in ((NINJA, "ninja"), (MAKE, "make")) for tool in versions(name)],
    ids=lambda value: label(value) if value not in GENERATORS else value,
)
def test_plain_and_guarded_builds_leave_each_other_nothing_to_do(project, generator, tool):
    project.copy("corpus/ok-transitive-order").configure(generator=generator, way="plain").save()
    sources = files_of(project.source)
    first = guarded(tool, "-C", project.binary, "-j8", check=True)
    assert re.fullmatch(r"inkdry: 5 actions, 0 holds, 0 findings(, \d notes?)?; log: /\S+\.zst", closing_line(first))
    assert files_of(project.source) == sources
    assert not re.search("Building|Linking|Generating", run(tool, "-C", project.binary, check=True).output)

    run(tool, "-C", project.restore().binary, check=True)
    again = guarded(tool, "-C", project.binary, check=True)
    assert not re.search("Building|Linking|Generating", again.output)
    assert closing_line(again).startswith("inkdry: 0 actions")


@pytest.mark.parametrize("generator", GENERATORS)
def test_same_actions_by_either_way_in_and_by_both(project, generator):
    def recorded(way, runner):
        project.restore().configure(generator=generator, way=way).runner = runner
        assert_undisturbed(project, project.build())
        return sorted((one["id"], one["kind"], one["target"], str(one["outputs"])) for one in project.actions())

    project.copy("corpus/ok-post-build-strip").binary.mkdir()
    project.save()
    runner = [BIN / "inkdry", "run", "--"]
    assert recorded("cmake", []) == recorded("plain", runner) == recorded("cmake", runner)


@each_make
def test_jobs_keep_their_shell_and_their_environment(project, make):
    makefile = """
        SHELL := /bin/bash
        .SHELLFLAGS := -eu -o pipefail -c
        HERE := $(notdir $(MAKEFILE_LIST)) $(shell env | grep -c PRELOAD)$(shell cat /dev/null)
        all: sanitized
        \t[[ "$(HERE)" == "Makefile 0" ]] && ./sanitized && test -z "$${LD_PRELOAD-}"
        \t! false | true
        \t-false
        sanitized:
        \techo 'int main(void) { return 0; }' | cc -fsanitize=address -x c - -o $@
    """
    guarded(make, cwd=project.write({"Makefile": makefile}).source, check=True)
    commands = {action.id: len(action.commands) for action in load(str(project.source)).actions}
    assert commands == {"sanitized": 1, "all": 3}


CLASSIC = {
    "two targets, one recipe": {
        "Makefile": """
            app: a.o b.o ; cc -o $@ $^
            a.o: parser.h ; echo 'int a = VALUE;' | cc -include parser.h -c -x c - -o $@
            b.o: parser.c ; cc -c parser.c -o $@
            parser.c parser.h:
            \techo 'extern int a; int main(void) {' > parser.c; echo '#define VALUE 42' > parser.h
            \tsleep 1; echo 'return a != 42; }' >> parser.c
        """
    },
    "sub-makes share a library": {
        "Makefile": "app: one two ; cp one/app app\none two: ; $(MAKE) -C $@\n.PHONY: one two\n",
        "one/Makefile": "app: ; $(MAKE) -C ../lib && cc ../lib/main.c -o app\n",
        "two/Makefile": "app: ; $(MAKE) -C ../lib && cc ../lib/main.c -o app\n",
        "lib/Makefile": "main.c:\n\tsleep 0.5; echo 'int main(void) {' > $@\n\tsleep 1; echo 'return 0; }' >> $@\n",
    },
    "directory from an unordered rule": {
        "Makefile": "app: o o/main.o ; cc o/main.o -o $@\no: ; sleep 1; mkdir o\no/%.o: %.c ; cc -c $< -o $@\n",
        "main.c": "int main(void) { return 0; }\n",
    },
    "directory from a phony rule": {
        "Makefile": "app: dirs o/main.o ; cc o/main.o -o $@\ndirs: ; sleep 1; mkdir o\no/%.o: %.c ; cc -c $< -o $@\n",
        "main.c": "int main(void) { return 0; }\n",
    },
    "include directory not there yet": {
        "Makefile": """
            app: gen/value.h main.o ; cc main.o -o $@
            gen/value.h: ; sleep 1; mkdir gen; echo '#define VALUE 42' > $@
            main.o: ; cc -Igen -c main.c
        """,
        "main.c": APP,
    },
    "tool not built yet": {
        "Makefile": "app: tool main.c ; cc main.c -o $@\ntool: ; sleep 1; cp /bin/cp $@\nmain.c: ; ./tool main.in $@\n",
        "main.in": "int main(void) { return 0; }\n",
    },
    "several goals": {
        "Makefile": "header: value.h\nvalue.h: ; sleep 1; echo '#define VALUE 42' > $@\napp: ; cc main.c -o $@\n",
        "main.c": APP,
        "goals": "header app",
    },
}


@each_make
@pytest.mark.parametrize("fault", CLASSIC)
def test_classic_fault_is_healed_and_reported(project, make, fault):
    project.write(CLASSIC[fault]).binary.mkdir()
    project.save()
    command = [make, "-j8", *CLASSIC[fault].get("goals", "").split()]
    result = inkdry("run", "--fail-on-findings", "--", *command, cwd=project.source)
    assert (project.source / "app").exists(), result.output
    run(project.source / "app", check=True)
    assert result.returncode == 1, result.output
    assert f"failing, because `inkdry check {project.source}` has" in result.stderr
    assert " 0 findings" not in closing_line(result)
    assert any(run(*command, cwd=project.restore().source).returncode for _ in range(5))


def test_targets_that_share_a_recipe_and_are_never_made_are_no_fault(project):
    project.write({"Makefile": "all: lint check docs\nlint check docs: ; @true\n"})
    result = guarded("make", cwd=project.source, check=True)
    assert len(result.stderr.splitlines()) == 1, result.stderr
    assert "3 actions, 0 holds, 0 findings" in closing_line(result)


@pytest.mark.parametrize("ninja", versions("ninja"), ids=label)
def test_command_that_needs_nothing_of_its_shell_runs_and_is_recorded_as_one_that_does(project, ninja):
    rules = (
        "rule run\n  command = $text\nbuild bare: run\n  text = {0} bare\nbuild quoted: run\n  text = {0} 'quoted'\n"
    )
    tool = '#!/usr/bin/perl\nopen my $out, ">", $ARGV[0]; print $out $ENV{PWD}; close $out; kill "SEGV", $$;\n'
    project.write({"tool": tool, "build.ninja": rules.format(project.source / "tool")})
    (project.source / "tool").chmod(0o755)
    for runner in (run, guarded):
        assert runner(ninja, "-k0", "-C", project.source).stdout.count("Segmentation fault") == 2
        assert {(project.source / name).read_text() for name in ("bare", "quoted")} == {str(project.source)}
    actions = sorted((one.rule, one.command.argv, one.exit) for one in load(str(project.source)).actions)
    assert actions == [(name, ("${SOURCE}/tool", name), 139) for name in ("bare", "quoted")]


def test_a_build_that_wrote_an_output_with_no_job_watched_says_so(project):
    lists = """
        add_custom_command(OUTPUT gen.h COMMAND touch gen.h)
        add_custom_target(gen ALL DEPENDS gen.h)
        add_custom_target(writes COMMAND sleep 0.1 COMMAND touch gen.h USES_TERMINAL)
        add_custom_target(prints COMMAND echo hello USES_TERMINAL)
    """
    project.write({"CMakeLists.txt": PROJECT + lists}).configure(way="run").build(check=True)
    gate = ("run", "--fail-on-findings", "--", "ninja", "-C", project.binary)
    assert "watched" not in inkdry(*gate, "prints", check=True).output
    unwatched = inkdry(*gate, "writes")
    assert f"jobs ran and none was watched: {project.binary}/gen.h was written unguarded" in unwatched.stderr
    assert unwatched.returncode == 3


def test_status_is_the_builds_own(project):
    project.write({"Makefile": "fails: ; exit 3\nkilled: ; kill -KILL $$PPID\n"})
    assert guarded("make", cwd=project.source).returncode == 2
    assert guarded("sh", "-c", "kill -TERM $$", cwd=project.source).returncode == -signal.SIGTERM
    assert [inkdry("run", *words).returncode for words in ([], ["--"], ["--", "no-such-program"])] == [2, 2, 127]


def test_signal_that_comes_as_the_build_starts_is_passed_on(tmp_path):
    """The command's very first act is to have its parent signalled."""
    source = """
        #include <signal.h>
        #include <unistd.h>
        void leave(int number) { _exit(3); }
        int main(void) { signal(SIGTERM, leave), kill(getppid(), SIGTERM), sleep(20); }
    """
    (tmp_path / "make.c").write_text(source)
    run("cc", "-static", "make.c", "-o", "make", cwd=tmp_path, check=True)
    one_core = ("taskset", "--cpu-list", str(min(os.sched_getaffinity(0))))
    assert {run(*one_core, INKDRY, "run", "--", "./make", cwd=tmp_path).returncode for _ in range(5)} == {3}


def test_build_has_the_callers_signal_mask_and_its_status_is_kept_where_children_are_ignored(project):
    project.write({"Makefile": "fails: ; @grep SigBlk /proc/self/status missing\n"})
    unusual = ("env", "--ignore-signal=CHLD", "--block-signal=USR1")
    plain, wrapped = (run(*unusual, *runner, "make", cwd=project.source) for runner in ([], [INKDRY, "run", "--"]))
    assert (wrapped.returncode, wrapped.stdout) == (plain.returncode, plain.stdout)
    assert "1 action" in closing_line(wrapped)


def test_command_that_starts_no_build_tool_is_one_action(tmp_path):
    result = guarded("sh", "-c", "echo a > f; cat f > g; exit 4", cwd=tmp_path)
    assert result.returncode == 4
    assert "started no make or ninja, so it is recorded as 1 action" in closing_line(result)
    (action,) = load(str(tmp_path)).actions
    assert [one.path for one in action.outputs] == ["${SOURCE}/f", "${SOURCE}/g"]


def test_script_that_starts_a_build_tool(project, tmp_path):
    project.copy("corpus/race-reader-first").configure(way="plain")
    result = guarded("sh", "-c", f"echo building; nice ninja -C {project.binary} -j8", cwd=tmp_path, check=True)
    assert project.app_is_right()
    assert re.search(f"4 actions, {len(holds(project.binary))} holds?, 1 finding", closing_line(result))
    assert not (tmp_path / ".inkdry").exists()


MESON = """
    project('p', 'c')
    header = custom_target(output: 'value.h', capture: true, build_by_default: true,
                           command: ['sh', '-c', 'sleep 1; echo "#define VALUE 42"'])
    executable('app', 'main.c', {})
"""


@pytest.mark.parametrize("fixed", [True, False])
def test_meson(project, fixed):
    project.write({"meson.build": MESON.replace("{}", "header" if fixed else "[]"), "main.c": APP})
    run("meson", "setup", project.binary, project.source, check=True)
    project.save()
    result = guarded("ninja", "-C", project.binary, "-j8", check=True)
    assert project.app_is_right()
    report = inkdry("check", project.binary)
    if fixed:
        assert (messages(result), report.returncode) == ([], 0)
    else:
        assert report.returncode == 1
        assert "value.h" in report.stdout
        assert any(run("ninja", "-C", project.restore().binary, "-j8").returncode for _ in range(5))


OUTER = """
    include(ExternalProject)
    add_custom_command(OUTPUT outer.h COMMAND sleep 4 COMMAND echo "#define OUTER 2" > outer.h VERBATIM)
    add_custom_target(outer ALL DEPENDS outer.h)
    ExternalProject_Add(inner SOURCE_DIR ${CMAKE_SOURCE_DIR}/inner BINARY_DIR inner INSTALL_COMMAND ""
      BUILD_COMMAND ${CMAKE_COMMAND} --build . -j4 CMAKE_ARGS -DFIXED=${FIXED})
    if(FIXED)
      add_dependencies(inner outer)
    endif()
"""
INNER = """
    add_custom_command(OUTPUT inner.h COMMAND sleep 1 COMMAND echo "#define INNER 40" > inner.h VERBATIM)
    add_custom_target(header ALL DEPENDS inner.h)
    add_executable(app main.c)
    set_property(TARGET app PROPERTY RUNTIME_OUTPUT_DIRECTORY ..)
    target_include_directories(app PRIVATE ${CMAKE_BINARY_DIR} ${CMAKE_BINARY_DIR}/..)
    if(FIXED)
      add_dependencies(app header)
    endif()
"""


@pytest.mark.parametrize("fixed", ["ON", "OFF"])
@pytest.mark.parametrize(("generator", "way"), [(NINJA, "cmake"), (MAKE, "run")])
@pytest.mark.exhaustive(usual=2)
def test_races_inside_and_across_an_external_project(project, generator, way, fixed):
    main = '#include "inner.h"\n#include "outer.h"\nint main(void) { return INNER + OUTER != 42; }\n'
    project.write({"CMakeLists.txt": PROJECT + OUTER, "inner/CMakeLists.txt": PROJECT + INNER, "inner/main.c": main})
    env = {"PATH": f"{NEWER}:{os.environ['PATH']}"} if way == "run" else {}
    project.configure(f"-DFIXED={fixed}", generator=generator, way=way, env=env).save()
    result = project.build(env=env, check=True)
    assert project.app_is_right()
    assert not any(action["unchecked"] for action in project.actions())
    assert [action["kind"] for action in project.actions("--target", "app")] == ["compile", "link"]
    report = inkdry("check", project.binary)
    if fixed == "ON":
        assert (messages(result), report.returncode) == ([], 0)
        return
    assert "add_dependencies(app header)" in report.stdout
    assert "add_dependencies(inner outer)" in report.stdout
    assert any(project.restore().build(env=env | {"INKDRY_DISABLE": "1"}).returncode for _ in range(5))
