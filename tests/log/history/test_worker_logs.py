"""A node's rotating log, and merges that real daemons cannot be made to provoke."""

import os
import random

import pytest
from msgspec.structs import replace

from launcher.analysis.check import check
from launcher.analysis.distributed.merge import NO_LOG, merge
from launcher.cli.main import main
from launcher.errors import UserError
from launcher.log.history.log_dir import log_paths
from launcher.log.history.worker_dir import SMALLEST_LIMIT, RotatingLog, Settings, node_header
from launcher.log.history.worker_logs import node_logs
from launcher.log.records import Action, Command, Header, Log, Version
from launcher.log.writer import write_log

SETTINGS = Settings("rack", "0.0.0.0:3632", SMALLEST_LIMIT)
CLIENT = Header(roots={"SOURCE": "/s", "BUILD": "/b"}, host="desk", build_argv=("ninja",))


def job(node, source, output=None, tool="gcc-1", start=0.0):
    return Action(
        id=source,
        kind="compile",
        commands=(Command(("/usr/bin/gcc", "-c", "${INPUT}"), "/tmp"),),
        host=node,
        start=start,
        end=start + 1,
        inputs=(Version("${INPUT}", source), Version("/usr/bin/gcc", tool)),
        executed=("/usr/bin/gcc",),
        outputs=(Version("${OUTPUT}", output or f"object of {source}"),),
    )


def node(*jobs):
    return Log(header=node_header(jobs[0].host), actions=list(jobs))


def client(**workers):
    actions = [
        replace(
            job("desk", source),
            outputs=(Version(f"${{BUILD}}/{source}.o", f"object of {source}"),),
            notes={"engine": "distcc", "compiled": "remote", "worker": worker},
        )
        for source, worker in workers.items()
    ]
    return Log(header=CLIENT, actions=actions)


def hosts(*logs):
    return {action.id: action.host for action in merge(logs).log.actions}


def test_the_logs_stay_within_their_size_and_keep_the_newest_jobs(tmp_path):
    log, noise = RotatingLog(str(tmp_path)), random.Random(1)
    names = [noise.randbytes(200).hex() for _ in range(400)]
    for name in names:
        log.add(job("rack", name), SETTINGS)
        assert sum(map(os.path.getsize, log_paths(f"{tmp_path}/.inkdry"))) <= SETTINGS.limit
    kept = [action.id for part in node_logs(str(tmp_path)) for action in part.actions]
    assert 50 < len(kept) < len(names)
    assert kept == names[-len(kept) :]


def test_a_log_that_was_deleted_is_begun_again(tmp_path):
    log = RotatingLog(str(tmp_path))
    log.add(job("rack", "a"), SETTINGS)
    os.unlink(*log_paths(f"{tmp_path}/.inkdry"))
    log.add(job("rack", "b"), SETTINGS)
    assert [action.id for part in node_logs(str(tmp_path)) for action in part.actions] == ["b"]


@pytest.mark.parametrize("clock", [-1e9, 0, 4e9])
def test_nodes_behind_unknown_addresses_are_told_by_their_jobs_whatever_their_clocks(clock):
    left = node(*(job("left", source, start=clock) for source in "abc"))
    right = node(job("right", "a", start=-clock), job("right", "d"), job("right", "unrelated"))
    build = client(a="two:1", b="one:1", c="one:1", d="two:1")
    assert hosts(right, build, left, left) == {"a": "right", "b": "left", "c": "left", "d": "right"}
    assert merge([build, left, right]).foreign == 1
    partial = merge([build, left]).log
    assert [(action.host, action.unchecked) for action in partial.actions[:2]] == [("two:1", NO_LOG), ("left", None)]


def kinds(*logs):
    return [finding.kind for finding in check(merge(logs).log).findings if finding.kind.startswith("node")]


def test_a_compiler_that_a_node_has_replaced_since_is_no_finding():
    old, good = job("right", "a", "other", tool="gcc-0"), node(job("left", "a"))
    assert kinds(client(a="left:1"), good, node(old)) == ["node-compiler", "node-output"]
    assert kinds(client(a="left:1"), good, node(old, job("right", "z"))) == []


def test_different_outputs_of_one_compiler_are_a_finding():
    assert kinds(client(a="left:1"), node(job("left", "a")), node(job("right", "a", "other"))) == ["node-output"]


def test_two_builds_are_not_merged():
    with pytest.raises(UserError, match="different builds"):
        merge([client(), Log(header=replace(CLIENT, roots={"BUILD": "/other"}))])


def test_a_damaged_node_log_is_a_gap_and_no_input_is_overwritten(tmp_path, capsys):
    log, own = RotatingLog(f"{tmp_path}/rack"), tmp_path / "client"
    log.add(job("rack", "a"), SETTINGS)
    (tmp_path / "rack/.inkdry/logs/0.jsonl.zst").write_bytes(b"junk")
    with open(own, "wb") as file:
        write_log(client(a="rack:3632"), file)
    before = own.read_bytes()
    assert main(["merge", str(own), f"{tmp_path}/rack", "-o", str(own)]) == 2
    assert main(["merge", str(own), f"{tmp_path}/absent", "-o", f"{tmp_path}/out"]) == 2
    assert (own.read_bytes(), sorted(os.listdir(tmp_path))) == (before, ["client", "rack"])
    assert main(["merge", str(own), f"{tmp_path}/rack", "-o", f"{tmp_path}/out"]) == 0
    said = capsys.readouterr()
    assert "1 on rack" in said.out
    assert "0.jsonl.zst: not an inkdry log" in said.err
