"""The plans of general makefiles, against GNU Make 4.3 and 4.4."""

import os
import re
import time

import pytest

from launcher.errors import UserError
from launcher.plan.api import Job
from launcher.plan.make.lookups import Lookups
from tests.support.plans import TICK, due, logged, opened, ordered, rules_of, shell_job
from tests.support.project import run
from tests.support.versions import label, versions


@pytest.fixture(params=versions("make"), ids=label)
def make(request):
    return request.param


@pytest.fixture
def plan_of(project, make):
    def plan_of(makefile, *arguments, files=(), env=None):
        project.write(dict.fromkeys(files, ""))
        project.write({"Makefile": makefile})
        path = project.source / "Makefile"
        path.write_bytes(path.read_bytes().replace(b"\n    ", b"\n\t"))
        return opened(project.source, make, *arguments, env=env)

    return plan_of


def rules(plan):
    return {rule.id: rule for rule in logged(plan).rules}


def wanted(plan):
    return {name for name, rule in rules_of(plan).items() if plan.wanted(rule)}


def test_no_recipe_is_run_or_expanded(project, plan_of):
    makefile = """
        all: sub expanded twice
        sub:
            +touch ran-plus
            $(MAKE) -v > ran-make
        expanded:
            echo $(shell touch ran-shell) $(file >ran-file,x)
        twice::
            +touch ran-twice
        include old.mk missing.mk
        -include optional.mk
        old.mk missing.mk: force
            touch ran-include $@
        %.mk:
            touch ran-pattern $@
        Makefile: force
            touch ran-self
        force:
    """
    plan = plan_of(makefile, "-j4", files=["old.mk"], env={"MAKEFLAGS": " -j4 --jobserver-auth=97,98"})
    assert sorted(os.listdir(project.source)) == ["Makefile", "old.mk"]
    assert due(plan) == {"sub", "expanded", "twice", "old.mk", "missing.mk", "optional.mk", "Makefile"}
    assert ordered(plan, "optional.mk", "sub")


def test_pattern_rules_search_paths_and_order_only_prerequisites(project, plan_of):
    makefile = """
        vpath %.c lib
        VPATH = data
        app: out/a.o out/b.o main.o
            cat $^ > $@

        out/%.o: %.c \\
          | out
        # a comment before the recipe
            cp $< $@
        %.c: %.in
            cp $< $@
        out:
            -mkdir $@
        spare: app
            touch $@
    """
    plan = plan_of(makefile, files=["lib/a.c", "data/b.in", "main.c"])
    found = rules(plan)
    assert wanted(plan) == {"app", "out/a.o", "out/b.o", "b.c", "out", "main.o"}
    assert found["out/a.o"].inputs == ("${SOURCE}/lib/a.c",)
    assert found["b.c"].inputs == ("${SOURCE}/data/b.in",)
    assert [found[name].location for name in ("app", "out/b.o", "main.o")] == ["Makefile:3", "Makefile:6", None]
    assert ordered(plan, "out", "out/a.o")
    assert not ordered(plan, "b.c", "out/a.o")
    assert (found["app"].in_all, found["spare"].in_all) == (True, False)
    assert [name for name, rule in rules_of(plan).items() if rule.tolerant] == ["out"]
    assert f"{project.source}/out" in plan.output_directories()


def test_a_rule_with_two_targets_is_one_rule_only_if_it_is_grouped(plan_of):
    makefile = """
        copy = cp in $@
        all: a.c a.h b.c b.h p.tab.c p.tab.h one two
        a.c a.h: in
            touch a.c a.h
        b.c b.h &: in
            touch b.c b.h
        %.tab.c %.tab.h: %.y
            touch $*.tab.c $*.tab.h
        one two: in
            $(copy)
    """
    plan = plan_of(makefile, files=["in", "p.y"])
    producers = {
        name: [rule.id for rule in plan.producers(f"{plan.paths.directory}/{name}")]
        for name in ("a.h", "b.h", "p.tab.h", "two")
    }
    assert producers == {"a.h": ["a.c", "a.h"], "b.h": ["b.c"], "p.tab.h": ["p.tab.c"], "two": ["two"]}
    assert {name for name, rule in rules(plan).items() if rule.copy_of is not None} == {"a.c", "a.h"}


