"""How two versions of a file are said to differ."""

import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from launcher.analysis.diff.contents import FileDifference, contrast
from launcher.log.roots import Roots

HERE, THERE = Roots({"SOURCE": "/here/src"}), Roots({"SOURCE": "/over/there/src"})


def between(first, second):
    return contrast(first, second, HERE, THERE)


@pytest.fixture
def make(tmp_path):
    def make(script):
        subprocess.run(f"rm -f out; {script}", shell=True, cwd=tmp_path, check=True)
        return (tmp_path / "out").read_bytes()

    return make


def test_text_shows_its_first_differing_lines():
    assert between(b"a\nb\nc\n", b"a\nB\nc\nd\n") == FileDifference("first differs at line 2", ("b",), ("B", "d"))


def test_the_same_lines_in_another_order():
    assert between(b"a\nb\nc", b"a\nc\nb").summary == "the same lines in another order, from line 2"


def test_line_ends_alone_are_no_other_order():
    assert between(b"a\n", b"a\r\n") == FileDifference("first differs at line 1", ("a",), ("a\r",))


def test_an_embedded_path():
    found = between(b"x\n// /here/src/a.td\n", b"x\n// /over/there/src/a.td\n")
    assert found == FileDifference(
        "an embedded path, from line 2", ("// /here/src/a.td",), ("// /over/there/src/a.td",)
    )


def test_a_long_line_is_shown_where_it_differs():
    found = between(b"x" * 9000 + b"one" + b"y" * 9000, b"x" * 9000 + b"two" + b"y" * 9000)
    assert ("xoney" in found.first[0], "xtwoy" in found.second[0], len(found.first[0]) < 200) == (True, True, True)


def test_elf_sections_are_named(make):
    def compiled(text):
        return make(f"echo 'const char text[] = \"{text}\"; int f(void) {{ return 1; }}' | gcc -xc -c - -o out")

    assert between(compiled("one"), compiled("two")) == FileDifference("ELF section .rodata")
    found = between(compiled("/here/src/a.c"), compiled("/over/there/src/a.c"))
    assert (found.summary.startswith("an embedded path; ELF sections .rodata"), found.first) == (
        True,
        ("/here/src/a.c",),
    )


def test_archive_members_are_named(make):
    first = make("echo 1 > a; echo 2 > a-member-with-a-long-name; ar Dqc out a a-*")
    assert between(first, make("ar Dqc out a-* a")).summary == "the same archive members in another order"
    assert between(first, make("ar Uqc out a a-*")).summary == "the same archive members with other headers"
    assert between(first, make("echo 3 >> a-member-with-a-long-name; ar Dqc out a a-*")).summary == (
        "archive member a-member-with-a-long-name"
    )


def test_other_binary_files_give_an_offset():
    assert (
        between(bytes(5000) + b"a", bytes(5000) + b"bc").summary == "first differs at byte 5,000; 5,001 and 5,002 bytes"
    )


@settings(max_examples=150)
@given(st.sampled_from([b"", b"\x7fELF\x02\x01\x01", b"!<arch>\n", b"!<thin>\n"]), st.binary(max_size=200), st.binary())
def test_malformed_files_are_still_contrasted(magic, first, second):
    assert between(magic + first, magic + first + b"!" + second).summary
