"""`inkdry diff` on real builds."""

import shutil

import pytest

from tests.support.project import GENERATORS, MAKE, Project, inkdry
from tests.support.replays import as_json, base_names, ninja_project

FILES = {
    "CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.20)
        project(two C)
        add_library(part part.c)
        add_executable(app app.c)
        target_link_libraries(app part)
    """,
    "part.c": "const char *file = __FILE__;\nint part(void) { return 1; }\n",
    "app.c": "int part(void);\nint main(void) { return !part(); }\n",
}


def build(directory, *options, files=None, **settings):
    project = Project(directory).write(FILES | (files or {})).configure("-DCMAKE_C_FLAGS=-g", *options, **settings)
    project.build(check=True, env=settings.get("env"))
    return project.binary


def roots(first, second):
    report = as_json("diff", first, second, status=1)
    return {(*base_names(root["outputs"]), root["cause"]) for root in report["roots"]}, base_names(report["derived"])


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    return build(tmp_path_factory.mktemp("first"))


@pytest.mark.parametrize("generator", GENERATORS)
def test_the_same_sources_elsewhere_show_no_difference(first, tmp_path, generator):
    result = inkdry("diff", first, build(tmp_path / "a/b", generator=generator))
    assert (result.returncode, result.output) == (0, "No difference in 4 actions.\n")


def test_an_edited_source_is_shown_also_from_a_bundle(first, tmp_path):
    second = build(tmp_path / "second", files={"part.c": FILES["part.c"].replace("1", "2")})
    assert roots(first, second) == ({("part.c.o", "source")}, ["app", "libpart.a"])
    inkdry("pack", second, "-o", tmp_path / "bundle", check=True)
    shutil.rmtree(second.parent)
    lines = inkdry("diff", first, tmp_path / "bundle").stdout.splitlines()
    assert lines[1:] == [
        "  cause: source",
        "    ${SOURCE}/part.c",
        "  CMakeFiles/part.dir/part.c.o: ELF section .text",
        "  part.c: first differs at line 2",
        "    - int part(void) { return 1; }",
        "    + int part(void) { return 2; }",
        "  derived: libpart.a and app",
        "",
        "1 root and 2 derived files in 4 actions.",
    ]


@pytest.mark.parametrize(
    ("option", "cause"), [("-DCMAKE_C_FLAGS=-O2", "arguments"), ("-DCMAKE_C_COMPILER=clang-19", "tool")]
)
def test_other_flags_and_compilers(first, tmp_path, option, cause):
    assert roots(first, build(tmp_path, option)) == ({("part.c.o", cause), ("app.c.o", cause)}, ["app", "libpart.a"])


def test_without_prefix_maps_objects_differ_by_path(tmp_path):
    plain = {"env": {"INKDRY_NORMALIZE": "none"}, "generator": MAKE}
    found, derived = roots(build(tmp_path / "short", **plain), build(tmp_path / "rather-longer", **plain))
    assert (found, derived) == ({("part.c.o", "path"), ("app.c.o", "path")}, ["app", "libpart.a"])


def test_environment_and_argument_order(tmp_path):
    def made(name, user, words):
        rules = {"who:": "echo $USER > who", "order:": f"printf '%s\\n' {words} > order"}
        return ninja_project(Project(tmp_path / name), rules, env={"USER": user})

    builds = made("one", "first", "a b"), made("two", "\x1b[31m[bold]second", "b a")
    assert roots(*builds) == ({("who", "environment"), ("order", "argument order")}, [])
    text = inkdry("diff", *builds).stdout
    assert "order: the same lines in another order, from line 1" in text
    assert "USER: first and \\x1b[31m[bold]second" in text