def test_a_file_that_only_hangs_on_a_stamp_is_that_rules_output(project, plan_of):
    makefile = """
        app: parser.h config.h source.h checked.h true.h
            touch $@
        parser.h: parser.c
        config.h: stamp ; @:
        true.h: stamp ; @true
        checked.h: stamp
            @test -f $@ || rm -f stamp
            @if test ! -f $@; then $(MAKE) stamp; fi
        source.h: parser.c
        parser.c stamp:
            touch $@
    """
    found = rules(plan_of(makefile, files=["source.h"]))
    assert found["parser.c"].outputs == ("${SOURCE}/parser.c", "${SOURCE}/parser.h")
    assert found["stamp"].outputs == tuple(
        f"${{SOURCE}}/{name}" for name in ("stamp", "checked.h", "config.h", "true.h")
    )
    assert found["checked.h"].outputs == ()


def test_a_file_that_a_pattern_rule_makes_is_no_side_effect_of_its_header(plan_of):
    found = rules(plan_of("a.o a.s: made.h\n%.s: %.c\n\ttouch $@\nmade.h:\n\ttouch $@\n", "a.o", files=["a.c"]))
    assert (found["made.h"].outputs, found["a.s"].outputs) == (("${SOURCE}/made.h",), ("${SOURCE}/a.s",))


def test_prerequisites_that_no_rule_makes_are_kept_apart_from_inputs(plan_of):
    makefile = "all: prog lib lib/all.a FORCE\nprog: a.c | lib lib/v.a\n\ttouch $@\nlib:\n\ttrue\nFORCE:\n"
    found = rules(plan_of(makefile, files=["a.c"]))
    assert (found["prog"].needs, found["all"].needs) == (("${SOURCE}/lib/v.a",), ("${SOURCE}/lib/all.a",))


def test_second_expansion_odd_names_and_another_recipe_prefix(plan_of):
    makefile = """
        .RECIPEPREFIX = >
        .SECONDEXPANSION:
        app_OBJECTS = out/a.o
        define looks_like_rules
        # Files

        x: y
        endef
        app: $$($$@_OBJECTS) grö\\ e\\#1\\:2.h
        >touch $@ \\
        # continued
        out/%.o: $$(notdir %).c | $$(@D)
        >touch $@
        out grö\\ e\\#1\\:2.h:
        >touch "$@"
    """
    plan = plan_of(makefile, files=["a.c"])
    assert wanted(plan) == {"app", "out/a.o", "out", "grö e#1:2.h"}
    assert ordered(plan, "out", "out/a.o")


DEPFILES = """
    all: gen.h a.o b.o
    gen.h:
        touch $@
    b.o: gen.h
    -include a.d b.d
"""


def test_what_a_compiler_wrote_into_a_depfile_is_an_input_but_gives_no_order(project, plan_of):
    project.write({"a.d": "a.o: a.c \\\n ./gen.h\ngen.h:\n", "b.d": "b.o: b.c gen.h\n"})
    plan = plan_of(DEPFILES, "a.o", "b.o", files=["a.c", "b.c"])
    assert rules(plan)["a.o"].inputs == ("${SOURCE}/a.c", "${SOURCE}/gen.h")
    assert (ordered(plan, "gen.h", "a.o"), ordered(plan, "gen.h", "b.o")) == (False, True)
    assert wanted(plan_of(DEPFILES, "a.o")) == {"a.o", "gen.h"}
    assert ordered(plan_of(DEPFILES + "    %.d: %.c\n        cc -MM -MG $< > $@\n"), "gen.h", "a.o")


@pytest.mark.parametrize(
    ("recipe", "gives_order"),
    [("-$(CC) -MM a.c > $@", True), ("makedepend -f- a.c > $@", True), ("echo '# dummy' > $@", False)],
)
def test_a_depfile_that_make_scans_for_once_gives_order(project, plan_of, recipe, gives_order):
    project.write({"a.d": "a.o: a.c gen.h\n"})
    plan = plan_of(f"{DEPFILES}    a.d:\n        {recipe}\n", files=["a.c", "b.c"])
    assert ordered(plan, "gen.h", "a.o") == gives_order


