"""Under `inkdry run`, what was made from something that has changed is made again, and nothing else is."""

import json
import os
import signal
import sys

import pytest

from launcher.incremental.settings import known_state
from launcher.incremental.watch_list import is_unchanged
from tests.support.guarding import messages, until, wait_until
from tests.support.project import INKDRY, finish, inkdry, run, start
from tests.support.racing_rules import MAKES, NINJAS, Rules, tool_id

both_tools = pytest.mark.parametrize("tool", ["ninja", "make"])


def logged(rules):
    """Each rule also appends its name to a log."""
    return {head: f"echo {head.split(':')[0]} >> ran.log; {text}" for head, text in rules.items()}


def ran(build):
    """The rules that have run since the last call."""
    names = sorted((build["ran.log"] or "").split())
    build.write("ran.log", "")
    return names


@pytest.mark.parametrize("tool", [*NINJAS, *MAKES], ids=tool_id)
def test_every_kind_of_use_counts_and_no_noise_does(tmp_path, tool):
    rules = {
        "read: main": "cat main extra > read",
        "follows: read": "cp read follows",
        "ran:": "./tool > ran",
        "sought: main": "cat first/name > sought 2> /dev/null || cat second/name > sought",
        "tested: main": "if [ -e flag ]; then echo on; else echo off; fi > tested",
        "globbed: main": "cat parts/*.txt > globbed",
        "counted: main": "ls items | wc -l > counted",
        "linked: main": "cat current > linked",
        "calm: main": "cat /proc/uptime .git/HEAD ran.log > /dev/null; ls > /dev/null; cat main steady > calm",
    }
    sources = {"main": "main", "extra": " old", "tool": "#!/bin/sh\necho old", "second/name": "second", "flag": ""}
    sources |= {"parts/a.txt": "a", "items/one": "", "v1": "v1", "v2": "v2", "steady": "", ".git/HEAD": "one"}
    build = Rules(tmp_path, tool, logged(rules), sources=sources)
    (build.directory / "tool").chmod(0o755)
    (build.directory / "current").symlink_to("v1")
    build.build()
    ran(build)

    noise = {"extra": " old", "steady": "", ".git/HEAD": "two", "parts/a.txt~": "", "parts/notes.md": "", "new.c": ""}
    for name, text in noise.items():
        build.write(name, text)
    assert (messages(build.build()), ran(build)) == ([], [])

    edits = {"extra": " new", "tool": "#!/bin/sh\necho new", "first/name": "first", "parts/b.txt": "b", "items/two": ""}
    for name, text in edits.items():
        build.write(name, text)
    run("sh", "-c", "rm flag; ln -sf v2 current", cwd=build.directory, check=True)
    assert build.is_up_to_date()
    (line,) = messages(build.build("-j4"))
    assert line.startswith("inkdry: remaking ")
    right = {"read": "main new", "follows": "main new", "ran": "new", "sought": "first", "tested": "off"}
    right |= {"globbed": "ab", "counted": "2", "linked": "v2"}
    assert {name: build[name] for name in right} == right
    assert ran(build) == sorted(right)
    assert (messages(build.build()), ran(build), build.is_up_to_date()) == ([], [], True)


def test_a_script_that_imports_is_remade_for_its_module_only(tmp_path):
    sources = {"tools/gen.py": "import words\nprint(words.WORD)", "tools/words.py": "WORD = 'old'"}
    build = Rules(tmp_path, "make", logged({"out:": f"{sys.executable} -S tools/gen.py > out"}), sources=sources)
    build.build(env={"PYTHONDONTWRITEBYTECODE": None})
    ran(build)
    build.write("tools/other.py", "")
    assert (messages(build.build()), ran(build)) == ([], [])
    build.write("tools/words.py", "WORD = 'newer'")
    assert messages(build.build()) == ["inkdry: remaking out, because tools/words.py has changed"]
    assert build["out"] == "newer"


def test_a_rule_that_failed_runs_again(tmp_path):
    build = Rules(tmp_path, "make", {"out:": "echo one > out && ls $FLAG && echo two >> out"})
    assert build.build(env={"FLAG": "/nowhere"}, check=False).returncode == 2
    assert build.is_up_to_date()
    assert messages(build.build(env={"FLAG": "/"})) == [
        "inkdry: remaking out, because the last run failed or was killed"
    ]
    assert build["out"] == "one two"


