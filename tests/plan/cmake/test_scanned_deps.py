"""Dependencies that CMake finds by scanning sources during the build: modules of Fortran and C++, and headers."""

import os
import time

import pytest

from tests.support.findings import checked, faults
from tests.support.guarding import PROJECT
from tests.support.plans import TICK
from tests.support.project import BIN, GENERATORS, MAKE, inkdry, run
from tests.support.replays import as_json, assert_identical
from tests.support.versions import NEWER, versions

STRICT = {"INKDRY_GUARD": "refuse"}
FORTRAN = {
    "CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.20)
        project(p Fortran)
        add_subdirectory(lib)
        add_executable(app main.f90)
        target_link_libraries(app numbers)
    """,
    "lib/CMakeLists.txt": """
        add_library(numbers STATIC twice.f90 base.F90)
        target_include_directories(numbers PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
    """,
    "lib/value.inc": "integer, parameter :: one = 1\n",
    "lib/base.F90": 'module base\n#include "value.inc"\nend module\n',
    "lib/twice.f90": "module twice\nuse base\ninteger, parameter :: two = 2 * one\nend module\n",
    "main.f90": "program main\nuse twice\nprint '(I0)', two\nend program\n",
}


def about_order(directory):
    return [finding.message for finding in checked(directory).findings if finding.kind != "embedded-path"]


@pytest.mark.parametrize("way", ["cmake", "run"])
@pytest.mark.parametrize("generator", GENERATORS)
def test_fortran_modules_give_order(project, generator, way):
    project.write(FORTRAN).configure(generator=generator, way=way).build(env=STRICT, check=True)
    assert about_order(project.binary) == []
    assert {one["kind"] for one in project.actions() if one["id"].endswith((".o", "app"))} == {"compile", "link"}
    time.sleep(TICK)
    project.write({"lib/value.inc": "integer, parameter :: one = 21\n"}).build(env=STRICT, check=True)
    assert run(project.binary / "app").stdout == "42\n"
    assert about_order(project.binary) == []
    report = as_json("replay", project.binary)
    assert_identical(report, report["replayed"])


@pytest.mark.parametrize("generator", GENERATORS)
def test_a_fortran_module_of_a_target_that_is_not_linked_lacks_an_edge(project, generator):
    lists = FORTRAN["CMakeLists.txt"].replace(
        "target_link_libraries(app numbers)", "target_include_directories(app PRIVATE ${CMAKE_BINARY_DIR}/lib)"
    )
    project.write(FORTRAN | {"CMakeLists.txt": lists}).configure(generator=generator)
    assert project.build("--target", "app", env={"INKDRY_DISABLE": "1"}).returncode != 0
    project.build("--target", "numbers", check=True)
    project.build(check=True)
    (finding,) = faults(project.binary)
    assert (finding.reader.name, finding.producer.name) == ("app", "numbers")
    assert finding.paths == ("${BUILD}/lib/twice.mod",)


CXX = {
    "CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.28)
        project(p CXX)
        set(CMAKE_CXX_STANDARD 20)
        add_library(numbers)
        target_sources(numbers PUBLIC FILE_SET CXX_MODULES FILES twice.cppm base.cppm)
        add_executable(app main.cpp)
        target_link_libraries(app numbers)
    """,
    "base.cppm": "export module base;\nexport int one() { return 1; }",
    "twice.cppm": "export module twice;\nimport base;\nexport int two() { return 2 * one(); }",
    "main.cpp": "import twice;\nint main() { return two() - 2; }",
}


@pytest.mark.skipif(len(versions("cmake")) < 2, reason="needs the newer CMake that .ci/run installs")
@pytest.mark.parametrize("way", ["cmake", "run"])
def test_cxx_modules_give_order(project, way):
    env = {"PATH": f"{BIN}:{NEWER}:{os.environ['PATH']}", "CXX": "clang++-19"}
    project.write(CXX).configure(way=way, env=env).build(env=env | STRICT, check=True)
    assert project.app_is_right()
    assert not checked(project.binary).findings
    assert "incomplete" not in inkdry("check", project.binary).stdout
    assert_identical(as_json("replay", project.binary), len(project.actions()))


def test_headers_that_cmake_scans_for_are_declared(project):
    lists = PROJECT + "add_executable(app main.c)"
    main = '#include "seen.h"\n#define NAME "hidden.h"\n#include NAME\nint main(void) { return 0; }'
    project.write({"CMakeLists.txt": lists, "main.c": main, "seen.h": "", "hidden.h": ""})
    project.configure("-DCMAKE_DEPENDS_USE_COMPILER=OFF", generator=MAKE).build(check=True)
    assert [finding.paths for finding in checked(project.binary).findings] == [("${SOURCE}/hidden.h",)]
