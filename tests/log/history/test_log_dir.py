"""The present state of a build directory, and pruning."""

import os
import socket
import threading

import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from launcher.errors import UserError
from launcher.log.history.latest import EARLIER_CUT
from launcher.log.history.log_dir import KEPT_LOGS, MAX_LOGS, log_paths, new_log
from launcher.log.history.pruning import prune
from launcher.log.history.state_location import state_directory
from launcher.log.load import load
from launcher.log.records import Header, Hold, Plan, PlanUse, Rule, Version
from launcher.log.writer import LogWriter
from tests.support.logs import action, log_of, written
from tests.support.synthetic import SyntheticBuild


class Directory:
    """A build directory whose logs are written by hand."""

    def __init__(self, path):
        path.mkdir(parents=True, exist_ok=True)
        (path / "CMakeCache.txt").write_text(f"CMAKE_HOME_DIRECTORY:INTERNAL={path.parent}\n")
        self.path = str(path)
        self.state = state_directory(self.path)
        self.header = Header(roots={"SOURCE": str(path.parent), "BUILD": self.path})

    def add(self, content):
        path, file = new_log(self.state)
        with file:
            file.write(content)
        return path

    def log(self, *actions, **fields):
        return self.add(written(log_of(*actions, header=self.header, **fields)))

    def ends(self):
        return {loaded.id: loaded.end for loaded in load(self.path).actions}


@pytest.fixture
def build(tmp_path, monkeypatch):
    monkeypatch.delenv("INKDRY_DIR", raising=False)
    return Directory(tmp_path / "project" / "build")


def plan(*names, name="p"):
    return Plan(name, "ninja", "${BUILD}", tuple(Rule(rule) for rule in names))


def planned(name, end, plan="p", **fields):
    return action(name, plan=plan, rule=name, end=end, **fields)


def test_the_latest_action_of_each_rule_stands_with_its_own_holds(build):
    held = (Hold("${BUILD}/a.h", "read", "due", 0, 1, "released"),)
    build.log(action("a", end=1, holds=held), action("b", end=2, holds=held))
    build.log(action("a", end=3))
    for path in (build.path, build.state):
        assert load(path).actions == [action("b", end=2, holds=held), action("a", end=3)]


def test_of_two_builds_at_once_the_action_that_ended_last_stands(build):
    build.log(action("a", end=9))
    build.log(action("a", end=5))
    assert build.ends() == {"a": 9}


def test_a_brief_load_leaves_out_only_the_sets_of_paths(build):
    inputs = [Version("/a.h", "00")]
    build.log(action("a", inputs=inputs, missing=["/b.h"], depends=["/a.h"]))
    assert load(build.path, brief=True).actions == [action("a", inputs=inputs)]


def test_a_relative_inkdry_dir_starts_from_the_build_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("INKDRY_DIR", "state")
    Directory(tmp_path).log(action("a"))
    assert load(str(tmp_path)).actions == [action("a")] and log_paths(str(tmp_path / "state"))


def test_a_rule_that_left_the_plan_takes_its_nested_builds_along(build):
    nested = [planned("child", 2, "inner", parent="outer"), action("grandchild", end=1, parent="child")]
    plans, uses = [plan("outer", "kept"), plan("child", name="inner")], [PlanUse("inner", parent="outer")]
    build.log(*nested, planned("outer", 3), planned("kept", 4), action("unplanned", end=5), plans=plans, uses=uses)
    build.log(planned("outer", 6), plans=plans[:1])
    assert build.ends() == {"grandchild": 1, "child": 2, "kept": 4, "unplanned": 5, "outer": 6}
    assert load(build.path).uses == uses
    build.log(plans=[plan("kept")])
    assert build.ends() == {"kept": 4, "unplanned": 5}
    assert (load(build.path).plans, load(build.path).uses) == ({"p": plan("kept")}, [])


def test_goals_and_what_was_learned_follow_their_rules_into_a_new_plan(build):
    old = Plan("p", "ninja", "/", (Rule("module"), Rule("user", after=(2,)), Rule("former")))
    learned = Rule("user", inputs=("a.mod",), after=(2, 0))
    build.log(plans=[old], uses=[PlanUse("p", (1,), learned=((1, learned),))])
    for _ in range(2):
        build.log(plans=[plan("user", "former", "module")], uses=[PlanUse("p", (1,))])
    state = load(build.path)
    assert [use.goals for use in state.uses] == [(0,), (1,)]
    assert state.plans["p"].rules[0] == Rule("user", inputs=("a.mod",), after=(2,))


