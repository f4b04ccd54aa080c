"""Real lookups and listings. Each harmless one has a twin, in the same layout, that really races."""

import json
import shutil
import sys

import pytest

from launcher.analysis.check import check as check_log
from launcher.experiments.doubts import settle
from launcher.log.load import load, log_files
from tests.support.findings import REPORT_ONLY, faults
from tests.support.project import INKDRY, inkdry, on_terminal, run

PYTHON = f"{sys.executable} -IS"
# Each runs in a directory of its own, which has gen/old.cfg, and in which an unordered rule makes gen/new.txt.
TWINS = {
    "test": ("test -e gen/new.txt; echo", "test -e gen/new.txt; echo $$?"),
    "find": ("find gen -name old.cfg", "find gen -name '*.txt'"),
    "glob": ("cat gen/*.cfg", "ls gen; rm -f gen/*.bak"),
    "root": ("ls -lR . > /dev/null", "find . -name new.txt"),
    "tidy": ("rm -f gen/*.bak", "rm -f gen/*.txt"),
    "python": (f"{PYTHON} gen/index.py cfg", f"{PYTHON} gen/index.py txt"),
    "mkdir": ("test -d made || mkdir made; : > made/x", "mkdir -p other; cp gen/old.cfg made/"),
    "deep": ("find . -name '*.cfg'", "find . -name '*.dat'"),
}
INDEX = "import os, sys\nprint([name for name in os.listdir('gen') if name.endswith(sys.argv[1])])\n"
MAKES = "echo new > gen/new.txt && mkdir -p made && echo > made/deep.dat"


def write(project, racing, names=TWINS):
    lines = [f"all: {' '.join(f'{name}/gen/new.txt {name}.out' for name in names)}"]
    for name in names:
        lines += [f"{name}/gen/new.txt:\n\tcd {name} && {MAKES}"]
        lines += [f"{name}.out:\n\t(cd {name} || exit; {TWINS[name][racing]}) > $@"]
        project.write({f"{name}/gen/old.cfg": "old\n", f"{name}/gen/index.py": INDEX})
    return project.write({"Makefile": "\n".join(lines) + "\n"}).source


def build(source, *goals):
    return inkdry("run", "--", "make", "-sk", *goals, cwd=source, env=REPORT_ONLY)


def plainly(source, copy, goals):
    """What each twin leaves when make is given these goals, one after the other."""
    shutil.copytree(source, copy)
    run("make", "-sk", *(goal.format(name) for name in TWINS for goal in goals), cwd=copy)
    files = {name: sorted(path.relative_to(copy) for path in (copy / name).rglob("*")) for name in TWINS}
    return {name: ((copy / f"{name}.out").read_text(), files[name]) for name in TWINS}


@pytest.mark.parametrize("first", ["producer", "looker"])
@pytest.mark.parametrize("racing", [False, True])
@pytest.mark.exhaustive(usual=2)
def test_twins(project, tmp_path, racing, first):
    source, goals = write(project, racing), ["{}/gen/new.txt", "{}.out"]
    one, other = plainly(source, tmp_path / "one", goals), plainly(source, tmp_path / "other", goals[::-1])
    expected = {f"{name}.out" for name in TWINS if racing}
    assert {f"{name}.out" for name in TWINS if one[name] != other[name]} == expected

    build(source, *(goal.format(name) for name in TWINS for goal in (goals if first == "producer" else goals[::-1])))
    found = [one for one in faults(source) if one.kind != "undeclared-output"]
    assert {name for one in found for name in (*one.readers, *one.producers) if name.endswith(".out")} == {
        action.id for action in load(str(source)).actions if action.id.rpartition("/")[2] in expected
    }
    assert {one.severity for one in found} <= {"error"}


def check(log, *options):
    result = inkdry("check", log, "--format", "json", *options)
    findings = json.loads(result.stdout)["findings"]
    return result.returncode, [(one["severity"], one["unconfirmed"]) for one in findings if one["severity"] != "note"]


def test_a_finding_shows_the_difference_and_only_the_files_that_make_it(project):
    rules = "".join(f"gen/{name}:\n\techo {name} > $@\n" for name in ("a.txt", "b.o", "c.txt", "d.o"))
    makefile = f"all: gen/a.txt gen/b.o gen/c.txt gen/d.o index\nindex:\n\techo gen/*.txt > $@\n{rules}"
    build(project.write({"Makefile": makefile, "gen/keep": ""}).source)
    found = faults(project.source)
    assert {path.rpartition("/")[2] for one in found for path in one.paths} == {"a.txt", "c.txt"}
    assert "- gen/a.txt gen/c.txt" in [line.strip() for line in found[0].evidence]


def test_experiments_run_once_and_only_when_they_may(project, tmp_path):
    source = write(project, False, ["find"])
    assert "0 findings, 1 doubt for `inkdry check` to settle" in build(source).stderr
    (log,) = log_files(str(source))
    foreign = shutil.copy(log, tmp_path / "foreign.jsonl.zst")
    assert check(source, "--no-confirm") == check(foreign) == (1, [("warning", True)])
    assert load(log).verdicts == load(str(foreign)).verdicts == []

    assert check(foreign, "--confirm") == (0, [])
    assert b"replaying to settle doubts: 0 of 1 action" in on_terminal(INKDRY, "check", source)
    assert b"replaying" not in on_terminal(INKDRY, "check", source)
    assert check(shutil.copy(log, tmp_path / "later.jsonl.zst")) == (0, [])


def within_budget(source):
    return check_log(load(str(source)), settle=settle.settler(str(source))).findings


def test_a_doubt_over_the_budget_stays_unconfirmed_until_there_is_time(project, monkeypatch):
    build(source := write(project, False, ["find"]))
    with monkeypatch.context() as patch:
        patch.setattr(settle, "BUDGET_SECONDS", 0.0)
        (finding,) = within_budget(source)
    assert (finding.severity, finding.unconfirmed) == ("warning", True)
    assert "for lack of time" in finding.evidence[-1]
    assert within_budget(source) == ()


def test_a_result_that_changes_anyway_proves_nothing(project):
    makefile = "all: a b\na:\n\ttouch $@\nb:\n\ttest -e a; od -N8 /dev/urandom > $@\n"
    build(project.write({"Makefile": makefile}).source)
    assert check(project.source) == (1, [("warning", True)])


@pytest.mark.parametrize(("racing", "status", "words"), [(False, 0, " 0 findings"), (True, 1, "failing, because")])
def test_the_gate_of_a_run_settles_its_doubts(project, racing, status, words):
    result = inkdry("run", "--fail-on-findings", "--", "make", "-s", cwd=write(project, racing, ["find"]))
    assert (result.returncode, words in result.stderr) == (status, True)
