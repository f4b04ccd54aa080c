"""`inkdry doctor` on this machine and on build directories."""

import json

import pytest

from tests.support.project import GENERATORS, inkdry


def diagnoses(*arguments):
    found = json.loads(inkdry("doctor", "--format", "json", *arguments, check=True).stdout)["diagnoses"]
    return {diagnosis["subject"]: diagnosis for diagnosis in found}


@pytest.mark.parametrize("generator", GENERATORS)
def test_names_the_rules_that_are_not_wrapped(project, generator):
    project.copy("corpus/ok-pipeline").configure(generator=generator, way="launcher")
    found = diagnoses(project.binary)
    assert [found[subject]["state"] for subject in ("seccomp", "recording", "state")] == ["ok"] * 3
    assert sorted(found["rules"]["items"]) == ["app", "rows.inc"]
    assert "inkdry cmake" in inkdry("doctor", project.binary).stdout
    project.configure(generator=generator)
    assert diagnoses(project.binary)["rules"]["detail"] == "all 3 rules are wrapped"


def test_missing_directory_is_bad_usage(tmp_path):
    result = inkdry("doctor", tmp_path / "none")
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
