"""`inkdry diff` on real builds."""

import shutil

import pytest

from tests.support.project import GENERATORS, REPRODUCIBLE, Project, inkdry
from tests.support.replays import as_json, base_names, findings_of, ninja_project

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


def build(directory, *options, files=None, reproducible=True, **settings):
    options += ("--reproducible",) * reproducible
    project = Project(directory).write(FILES | (files or {})).configure("-DCMAKE_C_FLAGS=-g", *options, **settings)
    project.build(check=True)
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


def by_ninja(directory, rules, files, **env):
    rules = {edge: command.replace("@", str(directory / "src")) for edge, command in rules.items()}
    return ninja_project(Project(directory), rules, files, env)


def test_without_prefix_maps_objects_differ_by_path_and_come_after_other_roots(tmp_path):
    rules = {
        "part.o: part.c": "gcc -g -c @/part.c",
        "part.a: part.o": "ar rc part.a part.o",
        "who: part.a": "echo $USER > who",
    }
    builds = [by_ninja(tmp_path / name, rules, FILES, USER=name) for name in ("short", "rather-longer")]
    report = as_json("diff", *builds, status=1)
    assert [(*base_names(root["outputs"]), root["cause"]) for root in report["roots"]] == [
        ("who", "environment"),
        ("part.o", "path"),
    ]
    assert base_names(report["derived"]) == ["part.a"]
    assert "--reproducible" in inkdry("diff", *builds).stdout
    assert findings_of(builds[0]) == []


def test_only_selects_by_name_or_option_in_either_build(tmp_path):
    rules = {"who:": "echo $USER > who", "copy: who": "cp -p who copy", "same:": "echo -n same > same"}
    builds = [by_ninja(tmp_path / name, rules | {"other:": "echo $USER > other"}, {}, USER=name) for name in "ab"]
    assert inkdry("diff", *builds, "--only", "-n").output == "No difference in 1 action.\n"
    report = as_json("diff", *builds, "--only", "-p", status=1)
    assert [base_names(root["outputs"] + root["derived"]) for root in report["roots"]] == [["copy", "who"]]
    assert (result := inkdry("diff", *builds, "--only", "nothing")).returncode == 2
    assert "no action matches nothing" in result.stderr


@pytest.mark.parametrize(("compiler", "spelled"), [("clang++-14", False), ("clang++-19", False), ("clang++-19", True)])
def test_the_path_of_a_lambda_is_blamed_on_the_compiler(tmp_path, compiler, spelled):
    def built(directory):
        source = "template <class F> auto name(F) { return __PRETTY_FUNCTION__; }\nauto text = name([] {});\n"
        files = {"a.cpp": source + f'auto here = "{directory}/src";\n' * spelled}
        return by_ninja(directory, {"a.o: a.cpp": f"{compiler} -c @/a.cpp"}, files, **REPRODUCIBLE)

    first = built(tmp_path / "one")
    fixes = [finding["fix"] for finding in findings_of(first)]
    old = compiler.endswith("14")
    assert [("lambda at" in fix, "a source" in fix) for fix in fixes] == [(old, spelled)] * (old or spelled)
    if old:
        assert f"- (lambda at {first}/a.cpp:2:" in inkdry("diff", first, built(tmp_path / "other")).stdout


def test_environment_and_argument_order(tmp_path):
    def made(name, user, words):
        rules = {"who:": "echo $USER > who", "order:": f"printf '%s\\n' {words} > order"}
        return ninja_project(Project(tmp_path / name), rules, env={"USER": user})

    builds = made("one", "first", "a b"), made("two", "\x1b[31m[bold]second", "b a")
    assert roots(*builds) == ({("who", "environment"), ("order", "argument order")}, [])
    text = inkdry("diff", *builds).stdout
    assert "order: the same lines in another order, from line 1" in text
    assert "USER: first and \\x1b[31m[bold]second" in text
