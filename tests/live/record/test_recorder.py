"""The recorder's own process, and the excerpt of the plan that it logs for a small rebuild."""

import hashlib
import os
import shutil
import signal
import time
from pathlib import Path

import pytest

from launcher.live.ipc.access_buffer import stamp_of
from launcher.live.record import hashing
from launcher.live.record.hashing import Digests, LateDigests
from launcher.live.record.notes import NoteReader
from launcher.log.load import load, log_files
from launcher.log.roots import Roots
from tests.support.findings import faults
from tests.support.guarding import coordinator_of, until, wait_until
from tests.support.plans import TICK
from tests.support.project import INKDRY, finish, inkdry, run, start

RULE = "rule sh\n  command = $script\n"


def edge(line, script):
    return f"build {line}\n  script = {script.replace('$', '$$')}\n"


@pytest.fixture
def paused(tmp_path):
    """A build that overwrites one file and deletes another, stopped in its first job; and its recorder."""
    (tree := tmp_path / "tree").mkdir()
    (tree / "build.ninja").write_text(
        RULE
        + edge("first: sh", f"touch first; {until(tmp_path / 'go')}; echo old > small; head -c 300000 /dev/zero > big")
        + edge("second: sh first", "cat small big > second")
        + edge("third: sh second", "echo new > small; rm big; touch third")
        + edge("last: sh third", "touch last")
    )
    build = start(INKDRY, "run", "--", "ninja", cwd=tree)
    wait_until((tree / "first").exists)
    coordinator = coordinator_of(tree)
    (recorder,) = Path(f"/proc/{coordinator}/task/{coordinator}/children").read_text().split()
    return tree, build, int(recorder)


def test_no_job_waits_for_the_recorder_and_no_digest_is_lost(paused, tmp_path):
    tree, build, recorder = paused
    os.kill(recorder, signal.SIGSTOP)
    try:
        (tmp_path / "go").touch()
        wait_until((tree / "last").exists)
    finally:
        os.kill(recorder, signal.SIGCONT)
    finish(build, check=True)
    first, second, *_ = load(str(tree)).actions
    contents = {"${SOURCE}/small": b"old\n", "${SOURCE}/big": bytes(300_000)}
    expected = {(path, hashlib.sha256(content).hexdigest()) for path, content in contents.items()}
    assert expected <= {(version.path, version.sha256) for version in first.outputs}
    assert expected <= {(version.path, version.sha256) for version in second.inputs}


def test_a_build_outlives_its_recorder_and_does_not_pass_as_clean(paused, tmp_path):
    tree, build, recorder = paused
    wait_until(lambda: os.path.getsize(log_files(str(tree))[0]))
    os.kill(recorder, signal.SIGKILL)
    (tmp_path / "go").touch()
    finish(build, check=True)
    assert (tree / "last").exists()
    assert inkdry("check", tree).returncode == 3


@pytest.mark.parametrize("goals", [["object"], []], ids=["one-goal", "every-rule-a-goal"])
@pytest.mark.parametrize("is_racy", [False, True], ids=["ordered", "racy"])
def test_a_small_rebuild_logs_the_whole_plan_only_if_it_may_need_a_fix(tmp_path, is_racy, goals):
    (tree := tmp_path / "tree").mkdir()
    names = [hashlib.sha256(bytes(number)).hexdigest() for number in range(600)]
    (tree / "build.ninja").write_text(
        RULE
        + "".join(edge(f"{name}: sh", f"touch {name}") for name in names)
        + edge("header: sh", "echo 1 > header")
        + edge("middle: sh header", "touch middle")
        + edge(f"object: sh source {'' if is_racy else '|| middle'}", "cat source header > object")
    )
    run("ninja", *names, cwd=tree, check=True)
    inkdry("run", "--", "ninja", "middle", cwd=tree, check=True)
    (tree / "source").touch()
    inkdry("run", "--", "ninja", *goals, cwd=tree, check=True)
    first, rebuild = log_files(str(tree))
    assert (os.path.getsize(rebuild) < os.path.getsize(first) / 5) != is_racy

    inkdry("pack", tree, "-o", tmp_path / "bundle", check=True)
    copy = shutil.copy(rebuild, tmp_path)
    for log in (tree, tmp_path / "bundle"):
        assert [len(plan.rules) > len(names) for plan in load(str(log)).plans.values()] == [True]
    os.unlink(first)
    for log in (tree, copy, tmp_path / "bundle"):
        assert [finding.kind for finding in faults(log)] == ["missing-dependency"] * is_racy


def test_a_large_file_outside_the_roots_is_hashed_once_for_each_version(tmp_path, monkeypatch):
    def digest():
        return LateDigests(Roots({}), dict, str(cache)).version(str(tool), stamp_of(str(tool))).sha256

    cache, tool = tmp_path / "cache", tmp_path / "tool"
    tool.write_bytes(old := bytes(200_000))
    assert (digest(), cache.exists()) == (hashlib.sha256(old).hexdigest(), False)  # too young to be known by its times
    monkeypatch.setattr(hashing, "_SETTLED_SECONDS", 0)
    assert digest() == hashlib.sha256(old).hexdigest()
    (entry,) = cache.iterdir()
    entry.unlink()
    entry.symlink_to("remembered")
    assert digest() == "remembered"

    before = tool.stat()
    time.sleep(TICK)
    tool.write_bytes(new := b"1" * len(old))
    os.utime(tool, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert digest() == hashlib.sha256(new).hexdigest()


def test_a_directory_is_a_lock_if_it_was_made_and_removed_with_nothing_in_it():
    notes = [b"D:/lock", b"D:/scratch", b"c:/scratch/file", b"D:/kept", b"R:/scratch", b"R:/lock", b"R:/old"]
    assert NoteReader(Roots({}), Digests(Roots({}))).read(notes).lock_directories() == ["/lock"]
