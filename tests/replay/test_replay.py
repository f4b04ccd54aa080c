"""`inkdry replay` and `inkdry pack` on real builds."""

import os
import shutil
import signal
import time

import pytest

from tests.support.project import (
    GENERATORS,
    INKDRY,
    MAKE,
    NINJA,
    TESTS,
    Project,
    finish,
    inkdry,
    on_terminal,
    run,
    shown,
)
from tests.support.replays import (
    as_json,
    assert_identical,
    assert_interruption_leaves_nothing,
    base_names,
    blamed,
    both_confinements,
    findings_of,
    half_replayed,
    ninja_project,
    reasons,
    snapshot,
    without_bubblewrap,
)

LIBRARY = {
    "CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.20)
        project(library C)
        set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
        configure_file(make.sh.in make.sh @ONLY)
        add_library(shared SHARED shared.c)
        set_target_properties(shared PROPERTIES VERSION 1.2 SOVERSION 1)
        add_executable(tool tool.c)
        target_link_libraries(tool shared)
        add_custom_command(OUTPUT value.h COMMAND sh make.sh DEPENDS tool VERBATIM)
        add_library(static STATIC static.c value.h)
        target_include_directories(static PRIVATE ${CMAKE_BINARY_DIR})
        add_executable(app app.c)
        target_link_libraries(app static)
    """,
    "make.sh.in": "'@CMAKE_BINARY_DIR@/tool' > '@CMAKE_BINARY_DIR@/value.h'\n",
    "shared.c": "int shared(void) { return 42; }\n",
    "tool.c": '#include <stdio.h>\nint shared(void);\nint main(void) { printf("#define VALUE %d\\n", shared()); }\n',
    "static.c": '#include "value.h"\nint value(void) { return VALUE; }\n',
    "app.c": "int value(void);\nint main(void) { return value() != 42; }\n",
}


@pytest.fixture(params=["bubblewrap", "moved roots"])
def env(request, tmp_path):
    return {} if request.param == "bubblewrap" else without_bubblewrap(tmp_path)


def assert_identical_both_ways(tmp_path, *arguments, count=None):
    for env in both_confinements(tmp_path):
        assert_identical(as_json("replay", *arguments, env=env), count)


def packed_and_deleted(build, bundle, *trees, options=()):
    inkdry("pack", build, "-o", bundle, *options, check=True)
    for tree in trees or [build]:
        shutil.rmtree(tree)
    return bundle


@pytest.mark.parametrize("generator", GENERATORS)
def test_a_build_replays_in_place_and_from_a_bundle_and_is_never_touched(project, tmp_path, generator):
    project.write(LIBRARY).configure("-DCMAKE_C_FLAGS=-g", generator=generator).build(check=True)
    count, before = len(project.actions()), snapshot(project.source, project.binary)
    assert_identical_both_ways(tmp_path, project.binary, count=count)
    assert snapshot(project.source, project.binary) == before
    bundle = packed_and_deleted(project.binary, tmp_path / "bundle", project.source, project.binary)
    assert_identical_both_ways(tmp_path, bundle, count=count)
    assert not project.source.exists()
    assert not project.binary.exists()


@pytest.mark.parametrize(
    ("name", "generator"),
    [
        ("ok-append-only-log", MAKE),
        ("ok-copy-if-different", MAKE),
        ("ok-odd-names", NINJA),
        ("ok-post-build-strip", MAKE),
        ("ok-response-files", NINJA),
        ("ok-temp-and-rename", NINJA),
        ("race-external-project", NINJA),
    ],
)
@pytest.mark.exhaustive(usual=2)
def test_a_correct_build_replays_from_its_bundle(project, tmp_path, name, generator):
    project.copy(f"corpus/{name}").configure("-DFIXED=ON", generator=generator).build(check=True)
    bundle = packed_and_deleted(project.binary, tmp_path / "bundle", project.source, project.binary)
    assert_identical(as_json("replay", bundle))


def test_a_nested_build_is_replayed_through_its_jobs(project, tmp_path):
    files = {"sub/Makefile": "inner: in\n\ttr a-z A-Z < in > inner\n", "sub/in": "text\n"}
    files["other/Makefile"] = "made:\n\techo made > made\n"
    rules = {"stamp:": "make -C other && touch stamp", "outer:": "make -C sub && rev sub/inner > outer"}
    rules["idle: stamp"] = "make -C other && touch idle"
    build = ninja_project(project, rules, files)
    for env in both_confinements(tmp_path):
        report = as_json("replay", build, env=env)
        assert_identical(report, 3)
        assert sorted(base_names(report["drivers"])) == ["idle", "stamp"]


def test_the_response_file_of_an_unknown_tool_is_recorded(project):
    manifest = "rule r\n  command = xargs cat < $out.rsp > $out\n  rspfile = $out.rsp\n  rspfile_content = $in\n"
    project.write({"build.ninja": manifest + "build out: r a b\n", "a": "1", "b": "2"})
    inkdry("run", "--", "ninja", cwd=project.source, check=True)
    assert findings_of(project.source) == []
    assert_identical(as_json("replay", project.source), 1)


@pytest.mark.parametrize("way", ["cmake", "run"])
def test_outputs_that_cmakes_makefiles_touch_afterwards_have_digests(project, way):
    lists = """
        cmake_minimum_required(VERSION 3.20)
        project(p C)
        add_library(big SHARED big.c)
        set_target_properties(big PROPERTIES VERSION 1.2 SOVERSION 1)
        add_library(small STATIC small.c)
        add_custom_command(OUTPUT first second COMMAND touch first COMMAND truncate -s 80M second)
        add_custom_target(both ALL DEPENDS second)
    """
    project.write({"CMakeLists.txt": lists, "big.c": "char big[80 << 20] = {1};", "small.c": "int small;"})
    project.configure(generator=MAKE, way=way).build(check=True)
    digests = {one["path"]: one["sha256"] for action in project.actions() for one in action["outputs"]}
    for name in ("libbig.so.1.2", "second"):
        assert digests["${BUILD}/" + name] == run("sha256sum", project.binary / name).stdout.split()[0]
    assert findings_of(project.binary) == []


def test_hard_links_to_one_program_have_its_digest(project):
    rules = {"program:": "seq 300000 > program"} | {f"name{n}: program": f"ln program name{n}" for n in range(20)}
    build = ninja_project(project, rules)
    versions = [one for action in shown(build) for one in action["inputs"] + action["outputs"] if "$" in one["path"]]
    assert {one["sha256"] for one in versions} == {run("sha256sum", build / "program").stdout.split()[0]}
    assert_identical(as_json("replay", build), 21)


def test_files_that_were_only_probed_listed_or_linked_to_are_restored(project, tmp_path):
    project.write({"flag": "", "data/one": "1\n", "data/deep/two": "2\n", "real/text": "linked\n"})
    (project.source / "relative").symlink_to("real")
    (project.source / "absolute").symlink_to(project.source / "real/text")
    (project.source / "empty").mkdir()
    script = "test -f flag && test -d empty && test ! -e absent && ls -R data && cat relative/text absolute"
    build = ninja_project(project, {"out:": f"({script}) > out && mkdir made && ln -s ../out made/link"})
    assert_identical_both_ways(tmp_path, packed_and_deleted(build, tmp_path / "bundle"), count=1)


def test_a_version_that_was_overwritten_is_remade_by_its_producer(project, tmp_path):
    rules = {"first:": "echo one > file && touch first", "second: first": "echo two >> file && cp file second"}
    rules["third: second"] = "sed -i s/o/0/ file && cp file third"
    build = ninja_project(project, rules)
    assert_identical_both_ways(tmp_path, build, "--only", "third", count=1)
    bundle = packed_and_deleted(build, tmp_path / "bundle", options=("--only", "third"))
    assert_identical_both_ways(tmp_path, bundle, count=3)


def test_the_present_state_of_several_builds_replays(project):
    rules = {
        "middle: in": "cut -c1 in > new && { cmp -s new middle || cp new middle; } && rm new",
        "end: middle": "rev middle > end",
    }
    build = ninja_project(project, rules, {"in": "a1\n"})
    for text in ("b1\n", "b2\n"):
        (build / "in").write_text(text)
        run("inkdry", "run", "--", "ninja", cwd=build, check=True)
        assert_identical(as_json("replay", build), 2)


def test_a_log_alone_remakes_a_build_tree_that_is_gone(project, tmp_path):
    files = {name: text for name, text in LIBRARY.items() if name.endswith(".c")} | {"value.h": "#define VALUE 42\n"}
    files["CMakeLists.txt"] = """
        project(p C)
        add_library(static static.c)
        add_executable(app app.c)
        target_link_libraries(app static)
    """
    project.write(files).configure().build(check=True)
    project.actions()
    log = shutil.copy(max((project.binary / ".inkdry/logs").iterdir()), tmp_path / "log")
    shutil.rmtree(project.binary)
    assert_identical(as_json("replay", log), 4)


def test_a_difference_is_blamed_on_its_action_and_not_on_those_after_it(project):
    build = ninja_project(project, {"noise:": "date +%N > noise", "copy: noise": "cp noise copy"})
    report = as_json("replay", build, status=1)
    assert (blamed(report), report["identical"]) == ({"noise": ["unknown"]}, 1)


def test_missing_and_changed_inputs_and_tools_are_reported_as_that(project, tmp_path, env):
    for name in ("gone", "other", "harmless"):
        (tmp_path / name).write_text("#!/bin/sh\necho first\n")
        (tmp_path / name).chmod(0o755)
    rules = {f"{name}.out:": f"{tmp_path}/{name} > {name}.out" for name in ("gone", "other", "harmless")}
    rules |= {f"{name}.out: {name}": f"cp {name} {name}.out" for name in ("deleted", "edited")}
    build = ninja_project(project, rules, {"deleted": "one\n", "edited": "two\n"})
    assert_identical(as_json("replay", build, env=env), 5)
    for path in (tmp_path / "gone", build / "deleted"):
        path.unlink()
    status = (tmp_path / "other").stat()
    (tmp_path / "other").write_text("#!/bin/sh\necho other\n")
    os.utime(tmp_path / "other", ns=(status.st_atime_ns, status.st_mtime_ns))
    (tmp_path / "harmless").write_text("#!/bin/sh\n# a remark\necho first\n")
    (build / "edited").write_text("three\n")
    report = as_json("replay", build, env=env, status=1)
    assert (report["divergent"], base_names(report["changed"])) == ([], ["harmless"])
    tools = {("missing tool", "gone"), ("changed tool", "other")}
    assert reasons(report) == tools | {("missing input", "deleted"), ("changed input", "edited")}
    result = inkdry("pack", build, "-o", tmp_path / "bundle")
    assert (result.returncode, "not in the bundle: deleted and edited" in result.stderr) == (1, True)


def test_files_that_have_appeared_since_are_not_taken_for_nondeterminism(project, tmp_path):
    rules = {"listing:": "ls data > listing", "choice:": f"(cat {tmp_path}/settings || echo default) > choice"}
    build = ninja_project(project, rules, {"data/old": ""})
    assert_identical(as_json("replay", build), 2)
    for path in (build / "data/new", tmp_path / "settings"):
        path.write_text("new\n")
    os.utime(build / "data", (time.time() + 5,) * 2)
    report = as_json("replay", build, "--vary", status=1)
    assert (report["divergent"], reasons(report)) == (
        [],
        {("changed directory", "data"), ("changed input", "settings")},
    )


def test_a_refused_action_is_not_replayed(project):
    build = ninja_project(project, {"header:": "echo half > header; exit 1"}, check=False)
    ninja_project(project, {"reader:": "cat header > reader"}, check=False)
    assert reasons(as_json("replay", build, "--only", "reader", status=1)) == {("interrupted", None)}


def test_a_hit_in_a_compiler_cache_is_replayed_by_the_compiler(project, tmp_path):
    files, cache = {"a.c": '#include "a.h"\nint value = VALUE;\n', "a.h": "#define VALUE 1\n"}, tmp_path / ".ccache"
    for _ in range(2):
        build = ninja_project(project, {"a.o: a.c": "ccache gcc -MD -c a.c -o a.o"}, files, {"CCACHE_DIR": cache})
        (build / "a.o").unlink()
    assert not any(each["path"].endswith(("/as", "-as")) for each in shown(build)[0]["inputs"])
    assert_identical(as_json("replay", packed_and_deleted(build, tmp_path / "bundle", build, cache)), 1)


def test_a_depfile_that_a_cache_has_wrapped_for_another_target_is_no_difference(project, tmp_path):
    long = "b" * 70 + ".o"
    rules = {"a.o: a.c": "ccache gcc -MD -c a.c -o a.o", f"{long}: a.c a.o": f"ccache gcc -MD -c a.c -o {long}"}
    build = ninja_project(project, rules, {"a.c": "int value;\n"}, {"CCACHE_DIR": tmp_path / ".ccache"})
    compilers = run("gcc", "-M", "-MT", long, "a.c", cwd=build, check=True).stdout
    assert (build / long).with_suffix(".d").read_text() != compilers
    assert_identical(as_json("replay", build), 2)


def test_a_bundle_with_tools_replays_where_there_is_no_compiler(project, tmp_path):
    source = '#include <stdio.h>\nint main(void) { return puts("hello") < 0; }\n'
    build = ninja_project(project, {"a.o: a.c": "gcc -c a.c -o a.o", "app: a.o": "gcc a.o -o app"}, {"a.c": source})
    inkdry("pack", build, "-o", tmp_path / "light", check=True)
    packed_and_deleted(build, tmp_path / "full", options=["--tools"])
    bare = ["bwrap", "--dev-bind", "/", "/", "--tmpfs", "/usr/lib/gcc", "--tmpfs", "/usr/include"]
    bare += ["--ro-bind", "/bin/false", os.path.realpath("/usr/bin/as"), "inkdry", "replay"]
    assert "unchecked: missing tool: /usr/lib/gcc/" in run(*bare, tmp_path / "light").stdout
    assert run(*bare, tmp_path / "full").output == "Replayed 2 actions: 2 identical.\n"


def test_a_failed_action_is_kept_with_a_script_that_runs_it(project, tmp_path, env):
    build = ninja_project(project, {"a.o: a.c": "gcc -c a.c -o a.o"}, {"a.c": "int broken = ;\n"}, check=False)
    bundle = packed_and_deleted(build, tmp_path / "bundle")
    env |= {"TMPDIR": tmp_path, "A_PASSWORD": "never written"}
    report = as_json("replay", bundle, "--keep", env=env, status=0)
    [failed] = report["failed"]
    assert (failed["exit"], "expected expression" in failed["printed"]) == (1, True)
    by_hand = run(failed["kept"])
    assert (by_hand.returncode, "expected expression" in by_hand.stderr) == (1, True)
    assert run(failed["kept"], "cat", "a.c").stdout == "int broken = ;\n"
    assert "never written" not in run("cat", failed["kept"]).stdout


def test_other_variables_come_from_the_replayer(project):
    build = ninja_project(project, {"out:": "echo $FLAVOUR $USER > out"}, env={"FLAVOUR": "mint", "USER": "builder"})
    assert_identical(as_json("replay", build, env={"FLAVOUR": "mint", "USER": "replayer"}))
    assert list(blamed(as_json("replay", build, env={"FLAVOUR": "lime"}))) == ["out"]


def test_a_variable_that_only_the_makefile_set_is_named(project):
    project.write({"Makefile": "export top = here\nexport other = 1\nout: ; sh gen.sh > out\n", "gen.sh": "echo $top"})
    inkdry("run", "--", "make", cwd=project.source, check=True)
    assert "it names top, set in the build and not here" in inkdry("replay", project.source).stdout
    inkdry("run", "--", "make", "-B", cwd=project.source, env={"INKDRY_ENV": "top"}, check=True)
    assert_identical(as_json("replay", project.source), 1)


def test_without_bubblewrap_a_program_that_names_the_build_tree_cannot_write_there(project, tmp_path):
    source = f'#include <stdio.h>\nint main(void) {{ return !fopen("{project.source}/out", "w"); }}\n'
    build = ninja_project(project, {"tool: tool.c": "gcc tool.c -o tool", "out: tool": "./tool"}, {"tool.c": source})
    before = snapshot(build / "out")
    result = inkdry("replay", build, "--only", "out", env=without_bubblewrap(tmp_path))
    assert "bubblewrap does not work here" in result.stderr
    assert "so the roots were moved instead" in result.stderr
    assert (result.returncode, "unchecked: moved roots: tool" in result.stdout) == (1, True)
    assert snapshot(build / "out") == before
    assert_identical(as_json("replay", build), 2)


def test_bubblewrap_need_not_be_installed(project):
    build = ninja_project(project, {"out:": "echo text > out"})
    result = inkdry("replay", build, env={"PATH": "/nonexistent"})
    assert (result.returncode, "bubblewrap is not installed" in result.stderr) == (0, True)


def test_a_default_build_with_a_runpath_and_debug_information_is_identical(project, tmp_path):
    project.write(LIBRARY | {"CMakeLists.txt": LIBRARY["CMakeLists.txt"].replace("USE_ORIGIN ON", "USE_ORIGIN OFF")})
    project.configure("-DCMAKE_C_FLAGS=-g").build("--target", "tool", check=True)
    assert str(project.binary).encode() in (project.binary / "tool").read_bytes()
    assert_identical_both_ways(tmp_path, project.binary)


def test_roots_may_be_reached_through_symlinks_and_have_odd_names(tmp_path):
    (real := tmp_path / "r\udcffal 'é' [red]").mkdir()
    (tmp_path / "link").symlink_to(real)
    project = Project(tmp_path / "link").write(LIBRARY)
    project.write({"make.sh.in": "./tool > value.h\n"}).configure("-DCMAKE_C_FLAGS=-g").build(check=True)
    assert_identical_both_ways(tmp_path, project.binary)
    bundle = packed_and_deleted(project.binary, tmp_path / "bundle", real)
    assert_identical_both_ways(tmp_path, bundle)


@pytest.mark.parametrize("to_worker", [False, True])
def test_an_interrupted_replay_leaves_nothing_behind(project, tmp_path, env, to_worker):
    build = ninja_project(project, {"out:": "touch out begun; sleep ${PAUSE:-0}"})
    assert_interruption_leaves_nothing(build, tmp_path / "scratch", env | {"PAUSE": "1000"}, to_worker)


@pytest.mark.parametrize("prefix", [(), ("nohup",)])
def test_a_hangup_ends_a_replay_unless_it_is_ignored(project, tmp_path, prefix):
    build = ninja_project(project, {"out:": 'touch out begun; while [ "$PAUSE" ] && [ ! -e go ]; do sleep 0.05; done'})
    process, place = half_replayed(build, tmp_path / "scratch", {"PAUSE": "1"}, *prefix)
    process.send_signal(signal.SIGHUP)
    if prefix:
        time.sleep(0.5)
        (place / "go").touch()
    assert finish(process).stdout == ("Replayed 1 action: 1 identical.\n" if prefix else "")
    assert list((tmp_path / "scratch").iterdir()) == []


def test_a_terminal_shows_progress(project):
    build = ninja_project(project, {"one:": "touch one", "two:": "touch two"})
    assert b"2/2" in on_terminal(INKDRY, "replay", build, env={"TERM": "xterm"})


def test_bad_usage_is_one_line_and_loses_nothing(project, tmp_path):
    build = ninja_project(project, {"out:": "touch out"})
    (bundle := tmp_path / "bundle").write_text("earlier")
    for arguments, message in {
        ("replay", build, "--only", "nothing"): "no action matches nothing",
        ("replay", build, "-j", "0"): "--jobs takes a number from 1 up",
        ("pack", build, "-o", bundle, "--only", "nothing"): "no action matches nothing",
        ("pack", build, "-o", tmp_path): "not a regular file",
        ("pack", build, "-o", tmp_path / "absent/bundle"): "No such file or directory",
    }.items():
        result = inkdry(*arguments)
        assert (result.returncode, message in result.stderr, result.output.count("\n")) == (2, True, 1)
    assert bundle.read_text() == "earlier"


def test_the_bundle_of_format_1_still_opens_and_replays(env):
    fixture = TESTS / "fixtures/format-1.inkdry"
    assert len(inkdry("show", fixture, "--format", "json", check=True).stdout.splitlines()) == 2
    assert_identical(as_json("replay", fixture, env=env), 2)
    assert as_json("diff", fixture, fixture, status=0)["roots"] == []
