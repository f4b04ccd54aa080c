"""Builds through real distccd workers, and their merged logs."""

import json
import os

import pytest

from launcher.log.history.worker_logs import node_logs
from launcher.log.load import load
from tests.support.engines import distcc_farm
from tests.support.findings import faults
from tests.support.guarding import wait_until
from tests.support.project import LAUNCH, MAKE, NINJA, Project, finish, inkdry, run, shown, start

SOURCES = ("main.c", "one.c", "two.c", "three.cpp")
PROJECT = {
    "CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.20)
        project(farmed C CXX)
        add_custom_command(OUTPUT table.h COMMAND cp ${CMAKE_SOURCE_DIR}/table.in table.h)
        add_subdirectory(lib)
        add_custom_target(table DEPENDS table.h)
        add_dependencies(parts table)
        add_executable(app main.c)
        target_link_libraries(app parts)
    """,
    "lib/CMakeLists.txt": """
        add_library(parts one.c two.c three.cpp)
        target_include_directories(parts PUBLIC ${CMAKE_BINARY_DIR})
        target_compile_options(parts PRIVATE -Wall -Werror)
    """,
    "table.in": "#define SEVEN 7\n",
    "main.c": '#include "table.h"\nint one(int), two(void);\nint main(void) { return one(1) + two() != SEVEN + 2; }\n',
    "lib/one.c": '#include <assert.h>\n#include "table.h"\nint one(int x) { assert(x);   return SEVEN; }\n',
    "lib/two.c": "const char *file = __FILE__;\nint two(void) {   /* gap */ return 2; }\n",
    "lib/three.cpp": "#include <cassert>\n#include <utility>\nint three(int x) { assert(x); return std::move(x); }\n",
}
CLANG = ("-DCMAKE_C_COMPILER=clang-19", "-DCMAKE_CXX_COMPILER=clang++-19")
DISTCC = ("-DCMAKE_C_COMPILER_LAUNCHER=distcc", "-DCMAKE_CXX_COMPILER_LAUNCHER=distcc")
GCC_DEBUG = "-g -no-integrated-cpp"
CLANG_DEBUG = "-g -gdwarf-4 -gno-column-info -fdebug-compilation-dir=."


@pytest.fixture
def farm():
    with distcc_farm() as started:
        yield started


@pytest.fixture
def compile_one(tmp_path):
    (tmp_path / "a.c").write_text("int a(int x) { return x * 3 + 1; }\n")

    def compile_it(env, *options, compiler="gcc-12", output="a.o"):
        return run(LAUNCH, "distcc", compiler, *options, "-c", "a.c", "-o", output, cwd=tmp_path, env=env, check=True)

    return compile_it


def objects(project):
    return {path.name: path.read_bytes() for path in project.binary.glob("**/*.dir/*.o")}


def compiles(log):
    return [action for action in shown(log) if action["kind"] == "compile"]


def findings(log):
    return {finding.kind: finding for finding in faults(log)}


@pytest.mark.parametrize(
    ("options", "debug", "generator"), [((), GCC_DEBUG, NINJA), (CLANG, CLANG_DEBUG, MAKE)], ids=["gcc", "clang"]
)
@pytest.mark.exhaustive(usual=1)
def test_two_workers_make_the_objects_of_a_reproducible_local_build(farm, tmp_path, options, debug, generator):
    workers = farm.add("left"), farm.add("right")
    local, farmed = (Project(tmp_path / name).write(PROJECT) for name in ("here", "somewhere-else"))
    for flags in ("-O2", debug):
        settings = (*options, "--reproducible", f"-DCMAKE_C_FLAGS={flags}", f"-DCMAKE_CXX_FLAGS={flags}")
        local.configure(*settings, generator=generator).build(check=True)
        before = [len(worker.compiled()) for worker in workers]
        farmed.configure(*settings, *DISTCC, generator=generator).build(env=farm.client(), check=True)
        assert farmed.app_is_right()
        assert len(objects(local)) == len(SOURCES)
        assert objects(farmed) == objects(local), flags

        wait_until(lambda: sum(len(worker.compiled()) for worker in workers) == sum(before) + len(SOURCES))  # noqa: B023
        truth = {name: one.name for one, old in zip(workers, before, strict=True) for name in one.compiled()[old:]}
        merged = farm.merge(farmed.binary)
        assert {os.path.basename(action["argv"][-1]): action["host"] for action in compiles(merged)} == truth
        assert faults(merged) == []
    assert inkdry("diff", local.binary, merged).returncode == 0
    assert all(worker.compiled() for worker in workers)
    assert "HOST" in inkdry("show", merged, check=True).stdout


def test_by_default_a_worker_makes_the_object_of_a_plain_compile(farm, compile_one, tmp_path):
    worker = farm.add("only", "gcc-12")
    (tmp_path / "a.c").write_text("#include <a.h>\n")
    (tmp_path / "a.h").write_text("const char *file = __FILE__;\n")
    compile_one(farm.client(), f"-I{tmp_path}")
    run("gcc-12", f"-I{tmp_path}", "-c", "a.c", "-o", "plain.o", cwd=tmp_path, check=True)
    assert wait_until(worker.compiled) == ["a.c"]
    assert (tmp_path / "a.o").read_bytes() == (tmp_path / "plain.o").read_bytes()
    assert bytes(tmp_path / "a.h") in (tmp_path / "a.o").read_bytes()


@pytest.mark.parametrize("compiler", ["gcc-12", "clang-19"])
def test_plain_debug_information_differs_on_a_worker(farm, compile_one, tmp_path, compiler):
    farm.add("only", compiler)
    (tmp_path / "a.c").write_text("int a(int x) {      return x; }\n")
    compile_one(farm.client(), "-g", compiler=compiler)
    compile_one(farm.client(DISTCC_HOSTS="localhost"), "-g", compiler=compiler, output="local.o")
    assert (tmp_path / "a.o").read_bytes() != (tmp_path / "local.o").read_bytes()
    assert [action["notes"]["compiled"] for action in shown(tmp_path)] == ["remote", "local"]


def test_a_node_keeps_one_coordinator_and_no_random_names(farm, compile_one):
    worker = farm.add("only", "gcc-12")
    coordinators = []
    for _ in range(2):
        compile_one(farm.client())
        coordinators.append(worker.processes())
    assert len(coordinators[0]) == 1
    assert coordinators[0] == coordinators[1]
    ((first, second),) = (log.actions for log in node_logs(str(worker.directory)))
    assert (first.id, first.host, first.unchecked) == (second.id, "only", None)
    assert first.command.argv[-4:] == ("-c", "${INPUT}", "-o", "${OUTPUT}")
    assert "distccd_" not in inkdry("show", worker.directory, "--details", "--format", "json", check=True).stdout


def test_the_coordinator_of_a_node_ends_after_its_daemon(farm, compile_one):
    worker = farm.add("only", "gcc-12")
    compile_one(farm.client())
    worker.stop()
    wait_until(lambda: not worker.processes())
    assert not load(str(worker.directory)).truncated


def test_a_worker_killed_in_mid_compile_leaves_a_right_build_and_readable_logs(farm, project):
    (begun := farm.place / "begun").touch()
    begun.chmod(0o666)
    hang = f"grep -q 'lib/two.c' \"$word\" && echo > {begun} && exec sleep 170"
    stuck = farm.script("stuck", f'for word; do case $word in *.i) {hang};; esac; done; exec gcc "$@"')
    worker = farm.add("doomed", f"gcc={stuck}")
    project.write(PROJECT).configure(DISTCC[0], "-DCMAKE_C_COMPILER=gcc")
    build = start("cmake", "--build", project.binary, "-j1", env=farm.client(DISTCC_FALLBACK="1"))
    wait_until(lambda: begun.stat().st_size or build.poll() is not None)
    worker.kill()
    finish(build, check=True)
    assert project.app_is_right()
    assert "one.c" in worker.compiled()
    assert {action["exit"] for action in shown(worker.directory)} == {0}
    actions = {os.path.basename(action["argv"][-1]): action for action in compiles(farm.merge(project.binary))}
    assert actions["one.c"]["host"] == "doomed"
    assert actions["two.c"]["host"] == os.uname().nodename
    assert actions["two.c"]["notes"] == {"engine": "distcc", "compiled": "local", "failed workers": worker.address}


def test_an_earlier_job_with_the_same_output_is_not_taken_for_this_one(farm, compile_one, tmp_path):
    first, second = farm.add("first", "gcc-12"), farm.add("second", "gcc-12")
    compile_one(farm.client(first))
    compile_one(farm.client(second))
    (action,) = shown(farm.merge(tmp_path))
    assert [(job["node"], job["used"]) for job in action["jobs"]] == [("second", True), ("first", False)]

    partial = farm.merge(tmp_path, first, name="partial")
    assert shown(partial)[0]["host"] == second.address
    assert json.loads(inkdry("check", partial, "--format", "json").stdout)["unchecked"] == 1
    assert [(action["host"], action["unchecked"]) for action in shown(farm.merge(partial, second))] == [
        ("second", None)
    ]

    first.kill()
    compile_one(farm.client(first, DISTCC_FALLBACK="1"))
    assert shown(farm.merge(tmp_path))[0]["host"] == os.uname().nodename


def test_a_job_that_distcc_sends_again_is_on_its_second_worker(farm, compile_one, tmp_path):
    drops = farm.script("drops", 'gcc-12 "$@"; kill -9 $(cut -d" " -f4 /proc/$PPID/stat)')
    flaky, steady = farm.add("flaky", f"gcc-12={drops}"), farm.add("steady", "gcc-12")
    compile_one(farm.client(flaky, steady, DISTCC_FALLBACK="1"))
    wait_until(lambda: any(log.actions for log in node_logs(str(flaky.directory))))
    (action,) = shown(farm.merge(tmp_path))
    assert (action["host"], action["notes"]["failed workers"]) == ("steady", flaky.address)
    assert [(job["node"], job["used"]) for job in action["jobs"]] == [("steady", True), ("flaky", False)]


def test_a_worker_with_another_compiler_is_named(farm, compile_one, tmp_path):
    good, odd = farm.add("good", "clang-19"), farm.add("odd", "clang-19=clang-14")
    compile_one(farm.client(good), compiler="clang-19")
    healthy = farm.merge(tmp_path, name="healthy")
    assert findings(healthy) == {}

    compile_one(farm.client(odd), compiler="clang-19")
    merged = farm.merge(tmp_path)
    found = findings(merged)
    assert found["node-compiler"].message.startswith("`clang-19` is another compiler on odd than on the client")
    assert found["node-output"].message.startswith("good and odd gave different outputs for the same input")
    assert inkdry("check", merged).returncode == 1
    (root,) = json.loads(inkdry("diff", healthy, merged, "--format", "json").stdout)["roots"]
    assert root["cause"] == "tool"
    assert findings(farm.merge(good.directory, odd)).keys() == found.keys()


def test_a_worker_whose_other_compiler_only_fails_is_named_too(farm, compile_one, tmp_path):
    farm.add("old", "clang-19=clang-14")
    compile_one(farm.client(DISTCC_FALLBACK="1"), "-fstrict-flex-arrays=1", compiler="clang-19")
    merged = farm.merge(tmp_path)
    assert [(job["node"], job["exit"]) for job in shown(merged)[0]["jobs"]] == [("old", 1)]
    assert "on old" in findings(merged)["node-compiler"].message


def test_a_node_that_cannot_write_its_log_still_compiles(farm, compile_one):
    worker = farm.add("full", "gcc-12")
    (worker.directory / ".inkdry/logs").touch()
    assert "cannot record this job" in compile_one(farm.client()).stderr
    (worker.directory / ".inkdry/logs").unlink()
    assert compile_one(farm.client()).stderr == ""
    assert len(shown(worker.directory)) == 1


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (("no-such-compiler",), "no such compiler"),
        (("=gcc",), "neither PROGRAM"),
        (("--max-size", "12"), "at least 64K"),
        (("--listen", "192.0.2.1"), "--allow"),
        (("--allow", "everyone"), "--allow a network"),
        (("--user", "root"), "root"),
        (("--user", "no-such-user"), "no user"),
        (("--port", "0"), "--port"),
    ],
)
def test_a_bad_setup_writes_nothing(tmp_path, words, complaint):
    result = inkdry("node", tmp_path / "node", *words)
    assert (result.returncode, len(result.stderr.splitlines())) == (2, 1)
    assert complaint in result.stderr
    assert not (tmp_path / "node").exists()


def test_a_directory_with_other_files_is_left_alone(tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/mine").touch()
    assert inkdry("node", tmp_path).returncode == 2
    assert os.listdir(tmp_path / "bin") == ["mine"]