@pytest.mark.parametrize(
    ("text", "gives_order"),
    [("a.o: a.c gen.h\nb.o: b.c\n", True), ("a.o a.lo: a.c gen.h\ngen.h:\na.c++m: a.gcm\n", False)],
)
def test_a_list_for_many_objects_is_no_compilers_and_gives_order(project, plan_of, text, gives_order):
    project.write({"Makefile.dep": text})
    plan = plan_of(f"{DEPFILES}    include Makefile.dep\n", files=["a.c", "b.c"])
    assert ordered(plan, "gen.h", "a.o") == gives_order


def test_goals_are_ordered_only_after_a_serial_clean_or_in_a_serial_makefile(plan_of):
    makefile = "all: b c\nb: a\na b c clean:\n    echo $@\n.PHONY: clean\n"
    assert ordered(plan_of(makefile, "clean", "all"), "clean", "a")
    assert not ordered(plan_of(makefile, "c", "b"), "c", "b")
    plan = plan_of(makefile, "-j2", "clean", "all")
    assert not ordered(plan, "clean", "a")
    assert rules_of(plan)["clean"].outputs == ()
    plan = plan_of(makefile + ".NOTPARALLEL:\n", "clean", "all")
    assert ordered(plan, "clean", "a")
    assert ordered(plan, "b", "c")


def test_wait_orders_only_what_make_cannot_reach_another_way(plan_of, make):
    makefile = "all: staged shared\nstaged: a .WAIT b\nb: own shared\na b own shared:\n    echo $@\n.WAIT:\n"
    plan = plan_of(makefile)
    knows_wait = "notintermediate" in run(make, "-f", "/dev/null", "--eval=$(info $(.FEATURES))").stdout
    assert [ordered(plan, "a", name) for name in ("b", "own", "shared")] == [knows_wait, knows_wait, False]


def test_a_cycle_is_cut_where_make_cuts_it(plan_of):
    plan = plan_of("a: b\nb: a\na b:\n    touch $@\n")
    assert (ordered(plan, "b", "a"), ordered(plan, "a", "b")) == (True, False)


def test_jobs_of_double_colon_rules_are_told_apart(plan_of):
    plan = plan_of("log::\n    echo one >> $@\n    sync\nlog::\n    echo two >> $@\n    sync\n")
    lines = ["echo one >> log", "sync", "echo two >> log", "sync"]
    assert [plan.identify(shell_job(line, target="log")).id for line in lines] == ["log", "log", "log#2", "log#2"]
    assert ordered(plan, "log", "log#2")


def test_a_job_with_no_target_is_known_by_its_output(project, plan_of):
    plan = plan_of("all: a.o\n", files=["a.c"])
    assert plan.identify(Job(("cc", "-c", "a.c"), (), outputs=(f"{project.source}/a.o",))).id == "a.o"
    assert plan.identify(Job(("uname",), ())) is None


def test_each_directory_makefile_goal_and_variable_is_another_plan(project, plan_of, make):
    makefile = "all: $(WHAT)\na b:\n    touch $@\n"
    inherited = plan_of(makefile, env={"MAKEFLAGS": "s -j2 -- WHAT=a\\ b"})
    assert wanted(inherited) == {"a", "b"}
    project.write({"other.mk": "x:;true"})
    plans = [plan_of(makefile), plan_of(makefile, "a"), opened(project.source, make, "-fother.mk")]
    assert [plan.id for plan in plans] == ["Makefile", "Makefile a", "other.mk"]
    assert re.fullmatch("Makefile WHAT [0-9a-f]{8}", inherited.id)
    assert plan_of(makefile, "WHAT=a b").id == inherited.id != plan_of(makefile, "WHAT=a").id
    assert plan_of(makefile, "-n") is None


INCREMENTAL = """
    app: a.o b.o | out
        echo $@ >> ran; touch $@
    %.o: %.c
        echo $@ >> ran; touch $@
    %.c: %.y
        echo $@ >> ran; touch $@
    out:
        echo $@ >> ran; mkdir $@
    b.o: b.h
"""


