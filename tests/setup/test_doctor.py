"""`inkdry doctor` on this machine and on build directories."""

import json
import os

import pytest

from tests.support.project import GENERATORS, inkdry


def diagnoses(*arguments, env=None):
    found = json.loads(inkdry("doctor", "--format", "json", *arguments, env=env, check=True).stdout)["diagnoses"]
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


def test_a_bubblewrap_that_cannot_mount_proc_gives_no_sandbox(tmp_path):
    """As in a container that allows namespaces, but masks parts of /proc."""
    (tmp_path / "bwrap").write_text('#!/bin/sh\ncase "$*" in *--proc*) echo "bwrap: no proc" >&2; exit 1; esac\n')
    (tmp_path / "bwrap").chmod(0o755)
    sandbox = diagnoses(env={"PATH": f"{tmp_path}:{os.environ['PATH']}"})["sandbox"]
    assert (sandbox["state"], "bwrap: no proc" in sandbox["detail"]) == ("limited", True)


def test_missing_directory_is_bad_usage(tmp_path):
    result = inkdry("doctor", tmp_path / "none")
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
