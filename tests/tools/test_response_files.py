"""Reading response files."""

import os
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from launcher.tools.describe import describe
from launcher.tools.syntax.response_files import MAX_BYTES, MAX_FILES, MAX_NESTING, ResponseFiles, split
from tests.support.project import run


@pytest.mark.parametrize("compiler", ["gcc", "clang-19"])
def test_words_are_those_that_the_compiler_takes(compiler, tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/outer").write_text("-E\r\n-I'a b' \"-Ic'd\"\t-Ie\\ f -I'g\\'h' -I\"i\\\\j\"k @inner")
    (tmp_path / "inner").write_text("-Il")
    (tmp_path / "sub/inner").write_text("-Iwrong")
    argv = [compiler, "-v", "@sub/outer", "-xc", "-"]
    ignored = re.findall(r'nonexistent directory "([^/].*)"', run(*argv, cwd=tmp_path, check=True).stderr)
    found = describe(argv, str(tmp_path))
    assert len(ignored) == 6
    assert found.include_directories == tuple(f"{tmp_path}/{name}" for name in ignored)
    assert set(found.responses) == {f"{tmp_path}/sub/outer", f"{tmp_path}/inner"}


def test_what_cannot_be_read_stays_a_word(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "loop").write_text("@loop")
    with open(tmp_path / "huge", "wb") as huge:
        huge.truncate(MAX_BYTES + 1)
    for word in ("@absent", "@pipe", "@loop", "@huge", "@.", "@", "@a\0b", "@/dev/stdin"):
        responses = ResponseFiles(str(tmp_path))
        assert (responses.expand([word]), responses.complete) == ([word], False)


@pytest.mark.parametrize("width", [1, 10])
def test_a_deep_or_exploding_chain_ends(tmp_path, width):
    for level in range(MAX_NESTING + 1):
        (tmp_path / str(level)).write_text(f"@{level + 1} " * width)
    responses = ResponseFiles(str(tmp_path))
    assert len(responses.expand(["@0"])) <= MAX_FILES * width
    assert len(responses.texts) == MAX_NESTING


@given(st.lists(st.text(min_size=1)))
def test_escaped_words_come_back(words):
    assert split(" ".join("".join(f"\\{character}" for character in word) for word in words)) == words


@settings(max_examples=500)
@given(st.text() | st.text("'\"\\ \na\ufeff"))
def test_any_text_is_read_and_never_grows(text):
    assert sum(map(len, split(text))) <= len(text)