def test_a_copy_of_a_rule_is_forgotten_once_the_plan_has_it_wait_for_another(build):
    def copies(*after, always=False):
        rules = (
            Rule("first", copy_of=0),
            Rule("between", after=after),
            Rule("second", after=(1,), copy_of=0, always=always),
        )
        return [Plan("p", "cmake-make", "${BUILD}", rules)]

    build.log(planned("second", 2, start=1), planned("first", 3, start=1), plans=copies())
    assert build.ends().keys() == {"first", "second"}
    build.log(plans=copies(0, always=True))
    assert build.ends().keys() == {"first", "second"}
    build.log(plans=copies(0))
    assert build.ends().keys() == {"first"}
    build.log(planned("second", 5, start=4), plans=copies(0))
    assert build.ends().keys() == {"first", "second"}


def test_a_rule_that_lost_its_commands_and_a_command_that_was_edited_are_forgotten(build):
    outputs = (Version("${BUILD}/out", "00"),)
    build.log(planned("a", 1), action("sh-1", end=2, outputs=outputs), action("sh-2", end=3), plans=[plan("a")])
    build.log(action("sh-3", end=4, outputs=outputs), plans=[Plan("p", "ninja", "/", (Rule("a", phony=True),))])
    assert build.ends() == {"sh-2": 3, "sh-3": 4}


def test_plans_for_other_variables_do_not_pile_up(build):
    for number in range(3):
        name = f"Makefile ID {number}"
        build.log(planned("a", number, name), plans=[Plan(name, "make", "/", (Rule("a"),))], uses=[PlanUse(name)])
    assert list(load(build.path).plans) == [use.plan for use in load(build.path).uses] == [name]


def test_a_file_stays_created_by_the_rule_that_overwrites_it(build):
    outputs = (Version("${BUILD}/out", "00"),)
    for end, created in enumerate([("${BUILD}/out",), (), ()]):
        build.log(action("a", end=end, outputs=outputs, created=created))
    assert [(one.end, one.created) for one in load(build.path).actions] == [(2, ("${BUILD}/out",))]


def test_earlier_actions_keep_their_files_when_the_roots_change(build, tmp_path):
    read = [Version("${SOURCE}/a.h", "00"), Version(f"{tmp_path}/beside/b.h", "00"), Version("${BUILD}/c.h", "00")]
    build.log(planned("a", 1, inputs=read, missing=["${SOURCE}/none.h"]), plans=[plan("a")])
    build.header = Header(roots={"SOURCE": str(tmp_path), "BUILD": build.path})
    for number in range(2, 2 * MAX_LOGS):
        build.log(action("b", end=number))
        prune(build.state)
        first = load(build.path).actions[0]
        assert {one.path for one in first.inputs} == {"${SOURCE}/project/a.h", "${SOURCE}/beside/b.h", "${BUILD}/c.h"}
        assert list(first.missing) == ["${SOURCE}/project/none.h"]


def test_what_a_log_missed_counts_until_everything_has_run_again(build):
    build.log(action("a", end=1), action("b", end=2), gaps=["lost"], truncated=True)
    assert load(build.path).truncated
    build.log(action("a", end=3))
    assert (load(build.path).truncated, load(build.path).gaps) == (False, ["lost", EARLIER_CUT])
    build.log(action("b", end=4))
    assert load(build.path).gaps == []


def test_an_unreadable_log_is_a_gap_unless_it_is_the_only_one(build):
    build.add(zstandard.compress(b'{"format":3,"inkdry":{}}\n'))
    with pytest.raises(UserError, match="format 3, newer"):
        load(build.path)
    build.log(action("a"))
    build.add(b"")
    (gap,) = load(build.path).gaps
    assert "format 3, newer" in gap and build.ends() == {"a": 0}


def test_a_log_is_in_progress_while_its_writer_lives(build):
    path, file = new_log(build.state)
    with file:
        LogWriter(file, build.header)
        assert not load(build.path).truncated and not load(path).truncated
    assert load(build.path).truncated and load(path).truncated


