"""Findings and fixes for builds that CMake did not write: makefiles, plain Ninja and Meson."""

import pytest

from launcher.log.load import load
from tests.support.findings import REPORT_ONLY, checked, faults
from tests.support.project import inkdry, remove, run

SOURCES = {"foo.c": '#include "gen.h"\n', "bar.c": '#include "gen.h"\n', "x.c": "int x;\n", "p.y": ""}
HEADER = "all: gen.h foo.o bar.o\ngen.h:\n\techo > $@\n%.o: %.c\n\tcc -c $< -o $@\n"
TWO_TARGETS = "all: p.c p.h\n\np.c p.h: p.y\n\tsleep 0.2; echo > p.c; echo > p.h\n"
DIRECTORY = "all: obj obj/x.o\nobj:\n\tmkdir -p obj\nobj/x.o: x.c\n\tcc -c $< -o $@\n"
SIBLINGS = {
    "Makefile": ".PHONY: all a b\nall: a b\na b:\n\t$(MAKE) -C $@\n",
    "a/Makefile": "out: ../lib/libx.a\n\tcp $< $@\n../lib/libx.a:\n\t$(MAKE) -C ../lib\n",
    "b/Makefile": "out: ../lib/libx.a\n\tcp $< $@\n../lib/libx.a:\n\t$(MAKE) -C ../lib\n",
    "lib/Makefile": "libx.a: ../x.c\n\tsleep 0.2; cp $< $@\n",
}
GOALS = "foo.o: foo.c\n\tcc -c $< -o $@\n.PHONY: generate\ngenerate: gen.h\ngen.h:\n\techo > $@\n"


def make(project, files, *words):
    """Build from nothing, with the guard only looking on, and give the errors and warnings."""
    remove(project.source)
    project.write(SOURCES | files)
    inkdry("run", "--", "make", "-k", *words, cwd=project.source, env=REPORT_ONLY)
    return faults(project.source)


@pytest.mark.parametrize(
    ("files", "goals", "kind", "fix", "place"),
    [
        ({"Makefile": HEADER}, [], "missing-dependency", "bar.o foo.o: gen.h", "Makefile:4"),
        ({"Makefile": DIRECTORY}, [], "missing-directory", "obj/x.o: | obj", "Makefile:4"),
        ({"Makefile": GOALS}, ["generate", "foo.o"], "missing-dependency", "foo.o: gen.h", "Makefile:1"),
        (SIBLINGS, [], "copied-rule", "b: | a", "Makefile:3"),
    ],
    ids=["header", "directory", "goals", "siblings"],
)
def test_the_missing_line_is_named_and_cures_the_makefile(project, files, goals, kind, fix, place):
    for jobs in ("-j1", "-j8"):
        assert [(one.kind, one.fix, one.reader.location) for one in make(project, files, jobs, *goals)] == [
            (kind, fix, place)
        ]
    assert make(project, files | {"Makefile": f"{files['Makefile']}{fix}\n"}, "-j8", *goals) == []


def test_the_failure_shows_without_inkdry(project):
    (finding,) = make(project, {"Makefile": HEADER}, "-j1")
    assert "gen.h: No such file" in run("sh", "-c", finding.reproduce).stderr


SCRIPT = "import os\nif not os.path.isdir('obj'):\n    os.mkdir('obj')\nopen('obj/out', 'w')\n"


@pytest.mark.parametrize(
    ("recipe", "makes_it"),
    [
        ("test -d obj || mkdir obj; touch $@", True),
        ("test -d obj || mkdir obj\n\tcc -c x.c -o $@", True),
        ("cmake -E make_directory obj; touch $@", True),
        ("cp x.c y.c && python3 write.py obj", True),
        ("touch $@", False),
        ("cc -Iobj -c x.c -o $@", False),
        ("cp x.c obj && mv obj/x.c $@", False),
        ("touch out; mv out ./obj/", False),
        ("cd obj && touch out", False),
        ("(cd obj; touch out)", False),
    ],
)
def test_a_directory_is_missed_only_by_a_rule_that_would_not_make_it(project, recipe, makes_it):
    files = {"Makefile": f"all: first obj/out\nfirst:\n\tmkdir -p obj; touch $@\nobj/out:\n\t{recipe}\n"}
    found = make(project, files | {"write.py": SCRIPT}, "-j1")
    assert [one.fix for one in found] == ([] if makes_it else ["obj/out: | first"])
    remove(project.source / "obj")
    run("make", "obj/out", cwd=project.source)
    assert (project.source / "obj/out").exists() == makes_it


def test_a_rule_after_one_that_tests_for_its_directory_has_it(project):
    makefile = "all: first obj/x.o\nfirst second:\n\t[ -d obj ] || mkdir obj; touch $@\nobj/x.o: x.c | second\n"
    assert make(project, {"Makefile": f"{makefile}\tcc -c $< -o $@\n"}, "-j1") == []


