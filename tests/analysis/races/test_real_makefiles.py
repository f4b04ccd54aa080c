"""Small real builds: what make itself looks for, files outside the roots, and links. Each fault has a fixed twin."""

import pytest

from tests.support.findings import REPORT_ONLY, checked, faults
from tests.support.project import MAKE, inkdry, run

LIBRARY = {"lib/Makefile": "libv.a:\n\techo LIBS = libv.a > $@\n"}
STEPS = ".PHONY: all lib app\nall: lib app\nlib app:\n\t$(MAKE) -C $@\n"


def build(project, *arguments):
    return inkdry("run", "--", "make", "-s", *arguments, cwd=project.source, env=REPORT_ONLY)


def found(project):
    return [(finding.severity, finding.reader.name, finding.producer.name) for finding in faults(project.source)]


@pytest.mark.parametrize("fixed", [False, True])
@pytest.mark.parametrize("goals", [("lib", "app"), ("app", "lib")], ids=["lucky", "failed"])
def test_a_prerequisite_that_a_sibling_sub_make_builds(project, goals, fixed):
    app = {"app/Makefile": "prog: ../lib/libv.a\n\ttouch $@\n", "Makefile": STEPS + "app: lib\n" * fixed}
    project.write(LIBRARY | app)
    assert "No rule to make target" in run("make", "-n", "-C", "app", cwd=project.source).output
    assert bool(build(project, "-k", *goals).returncode) == (goals[0] == "app" and not fixed)
    assert found(project) == [("error", "app", "lib")] * (not fixed)


@pytest.mark.parametrize(
    ("rules", "races"),
    [
        ("prog: lib lib/libv.a\n\ttouch $@\n", True),
        ("prog: lib lib/libv.a\n\ttouch $@\n.NOTPARALLEL:\n", False),
        ("prog: | lib lib/libv.a\n\ttouch $@\n", True),
        ("prog: lib lib/libv.a\n", True),
        ("prog: lib/libv.a\n\ttouch $@\nlib/libv.a: lib ;\n", False),
    ],
)
def test_make_looks_at_a_prerequisite_while_the_others_are_being_made(project, rules, races):
    # With -j, the sub-make cannot end before the top make has looked for the library, or has asked for `go`.
    wait = "$(if $(SLOW),until test -e go; do sleep 0.01; done;)"
    makefile = f".PHONY: lib\n{rules}lib:\n\t{wait} $(MAKE) -C lib\ngo:\n\ttouch $@\n"
    project.write(LIBRARY | {"Makefile": makefile})
    if "NOTPARALLEL" not in rules:
        plain = run("make", "-kj2", "SLOW=1", "prog", "go", cwd=project.source)
        assert ("No rule to make target" in plain.output) == races
        run("rm", "-f", "lib/libv.a", "prog", cwd=project.source)
    assert build(project).returncode == 0
    assert found(project) == [("error", "prog", "lib")] * races


@pytest.mark.parametrize(("pattern", "races"), [("gen/*.txt", True), ("gen/*.cfg", False)])
def test_a_wildcard_in_a_recipe(project, pattern, races):
    makefile = f"all: gen/new.txt index\ngen/new.txt:\n\ttouch $@\nindex:\n\techo $(wildcard {pattern}) > $@\n"
    build(project.write({"Makefile": makefile, "gen/old.cfg": ""}), "index", "all")
    assert found(project) == [("error", "index", "gen/new.txt")] * races


@pytest.mark.parametrize("fixed", [False, True])
@pytest.mark.parametrize("look", ["LIBS := $(wildcard ../lib/*.a)", "-include ../lib/libv.a"])
def test_a_sub_make_that_does_without_a_file(project, look, fixed):
    app = {"app/Makefile": f"{look}\nprog:\n\techo $(LIBS) > $@\n"}
    build(project.write(LIBRARY | app | {"Makefile": STEPS + "app: lib\n" * fixed}), "app", "lib")
    assert ("libv.a" in (project.source / "app/prog").read_text()) == fixed
    assert found(project) == [("warning", "app", "lib")] * (not fixed)


@pytest.mark.parametrize("own", ["", "mkdir -p $(DESTDIR)/share && "])
def test_install_rules_that_share_a_directory_outside_the_roots(project, tmp_path, own):
    rules = f"files:\n\tmkdir -p $(DESTDIR)/share\nlinks:\n\t{own}ln -s one $(DESTDIR)/share/two\n"
    project.write({"Makefile": f".PHONY: install files links\ninstall: files links\n{rules}"})
    assert bool(run("make", "links", f"DESTDIR={tmp_path}/plain", cwd=project.source).returncode) == (not own)
    build(project, f"DESTDIR={tmp_path}/stage")
    assert found(project) == [("error", "links", "files")] * (not own)