@pytest.mark.parametrize("given_as", ["directory", "file"])
def test_a_live_coordinator_is_asked_to_flush_and_a_dead_one_is_ignored(build, tmp_path, monkeypatch, given_as):
    path, file = new_log(build.state)
    writer, requests = LogWriter(file, build.header), []
    writer.action(action("pending"))
    deep = tmp_path / ("long" * 40)
    deep.mkdir()
    monkeypatch.chdir(deep)
    os.mkdir(f"{build.state}/live")
    for name in ("dead", "gone", "live"):
        os.symlink(deep / name, f"{build.state}/live/{name}")

    def serve():
        with listener.accept()[0] as connection:
            requests.append(connection.recv(8))
            writer.close()

    with file, socket.socket(socket.AF_UNIX) as listener, socket.socket(socket.AF_UNIX) as dead:
        dead.bind("dead")
        listener.bind("live")
        listener.listen()
        threading.Thread(target=serve, daemon=True).start()
        assert load(path if given_as == "file" else build.path).actions == [action("pending")]
    assert requests == [b"\0\0\0\0Y\0\0\0"]


@pytest.mark.parametrize("with_sources", [False, True])
def test_roots_follow_a_directory_that_was_moved(build, tmp_path, with_sources):
    build.log(action("a"))
    moved = tmp_path / "elsewhere" / "build"
    if with_sources:
        os.rename(tmp_path / "project", moved.parent)
    else:
        os.renames(build.path, moved)
        (tmp_path / "project").mkdir()
    state = load(str(moved))
    assert state.actions == [action("a")]
    assert state.roots.expand("${BUILD}/a.o") == f"{moved}/a.o"
    assert state.roots.expand("${SOURCE}") == str(moved.parent if with_sources else tmp_path / "project")
    assert state.roots.path(f"{build.path}/a.o") == "${BUILD}/a.o"


def test_build_directories_that_share_inkdry_dir_stay_apart(tmp_path, monkeypatch):
    monkeypatch.setenv("INKDRY_DIR", str(tmp_path / "state"))
    first, second, unbuilt = (Directory(tmp_path / name) for name in ("first", "second", "unbuilt"))
    for number in range(MAX_LOGS):
        first.log(action("a", end=number))
        second.log(action("a", end=100 + number))
    prune(first.state)
    assert len(log_paths(first.state)) < MAX_LOGS
    assert (first.ends(), second.ends()) == ({"a": MAX_LOGS - 1}, {"a": 99 + MAX_LOGS})
    with pytest.raises(UserError, match="no build has been logged there"):
        load(unbuilt.path)


def test_a_node_without_a_log_is_not_told_to_configure_a_build(tmp_path):
    (tmp_path / "node.json").write_text("{}")
    with pytest.raises(UserError, match="that node has run no job yet"):
        load(str(tmp_path))


NAMES = st.sets(st.sampled_from("abcde")).map(sorted)


@settings(max_examples=15)
@given(st.lists(st.tuples(NAMES, NAMES), min_size=MAX_LOGS + 1, max_size=2 * MAX_LOGS))
def test_pruning_keeps_the_present_state(tmp_path_factory, builds):
    whole, pruned = (Directory(tmp_path_factory.mktemp("build")) for _ in range(2))
    for number, (ran, others) in enumerate(builds):
        for build in (whole, pruned):
            actions = [planned(name, number, outputs=(Version(name, str(number)),)) for name in ran]
            build.log(*actions, plans=[plan(*{*ran, *others})], facts={str(number): {}})
        prune(pruned.state)
        assert len(log_paths(pruned.state)) <= MAX_LOGS
    expected, state = load(whole.path), load(pruned.path)
    assert (pruned.ends(), state.plans) == (whole.ends(), expected.plans)
    assert {one.outputs[0].sha256 for one in state.actions} <= state.facts.keys()


def test_pruning_spares_large_running_unreadable_and_recent_logs(build):
    spared = [build.log(*SyntheticBuild(20).actions()), build.add(b"not a log")]
    running, file = new_log(build.state)
    with file:
        small = [build.log(action(f"a{number}")) for number in range(MAX_LOGS)]
        before, files = load(build.path), [os.stat(path).st_ino for path in spared]
        prune(build.state)
    assert log_paths(build.state) == [*spared, running, *small[-KEPT_LOGS - 1 :]]
    assert [os.stat(path).st_ino for path in spared] == files
    assert load(build.path) == before
