"""`inkdry check` on the LLVM scenarios, and on googletest."""

import pytest

from tests.support.findings import REPORT_ONLY, afresh, checked, faults, fixes, keep_going
from tests.support.project import GENERATORS, MAKE, inkdry, run


def test_half_written_td_needs_its_edge_on_the_target_that_did_not_fail(project, tmp_path):
    project.copy("scenarios/half-written-td").configure(generator=MAKE).build(jobs=1, check=True)
    (finding,) = faults(project.binary)
    assert (finding.kind, finding.fix) == ("copied-rule", "add_dependencies(SideIncGen StepsTdGen)")
    assert finding.paths == ("${BUILD}/Steps.td",)

    assert inkdry("check", project.binary, "--fix", tmp_path / "fix.cmake").returncode == 1
    afresh(project).configure(f"-DCMAKE_PROJECT_INCLUDE={tmp_path}/fix.cmake", generator=MAKE).build(check=True)
    assert project.app_is_right()
    assert faults(project.binary) == []
    assert not any(action["holds"] for action in project.actions())


@pytest.mark.parametrize("generator", GENERATORS)
def test_a_lucky_build_of_the_mlir_dialect_shows_its_dropped_edge(project, generator):
    # Preprocessing reads all the same files, and saves most of the time.
    project.copy("scenarios/mlir-dialect").write({"rules.cmake": "add_compile_options(-M)"})
    project.configure("-DDROP_EDGE=ON", f"-DCMAKE_PROJECT_INCLUDE={project.source}/rules.cmake", generator=generator)
    project.build("--target", "flip-headers", check=True)
    project.build("--target", "MLIRFlip", check=True, env=REPORT_ONLY)
    (finding,) = faults(project.binary)
    assert finding.fix == "add_dependencies(MLIRFlip MLIRFlipOpsIncGen)"
    assert finding.reader.location == "lib/CMakeLists.txt:6"

    stale = [one for one in checked(project.binary).findings if one.kind == "undeclared-input"]
    noted = [one.reader.name for one in stale if "${SOURCE}/include/Flip/FlipOps.td" in one.paths]
    assert noted == (["MLIRFlipPatternsIncGen"] if generator == MAKE else [])

    shown = run("sh", "-c", finding.reproduce)
    assert shown.returncode != 0
    assert ".inc: No such file or directory" in shown.output


@pytest.mark.parametrize("generator", GENERATORS)
def test_a_tool_that_is_not_built_yet_is_named_unless_it_is_prebuilt(project, generator):
    project.copy("scenarios/tool-not-built").write({"mini-opt.cpp": "int main() { return 1; }"})
    project.configure(generator=generator).build(*keep_going(generator), env=REPORT_ONLY)
    (fix,) = fixes(project.binary)
    assert fix.startswith("if(TARGET mini-opt)\n  add_dependencies(app mini-opt)\n")
    afresh(project).configure("-DPREBUILT=ON", generator=generator).build(check=True)
    assert faults(project.binary) == []


@pytest.mark.parametrize(
    "arguments",
    [
        ("/usr/src/googletest", "-DCMAKE_CXX_FLAGS=-g", "-DBUILD_GMOCK=OFF"),
        ("scenarios/mlir-dialect", "-DCMAKE_CXX_FLAGS=-g"),
    ],
    ids=lambda arguments: arguments[0],
)
@pytest.mark.timeout(700)
def test_a_correct_project_is_clean(built, arguments):
    assert faults(built(*arguments).binary) == []
