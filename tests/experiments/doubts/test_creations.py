"""Paths that two rules both create: directories, and locks. The two of each pair make the same calls."""

import pytest

from launcher.analysis.check import check
from launcher.experiments.doubts import settle
from launcher.log.load import load
from tests.support.project import inkdry, run

UPDATE = "cat db > db.$@; echo $@ >> db.$@; mv db.$@ db"
POLL = "until {} 2>&-; do sleep 0.05; done"


@pytest.fixture
def faults(project, monkeypatch):
    """Builds two rules with some recipes, and gives the faults that a check with the usual budget finds."""
    monkeypatch.setattr(settle, "PATIENCE_SECONDS", 3.0)

    def build(first, second):
        makefile = f"all: a b\na:\n\t{first} && touch $@\nb:\n\t{second} && touch $@\n"
        source = str(project.write({"Makefile": makefile, "db": ""}).source)
        inkdry("run", "--", "make", "-sk", cwd=source)
        found = check(load(source), settle=settle.settler(source)).findings
        assert check(load(source)).findings == found  # the verdicts are in the log
        return [finding for finding in found if finding.severity != "note"]

    return build


@pytest.mark.parametrize(
    ("first", "second", "minds"), [("mkdir", "mkdir -p", "a"), ("mkdir -p", "mkdir", "b"), ("mkdir -p", "mkdir -p", "")]
)
def test_a_plain_mkdir_races_with_any_other(faults, first, second, minds):
    found = faults(f"{first} d", f"{second} d")
    assert [(one.kind, one.severity, one.reader.name) for one in found] == [
        ("unordered-writers", "error", name) for name in minds
    ]
    assert all("mkdir -p" in one.fix for one in found)


@pytest.mark.parametrize("option", ["", "-p"])
def test_a_directory_with_a_file_in_it_is_a_lock_only_if_it_is_waited_for(faults, option):
    recipe = f"{POLL.format(f'mkdir {option} lock')}; echo > lock/pid; {UPDATE}; rm -r lock"
    paths = [path.partition("/")[2] for one in faults(recipe, recipe) for path in one.paths]
    assert sorted(paths) == ["db", "lock/pid"] * bool(option)


@pytest.mark.parametrize("exclusive", [True, False])
def test_so_is_a_file(faults, exclusive):
    recipe = POLL.format(f"(set {'-C' if exclusive else '+C'}; : > lock)") + f"; {UPDATE}; rm lock"
    assert bool(faults(recipe, recipe)) == (not exclusive)


COPY = "cp Makefile {0}; cat {0} > $@; rm {0}"
NEXT_FREE = "n=0; until (set -C; echo $@ > tmp$$n) 2>&-; do n=$$((n + 1)); done; cat tmp$$n > $@; rm tmp$$n"


def test_plainly_one_copy_overwrites_another(project):
    first = f"cp one tmp; touch copied; {POLL.format('test -e b')}; cat tmp > $@"
    second = f"{POLL.format('test -e copied')}; cp two tmp; cat tmp > $@"
    source = project.write({"Makefile": f"all: a b\na:\n\t{first}\nb:\n\t{second}\n", "one": "1", "two": "2"}).source
    run("make", "-j2", cwd=source, check=True)
    assert (source / "a").read_text() == "2"


@pytest.mark.parametrize("second", [COPY.format("tmp"), "echo b > tmp; cat tmp > $@; rm tmp"], ids=["cp", "redirect"])
def test_a_scratch_file_that_is_created_exclusively_can_still_be_overwritten(faults, second):
    (finding,) = faults(COPY.format("tmp"), second)
    assert (finding.kind, finding.severity, finding.paths) == ("unordered-writers", "error", ("${SOURCE}/tmp",))
    assert finding.message in (f"{pair} can write tmp at the same time" for pair in ("a and b", "b and a"))
    assert "its own name" in finding.fix


@pytest.mark.parametrize(
    "recipe",
    [
        COPY.format("$@.tmp"),
        NEXT_FREE,
        f"flock db sh -c '{COPY.format('tmp')}'",
        f"{POLL.format('(set -C; : > lock)')}; {COPY.format('tmp')}; rm lock",
        "(set -C; : > lock) || rm lock; rm -f lock",
    ],
    ids=["own-name", "next-free-name", "flock", "lock-file", "never-read"],
)
def test_but_not_one_that_is_kept_apart(faults, recipe):
    assert faults(recipe, recipe) == []


def test_a_rule_that_polls_does_not_use_up_the_budget(faults):
    (finding,) = faults("true", POLL.format("test -e a"))
    assert (finding.unconfirmed, "as if it waited" in finding.evidence[-1]) == (True, True)