@pytest.mark.parametrize(
    ("touched", "expected"),
    [("other", set()), ("out", set()), ("b.h", {"b.o", "app"}), ("a.y", {"a.c", "a.o", "app"})],
)
def test_due_rules_are_those_that_make_runs_and_stop_being_due(project, plan_of, make, touched, expected):
    assert due(plan_of(INCREMENTAL, files=["a.y", "b.c", "b.h"])) == {"a.c", "a.o", "b.o", "out", "app"}
    run(make, cwd=project.source, check=True)
    time.sleep(TICK)
    (project.source / touched).touch()
    (project.source / "ran").write_text("")
    plan = opened(project.source, make)
    assert due(plan) == expected
    run(make, cwd=project.source, check=True)
    assert set((project.source / "ran").read_text().split()) == expected
    assert due(plan, "a.c") == set()  # make has deleted that intermediate file again


def test_the_plan_is_stale_once_every_included_makefile_has_been_remade(project, plan_of, make):
    plan = plan_of("all:\ninclude a.mk b.mk\n%.mk:\n    echo 'all: $*' > $@\na b:\n    touch $@\n")
    assert not plan.stale()
    project.write({"a.mk": "all: a\n"})
    assert not plan.stale()
    project.write({"b.mk": "all: b\n"})
    assert plan.stale()
    plan = opened(project.source, make, like=plan)
    assert not plan.stale()
    assert due(plan) == {"a", "b"}


def test_makefiles_that_cannot_be_read_again_are_named(plan_of):
    with pytest.raises(UserError, match="missing separator"):
        plan_of("nonsense\n")
    with pytest.raises(UserError, match="pipe"):
        plan_of("", "-f", "-")
    assert plan_of("", "-f", "-", env={"as_nl": "\n"}) is None


def test_a_rule_has_its_own_line_in_a_makefile_with_windows_line_ends(plan_of):
    plan = plan_of("all: a\r\na: \\\r\n  b\r\n    touch $@\r\nb:\r\n")
    assert rules(plan)["a"].location == "Makefile:2"


@pytest.mark.parametrize("exists", [False, True])
@pytest.mark.parametrize(
    ("fix", "waits"),
    [("", False), ("prog: | lib", False), ("prog: lib", False), ("lib/libv.a: lib ;", True), (".NOTPARALLEL:", True)],
)
def test_make_looks_at_a_prerequisite_without_waiting_for_the_others(plan_of, fix, waits, exists):
    makefile = f"all: lib prog\nprog: lib/libv.a\n    cat $^ > $@\nlib:\n    $(MAKE) -C lib\n.PHONY: all lib\n{fix}\n"
    plan = plan_of(makefile, files=["lib/libv.a"] * exists)
    prog, lib = (plan.rule_named(name).index for name in ("prog", "lib"))
    assert rules(plan)["prog"].inputs == ("${SOURCE}/lib/libv.a",)
    before = Lookups(logged(plan)).finished_before(prog, "${SOURCE}/lib/libv.a")
    assert any(index == lib or plan.ordered(lib, index) for index in before) == waits


def test_what_a_new_prerequisite_would_do_to_a_rule(plan_of):
    makefile = """
        LINK = cat $(ALL) > $@
        ALL = $^
        %.x: PER_PATTERN = 1
        all: prog first main
        prog: a | out
            $(LINK)
        prog: .EXTRA_PREREQS += part
        first: API_TOKEN = hunter2hunter2
        first: a
            cp $< $@
        a out part:
            touch $@
    """
    plan = plan_of(makefile, "GIVEN=1", files=["main.c"])
    found, names = rules(plan), list(rules(plan))
    assert [found[name].passes_inputs for name in ("prog", "first", "main")] == [True, False, True]
    assert found["prog"].inputs == ("${SOURCE}/a", "${SOURCE}/part")
    assert [names[index] for index in found["prog"].order_only] == ["out"]
    assert plan.secrets == {"API_TOKEN": "hunter2hunter2"}
    assert {"LINK", "PER_PATTERN=1", "GIVEN"} <= plan.assigned_variables
    assert "PATH" not in plan.assigned_variables