def test_a_rule_that_was_killed_with_its_build_runs_again(tmp_path):
    flag = tmp_path / "flag"
    build = Rules(tmp_path, "make", {"out:": f"echo one > out; {until(flag)}; echo two >> out"})
    process = start(INKDRY, "run", "--", "make", cwd=build.directory)
    wait_until(lambda: build["out"])
    os.killpg(process.pid, signal.SIGKILL)
    finish(process)
    flag.touch()
    assert (build["out"], build.is_up_to_date()) == ("one", True)
    build.build()
    assert build["out"] == "one two"


def test_make_does_not_delete_an_output_that_a_forced_rule_never_wrote(tmp_path):
    rules = {"out: main": "grep -q good extra && cp extra out"}
    build = Rules(tmp_path, "make", rules, sources={"main": "", "extra": "good"}, extra=".DELETE_ON_ERROR:")
    build.build()
    build.write("extra", "bad")
    assert (build.build(check=False).returncode, build["out"]) == (2, "good")


@both_tools
def test_an_edited_output_is_named_and_kept(tmp_path, tool):
    rules = {"own: main": "cp extra own", "first: main": "cp extra first", "later: first": "cp first later"}
    build = Rules(tmp_path, tool, rules | {"free: main": "cp extra free"}, sources={"main": "", "extra": "old"})
    build.build()
    build.write("own", "mine")
    build.write("later", "mine too")
    build.write("extra", "new")
    remaking, warning = messages(build.build())
    assert [build[name] for name in ("own", "first", "later", "free")] == ["mine", "old", "mine too", "new"]
    assert remaking == "inkdry: remaking free, because extra has changed"
    assert all(name in warning.partition("has changed: ")[2] for name in ("own", "later"))

    for name in ("own", "later"):
        os.unlink(build.directory / name)
    build.build()
    assert [build[name] for name in ("own", "first", "later")] == ["new"] * 3


@both_tools
def test_plain_and_guarded_builds_take_turns(tmp_path, tool):
    rules = {"made: main": "cat main extra > made", "user: | made": "cp made user"}
    build = Rules(tmp_path, tool, logged(rules), sources={"main": "1 ", "extra": "old"})
    build.build()
    build.write("main", "2 ")
    run(tool, cwd=build.directory, check=True)
    assert (build["made"], build["user"]) == ("2 old", "1 old")
    ran(build)
    build.build()
    assert (ran(build), build["user"]) == (["user"], "2 old")
    assert (messages(build.build()), ran(build)) == ([], [])

    build.write("extra", "new")
    copied = messages(build.build())[1].partition("; see ")[2].removesuffix(" for a copy")
    assert (build["user"], build[f"{copied}/made"]) == ("2 new", "2 old")
    assert build.is_up_to_date()


def test_the_variable_leaves_out_inputs_and_outputs_or_everything(tmp_path):
    rules = {"a:": "cp version.h a", "b.doc:": "cp extra b.doc", "c:": "cp extra c"}
    build = Rules(tmp_path, "make", rules, sources={"version.h": "old", "extra": "old"})
    build.build()
    build.write("version.h", "new")
    build.write("extra", "new")
    assert (messages(build.build(env={"INKDRY_REMAKE_SKIP": "*"})), build["c"]) == ([], "old")
    build.build(env={"INKDRY_REMAKE_SKIP": "version.h:*.doc"})
    assert [build[name] for name in ("a", "b.doc", "c")] == ["old", "old", "new"]
    build.build()
    assert [build[name] for name in ("a", "b.doc")] == ["new", "new"]


def test_check_and_why_tell_of_a_stale_output(tmp_path):
    def stale():
        found = json.loads(inkdry("check", build.directory, "--format", "json").stdout)["findings"]
        return [(one["severity"], one["message"]) for one in found if one["kind"] == "stale-output"]

    rules = {"out: main": "cat main extra > out", "later: out": "cp out later"}
    build = Rules(tmp_path, "make", rules, sources={"main": "", "extra": "old"})
    build.build()
    build.write("extra", "new")
    assert stale() == [("error", "out is stale: extra has changed")]
    assert "STALE: it was made from out, for which extra has changed" in inkdry("why", build.directory, "later").stdout
    build.write("main", "make now sees a reason itself")
    assert stale() == []


