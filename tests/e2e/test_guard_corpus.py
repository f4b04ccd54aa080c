"""The guard on every corpus case, through `inkdry cmake` and through `inkdry run`."""

import re

import pytest

from tests.support.guarding import assert_undisturbed, holds, messages
from tests.support.project import cases


def each(prefix, **wanted):
    chosen = [found for found in cases(prefix) if all(found[2][key] == value for key, value in wanted.items())]
    ids = [f"{name}-{generator.split()[-1]}" for name, generator, _ in chosen]
    return pytest.mark.parametrize(("name", "generator", "case"), chosen, ids=ids)


def assert_healed(project, case):
    result = project.build()
    assert result.returncode == 0, result.output
    assert "jobserver" not in result.output
    assert project.app_is_right(), result.output


def assert_healed_or_refused(project, case, jobs):
    result = project.build(jobs=jobs, timeout=90)
    if result.returncode == 0:
        assert project.app_is_right(), result.output
    else:
        refusal = rf"inkdry: refused: \S+ .* \S*{re.escape(case['file'])}, .*\n  producer: .*\(target "
        assert re.search(refusal, result.output), result.output


@each("race-", preventable=True)
def test_race_is_real_and_inkdry_run_heals_it(project, name, generator, case):
    project.copy(f"corpus/{name}").configure(generator=generator, way="run").save()
    assert_healed(project, case)
    project.runner = []
    assert any(project.restore().build().returncode or not project.app_is_right() for _ in range(10))


@each("race-", preventable=True)
def test_race_is_healed_and_never_green_and_wrong(project, name, generator, case):
    project.copy(f"corpus/{name}").configure(generator=generator).save()
    assert_healed(project, case)
    for jobs in (1, 2):
        assert_healed_or_refused(project.restore(), case, jobs)


@each("race-", preventable=False)
@pytest.mark.parametrize("way", ["cmake", "run"])
def test_race_that_no_hold_can_heal_is_refused_or_warned_of(project, name, generator, case, way):
    result = project.copy(f"corpus/{name}").configure(generator=generator, way=way).build()
    assert any(re.match(rf"inkdry: (refused|warning): .*{case['file']}", line) for line in messages(result))
    assert any(hold.outcome in ("refused", "warned") for hold in holds(project.binary))


@each("race-")
def test_fixed_race_is_undisturbed(project, name, generator, case):
    project.copy(f"corpus/{name}").configure("-DFIXED=ON", generator=generator)
    assert_undisturbed(project, project.build())


@each("ok-")
@pytest.mark.parametrize("way", ["cmake", "run"])
def test_correct_build_is_undisturbed(project, name, generator, case, way):
    project.copy(f"corpus/{name}").configure(generator=generator, way=way)
    assert_undisturbed(project, project.build())
    assert not any(action["unchecked"] for action in project.actions())
    assert_undisturbed(project, project.build())
