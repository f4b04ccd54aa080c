"""The option tables, against the tools themselves."""

import re
import shlex

import pytest

from launcher.tools.describe import describe
from launcher.tools.options import compilers, linkers
from launcher.tools.options.table import Options
from tests.support.project import run


def disagreements(tool, table, complaint, directory):
    """The options that the table and the tool count differently: one that takes a word complains when it comes last."""
    options = Options(table)
    expected = dict.fromkeys(options.alone, False) | dict.fromkeys(options.separate, True)
    said = {name: run(tool, name, cwd=directory, env={"LC_ALL": "C"}).stderr for name in expected}
    return [name for name, takes in expected.items() if bool(re.search(complaint, said[name])) != takes]


@pytest.mark.parametrize(
    ("tool", "table", "complaint"),
    [
        ("gcc", compilers.DRIVER, "missing"),
        ("gcc", compilers.GCC, "missing"),
        ("clang-19", compilers.DRIVER, "is missing"),
        ("clang-19", compilers.CLANG, "is missing"),
        ("nvcc", compilers.NVCC, "argument expected"),
    ],
    ids=["gcc-driver", "gcc", "clang-driver", "clang", "nvcc"],
)
def test_compilers_take_a_word_where_the_table_says(tool, table, complaint, tmp_path):
    assert disagreements(tool, table, complaint, tmp_path) == []


def test_each_linker_option_takes_a_word_in_some_linker(tmp_path):
    doubted = disagreements("ld.lld-19", linkers.LINKER, "missing arg", tmp_path)
    taken = {name for name in doubted if "no input files" in run("ld.bfd", name, "1", cwd=tmp_path).stderr}
    assert set(doubted) - taken == set()


def test_the_languages_of_suffixes_are_clangs(tmp_path):
    files = {f"a{suffix}": name for name, suffixes in compilers.SUFFIXES.items() for suffix in suffixes.split()}
    for name in files:
        (tmp_path / name).touch()
    # The first two need a device to be named, and the others are not Clang's.
    others = ("a.cu", "a.hip", "a.h++", "a.ixx", "a.sx")
    plain = {name: language for name, language in files.items() if name not in others}
    phases = run("clang-19", "-ccc-print-phases", "-c", *plain, cwd=tmp_path).stderr
    said = dict(re.findall(r'input, "(.*)", (\S+)', phases))
    assert {name: said[name] for name in plain} == plain


@pytest.mark.parametrize("compiler", ["gcc", "clang-19"])
@pytest.mark.parametrize(
    "arguments",
    ["-c d/a.c", "-S -MD d/a.c", "-c -MMD d/a.c -o d/x.y.o", "d/a.c", "-c -Wp,-MD,w d/a.c", "d/p.h", "-E d/a.c"],
)
def test_outputs_are_the_files_that_appear(compiler, arguments, tmp_path):
    (tmp_path / "d").mkdir()
    (tmp_path / "d/a.c").write_text("int main(void) { return 0; }")
    (tmp_path / "d/p.h").touch()
    before = set(tmp_path.rglob("*"))
    run(compiler, *arguments.split(), cwd=tmp_path, check=True)
    found = describe([compiler, *arguments.split()], str(tmp_path))
    assert {*found.outputs, found.depfile} - {None} == set(map(str, set(tmp_path.rglob("*")) - before))


@pytest.mark.parametrize("compiler", ["gcc", "clang-19"])
def test_search_order(compiler, tmp_path):
    for name in "abcde":
        (tmp_path / name).mkdir()
    argv = shlex.split(f"{compiler} -idirafter a -Ib -isystem b -Ic -iquote d -I e -Ic -E -v -xc -")
    searched = re.findall(r"^ (\w)$", run(*argv, cwd=tmp_path, check=True).stderr, re.MULTILINE)
    assert describe(argv, str(tmp_path)).include_directories == tuple(f"{tmp_path}/{name}" for name in searched)
