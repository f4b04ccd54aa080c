"""Following includes without a preprocessor, against the real one."""

import os
import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from launcher.live.untraced.macros import Macros
from launcher.live.untraced.named_files import NamedFiles
from launcher.tools.syntax.depfile import prerequisites
from launcher.tools.syntax.directives import read_source


def followed(directory, *words):
    """The files under a directory that are certain to be read, and all that may be."""
    found = {}

    def look(path, certain):
        if not os.path.isfile(path):
            return None
        if path.startswith(f"{directory}/"):
            name = os.path.relpath(path, directory)
            found[name] = found.get(name) or certain
        return os.path.realpath(path)
        yield

    needs = NamedFiles({}, look, None, lambda path, tablegen: read_source(Path(path).read_bytes(), tablegen))
    assert list(needs.of(words, str(directory))) == []
    return {name for name, certain in found.items() if certain}, set(found)


def really_read(directory, *words):
    listing = subprocess.run([*words, "-M", "-MG", "-w"], cwd=directory, capture_output=True).stdout
    return {
        os.path.normpath(name) for name in prerequisites(listing) if Path(directory, name).is_file() and name[0] != "/"
    }


def write(directory, files):
    for name, text in files.items():
        (path := Path(directory, name)).parent.mkdir(exist_ok=True)
        path.write_bytes(text.encode())


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", " \t\n"])
def test_line_ends_as_editors_save_them(end, tmp_path):
    lines = ["\ufeff// first", "#include \\", '"a.h"', "// and \\", '#include "b.h"', ""]
    write(tmp_path, {"main.c": end.join(lines), "a.h": "", "b.h": ""})
    command = ("gcc", "main.c")
    assert followed(tmp_path, *command)[0] == really_read(tmp_path, *command) == {"main.c", "a.h"}


NAMES = st.sampled_from(["A", "B", "C", "EOF", "__linux__", "__hpux"])
CONDITIONS = st.recursive(
    st.one_of(NAMES, NAMES.map("defined({})".format), NAMES.map("defined {}".format), st.sampled_from("012")),
    lambda inner: st.one_of(
        inner.map("!{}".format),
        inner.map("({})".format),
        st.builds("{} {} {}".format, inner, st.sampled_from(["&&", "||", "==", "<", ">=", "+"]), inner),
    ),
    max_leaves=4,
)


def bodies(level):
    """A header includes only later ones, so that there is no endless recursion."""
    later = [f"{left}h{number}.h{right}" for number in range(level + 1, 5) for left, right in ('""', "<>")]
    line = st.one_of(
        st.sampled_from([*later, "<stdio.h>"]).map("#include {}".format),
        st.builds("#undef {0}\n#define {0} {1}".format, st.sampled_from("ABC"), st.sampled_from("012")),
        st.sampled_from("ABC").map("#undef {}".format),
    )
    return st.recursive(
        line,
        lambda inner: st.one_of(
            st.lists(inner, min_size=2, max_size=4).map("\n".join),
            st.builds("#ifndef {}\n{}\n#endif".format, NAMES, inner),
            st.builds(
                "#if {}\n{}\n#elif {}\n{}\n#else\n{}\n#endif".format, CONDITIONS, inner, CONDITIONS, inner, inner
            ),
        ),
        max_leaves=6,
    )


@settings(max_examples=60, derandomize=True)
@given(st.tuples(*map(bodies, range(5))), st.sets(st.integers(1, 4)), st.sampled_from(["-DA", "-DB=0", "-UC"]))
def test_the_compiler_reads_all_that_is_certain_and_only_what_is_possible(texts, guarded, option):
    with tempfile.TemporaryDirectory() as directory:
        wrap = "#ifndef G{0}\n#define G{0}\n{1}\n#endif\n".format
        write(directory, {f"h{at}.h": wrap(at, text) if at in guarded else text for at, text in enumerate(texts)})
        words = ("gcc", option, "-I.", "-x", "c", "h0.h")
        certain, possible = followed(directory, *words, "-c")
        assert certain <= really_read(directory, *words) <= possible


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ('\ufeff#include "x.h"\r\n', ()),
        ('/* a */ # /* b */ inc\\\r\nlude/* c */"x.h" // d\n', ()),
        ('const char *a = "/*", b = \'"\';\n#include "x.h"\n/**/', ()),
        ('auto a = R"x(\n#include "y.h"\n)x"; int b = 1\'000;\n#include "x.h"\n', ()),
        ('// \\\n#include "y.h"\n#define H "x.h"\n#include H\n', ()),
        ("#include <x.h>\n", ("-iquote", "first", "-Isecond")),
        ('#include "x.h"\n', ("-Isecond",)),
        ("#include <next.h>\n", ("-Ifirst", "-Isecond")),
        ('#include "pick.def"\n#define SECOND\n#include "pick.def"\n', ()),
        ('#ifdef FORCED\n#include "x.h"\n#endif\n', ("-include", "forced.h")),
    ],
)
def test_spellings_and_search_orders_are_the_compilers(tmp_path, text, options):
    files = dict.fromkeys(["x.h", "y.h", "first/x.h", "second/x.h", "second/next.h"], "")
    files |= {"first/next.h": "#include_next <next.h>\n", "forced.h": "#define FORCED\n", "a.cpp": text}
    write(tmp_path, files | {"pick.def": '#ifdef SECOND\n#include "y.h"\n#endif\n'})
    truth = really_read(tmp_path, "g++", *options, "a.cpp")
    assert len(truth) > 1
    assert followed(tmp_path, "g++", *options, "-c", "a.cpp") == (truth, truth)


def test_a_header_that_includes_itself_for_ever_is_left(tmp_path):
    write(tmp_path, {"a.c": '#include "a.c"\n#include "a.c"\n#include "b.h"\n', "b.h": ""})
    assert followed(tmp_path, "gcc", "-c", "a.c")[1] == {"a.c", "b.h"}


PIECES = ["#", "if", "def", "endif", "else", "include", "define", " ", "\n", '"', "/*", "//", "\\", "(", ")", "!", "\0"]


@given(
    st.lists(st.sampled_from([*PIECES, "defined", "<", ">", "A", "a.c", 'R"', "\xff", "pragma", "undef"])).map("".join)
)
def test_any_text_is_accepted(text):
    assert Macros(complete=True).holds("if", text) in (True, False, None)
    with tempfile.TemporaryDirectory() as directory:
        write(directory, {"a.c": text})
        assert "a.c" in followed(directory, "gcc", "-c", "a.c")[0]
        assert "a.c" in followed(directory, "llvm-tblgen", "a.c")[0]