@pytest.mark.parametrize("fixed", [False, True])
def test_a_configured_directory_shows_its_copied_rules_and_is_incomplete(project, fixed):
    lists = """
        cmake_minimum_required(VERSION 3.20)
        project(copies NONE)
        add_custom_command(OUTPUT table COMMAND touch table)
        add_custom_target(one ALL DEPENDS table)
        add_custom_target(other ALL DEPENDS table)
    """
    project.write({"CMakeLists.txt": lists + "add_dependencies(other one)" * fixed}).configure(generator=MAKE)
    result = inkdry("check", project.binary)
    assert (result.returncode, "[copied-rule]" in result.stdout) == ((3, False) if fixed else (1, True))
    assert "incomplete: " in result.stdout


@pytest.mark.parametrize(("recipe", "races"), [("touch .keep", False), ("echo $@ > .keep", True)])
def test_two_rules_may_leave_one_file_empty(project, recipe, races):
    build(project.write({"Makefile": f"all: a b\na b:\n\t{recipe}; touch $@\n"}))
    assert [finding.kind for finding in faults(project.source)] == ["unordered-writers"] * races


@pytest.mark.parametrize("fixed", [False, True])
@pytest.mark.parametrize("read", ["cp inc/x.h $@", "cat inc/x.h > $@ || :"])
def test_a_file_behind_a_symlink_that_was_not_there_yet(project, read, fixed):
    makefile = f"all: b a\na:\n\tln -s include inc; touch $@\nb: {'a' * fixed}\n\t{read}\n"
    build(project.write({"Makefile": makefile, "include/x.h": "x"}), "-k")
    assert found(project) == [("error", "b", "a")] * (not fixed)


def test_the_undeclared_inputs_of_one_cmake_function_are_one_note(project):
    lists = """
        cmake_minimum_required(VERSION 3.20)
        project(notes NONE)
        function(table name)
          add_custom_command(OUTPUT ${name}.inc COMMAND cp ${CMAKE_SOURCE_DIR}/${name}.td ${name}.inc)
          add_custom_target(${name}-gen ALL DEPENDS ${name}.inc)
        endfunction()
        table(a)
        table(b)
        add_custom_command(OUTPUT own.inc COMMAND cp ${CMAKE_SOURCE_DIR}/own.td own.inc)
        add_custom_target(own ALL DEPENDS own.inc)
    """
    project.write({"CMakeLists.txt": lists, "a.td": "a", "b.td": "b", "own.td": "c"}).configure().build(check=True)
    notes = [finding.paths for finding in checked(project.binary).findings if finding.kind == "undeclared-input"]
    assert sorted(notes) == [("${SOURCE}/a.td", "${SOURCE}/b.td"), ("${SOURCE}/own.td",)]


@pytest.mark.parametrize("locked", [False, True])
def test_a_directory_serves_as_a_lock(project, locked):
    update = "cat db > db.$@; echo $@ >> db.$@; mv db.$@ db"
    recipe = f"until mkdir lock; do sleep 0.1; done; {update}; rmdir lock" if locked else update
    build(project.write({"Makefile": f"all: a b\na b:\n\t{recipe}; touch $@\n", "db": ""}))
    assert [finding.kind for finding in faults(project.source)] == ["unordered-writers"] * (not locked)


def test_what_a_failed_reader_leaves_behind_is_no_second_finding(project):
    build(project.write({"Makefile": "all: b a\na:\n\ttouch $@\nb:\n\tcat a > $@\n"}), "-k")
    assert inkdry("check", project.source).stdout.splitlines()[-1] == "1 error in 2 actions"


@pytest.mark.parametrize("clears", [False, True])
def test_nor_is_the_log_of_a_failed_test_that_is_deleted_before_each_run(project, clears):
    first = "rm -f a.log; " * clears
    build(project.write({"Makefile": f".PHONY: check\ncheck:\n\t{first}$(MAKE) a.log\na.log:\n\techo > $@; false\n"}))
    assert ("[stale-output]" in inkdry("check", project.source).stdout) == (not clears)


def test_the_compiles_that_do_without_an_optional_header_get_one_note(project):
    makefile = "CFLAGS = -I.\nall: a.o b.o c.o\nerrno.h: Makefile\n\trm -f $@\n"
    build(project.write({"Makefile": makefile} | dict.fromkeys(("a.c", "b.c", "c.c"), "#include <errno.h>\n")), "-j2")
    (note,) = [one for one in checked(project.source).findings if one.kind == "missing-dependency"]
    assert (note.severity, len(note.readers)) == ("note", 3)


@pytest.mark.parametrize("name", ["file/", "file"])
def test_an_open_that_can_only_fail_writes_nothing(project, name):
    build(project.write({"Makefile": f"all: a b\na b:\n\techo $@ > {name} || true; touch $@\n"}))
    assert len(found(project)) == (project.source / "file").exists() == (name == "file")
