"""Hand-written makefiles, built through inkdry: they behave as they do plainly, and make's own looks are checked."""

import os
import time

import pytest

from tests.support.findings import faults
from tests.support.plans import TICK
from tests.support.project import INKDRY, LAUNCH, Project, inkdry, run, shown
from tests.support.versions import label, versions

MAKEFILE = """
    MAKEFLAGS += --warn-undefined-variables
    LD_PRELOAD ?=
    N := $(shell n=$$(($$(cat number) + 1)); echo $$n > number; echo $$n)
    $(file >>history,read)
    ABSENT := $(shell no-such-program)
    include made.mk
    all: $(N).o
    \t@echo $(N) $(MADE) [$(LD_PRELOAD)] $(shell echo once >> history) > release
    made.mk:
    \t@echo MADE = $(N) > $@
    %.o:
    \t@$(LAUNCHER) cc -c -x c -o $@ /dev/null
"""


@pytest.mark.parametrize("make", versions("make"), ids=label)
@pytest.mark.parametrize("way", ["run", "launcher"])
def test_a_makefile_with_effects_has_each_once(tmp_path, make, way):
    def built(name, prefix, launcher):
        directory = Project(tmp_path / name).write({"Makefile": MAKEFILE, "number": "100"}).source
        said = run(*prefix, make, "-j2", f"LAUNCHER={launcher}", cwd=directory, check=True).stderr.splitlines()
        texts = [(directory / name).read_text() for name in ("number", "history", "release")]
        return texts, sorted(os.listdir(directory)), [line for line in said if not line.startswith("inkdry: ")]

    prefix, launcher = ([INKDRY, "run", "--"], "") if way == "run" else ([], LAUNCH)
    assert built("guarded", prefix, launcher) == built("plain", [], "")
    if way == "run":
        assert {action["rule"] for action in shown(tmp_path / "guarded/src")} == {"made.mk", "102.o", "all"}


def test_an_edge_added_to_a_makefile_counts_though_no_rule_runs_again(project):
    makefile = "all: made used\nmade:\n\techo 1 > made\nused:\n\tcat made > used\n"
    project.write({"Makefile": "all:\n\t$(MAKE) -C sub\n", "sub/Makefile": makefile})
    inkdry("run", "--", "make", "-j2", cwd=project.source, check=True)
    for added, count in (("# a comment", 1), ("used: made", 0)):
        time.sleep(TICK)
        project.write({"sub/Makefile": f"{makefile}{added}\n"})
        assert "Nothing to be done" in inkdry("run", "--", "make", "-j2", cwd=project.source, check=True).stdout
        assert inkdry("check", project.source).returncode == count


@pytest.mark.parametrize("edge", ["", "list: made.c\n"], ids=["racing", "ordered"])
def test_a_wildcard_in_a_recipe_is_a_listing(project, edge):
    makefile = f"all: made.c list\nmade.c:\n\ttouch $@\nlist:\n\techo $(wildcard sub/../*.c) > $@\n{edge}"
    project.write({"Makefile": makefile, "sub/keep": ""})
    inkdry("run", "--", "make", "-j2", cwd=project.source, check=True)
    assert [finding.paths for finding in faults(project.source)] == ([] if edge else [("${SOURCE}/made.c",)])


@pytest.mark.parametrize("prerequisite", ["", "Makefile"])
def test_an_early_reader_gets_all_the_double_colon_rules_of_a_file(project, prerequisite):
    rules = "".join(f"made:: {prerequisite}\n\techo {number} >> $@\n" for number in (1, 2))
    project.write({"Makefile": f"all: used made\nused:\n\tcat made > $@\n{rules}"})
    assert run("make", cwd=project.source).returncode == 2
    (project.source / "used").unlink()
    inkdry("run", "--", "make", cwd=project.source, check=True)
    assert [(project.source / name).read_text() for name in ("made", "used")] == ["1\n2\n"] * 2


def test_a_makefile_that_is_remade_in_every_run_waits_for_no_later_rule(project):
    remake = "version.mk: FORCE\n\techo v*; echo V = 1 | cmp -s - $@ || echo V = 1 > $@\n-include version.mk\nFORCE:\n"
    project.write({"Makefile": f"all: made.h\nmade.h:\n\ttouch $@\n{remake}"})
    assert " 0 holds" in inkdry("run", "--", "make", "-j2", cwd=project.source, check=True).stderr
