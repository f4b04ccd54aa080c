"""Each row of the guard's table, with launchers started by hand and no build tool."""

import os
import signal
import time

import pytest

from launcher.live.actions import procfs
from launcher.live.guard.decide import Obstacle
from launcher.live.guard.external_writers import IDLE_SECONDS, LONGEST_SECONDS, OutsideProcess, is_overdue
from launcher.log.load import load
from tests.support.guarding import holds, is_held, launch, until, wait_until
from tests.support.project import LAUNCH, finish, run, start


@pytest.fixture
def tree(tmp_path):
    (tmp_path / "tree").mkdir()
    return tmp_path / "tree"


@pytest.fixture
def go(tmp_path):
    return tmp_path / "go"


def half_written(tree, go, **options):
    writer = launch(f"echo one > f; {until(go)}; echo two >> f", tree, **options)
    wait_until((tree / "f").exists)
    wait_until((tree / "f").read_text)
    return writer


@pytest.mark.parametrize(
    "reads", ["cat f", "cat link", "cat ../alias/f", "cat ./sub/../f", "cd sub && cat ../f", "cat /proc/self/cwd/f"]
)
def test_reader_waits_for_the_writer_however_it_spells_the_path(tree, go, reads):
    (tree / "sub").mkdir()
    (tree / "link").symlink_to("f")
    (tree.parent / "alias").symlink_to(tree)
    writer = half_written(tree, go)
    assert run("sh", "-c", reads, cwd=tree).stdout == "one\n"
    reader = launch(reads, tree)
    assert is_held(reader)
    go.touch()
    assert finish(reader).stdout == "one\ntwo\n"
    finish(writer, check=True)
    assert [(hold.path, hold.reason, hold.outcome) for hold in holds(tree)] == [("${SOURCE}/f", "running", "released")]


def test_refuse_mode_never_waits_and_ends_the_whole_pipeline(tree, go):
    writer = half_written(tree, go)
    reader = finish(launch("cat f | cat > out; echo green", tree, env={"INKDRY_GUARD": "refuse"}))
    assert (reader.returncode, reader.stdout) == (75, "")
    assert reader.stderr.startswith("inkdry: refused: ")
    assert "reads f, which is not finished\n  producer: " in reader.stderr
    go.touch()
    finish(writer, check=True)
    assert finish(launch("cat f", tree, env={"INKDRY_GUARD": "refuse"})).output == "one\ntwo\n"


def test_report_mode_only_records(tree, go):
    writer = half_written(tree, go)
    assert finish(launch("cat f", tree, env={"INKDRY_GUARD": "report"})).output == "one\n"
    go.touch()
    finish(writer)
    assert [hold.outcome for action in load(str(tree)).actions for hold in action.holds] == ["reported"]


@pytest.mark.parametrize("change", ["echo new > f", "rm f", "echo new > g && mv g f", "truncate -s 0 f"])
def test_writer_waits_for_the_reader(tree, go, tmp_path, change):
    (tree / "f").write_text("old\n")
    reader = launch(f"exec 3< f; touch ../opened; {until(go)}; cat <&3; cat f", tree)
    wait_until((tmp_path / "opened").exists)
    writer = launch(change, tree)
    assert is_held(writer)
    go.touch()
    assert finish(reader).stdout == "old\nold\n"
    finish(writer, check=True)
    (read,) = {one for action in load(str(tree)).actions for one in action.inputs if one.path == "${SOURCE}/f"}
    assert read.sha256 == "01d09d19c2139a46aebfb577780d123d7396e97201bc7ead210a2ebff8239dee"


def test_failed_lookup_holds_no_writer(tree, go, tmp_path):
    looker = launch(f"cat f; touch ../looked; {until(go)}", tree)
    wait_until((tmp_path / "looked").exists)
    assert finish(launch("echo new > f", tree)).output == ""
    go.touch()
    finish(looker)


def test_writer_outside_inkdry_is_waited_for(tree, go):
    writer = start("sh", "-c", f"exec > g; echo one; {until(go)}; echo two", cwd=tree)
    wait_until(lambda: (tree / "g").exists() and (tree / "g").read_text())
    reader = launch("cat g", tree)
    assert is_held(reader)
    go.touch()
    assert finish(reader).stdout == "one\ntwo\n"
    finish(writer)


def test_writer_outside_inkdry_is_given_up_on_when_idle_or_endless(tree, monkeypatch):
    (tree / "g").touch()
    now = time.time()
    obstacle = Obstacle("outside", str(tree / "g"), cause=OutsideProcess(procfs.process(os.getpid()), in_build=False))
    assert not is_overdue(obstacle, held_since=now - 2 * IDLE_SECONDS)
    assert is_overdue(obstacle, held_since=now - 2 * LONGEST_SECONDS)
    monkeypatch.setattr(time, "time", lambda: now + IDLE_SECONDS + 1)
    assert is_overdue(obstacle, held_since=now)


def test_file_that_the_caller_has_open_is_not_waited_for(tree):
    result = run("sh", "-c", f"exec 3> build.log; echo begun >&3; {LAUNCH} cat build.log", cwd=tree)
    assert result.output == "begun\n"


