"""Reading shell text, checked against real shells."""

import shlex
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from launcher.tools.syntax.shell import MAX_NESTING, plain_command, script_of, simple_commands

SHELL_LIKE = st.lists(
    st.sampled_from([*"'\"\\$`(){};&|<>#= \n\t*a", "cd ", "$(", "${", "<<", "<<E\n", "E\n", "&&", "if ", "\udcff"])
).map("".join)


def words_of(text):
    return [command.words for command in simple_commands(text)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (": && cc a.c && :", [[":"], ["cc", "a.c"], [":"]]),
        ("a|b||c;d&e\nf", [["a"], ["b"], ["c"], ["d"], ["e"], ["f"]]),
        ("A=1 B='x y' cc C=2 >out 2>&1 <in -c", [["cc", "C=2", "-c"]]),
        ("if test -f a; then cc a; else { ! b; }; fi", [["test", "-f", "a"], ["cc", "a"], ["b"]]),
        ("a $(b; c ')' \")\" $(d)) `e; f` ${g:-;}; h", [["a", "$(b; c ')' \")\" $(d))", "`e; f`", "${g:-;}"], ["h"]]),
        ("a b#c # cc d\ne", [["a", "b#c"], ["e"]]),
        ("cat <<'E' >f; a\ncc -c x.c\nE\nb", [["cat"], ["a"], ["b"]]),
        ("a \\\n b", [["a", "b"]]),
        ("echo 'cc -c a.c; cc'", [["echo", "cc -c a.c; cc"]]),
    ],
)
def test_commands(text, expected):
    assert words_of(text) == expected


def test_directories_follow_cd_and_subshells():
    commands = simple_commands("a; cd x && b && (cd y; c); cd z | d; cd /w; e")
    directories = {command.words[0]: command.directory for command in commands if command.words[0] != "cd"}
    assert directories == {"a": None, "b": "x", "c": "x/y", "d": "x", "e": "/w"}


@pytest.mark.parametrize(
    ("argv", "expected"),
    [
        (["/bin/sh", "-c", "a"], "a"),
        (["bash", "-e", "-o", "pipefail", "-c", "a", "name"], "a"),
        (["dash", "-ec", "a"], "a"),
        (["sh", "script", "-c", "a"], None),
        (["python", "-c", "a"], None),
        (["sh", "-c"], None),
        ([], None),
    ],
)
def test_script_of(argv, expected):
    assert script_of(argv) == expected


def test_a_chain_around_one_command_is_that_command():
    text = ': && cd \'/a b\' && cd c && cc "-DX=\\"y\\"" a.c && :'
    assert plain_command(["/bin/sh", "-c", text], "/") == (("cc", '-DX="y"', "a.c"), "/a b/c")


@pytest.mark.parametrize(
    "text",
    [
        *("a && b", "a; :", "a || :", "a &", "(a)", "! a", "a > b", "X=1 a", "a $X", "a *.c", "a ~/b", "a 'b", "a &&"),
        *("echo a", "cd .. && a", "cd && a", "cd - && a", "a && cd b", ": > f && a", ":", ""),
    ],
)
def test_anything_that_needs_the_shell_keeps_it(text):
    assert plain_command(["sh", "-c", text], "/x") == (("sh", "-c", text), "/x")


@settings(max_examples=150)
@given(st.lists(st.sampled_from([*"'\"\\ a=#\n$", "\\\\", "''", '""', "é"])).map("".join))
def test_literal_words_are_those_that_the_shell_makes(arguments):
    text = f"/usr/bin/printf '%s\\0' first {arguments}"
    argv, _ = plain_command(["sh", "-c", text], "/")
    if argv[0] != "sh":
        assert subprocess.run(["sh", "-c", text], capture_output=True, text=True).stdout.split("\0")[:-1] == [*argv[2:]]


@given(st.lists(st.text(), min_size=1))
def test_quoted_words_come_back(words):
    assert words_of(shlex.join(["tool", *words])) == [["tool", *words]]


@settings(max_examples=500)
@given(SHELL_LIKE | st.text())
def test_any_text_gives_ordered_commands_inside_it(text):
    places = [place for command in simple_commands(text) for place in (command.start, command.end)]
    assert places == sorted(places)
    assert all(0 <= place <= len(text) for place in places)
    assert plain_command(["sh", "-c", text], "/")[1].startswith("/")


@pytest.mark.parametrize("opener", ["(", "a $(", "cd abcdefghijklmnopqrstuvwxyz;"])
def test_text_past_the_limits_has_no_commands(opener):
    assert simple_commands(opener * 20 + "a")
    assert simple_commands(opener * (MAX_NESTING + 1) + "a") == []