def test_ninja_remakes_the_reader_of_a_side_effect_in_the_same_build(tmp_path):
    rules = {"stamp: source": "cp source header; touch stamp", "object: header | stamp": "cp header object"}
    build = Rules(tmp_path, "ninja", rules, sources={"source": "old", "header": ""})
    build.build()
    build.write("source", "new")
    plain = build.plain().files
    build.build()
    assert (plain["header"], plain["object"], build["object"]) == ("new", "old", "new")


def test_makes_other_kinds_of_target(tmp_path):
    makefile = """
%.middle: %.in ; cat $< extra > $@
%.last: %.middle ; cp $< $@
folder: a.in ; mkdir -p $@; cp extra $@/file
once: ; mkdir $@; cp extra $@/file
one two &: a.in ; cp extra one; cp extra two
"""
    sources = {"a.in": "", "extra": "old"}
    build = Rules(tmp_path, "make", {}, sources=sources, extra=makefile, goals="a.last folder once two")
    build.build()
    build.write("extra", "new")
    assert (build["a.middle"], build.is_up_to_date()) == (None, True)
    build.build()
    assert [build[name] for name in ("a.last", "folder/file", "two", "once/file")] == ["new", "new", "new", "old"]
    assert messages(build.build()) == []


@both_tools
def test_an_edge_that_has_just_been_taken_out_still_counts(tmp_path, tool):
    build = Rules(tmp_path, tool, {"out: main": "cp main out"}, sources={"main": "old"})
    build.build()
    name = "build.ninja" if build.is_ninja else "Makefile"
    build.write(name, (build.directory / name).read_text().replace(" main\n", "\n"))
    build.write("main", "new")
    assert build.is_up_to_date()
    build.build()
    assert build["out"] == "new"


@pytest.mark.parametrize("tool", MAKES, ids=tool_id)
def test_an_output_that_has_become_a_source_does_not_stop_make(tmp_path, tool):
    build = Rules(tmp_path, tool, {"table:": "cp extra table", "out:": "cp extra out"}, sources={"extra": "old"})
    build.build()
    build.write("Makefile", "all: table out\nout:\n\tcp extra out\n")
    build.write("extra", "new")
    build.build()
    assert (build["table"], build["out"]) == ("old", "new")


def test_nothing_is_said_of_a_rule_that_a_stamp_reruns(tmp_path):
    rules = {"a.lo: a.c": "cp a.c a.o; touch a.lo", "lib: a.lo": "cp a.o lib"}
    build = Rules(tmp_path, "make", rules, sources={"a.c": "old"})
    build.build()
    build.write("a.c", "new")
    assert (messages(build.build()), build["lib"]) == ([], "new")


@both_tools
def test_the_logs_are_searched_after_a_source_is_deleted_but_not_after_a_clean(tmp_path, tool):
    rules = {"middle: source": "cat source > middle", "last: middle": "cat middle > last"}
    build = Rules(tmp_path, tool, rules, sources={"source": "one"})
    build.build()
    state = known_state(directory := str(build.directory))
    for name, needs_search in (("middle", False), ("source", True)):
        (build.directory / name).unlink()
        assert is_unchanged(state, directory) != needs_search


BUILT_SOURCES = """\
all: header
\t$(MAKE) -s user header
header: main
\techo $@ >> ran.log
\tcat main extra > $@
user: main
\techo $@ >> ran.log
\tcat header extra > $@
\ttouch $@
"""


@pytest.mark.parametrize("make", MAKES, ids=tool_id)
def test_a_sub_make_remakes_each_rule_once_and_as_one_action(project, make):
    """Automake's makefiles have this shape."""
    source = project.write({"Makefile": BUILT_SOURCES, "main": "", "extra": "0"}).source
    for text in "012":
        project.write({"extra": text, "ran.log": ""})
        closing = inkdry("run", "--", make, "-j4", cwd=source, check=True).stderr.splitlines()[-1]
        assert closing.startswith("inkdry: 3 actions, 0 holds, 0 findings")
        assert [(source / name).read_text() for name in ("user", "ran.log")] == [text * 2, "header\nuser\n"]
