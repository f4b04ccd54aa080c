"""Each printed fix, pasted into the user's own file, makes the plain build right: clean, and after an edit."""

import shlex

import pytest

from launcher.experiments.fixes.prove import prove
from launcher.log.load import load
from tests.analysis.fixes.pasting import Built, paste
from tests.analysis.fixes.races import RACES, Race, makefile
from tests.support.findings import REPORT_ONLY, afresh, faults, keep_going
from tests.support.project import cases, run

PLAIN = {"INKDRY_DISABLE": "1"}
# Each race once, with the generators in turn.
CORPUS = sorted({name: case["generators"] for name, _, case in cases("race-")}.items())
CORPUS = [(name, generators[number % len(generators)]) for number, (name, generators) in enumerate(CORPUS)]


@pytest.mark.parametrize("name", RACES)
@pytest.mark.exhaustive(usual=6)
def test_a_race_in_each_dialect(project, name):
    built = Built(project, race := RACES[name])
    assert built.plain("-j2", *shlex.split(race.goal)).returncode != 0
    (finding,) = prove(built.faults(), load(str(built.directory)))
    assert (finding.fix, finding.proof.result) == (race.fix, "proven"), finding.proof
    assert finding.kind == "missing-directory" or run("sh", "-c", finding.reproduce).returncode != 0
    built.paste(finding)

    assert built.plain("-j8", *shlex.split(race.goal)).returncode == 0
    assert built.printed() == "1"
    project.write({"value": "#define VALUE 2\n"})
    assert built.plain("-j8").returncode == 0
    assert built.printed() == "2"
    assert built.faults() == []


@pytest.mark.parametrize(("name", "generator"), CORPUS)
@pytest.mark.exhaustive(usual=3)
def test_a_race_of_the_corpus(project, name, generator):
    """That each is a real fault is tested with the guard."""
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
    # The guard only watches, so this build is as plain as the last, and its log shows what ran again.
    project.build(env=REPORT_ONLY, check=True)
    assert project.app_is_right()
    rerun = {action.id for action in load(str(project.binary)).actions}
    assert rerun.issuperset(finding.readers) or finding.kind == "copied-rule"
    assert faults(project.binary) == []


def test_two_fortran_modules_of_one_name_get_a_directory_each(project):
    files = {"main.f90": "use sizes\nprint '(I1)', n\nend\n"}
    files["CMakeLists.txt"] = "cmake_minimum_required(VERSION 3.20)\nproject(p Fortran)\n"
    for name, size in (("small", 4), ("large", 9)):
        files[f"{name}.f90"] = f"module sizes\ninteger, parameter :: n = {size}\nend module\n"
        files["CMakeLists.txt"] += f"add_executable({name} main.f90 {name}.f90)\n"
    built = Built(project, Race(files, "", setup="cmake ../src"))
    (finding,) = built.faults()
    assert (finding.kind, finding.edges) == ("unordered-writers", ())
    built.paste(finding)
    for _ in ("clean", "after an edit"):
        assert built.plain("-j8").returncode == 0
        assert [run(built.directory / name).stdout for name in ("small", "large")] == ["4\n", "9\n"]
        (project.source / "main.f90").touch()
    assert built.faults() == []


@pytest.mark.parametrize(
    ("recipe", "name", "fix"),
    [
        ("cat $^ > $@; cat part >> $@", "part", "out: .EXTRA_PREREQS += part"),
        ("cat value 'a=b #1%' > $@", "a=b #1%", "out: a$(strip =)b\\ \\#1%"),
    ],
)
def test_an_undeclared_input_reruns_its_rule_and_leaves_the_command_alone(project, recipe, name, fix):
    built = Built(project, Race(makefile(f"out: value\n\t{recipe}\n") | {name: "old"}, ""))
    (note,) = built.findings()
    assert note.fix == fix
    paste(note, built.directory)
    project.write({name: "new"})
    built.plain()
    assert (project.source / "out").read_text() == "#define VALUE 1\nnew"


def test_a_name_that_would_end_the_line_gets_no_code(project):
    files = makefile("out:\n\tcat part* > $@\n") | {"part;touch oops": ""}
    (note,) = Built(project, Race(files, "")).findings()
    assert (note.language, note.fix.partition(",")[0]) == (None, "rename part;touch oops")
