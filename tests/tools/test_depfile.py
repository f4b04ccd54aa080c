"""Reading depfiles."""

import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from launcher.errors import UserError
from launcher.tools.syntax.depfile import MAX_BYTES, prerequisites, rules
from tests.support.project import run


@pytest.mark.parametrize("compiler", ["gcc", "clang-19"])
def test_odd_names_as_compilers_write_them(compiler, tmp_path):
    names = ["a b.h", "c#d.h", "e$f.h", "g:h.h", "é\u00a0.h", "\udcff.h", "i%j=(k).h", "#l.h", "m  n.h"]
    for number, name in enumerate(names):
        (tmp_path / name).write_text(f"int v{number};")
    (tmp_path / "x y.c").write_text("int x;")
    includes = [word for name in names for word in ("-include", name)]
    run(compiler, "-c", "x y.c", "-o", "o:u t.o", "-MMD", "-MP", "-MF", "x.d", *includes, cwd=tmp_path, check=True)
    listed = prerequisites((tmp_path / "x.d").read_bytes())
    assert [os.path.normpath(name) for name in listed] == ["x y.c", *names]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"a: b \\\r\n c\r\nb:\r\n", ["b", "c"]),
        (b"\xef\xbb\xbf# x: y\na z : b\tc # d\n\ne: c f", ["b", "c", "f"]),
        (b"a:b c", ["b", "c"]),
        (b"a:: b | c\nd:| e", ["b", "c", "e"]),
        (b"a: b\\c d\\\\\\ e f\\:g", ["b\\c", "d\\ e", "f:g"]),
        (b"a: b \\", ["b"]),
        (b"CXX_IMPORTS += m.c++m\n.PHONY: m.c++m\n", []),
        (b"", []),
    ],
)
def test_syntax(content, expected):
    assert prerequisites(content) == expected


def test_each_target_gets_its_own_rules_prerequisites():
    content = b"a.o a\\ b.d: a.c \\\r\n x$$.h # c: d\r\nx$$.h:\r\n"
    assert list(rules(content)) == [("a.o", ["a.c", "x$.h"]), ("a b.d", ["a.c", "x$.h"]), ("x$.h", [])]


@settings(max_examples=500)
@given(st.binary() | st.lists(st.sampled_from([bytes([byte]) for byte in b"a: \\\n\r#$|\xff"])).map(b"".join))
def test_any_bytes_give_distinct_names(content):
    names = prerequisites(content)
    assert all(names)
    assert len(names) == len(set(names))


def test_a_file_past_the_limit_is_refused():
    with pytest.raises(UserError, match="larger than 64 MiB"):
        prerequisites(bytes(MAX_BYTES + 1))