def test_a_listing_races_with_other_recipes_but_not_with_its_own(project):
    makefile = "all: po/a po/b\npo/%: p.y\n\tcp --backup=existing $< $@\n"
    old = {"po/a": "", "po/b": ""}
    assert make(project, old | {"Makefile": makefile}, "-B") == []
    assert [action.listed for action in load(str(project.source)).actions] == [("${SOURCE}/po",)] * 2
    found = make(project, old | {"Makefile": f"{makefile}all: index\nindex:\n\tls po > $@\n"}, "-B")
    assert [one.fix for one in found] == ["index: po/a po/b"]


def test_the_evidence_names_the_line_of_a_recipe_that_does_the_work(project):
    recipe = "@echo GEN $@\n\t@mkdir -p .\n\t@cp p.y $@"
    (finding,) = make(project, {"Makefile": HEADER.replace("echo > $@", recipe)}, "-j1")
    assert finding.evidence[-1].endswith("came from: cp p.y gen.h")


def test_objects_with_a_rule_each_share_the_note_about_their_header(project):
    rules = "".join(f"{name}.o: {name}.c\n\tcc -c $< -o $@\n" for name in ("foo", "bar"))
    make(project, {"Makefile": f"all: foo.o bar.o\n{rules}", "gen.h": ""})
    assert [note.fix for note in checked(project.source).findings] == ["bar.o foo.o: gen.h"]


def test_a_rule_with_two_targets(project):
    for jobs in ("-j1", "-j8"):
        (finding,) = make(project, {"Makefile": TWO_TARGETS}, jobs)
        assert (finding.kind, finding.fix) == ("copied-rule", "p.c p.h &: p.y")
    assert make(project, {"Makefile": TWO_TARGETS.replace("p.c p.h: p.y", finding.fix)}, "-j8") == []
    assert make(project, {"Makefile": "all: a b\na b: p.y\n\tcp $< $@\n"}, "-j8") == []


def test_cleaning_and_building_on_one_command_line(project):
    files = {"Makefile": "x.o: x.c\n\tcc -c $< -o $@\n.PHONY: clean\nclean:\n\trm -f x.o\n"}
    assert make(project, files, "-j1", "clean", "x.o") == []
    (finding,) = make(project, files, "-j8", "clean", "x.o")
    assert finding.message == "clean can delete x.o while x.o makes it"
    assert make(project, files, "clean") == []
    inkdry("run", "--", "make", cwd=project.source, check=True)
    assert faults(project.source) == []


@pytest.mark.parametrize("forced", ["", "FORCE"])
@pytest.mark.parametrize(
    ("tool", "name", "text"),
    [
        ("make", "Makefile", "out: {}\n\tcp x.c out\nFORCE:\n"),
        ("make", "Makefile", "out: {}\n\tcp x.c out\n.PHONY: FORCE\n"),
        ("ninja", "build.ninja", "rule copy\n  command = cp x.c out\nbuild out: copy {}\nbuild FORCE: phony\n"),
    ],
    ids=["make", "phony", "ninja"],
)
def test_an_input_is_noted_only_if_an_edit_does_not_rebuild(project, tool, name, text, forced):
    project.write(SOURCES | {name: text.format(forced)})
    inkdry("run", "--", tool, cwd=project.source, check=True)
    assert [one.kind for one in checked(project.source).findings] == ([] if forced else ["undeclared-input"])
    project.write({"x.c": "edited"})
    run(tool, cwd=project.source, check=True)
    assert ((project.source / "out").read_text() == "edited") == bool(forced)


def test_the_line_that_reproduces_deletes_no_file_that_was_there_before(project):
    files = {"Makefile": "all: gen.h foo.o\n.PHONY: gen.h\ngen.h:\n\techo >> $@\nfoo.o:\n\tcc -c foo.c\n"}
    for old, has_line in (({}, True), ({"gen.h": "/* by hand */"}, False)):
        (finding,) = make(project, files | old, "-j1")
        assert bool(finding.reproduce) == has_line


def test_the_line_that_reproduces_asks_for_the_variables_that_the_log_withholds(project):
    (finding,) = make(
        project, {"Makefile": HEADER.replace("cc -c", "$(TOOL) -c")}, "-j1", "TOOL=cc", "TOKEN=ghp_x7Kq9zz"
    )
    assert "ghp_" not in finding.reproduce
    assert "set it as it was for the build" in run("sh", "-c", finding.reproduce).stderr
    assert (project.source / "gen.h").exists()
    assert "gen.h: No such file" in run("sh", "-c", finding.reproduce, env={"TOOL": "cc", "TOKEN": ""}).stderr


@pytest.mark.parametrize(
    ("second", "races"),
    [("chmod +x gen.sh; ./gen.sh", False), ("./gen.sh", True), ("chmod 700 gen.sh; ./gen.sh", True)],
)
def test_rules_that_each_make_a_script_executable_do_not_race(project, second, races):
    makefile = f"all: one two\none: gen.sh ; chmod +x gen.sh; ./gen.sh > $@\ntwo: gen.sh ; {second} > $@\n"
    assert bool(make(project, {"Makefile": makefile, "gen.sh": "#!/bin/sh\n"}, "-j1")) == races
