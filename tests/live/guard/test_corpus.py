"""The guard and `inkdry check` on every corpus case, through `inkdry cmake` and through `inkdry run`.

Each case is configured from nothing only once, since that costs more than its builds.
"""

import re

import pytest

from launcher.log.load import load
from launcher.report.fix_file import write_fix_file
from tests.support.findings import REPORT_ONLY, faults, keep_going
from tests.support.guarding import assert_undisturbed, messages
from tests.support.project import cases

TOOL = "if(TARGET maker)\n  add_dependencies(app maker)\nendif()"
EXPECTED = {
    "race-concurrent-ar": ("unordered-writers", "add_custom_command(OUTPUT ${CMAKE_BINARY_DIR}/right.stamp APPEND"),
    "race-edge-reversed": ("reversed-dependency", "add_dependencies(answer header)"),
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


def each(prefix):
    chosen = cases(prefix)
    ids = [f"{name}-{generator.split()[-1]}" for name, generator, _ in chosen]
    return pytest.mark.parametrize(("name", "generator", "case"), chosen, ids=ids)


def essence(findings):
    return [(finding.kind, finding.severity, finding.paths, finding.message, finding.fix) for finding in findings]


def assert_healed(project, jobs):
    result = project.build(jobs=jobs, timeout=90)
    assert (result.returncode, project.app_is_right()) == (0, True), result.output
    assert "jobserver" not in result.output
    assert not any(message.startswith(("inkdry: warning", "inkdry: refused")) for message in messages(result))


def is_stopped(project, case):
    """For a race that no hold can heal. On a loaded machine its sides may miss each other, and then all is well."""
    result = project.build(timeout=90)
    assert "jobserver" not in result.output
    stopped = any(re.match(rf"inkdry: (refused|warning): .*{re.escape(case['file'])}", one) for one in messages(result))
    assert stopped or project.app_is_right(), result.output
    return stopped


def assert_found_by_a_lucky_build(project, name, generator, case):
    project.build(*keep_going(generator), jobs=1, env=REPORT_ONLY)
    found = faults(project.binary)
    kind, fix = EXPECTED.get(name, ("missing-dependency", "add_dependencies(app header)"))
    (error,) = [finding for finding in found if finding.severity == "error"]
    assert (error.kind, error.fix[: len(fix)]) == (kind, fix)
    assert [path.rpartition("/")[2] for path in error.paths] == [case["file"]]
    return found


@each("race-")
@pytest.mark.exhaustive(usual=5)
def test_race(project, tmp_path, name, generator, case):
    def clean(*options, way="cmake"):
        if way == "run" or options:
            return project.restore().configure(*options, generator=generator, way=way)
        project.runner = []
        return project.restore("guarded")

    project.copy(f"corpus/{name}").configure(generator=generator, way="plain").save()
    assert any(project.restore().build().returncode or not project.app_is_right() for _ in range(10))
    project.restore().configure(generator=generator).save("guarded")

    found = assert_found_by_a_lucky_build(clean(), name, generator, case)
    log = load(str(project.binary))
    for way, jobs in (("cmake", 8), ("run", 2)):
        if case["preventable"]:
            assert_healed(clean(way=way), jobs)
            assert essence(faults(project.binary)) == essence(found)
        else:
            assert any(is_stopped(clean(way=way), case) for _ in range(10))
    if case["preventable"]:
        assert_healed(clean(), jobs=1)

    if generator == case["generators"][0] and any(finding.edges for finding in found):
        write_fix_file(str(tmp_path / "fix.cmake"), found, log)
        option = f"-DCMAKE_PROJECT_INCLUDE={tmp_path}/fix.cmake"
        clean(option, way="plain").build(check=True)
        assert project.app_is_right()
        clean(option).build(check=True)
        assert faults(project.binary) == []

    assert_undisturbed(project, clean("-DFIXED=ON").build())
    assert faults(project.binary) == []


@each("ok-")
@pytest.mark.exhaustive(usual=5)
def test_correct_build(project, name, generator, case):
    project.copy(f"corpus/{name}").configure(generator=generator, way="run").save()
    assert_undisturbed(project, project.build())
    assert faults(project.binary) == []
    project.restore().configure(generator=generator)
    for _ in ("clean", "again"):
        assert_undisturbed(project, project.build())
    assert faults(project.binary) == []
