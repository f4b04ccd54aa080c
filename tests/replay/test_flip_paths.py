"""Replaying an action with a path present and absent tells whether its result depends on that path."""

import os

import pytest
from msgspec.structs import replace

from launcher.log.load import load
from launcher.log.records import Hold
from launcher.replay.flip_paths import FlipExperiments
from tests.support.project import Project
from tests.support.replays import log_of, ninja_project, scripted, snapshot, version, without_bubblewrap

SLOW = '[ -z "$PAUSE" ] || sleep 1000; touch slow'
RULES = {
    "tested:": "(test -f gen/new.h && echo yes || echo no) > tested",
    "looked:": "test -f gen/new.h; echo same > looked",
    "listed:": "ls gen > listed",
    "filtered:": "ls gen | grep old > filtered",
    "copied:": "mkdir copies && cp gen/*.h copies && touch copied",
    "needed:": "test -f gen/old.h && touch needed",
    "fallback:": "(test -f gen/old.h && echo text || cat spare/text) > fallback",
    "optional:": "(test -f gen/new.h && cat spare/text; true) > optional",
    "directory:": "(test -d gen/sub && echo yes || echo no) > directory",
    "cleaned:": "rm -f gen/n*.h; touch cleaned",
    "noisy:": "test -f gen/new.h; od -An -N8 -tx8 /dev/urandom > noisy",
    "probe.o: probe.c": "gcc -MD -c probe.c -o probe.o",
    "middle:": "echo middle > middle",
    "after: middle": "test -f gen/new.h; cp middle after",
    "slow:": SLOW,
}
LAST = {f"gen/new.h: {' '.join(edge.partition(':')[0] for edge in RULES)}": "echo new > gen/new.h; mkdir gen/sub"}
FILES = {"gen/old.h": "old\n", "spare/text": "text\n", "probe.c": '#if __has_include("gen/new.h")\nint a;\n#endif\n'}


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    build = ninja_project(Project(tmp_path_factory.mktemp("flip")), RULES | LAST, FILES)
    (build / "middle").unlink()
    return build


@pytest.fixture(params=["bubblewrap", "moved roots"])
def machine(request, tmp_path, monkeypatch):
    if request.param != "bubblewrap":
        monkeypatch.setenv("PATH", without_bubblewrap(tmp_path)["PATH"])
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    yield request.param
    assert os.listdir(scratch) == []


def flipped(experiments, log, output, present):
    [action] = [action for action in log.actions if action.id.rpartition("/")[2] == output]
    root = action.outputs[0].path.partition("/")[0]
    return experiments.flip(action, {name if name[0] == "/" else f"{root}/{name}": to for name, to in present.items()})


def test_only_a_result_that_follows_the_path_is_different(build, machine):
    new, old = {"gen/new.h": True}, {"gen/old.h": False}
    expected = [
        ("tested", new, "different", ("tested: first differs at line 1", "- no", "+ yes")),
        ("tested", {"gen/new.h": False}, "different", ("tested: first differs at line 1", "- yes", "+ no")),
        ("tested", old, "same", ()),
        ("looked", new, "same", ()),
        ("listed", new, "different", ("listed: first differs at line 1", "- old.h", "+ new.h", "+ old.h")),
        ("filtered", new, "same", ()),
        ("copied", new, "different", ("copies/new.h: also written",)),
        ("needed", old, "different", ("status 0 becomes 1",)),
        ("needed", {"gen": False}, "different", ("status 0 becomes 1",)),
        ("fallback", old, "same", ()),
        ("optional", new, "different", ("optional: first differs at line 1", "+ text")),
        ("directory", {"gen/sub": True}, "different", ("directory: first differs at line 1", "- no", "+ yes")),
        ("cleaned", new, "different", ("gen/new.h: deleted if it is there",)),
        ("noisy", new, "impossible", ()),
        ("after", new, "same", ()),
    ]
    log, before = load(str(build)), snapshot(build / "gen", build / "copies")
    with FlipExperiments(log, 300) as experiments:
        found = [(name, paths, flipped(experiments, log, name, paths)) for name, paths, *_ in expected]
        assert flipped(experiments, log, "probe.o", new).difference[0].startswith("probe.o: ELF section")
    assert [(name, paths, result.verdict, result.difference) for name, paths, result in found] == expected
    assert snapshot(build / "gen", build / "copies") == before


def test_a_path_outside_the_roots_can_be_flipped_only_in_a_sandbox(project, tmp_path, machine):
    (stage := tmp_path / "stage").mkdir()
    rules = {"out:": f"(test -f {stage}/lib && echo yes || echo no) > out", "last: out": f"touch {stage}/lib last"}
    log = load(str(ninja_project(project, rules)))
    with FlipExperiments(log, 300) as experiments:
        result = flipped(experiments, log, "out", {f"{stage}/lib": True})
    if machine == "bubblewrap":
        assert result.difference[1:] == ("- no", "+ yes")
    else:
        assert (result.verdict, "outside the roots" in result.reason) == ("impossible", True)


def test_a_further_file_that_is_written_outside_the_roots_is_a_difference(project, tmp_path):
    rules = {"install:": f"mkdir -p {tmp_path}/stage; cp -r d {tmp_path}/stage", "d/new: install": "touch d/new"}
    log = load(str(ninja_project(project, rules, {"d/old": "old"})))
    [install] = [action for action in log.actions if action.id.endswith("install")]
    with FlipExperiments(log, 300) as experiments:
        result = experiments.flip(install, {"${SOURCE}/d/new": True})
    assert result.difference == (f"{tmp_path}/stage/d/new: also written",)


def test_a_command_fails_without_its_working_directory(tmp_path, machine):
    (tmp_path / "obj").mkdir()
    first = scripted("out", "true")
    commands = (*first.commands, replace(first.command, cwd="${BUILD}/obj"))
    action = replace(first, commands=commands, directories=("${BUILD}/obj",))
    with FlipExperiments(log_of(action, build=tmp_path), 300) as experiments:
        assert experiments.flip(action, {"${BUILD}/obj": False}).difference == ("status 0 becomes 2",)


def test_experiments_end_with_their_budget(build, machine, monkeypatch):
    monkeypatch.setenv("PAUSE", "1")
    log = load(str(build))
    with FlipExperiments(log, 0.5) as experiments:
        results = [flipped(experiments, log, name, {"gen/new.h": True}) for name in ("slow", "tested")]
    assert [(result.verdict, result.out_of_time) for result in results] == [("impossible", True)] * 2


def test_what_the_guard_made_an_action_wait_for_is_there_in_the_control(tmp_path):
    late = version("${BUILD}/late", "text\n")
    (tmp_path / "late").write_text("text\n")
    hold = Hold("${BUILD}", "list", "due", start=1, end=4, outcome="released")
    writer = scripted("writer", outputs=(late,), start=2, end=3)
    outputs = (version("${BUILD}/out", "late\nout\n"),)
    lister = scripted("lister", "ls > out", listed=("${BUILD}",), holds=(hold,), outputs=outputs, start=1, end=5)
    with FlipExperiments(log_of(writer, lister, build=tmp_path), 300) as experiments:
        assert experiments.flip(lister, {"${BUILD}/.hidden": True}).verdict == "same"
