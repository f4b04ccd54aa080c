"""`inkdry check` on every case of the corpus: the fault, its fix file, and its fixed twin."""

import pytest

from launcher.report.fix_file import fix_file
from tests.support.findings import REPORT_ONLY, afresh, faults, keep_going
from tests.support.project import cases

TOOL = "if(TARGET maker)\n  add_dependencies(app maker)\nendif()"
EXPECTED = {
    "race-concurrent-ar": ("unordered-writers", "add left.stamp to the DEPENDS of the command for right.stamp"),
    "race-edge-reversed": ("reversed-dependency", "add_dependencies(answer header) in place of"),
    "race-external-project": ("missing-dependency", "add_dependencies(app vendor)"),
    "race-incbin": ("missing-dependency", "add_dependencies(app blob)"),
    "race-library-by-path": ("missing-dependency", "add_dependencies(app answer)"),
    "race-nested-include": ("missing-dependency", "add_dependencies(client core)"),
    "race-precompiled-header": ("missing-dependency", "add_dependencies(app pch)"),
    "race-rule-in-two-targets": ("copied-rule", "add_dependencies(second first)"),
    "race-shared-scratch": ("unordered-writers", "give each rule its own name for scratch.tmp"),
    "race-shell-redirect": ("missing-dependency", "add_dependencies(app rows)"),
    "race-source-tree-header": ("rewritten-file", "add_dependencies(app refresh)"),
    "race-tool-still-linking": ("missing-dependency", TOOL),
    "race-undeclared-byproduct": ("missing-dependency", "add_dependencies(lexer parser)"),
}


def corpus(prefix):
    found = cases(prefix)
    return pytest.mark.parametrize(("name", "generator", "case"), found, ids=[f"{one[0]}-{one[1]}" for one in found])


def essence(findings):
    return [(finding.kind, finding.severity, finding.paths, finding.message, finding.fix) for finding in findings]


@corpus("race-")
def test_a_race_is_found_whatever_the_timing_and_its_fix_cures_it(project, tmp_path, name, generator, case):
    project.copy(f"corpus/{name}").configure(generator=generator).build(*keep_going(generator), env=REPORT_ONLY)
    found = faults(project.binary)
    kind, fix = EXPECTED.get(name, ("missing-dependency", "add_dependencies(app header)"))
    (error,) = [finding for finding in found if finding.severity == "error"]
    assert (error.kind, error.fix[: len(fix)]) == (kind, fix)
    assert [path.rpartition("/")[2] for path in error.paths] == [case["file"]]

    afresh(project).configure(generator=generator).build(*keep_going(generator), jobs=1, env=REPORT_ONLY)
    assert essence(faults(project.binary)) == essence(found)

    if error.edges:
        (tmp_path / "fix.cmake").write_text(fix_file(found))
        option = f"-DCMAKE_PROJECT_INCLUDE={tmp_path}/fix.cmake"
        afresh(project).configure(option, generator=generator, way="plain").build(check=True)
        assert project.app_is_right()
        afresh(project).configure(option, generator=generator).build(check=True)
        assert faults(project.binary) == []

    afresh(project).configure("-DFIXED=ON", generator=generator).build(check=True)
    assert faults(project.binary) == []


@corpus("ok-")
def test_a_correct_build_has_no_error_or_warning(project, name, generator, case):
    project.copy(f"corpus/{name}").configure(generator=generator).build(check=True)
    assert faults(project.binary) == []