def test_redirected_streams_are_inputs_and_outputs(tree):
    (tree / "in").write_text("a\n")
    run("sh", "-c", f"{LAUNCH} tr a b < in > out", cwd=tree, check=True)
    (action,) = load(str(tree)).actions
    assert [one.path for one in action.outputs] == ["${SOURCE}/out"]
    assert "${SOURCE}/in" in {one.path for one in action.inputs if one.sha256}


def test_failed_writers_file_is_refused_until_it_is_remade(tree):
    producer = "echo half > f; test -e mended"
    assert finish(launch(producer, tree)).returncode == 1
    refused = finish(launch("cat f", tree))
    assert (refused.returncode, refused.stdout) == (75, "")
    assert "failed or was killed" in refused.stderr
    assert f"rm {tree}/f" in refused.stderr
    (tree / "mended").touch()
    finish(launch(producer, tree), check=True)
    assert finish(launch("cat f", tree)).output == "half\n"


def test_cycle_of_reads_refuses_one_and_never_gives_wet_bytes(tree, tmp_path):
    def side(own, other):
        script = f"echo half > {own}; touch ../{own}; {until(tmp_path / other)}; cat {other}; echo whole > {own}"
        return launch(script, tree)

    results = [finish(process) for process in [side("a", "b"), side("b", "a")]]
    assert 75 in [result.returncode for result in results]
    assert not any("half" in result.stdout for result in results)


def test_cycle_of_writes_is_released(tree, tmp_path):
    (tree / "a").write_text("old a\n")
    (tree / "b").write_text("old b\n")

    def side(own, other):
        return launch(f"cat {own}; touch ../{own}; {until(tmp_path / other)}; echo new > {other}", tree)

    results = [finish(process, check=True) for process in [side("a", "b"), side("b", "a")]]
    assert [result.stdout for result in results] == ["old a\n", "old b\n"]


@pytest.mark.parametrize("locks", [True, False])
def test_own_locks_order_a_shared_counter(tree, tmp_path, locks):
    """Each waits for the other to have counted, which a hold between them would prevent."""
    (tree / "count").write_text("0\n")

    def side(own, other):
        count = f"n=$(cat count); touch ../read-{own}; {'' if locks else until(tmp_path / f'read-{other}') + ';'}"
        count += " echo $((n + 1)) > count"
        if not locks:
            return launch(count, tree)
        return launch(f"( flock 9; {count} ) 9> guard; touch ../{own}; {until(tmp_path / other)}", tree)

    results = [finish(process) for process in [side("a", "b"), side("b", "a")]]
    if locks:
        assert [(result.returncode, result.output) for result in results] == [(0, "")] * 2
        assert (tree / "count").read_text() == "2\n"
    else:
        assert sorted(result.returncode for result in results) == [0, 75]


def test_writing_the_same_bytes_again_loses_no_update(tree, tmp_path):
    (tree / "list").write_text("a\nb\n")

    def side(own, other):
        return launch(f's=$(sort list); touch ../{own}; {until(tmp_path / other)}; echo "$s" > list', tree)

    assert [finish(process).returncode for process in [side("a", "b"), side("b", "a")]] == [0, 0]
    assert (tree / "list").read_text() == "a\nb\n"


def test_cycle_through_a_lock_ends(tree, tmp_path):
    """A holds the lock and waits for C's file; C waits for B's; B waits for the lock."""
    first = launch(f"exec 9> guard; flock 9; touch ../a; {until(tmp_path / 'c')}; cat c", tree)
    second = launch(f"{until(tmp_path / 'a')}; echo half > b; touch ../b; flock guard true; echo whole > b", tree)
    third = launch(f"{until(tmp_path / 'b')}; echo half > c; touch ../c; cat b; echo whole > c", tree)
    results = [finish(process) for process in (first, second, third)]
    assert 75 in [result.returncode for result in results]
    assert not any("half" in result.stdout for result in results)


@pytest.mark.parametrize(
    ("writes", "name", "env"),
    [(">>", "all.log", {}), (">", "__pycache__/m.pyc", {}), (">", "index.db", {"INKDRY_SHARED": "*.db"})],
)
def test_sharing_by_design_holds_nobody(tree, go, writes, name, env):
    (tree / "__pycache__").mkdir()
    first = launch(f"exec 3{writes} {name}; {until(go)}", tree, env=env)
    wait_until((tree / name).exists)
    assert finish(launch(f"echo mine {writes} {name}", tree, env=env)).output == ""
    assert (tree / name).read_text() == "mine\n"
    go.touch()
    finish(first)


@pytest.mark.parametrize(("writes", "name"), [(">>", "list"), (">", "deps.lock"), (">", "../stage/f")])
def test_what_only_looks_shared_is_waited_for(tree, writes, name):
    (tree.parent / "stage").mkdir()
    pipe = tree.parent / "pipe"
    os.mkfifo(pipe)
    writer = launch(f"echo one {writes} {name}; sleep 600 & echo $! > {pipe}; wait; echo two >> {name}", tree)
    sleeper = int(pipe.read_text())
    reader = launch(f"cat {name}", tree)
    assert is_held(reader)
    os.kill(sleeper, signal.SIGTERM)
    assert finish(reader).stdout == "one\ntwo\n"
    finish(writer, check=True)


def test_nested_launcher_is_part_of_the_action(tree):
    assert finish(launch(f"echo mine > f; {LAUNCH} cat f; env -i {LAUNCH} /bin/cat f", tree)).output == "mine\nmine\n"
    assert len(load(str(tree)).actions) == 1
