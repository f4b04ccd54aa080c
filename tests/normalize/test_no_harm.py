"""Depfiles, debuggers, coverage tools, caches and secrets, under `--reproducible`."""

import contextlib
import json
import re
import socket
import threading
from pathlib import Path

import pytest
import zstandard

from launcher.analysis.wording import short
from launcher.log.history.state_location import state_directory
from tests.support.project import GENERATORS, MAKE, REPRODUCIBLE, inkdry, remove, run

FILES = {
    "CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.20)
        project(harmless C ASM)
        add_compile_options(-g -Wall -Wextra -Werror)
        add_subdirectory(tools/app)
        """,
    "tools/app/CMakeLists.txt": "add_executable(app ../../lib/main.c ../../lib/empty.S)",
    "lib/empty.S": '.section .note.GNU-stack,"",%progbits\n',
    "lib/zero.h": "static int zero(void) {\n  return 0; /* in the header */\n}\n",
    "lib/main.c": '#include "zero.h"\nint main(void) {\n  return zero(); /* in the source */\n}\n',
}
APP = "tools/app/app"
COMPILERS = pytest.mark.parametrize("compiler", ["gcc", "clang-19"])


def compiles(result):
    return result.stdout.count("Building C object")


@COMPILERS
@pytest.mark.parametrize("generator", GENERATORS)
def test_depfiles_and_rebuilds_are_those_of_a_plain_build(project, compiler, generator):
    def depfiles(way):
        remove(project.binary)
        project.configure(f"-DCMAKE_C_COMPILER={compiler}", generator=generator, way=way, env=REPRODUCIBLE)
        project.build(*(() if generator == MAKE else ("--", "-d", "keepdepfile")), check=True)
        return {path: path.read_bytes() for path in project.binary.rglob("*.o.d")}

    project.write(FILES)
    plain = depfiles("plain")
    assert any(b"zero.h" in content for content in plain.values())
    assert depfiles("cmake") == plain
    assert compiles(project.build(check=True)) == 0
    project.write({"lib/zero.h": FILES["lib/zero.h"] + "\n"})
    assert [compiles(project.build(check=True)) for _ in range(2)] == [1, 0]


@COMPILERS
@pytest.mark.parametrize("generator", GENERATORS)
@pytest.mark.parametrize("flags", ["", "-gsplit-dwarf"])
def test_gdb_in_the_source_root_shows_lines(project, compiler, generator, flags):
    project.write(FILES).configure(
        "--reproducible", f"-DCMAKE_C_COMPILER={compiler}", f"-DCMAKE_C_FLAGS={flags}", generator=generator
    )
    project.build(check=True)
    commands = ("-ex", "list main", "-ex", "list zero")
    listing = run("gdb", "-nx", "-batch", *commands, project.binary / APP, cwd=project.source).stdout
    assert "in the source" in listing
    assert "in the header" in listing


@pytest.mark.parametrize(("compiler", "gcov"), [("gcc", ["gcov"]), ("clang-19", ["llvm-cov-19", "gcov"])])
def test_gcov_reports_from_any_directory(project, compiler, gcov, tmp_path):
    project.write(FILES).configure(
        "--reproducible", f"-DCMAKE_C_COMPILER={compiler}", "-DCMAKE_C_FLAGS=--coverage"
    ).build(check=True)
    run(project.binary / APP, cwd=tmp_path, check=True)
    (counts,) = project.binary.rglob("main.c.gcda")
    assert "1:    3:  return zero();" in run(*gcov, "--stdout", counts, cwd=tmp_path, check=True).stdout


def test_llvm_cov_reports_from_any_directory(project, tmp_path):
    flags = "-DCMAKE_C_FLAGS=-fprofile-instr-generate -fcoverage-mapping"
    project.write(FILES).configure("--reproducible", "-DCMAKE_C_COMPILER=clang-19", flags).build(check=True)
    run(project.binary / APP, cwd=tmp_path, check=True)
    run("llvm-profdata-19", "merge", "default.profraw", "-o", "merged", cwd=tmp_path, check=True)
    report = run("llvm-cov-19", "show", "-instr-profile=merged", project.binary / APP, cwd=tmp_path, check=True)
    assert "1|  return zero();" in report.stdout


@COMPILERS
def test_ccache_hits_on_a_rebuild(project, compiler, tmp_path):
    env = {"CCACHE_DIR": tmp_path / "cache"}
    project.write(FILES).configure(
        "--reproducible", f"-DCMAKE_C_COMPILER={compiler}", "-DCMAKE_C_COMPILER_LAUNCHER=ccache", env=env
    )
    for _ in range(2):
        project.build("--clean-first", env=env, check=True)
    counts = dict(line.split("\t") for line in run("ccache", "--print-stats", env=env).stdout.splitlines())
    assert (int(counts["cache_miss"]), int(counts["direct_cache_hit"]) + int(counts["preprocessed_cache_hit"])) == (
        1,
        1,
    )
    assert bytes(project.source) not in (project.binary / APP).read_bytes()


@pytest.fixture
def distcc_host():
    """The address of a distccd that serves one connection after another on a listening socket of the test's own."""
    with socket.create_server(("127.0.0.1", 0)) as listener:

        def serve():
            with contextlib.suppress(OSError):
                while True:
                    with listener.accept()[0] as client:
                        options = ("--inetd", "--enable-tcp-insecure", "--log-stderr")
                        run("distccd", *options, stdin=client, stdout=client, env={"TMPDIR": "/tmp"})

        server = threading.Thread(target=serve)
        server.start()
        yield "{}:{}".format(*listener.getsockname())
        listener.shutdown(socket.SHUT_RDWR)
        server.join()


@COMPILERS
def test_distcc_still_distributes(project, compiler, distcc_host, tmp_path):
    env = {"DISTCC_HOSTS": distcc_host, "DISTCC_FALLBACK": 0, "DISTCC_DIR": tmp_path, "DISTCC_VERBOSE": 1}
    project.write(FILES).configure(
        "--reproducible", f"-DCMAKE_C_COMPILER={compiler}", "-DCMAKE_C_COMPILER_LAUNCHER=distcc"
    )
    output = project.build(env=env, check=True).output
    assert re.search(rf"exec on {distcc_host}: .*prefix-map", output)
    assert f"on {distcc_host} completed ok" in output


def everything_in(state):
    contents = [path.read_bytes() for path in state.rglob("*") if path.is_file()]
    reader = zstandard.ZstdDecompressor()
    packed = [content for content in contents if content.startswith(zstandard.FRAME_HEADER)]
    return b"".join([*contents, *(reader.stream_reader(one, read_across_frames=True).read() for one in packed)])


@pytest.mark.parametrize("generator", GENERATORS)
@pytest.mark.parametrize("way", ["cmake", "run"])
def test_secrets_stay_out_of_the_state_directory(project, generator, way):
    env = {"DEPLOY": "hidden-one", "CCACHE_REMOTE_STORAGE": "hidden-two", "MODE": "public", "INKDRY_ENV": "MODE"}
    project.write(FILES).configure(generator=generator, way=way, env=env)
    project.build(*(("--", "UPLOAD=hidden-three") if generator == MAKE else ()), env=env, check=True)
    assert project.actions()
    stored = everything_in(project.binary / ".inkdry")
    assert b"DEPLOY" in stored
    assert b"public" in stored
    assert b"hidden-" not in stored


def test_makes_own_variables_stay_out_of_the_state_directory(project):
    project.write({"Makefile": "all: ; $(MAKE) -C sub", "sub/Makefile": "length: ; printf %s $$UPLOAD | wc -c >$@"})
    inkdry("run", "--", "make", "UPLOAD=hidden-four", cwd=project.source, check=True)
    assert (project.source / "sub/length").read_text() == "11\n"
    stored = everything_in(Path(state_directory(str(project.source))))
    assert b"UPLOAD" in stored
    assert b"hidden-" not in stored


def embedded(project):
    result = inkdry("check", project.binary, "--format", "json", check=True)
    return [finding for finding in json.loads(result.stdout)["findings"] if finding["kind"] == "embedded-path"]


@pytest.mark.parametrize("generator", GENERATORS)
def test_check_names_the_action_that_first_wrote_a_root(project, generator):
    project.copy("corpus/vary-build-path").configure("--reproducible", generator=generator).build(check=True)
    (note,) = embedded(project)
    (writer,) = [action["id"] for action in project.actions() if action["kind"] == "custom"]
    assert (note["severity"], note["paths"]) == ("note", ["${BUILD}/where.h"])
    assert short(writer) in note["message"]


@pytest.mark.parametrize("generator", GENERATORS)
def test_check_notes_an_object_that_escaped_the_maps_and_none_of_a_default_build(project, generator):
    project.write(FILES).configure("--reproducible", generator=generator).build(check=True)
    assert embedded(project) == []
    (project.source / "lib/main.c").touch()
    project.build(env={"INKDRY_NORMALIZE": "none"}, check=True)
    (note,) = embedded(project)
    assert [path.rpartition("/")[2] for path in note["paths"]] == ["main.c.o"]
    assert "--reproducible" in note["fix"]
    project.build("--clean-first", env={"INKDRY_NORMALIZE": "default"}, check=True)
    assert embedded(project) == []


def test_check_gives_the_remedy_for_a_runpath(project):
    shared = "add_library(part SHARED ../../lib/main.c)\ntarget_link_libraries(app part)"
    shared += "\nadd_executable(other ../../lib/main.c)\ntarget_link_libraries(other part)"
    project.write(FILES | {"tools/app/CMakeLists.txt": f"{FILES['tools/app/CMakeLists.txt']}\n{shared}"})
    project.configure("--reproducible").build(check=True)
    (note,) = embedded(project)
    assert note["paths"] == ["${BUILD}/" + APP, "${BUILD}/tools/app/other"]
    assert "CMAKE_BUILD_RPATH_USE_ORIGIN" in note["fix"]
    project.configure("--reproducible", "-DCMAKE_BUILD_RPATH_USE_ORIGIN=ON").build(check=True)
    assert embedded(project) == []
