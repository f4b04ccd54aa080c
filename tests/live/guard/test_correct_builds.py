"""Correct builds that look like races. Each must end as it does without inkdry."""

import pytest

from tests.support.guarding import messages
from tests.support.racing_rules import Rules

SERIAL = {
    "a look for the old program": (
        {"backup:": "if [ -f app ]; then cp app backup; else echo none > backup; fi", "app:": "echo new > app"},
        (),
    ),
    "a listing": ({"index:": "ls sub > index", "sub/b:": "echo > sub/b"}, ()),
    "a phony snapshot": ({"keep:": "cp stale kept", "stale: source": "cp source stale"}, ["keep"]),
    "clean and then all": ({"clean:": "cat stale > kept; rm -f stale", "stale: source": "cp source stale"}, ["clean"]),
    "a counter that a later phony rule raises": (
        {"app: source": "cp stale app", "raise:": "echo more >> stale"},
        ["raise"],
    ),
    "a scratch file that rules take turns with": (
        {
            "a: source": "echo a > scratch; touch a",
            "b: source": "cp scratch b",
            "c: source": "echo c > scratch; touch c",
            "d: source": "cp scratch d",
        },
        (),
    ),
}


def files_of(tree):
    return {path.name: path.read_text() for path in tree.directory.rglob("*") if path.is_file()}


@pytest.mark.parametrize("shape", SERIAL)
def test_a_serial_makefile_keeps_its_authors_order(tmp_path, shape):
    rules, phony = SERIAL[shape]
    tree = Rules(tmp_path, "make", rules, phony=phony, sources={"stale": "old\n", "sub/a": ""})
    for edit in ("first\n", "second\n"):  # the second build knows what the first has written
        tree.write("source", edit)
        plain = tree.plain()
        assert (plain.returncode, messages(tree.build())) == (0, [])
        assert files_of(tree) == files_of(plain.files)


def test_a_line_whose_failure_make_ignores_spoils_nothing(tmp_path):
    rules = {"gen:": "echo 1 > gen\n\t-@false\n\t@echo 2 >> gen", "reader: gen": "cp gen reader"}
    tree = Rules(tmp_path, "make", rules)
    assert messages(tree.build("-j2")) == []
    assert tree["reader"] == "1 2"


@pytest.mark.parametrize("status", ["exit 1", "kill -TERM $$"], ids=["failed", "killed"])
def test_sources_that_a_formatter_has_finished_stay_readable(tmp_path, status):
    rules = {"format:": f"echo neat > a.c; echo neat > b.c; {status}", "app: a.c": "cp a.c app"}
    tree = Rules(tmp_path, "make", rules, phony=["format"], sources={"a.c": "untidy\n", "b.c": "untidy\n"})
    assert tree.build("format", check=False).returncode != 0
    assert messages(tree.build("app")) == []
    assert tree["app"] == "neat"


def test_a_source_that_a_killed_step_was_writing_is_refused_with_advice_that_keeps_it(tmp_path):
    rules = {"format:": "echo half > a.c; kill -KILL $$", "app: a.c": "cp a.c app"}
    tree = Rules(tmp_path, "make", rules, phony=["format"], sources={"a.c": "a day of work\n"})
    tree.build("format", check=False)
    output = tree.build("app", check=False).output
    assert f"touch {tree.directory}/a.c" in output
    assert " rm " not in output
    (tree.directory / "a.c").touch()
    tree.build("app")


def test_a_refusal_removes_only_what_the_action_created(tmp_path):
    rules = {"de.po new: source": "echo more >> de.po; echo > new; cat gen >> de.po", "gen:": "false"}
    tree = Rules(tmp_path, "ninja", rules, sources={"de.po": "typed by hand\n", "source": ""})
    assert "inkdry: refused" in tree.build("-j1", check=False).output
    assert (tree["de.po"], tree["new"]) == ("typed by hand", None)


def test_an_optional_file_whose_rule_fails_outside_the_goals_stays_optional(tmp_path):
    rules = {"reader:": "(cat gen || echo none) > reader", "gen:": "echo half > gen; false"}
    tree = Rules(tmp_path, "ninja", rules)
    tree.build("reader")
    assert (tree["reader"], tree["gen"]) == ("none", None)


def test_generators_that_list_their_own_directory_do_not_wait_in_a_circle(tmp_path):
    rules = {f"f{n}:": f": > f{n}; set -- *; echo 1 > f{n}" for n in range(12)}
    tree = Rules(tmp_path, "ninja", rules)
    assert not any("refused" in one or "warning" in one for one in messages(tree.build("-j4")))
    assert {tree[f"f{n}"] for n in range(12)} == {"1"}


def poll(condition):
    return f"until {condition}; do sleep 0.1; done"


SERVE = "until [ -f done ]; do echo 80; sleep 0.1; done"
TALKING = {
    "a port file": {
        "server:": f"echo 80 > port.new; mv port.new port; {poll('[ -f done ]')}; touch server",
        "client:": f"{poll('[ -f port ]')}; cp port client; touch done",
    },
    "a declared log": {
        "server:": f"{SERVE} > server",
        "client:": f"{poll('grep -qs 80 server')}; head -1 server > client; touch done",
    },
    "a mkdir lock": {
        "server:": f"mkdir lock; echo 80 > port; rmdir lock; mkdir ../free; {poll('[ -d ../taken ]')}; "
        f"{poll('mkdir lock 2>&-')}; touch server",
        "client:": f"{poll('[ -d ../free ]')}; mkdir lock ../taken; cp port client; rmdir lock",
    },
    "a file outside the tree": {
        "server:": f"echo 80 > ../port; {poll('[ -f ../done ]')}; touch server",
        "client:": f"{poll('[ -s ../port ]')}; cp ../port client; touch ../done",
    },
    "a named pipe": {
        "server:": "mkfifo ../pipe; echo 80 > port; cat ../pipe > server",
        "client:": f"{poll('[ -p ../pipe -a -s port ]')}; cp port client; echo bye > ../pipe",
    },
    "a server in the background": {
        "server:": f"sh -c '{SERVE}' > log 2>&1 & env -i /bin/sh -c '{SERVE}' > log2 2>&1 & touch server",
        "client: server": f"{poll('grep -qs 80 log && grep -qs 80 log2')}; head -1 log > client; touch done",
    },
}


@pytest.mark.parametrize("shape", TALKING)
def test_steps_that_talk_through_files_do_not_hang(tmp_path, shape):
    tree = Rules(tmp_path, "ninja", TALKING[shape])
    assert not any("refused" in message for message in messages(tree.build("-j2")))
    assert tree["client"] == "80"


def test_a_slow_generator_that_rereads_a_file_is_not_taken_for_a_server(tmp_path):
    slow = "for n in $(seq 60); do read word < part; echo $word; sleep 0.2; done > gen"
    tree = Rules(tmp_path, "ninja", {"gen:": slow, "reader:": "wc -l < gen > reader"}, sources={"part": "1\n"})
    tree.build("-j2")
    assert tree["reader"] == "60"
