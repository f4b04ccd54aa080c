"""Each printed fix, pasted into the user's own file, makes the plain build right: clean, and after an edit."""

import shlex

import pytest

from launcher.log.load import load
from tests.analysis.fixes.pasting import Built, paste
from tests.analysis.fixes.races import RACES
from tests.support.findings import REPORT_ONLY, afresh, checked, faults, keep_going
from tests.support.project import cases, run

PLAIN = {"INKDRY_DISABLE": "1"}


@pytest.mark.parametrize("name", RACES)
def test_a_race_in_each_dialect(project, name):
    built = Built(project, race := RACES[name])
    assert built.plain("-j2", *shlex.split(race.goal)).returncode != 0
    (finding,) = built.faults()
    assert finding.fix == race.fix
    built.paste(finding)

    assert built.plain("-j8", *shlex.split(race.goal)).returncode == 0
    assert built.printed() == "1"
    project.write({"value": "#define VALUE 2\n"})
    assert built.plain("-j8").returncode == 0
    assert built.printed() == "2"
    assert built.faults() == []


@pytest.mark.parametrize(
    ("name", "generator", "case"), [pytest.param(*one, id=f"{one[0]}-{one[1]}") for one in cases("race-")]
)
def test_a_race_of_the_corpus(project, name, generator, case):
    """That each is a real fault, and that the fault is found, is tested with the guard."""
    project.copy(f"corpus/{name}").configure(generator=generator).build(*keep_going(generator), jobs=1, env=REPORT_ONLY)
    (finding,) = faults(project.binary)
    if name == "race-shared-scratch":
        assert (finding.language, finding.fix[:28]) == (None, "give each rule its own name ")
        return
    paste(finding, project.binary)

    afresh(project).configure(generator=generator).build(env=PLAIN, check=True)
    assert project.app_is_right()
    edited = [file for file in project.source.rglob("*") if file.suffix == ".sh" or file.name == "maker.c"]
    if name == "race-external-project":  # whose steps do not look at its sources
        edited += [*project.binary.rglob("vendor-configure")]
    run("touch", *edited, check=True)
    project.build(check=True)
    assert project.app_is_right()
    log = load(str(project.binary))
    rerun = {action.id for action in log.actions}
    assert rerun.issuperset(finding.readers) or finding.kind == "copied-rule"
    assert [one for one in checked(project.binary).findings if one.severity != "note"] == []
