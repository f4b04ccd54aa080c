"""What is read from binaries, symbols and headers, whole or damaged."""

import hashlib
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from launcher.abi.binaries import examine, indexed, symbols
from launcher.abi.compiler_identity import compiler_named
from launcher.abi.facts import FactRequest, FileToExamine
from launcher.abi.file_kinds import is_toolchain_header
from launcher.abi.mangling import qualified
from launcher.abi.settings import TABLE, settings_in, table
from launcher.analysis.check import check
from launcher.errors import UserError
from launcher.live.record import toolchain_facts
from tests.support.sketch import Sketch

SOURCE = """
namespace n { inline namespace v1 { struct S { S(); int get() const; }; S::S() {} int S::get() const { return 0; } } }
int free_function(n::S) { return 0; }
extern "C" int plain() { return 0; }
"""


@pytest.fixture(scope="module")
def binaries(tmp_path_factory):
    directory = tmp_path_factory.mktemp("binaries")
    (directory / "a.cpp").write_text(SOURCE)
    script = """
        g++ -fPIC -c a.cpp; clang++-14 -m32 -c a.cpp -o a-rather-long-member-name.o
        ar rcs both.a *.o; ar rcsT thin.a *.o; g++ -shared a.o -o a.so
    """
    subprocess.run(["sh", "-ec", script], cwd=directory, check=True)
    return directory


def test_an_archive_names_each_members_compiler_and_symbols(binaries):
    with open(binaries / "both.a", "rb") as file:
        fact, members, index = examine(file), list(symbols(file)), indexed(file)
    assert sorted(str(compiler_named(signature)) for signature in fact.compilers) == ["Clang 14.0.6", "GCC 12.2.0"]
    names = {("n", "v1", "S"), ("n", "v1", "S", "get"), ("free_function",), ("plain",)}
    assert [names <= set(map(qualified, member.defined)) for member in members] == [True, True]
    assert set(index) == members[0].defined | members[1].defined


def test_the_examiner_names_an_objects_compiler(binaries, tmp_path):
    path, examiner = binaries / "a.o", toolchain_facts.Examiner(str(tmp_path / "cache"))
    digest, status = hashlib.sha256(path.read_bytes()).hexdigest(), path.stat()
    examiner.ask(FactRequest("", [FileToExamine("binary", bytes(path), digest, status.st_size, status.st_mtime_ns)]))
    examiner.finish()
    (facts,) = examiner.answers
    assert [str(compiler_named(signature)) for signature in facts[digest].compilers] == ["GCC 12.2.0"]


def test_a_thin_archive_names_its_members(binaries):
    with open(binaries / "thin.a", "rb") as file:
        assert sorted(examine(file).members) == ["a-rather-long-member-name.o", "a.o"]


@given(st.sampled_from(["both.a", "thin.a", "a.so", "a.o"]), st.data())
@settings(max_examples=120)
def test_damage_never_raises(binaries, name, data):
    content = bytearray((binaries / name).read_bytes())
    for place, byte in data.draw(st.lists(st.tuples(st.integers(-900, 300), st.integers(0, 255)), max_size=6)):
        content[place % len(content)] = byte
    (binaries / "damaged").write_bytes(content[: data.draw(st.none() | st.integers(0, len(content)))])
    with open(binaries / "damaged", "rb") as file:
        assert all(map(compiler_named, examine(file).compilers))
        assert len(list(symbols(file))) <= 2
        indexed(file)


@pytest.mark.parametrize(
    ("text", "field", "value"),
    [
        ("#define M 2 // why", "defines", {"M": "2"}),
        ("#ifndef H\r\n#define H\r\n#  define M \\\r\n 2\r\n#endif", "defines", {"M": "2"}),
        ("// old\r#define M \\ \r 2\r", "defines", {"M": "2"}),
        ("#define M 2\n#undef M", "defines", {"M": ""}),
        ("#pragma once\n#if !defined(M)\n#define M 2\n#endif", "defaults", {"M": "2"}),
        ("#ifndef OTHER\n#define M 2\n#endif", "conditional", ("M",)),
        ("#ifndef H\n#define H\n#else\n#define M 2\n#endif", "conditional", ("M",)),
        ("/*\n#define M 2\n*/", "uses", ()),
    ],
)
def test_how_a_header_sets_a_macro(text, field, value):
    assert getattr(settings_in(table("M"), text, is_source=False), field) == value


@given(
    st.lists(st.sampled_from(["#if", "#ifndef", "#else", "#endif", "#define", " M", "\n", "/*", '"', "\\", "-", "="]))
)
def test_any_text_is_searched_and_any_table_read_or_refused(words):
    text = "".join(words)
    assert settings_in(table("M"), text, is_source=False).defines.keys() <= {"M"}
    try:
        assert table(text)[: len(TABLE)] == TABLE
    except UserError as error:
        assert "INKDRY_ABI" in str(error)


def test_the_toolchains_headers_are_told_from_others_beside_them():
    own = ("/usr/include/zlib.h", "/usr/include/llvm-19/llvm/ADT/Hashing.h", "/opt/sdk/include/error.h")
    system = ("/usr/include/stdio.h", "/usr/include/x86_64-linux-gnu/bits/types.h", "/usr/include/c++/12/vector")
    assert tuple(filter(is_toolchain_header, own + system)) == system


def test_facts_of_another_shape_are_as_good_as_none():
    sketch = Sketch().rule("app", reads="/opt/libx.a", kind="link")
    [note] = check(sketch.log(facts={"0" * 64: {"compilers": 3}, "2" * 64: {"macros": {"__GNUC__": "x"}}})).findings
    assert (note.kind, note.evidence) == ("unknown-compiler", ("/opt/libx.a was not examined",))
