"""Where state is kept, and who can read it."""

import os
import shutil
from pathlib import Path

import pytest

from launcher.errors import UserError
from launcher.log.append_verdicts import append_verdicts
from launcher.log.history.log_dir import MAX_LOGS, log_paths, new_log, plan_marker
from launcher.log.history.pruning import prune
from launcher.log.history.state_location import state_directory
from launcher.log.history.state_upkeep import claim_state, prune_trees
from launcher.log.load import is_local, load
from launcher.log.records import Header, Verdict
from tests.support.logs import action, log_of, written
from tests.support.project import inkdry


@pytest.fixture
def tree(tmp_path, monkeypatch):
    monkeypatch.delenv("INKDRY_DIR", raising=False)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    (tmp_path / "tree").mkdir()
    (tmp_path / "tree/Makefile").write_text("listing:\n\tls -A > $@\n")
    return tmp_path / "tree"


def record(tree, *actions, state=None, **fields):
    path, file = new_log(str(state or claim_state(str(tree))))
    header = Header(roots={"SOURCE": str(tree), "BUILD": str(tree)}, host=os.uname().nodename)
    with file:
        file.write(written(log_of(*actions, header=header, **fields)))
    return path


def ids(tree):
    return [one.id for one in load(str(tree)).actions]


def test_a_build_in_its_source_tree_leaves_nothing_there_and_takes_old_state_away(tree):
    record(tree, action("earlier"), state=tree / ".inkdry")
    assert ids(tree) == ["earlier"]
    inkdry("run", "--", "make", cwd=tree, umask=0, check=True)
    assert (tree / "listing").read_text().split() == ["Makefile", "listing"]
    assert ids(tree) == ["earlier", "listing"]
    state = Path(state_directory(str(tree)))
    assert [path for path in (state, *filter(Path.is_file, state.rglob("*"))) if path.stat().st_mode & 0o077] == []


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("CMakeCache.txt", "A:BOOL=1\r\nCMAKE_HOME_DIRECTORY:INTERNAL=%s\r\n"),
        ("config.status", "ac_pwd='x'\nsrcdir='%s'\n"),
        ("meson-info/meson-info.json", '{"directories": {"source": "%s"}}'),
    ],
)
def test_only_a_separate_build_directory_holds_its_state(tree, name, text):
    (tree / name).parent.mkdir(exist_ok=True)
    (tree / name).write_text(text % tree)
    assert not state_directory(str(tree)).startswith(str(tree))
    (tree / name).write_text(text % tree.parent)
    (tree / ".inkdry").mkdir(0o755)
    assert claim_state(str(tree)) == str(tree / ".inkdry")
    assert (tree / ".inkdry").stat().st_mode & 0o777 == 0o700


def test_state_is_pruned_once_its_tree_is_gone(tree):
    log = record(tree, action("a"))
    prune_trees()
    assert ids(tree) == ["a"]
    shutil.rmtree(tree)
    prune_trees()
    assert not os.path.exists(os.path.dirname(os.path.dirname(log)))


def test_state_follows_a_renamed_tree(tree):
    record(tree, action("a"))
    moved = tree.rename(tree.with_name("moved"))
    assert load(str(moved)).roots.expand("${SOURCE}") == str(moved)
    record(moved, action("b"))
    prune_trees()
    assert ids(moved) == ["a", "b"]


def test_a_new_tree_in_an_old_place_starts_afresh(tree):
    state = Path(record(tree, action("a"))).parents[1]
    for path in (state, *state.iterdir()):
        os.utime(path, (1, 1))
    shutil.rmtree(tree)
    tree.mkdir()
    (tree / "Makefile").touch()
    with pytest.raises(UserError, match="no build has been logged"):
        ids(tree)
    record(tree, action("b"))
    assert ids(tree) == ["b"]


def test_a_user_without_a_home_still_has_a_place(tree):
    assert state_directory(str(tree), {"HOME": "/nonexistent"}).startswith("/var/tmp/inkdry-")


def test_verdicts_go_into_the_logs_of_their_actions_and_last_as_long(tree, tmp_path):
    logs = [record(tree, action("a", end=1)), record(tree, action("b", end=2))]
    cut = record(tree, action("c", end=3), truncated=True)
    verdicts = [Verdict(name, end, ("/p",), "same") for end, name in enumerate("abc", 1)]
    append_verdicts(str(tree), verdicts)
    assert [(load(log).verdicts, load(log).truncated) for log in logs] == [([one], False) for one in verdicts[:2]]
    assert load(cut).truncated
    record(tree, action("a", end=4))
    assert load(str(tree)).verdicts == [verdicts[1]]
    assert is_local(str(tree)) and is_local(logs[0]) and not is_local(shutil.copy(logs[0], tmp_path))


def test_a_plans_marker_follows_its_log_into_a_fold(tree):
    logs = [record(tree, action("a", end=number)) for number in range(MAX_LOGS + 1)]
    state = state_directory(str(tree))
    (marker := Path(plan_marker(state, "0" * 16))).write_text(f"digest {os.path.basename(logs[1])}")
    prune(state)
    assert not os.path.exists(logs[1])
    assert marker.read_text() == f"digest {os.path.basename(log_paths(state)[0])}"
