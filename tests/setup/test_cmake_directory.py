"""What a directory keeps from `inkdry cmake`: its settings, its source root, and copies of what it needs."""

import os
import shutil
from pathlib import Path

import pytest

from launcher.log.load import load
from launcher.plan.load import roots_of
from tests.support.guarding import PROJECT
from tests.support.project import BIN, GENERATORS, Project, inkdry, run
from tests.support.versions import NEWER, label, versions

each_generator = pytest.mark.parametrize("generator", GENERATORS)

NO_COMPILER = "cmake_minimum_required(VERSION 3.20)\nproject(p NONE)\n"
FILES = {
    "CMakeLists.txt": PROJECT
    + "add_executable(app main.c)\nadd_custom_command(TARGET app POST_BUILD COMMAND echo built >> runs)\n",
    "main.c": "int main(void) { return 0; }",
}


def install(prefix):
    """A private installation: the native parts, and the programs that start Python."""
    shutil.copytree(BIN.parent / "share/inkdry", prefix / "share/inkdry")
    (prefix / "bin").mkdir()
    for program in BIN.glob("inkdry*"):
        shutil.copy(program, prefix / "bin")
    return ("-C", prefix / "share/inkdry/inkdry-cache.cmake")


@each_generator
@pytest.mark.parametrize("options", [(), ("-DCMAKE_SUPPRESS_REGENERATION=ON",)], ids=["usual", "no-regeneration"])
def test_a_directory_outlives_the_installation(project, tmp_path, generator, options):
    project.write(FILES).configure(*options, *install(tmp_path / "old"), generator=generator, way="plain")
    project.build(check=True)
    assert len(project.actions()) >= 2
    shutil.rmtree(tmp_path / "old")
    project.build(check=True)
    assert (project.binary / "runs").read_text() == "built\n"
    project.write({"main.c": "int main(void) { return 7; }"})
    assert project.build(env={"INKDRY_GUARD": "refuse"}).returncode != 0
    project.build(check=True)
    assert run(project.binary / "app").returncode == 7
    assert "builds unguarded" in " ".join(run("cmake", project.binary, check=True).stderr.split())

    inkdry("cmake", project.binary, check=True)
    last = max(action["end"] for action in project.actions())
    project.write(FILES).build(check=True)
    assert max(action["end"] for action in project.actions()) > last


def test_taking_inkdry_out_keeps_the_users_own_include(project):
    project.write({"CMakeLists.txt": NO_COMPILER + "add_custom_target(t ALL true)", "own": 'message(STATUS "own.")'})
    project.configure(f"-DCMAKE_PROJECT_INCLUDE_BEFORE={project.source}/own")
    for options in (("-U", "CMAKE_PROJECT_INCLUDE_BEFORE"), ()):
        assert run("cmake", *options, project.binary, check=True).stdout.count("own.") == 1
        assert "inkdry-" not in (project.binary / "build.ninja").read_text()
    assert inkdry("cmake", project.binary, check=True).stdout.count("own.") == 1
    assert "inkdry-" in (project.binary / "build.ninja").read_text()


def test_settings_are_remembered_until_the_environment_says_otherwise(project, tmp_path):
    def zone(**env):
        project.build(env={"TZ": "AAA+9"} | env, check=True)
        return (project.binary / "zone").read_text().strip()

    project.write({"CMakeLists.txt": NO_COMPILER + "add_custom_target(t ALL date +%Z > zone)"})
    project.configure("--reproducible", env={"INKDRY_ROOTS": f"SDK={tmp_path}/s;dk"})
    run("cmake", project.binary, check=True)
    inkdry("cmake", project.binary, check=True)
    assert zone() == "UTC"
    assert load(str(project.binary)).header.roots["SDK"] == f"{tmp_path}/s;dk"
    assert zone(INKDRY_NORMALIZE="default") == "AAA"
    inkdry("cmake", project.binary, env={"INKDRY_NORMALIZE": ""}, check=True)
    assert zone() == "AAA"


def test_a_bad_setting_is_not_remembered(project):
    project.write(FILES)
    result = inkdry("cmake", "-S", project.source, "-B", project.binary, env={"INKDRY_GUARD": "yes"})
    assert (result.returncode, project.binary.exists()) == (2, False)


@each_generator
@pytest.mark.parametrize(
    ("mark", "text", "root"),
    [
        (".git", "add_custom_target(t ALL cat ${CMAKE_SOURCE_DIR}/../mlir/ops.td)", "top"),
        (".git", "add_custom_target(t ALL cat ${CMAKE_SOURCE_DIR}/CMakeLists.txt)", "top/llvm"),
        ("README", "add_subdirectory(../mlir mlir)", "top"),
        ("README", "add_custom_target(t ALL cat ${CMAKE_SOURCE_DIR}/../mlir/ops.td)", "top/llvm"),
    ],
    ids=["checkout", "nothing-beside", "tarball", "mere-neighbour"],
)
def test_the_source_root_is_the_top_of_a_checkout_that_the_build_uses(tmp_path, generator, mark, text, root):
    project = Project(tmp_path)
    project.source, project.binary = tmp_path / "top/llvm", tmp_path / "top/llvm-build"
    beside = {"../mlir/CMakeLists.txt": "", "../mlir/ops.td": "", f"../{mark}": ""}
    project.write({"CMakeLists.txt": NO_COMPILER + text} | beside).configure(generator=generator, way="plain")
    assert Path(roots_of(str(project.binary)).directories["SOURCE"]) == tmp_path / root


@each_generator
def test_a_build_directory_with_a_dollar_sign(tmp_path, generator):
    project = Project(tmp_path).write(FILES)
    project.binary = tmp_path / "b $x"
    project.configure(generator=generator).build(check=True)
    assert {action["kind"] for action in project.actions()} == {"compile", "link"}


@each_generator
@pytest.mark.parametrize("cmake", versions("cmake"), ids=label)
def test_ctests_launchers_and_instrumentation_work_behind_inkdry(project, generator, cmake):
    newer = label(cmake) == "newer"
    env = {"PATH": f"{NEWER}:{os.environ['PATH']}"} if newer else {}
    text = (
        "cmake_instrumentation(API_VERSION 1 DATA_VERSION 1)" if newer else "set(CTEST_USE_LAUNCHERS 1)\ninclude(CTest)"
    )
    project.write(FILES | {"CMakeLists.txt": FILES["CMakeLists.txt"] + text}).configure(generator=generator, env=env)
    project.build(env=env, check=True)
    assert {action["kind"] for action in project.actions()} == {"compile", "link"}
    assert all("ctest" in " ".join(action["argv"]) for action in project.actions())
    data = project.binary.glob(".cmake/instrumentation/v1/data/*.json")
    assert ({"compile", "link", "custom"} <= {path.name.partition("-")[0] for path in data}) == newer
