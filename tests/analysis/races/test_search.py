"""What is a race and what only looks like one. Each fault has its fixed twin."""

from collections import Counter
from unittest.mock import create_autospec

import pytest
from msgspec.structs import replace

from launcher.analysis.check import check
from launcher.analysis.races.doubts import IS_LOCK
from launcher.analysis.races.order import RuleOrder
from launcher.analysis.races.read_conflicts import ReadConflicts
from launcher.analysis.races.search import search_conflicts
from launcher.log.records import Hold, Verdict
from tests.support.sketch import HEADER, Sketch, path, paths

MISSING_HEADER = [("missing-dependency", "foo.o: gen.h")]


@pytest.mark.parametrize(
    "access",
    [
        {"reads": "gen.h"},
        {"executed": "gen.h"},
        {"missing": "gen.h"},
        {"missing": "gen.h", "exit": 1},
        {"probed": "gen.h"},
        {"links": {path("gen.h"): "real.h"}},
        {"holds": (Hold(path("gen.h"), "read", "due", 0, 1, "refused"),), "exit": 75},
    ],
)
def test_every_way_of_needing_a_file_gives_the_same_finding(access):
    assert Sketch().rule("gen.h").rule("foo.o", **access).faults() == MISSING_HEADER
    assert Sketch().rule("gen.h").rule("foo.o", "gen.h", **access).faults() == []


def test_a_producer_that_was_up_to_date_is_known_from_the_plan():
    assert Sketch().rule("gen.h", run=False).rule("foo.o", reads="gen.h").faults() == MISSING_HEADER


def test_many_objects_that_lack_one_edge_are_one_finding():
    sketch = Sketch("cmake-ninja").target("header").target("app")
    compile = {"kind": "compile", "rule": {"target": "app", "uses_depfile": True}}
    for number in range(400):
        sketch.rule(f"{number}.o", "app", **compile, reads="header.out", depends="header.out")
    (finding,) = [one for one in check(sketch.log()).findings if one.severity != "note"]
    assert (finding.fix, len(finding.readers)) == ("add_dependencies(app header)", 400)
    assert (finding.reader.location, finding.producer.location) == ("CMakeLists.txt:2", "CMakeLists.txt:1")


def test_a_failed_lookup_of_what_nobody_asks_for_is_a_note_unless_the_action_fails():
    seen = (Hold(path("bin/seq"), "exec", "unordered", 0, 0, "reported"),)
    passed = Sketch().rule("bin/seq", run=False, in_all=False).rule("rows", missing="bin/seq", holds=seen)
    assert (passed.faults(), passed.notes()) == ([], [("missing-dependency", path("bin/seq"))])
    assert passed.ask("rows bin/seq").faults() == [("missing-dependency", "rows: bin/seq")]
    failed = Sketch().rule("bin/seq", run=False, in_all=False).rule("rows", missing="bin/seq", exit=127)
    assert failed.faults() == [("missing-dependency", "rows: bin/seq")]


def test_a_generator_may_read_its_own_old_output():
    sketch = Sketch().rule("gen.h", reads="gen.h", unchanged="gen.h").rule("foo.o", "gen.h", reads="gen.h")
    assert check(sketch.log()).findings == ()


def test_a_checked_in_file_that_a_rule_could_regenerate_is_a_note():
    sketch = Sketch().rule("src/parser.c", run=False, in_all=False).rule("parser.o", reads="src/parser.c")
    assert sketch.faults() == []
    assert ("missing-dependency", path("src/parser.c")) in sketch.notes()


def test_a_formatter_races_only_with_what_is_built_together_with_it():
    def sketch():
        return Sketch().rule("foo.o", reads="src/a.c").rule("format", outputs="", writes="src/a.c", in_all=False)

    assert sketch().ask("format").ask("foo.o").faults() == []
    assert sketch().ask("format foo.o").faults() == [("rewritten-file", "foo.o: | format")]


def test_a_file_that_is_changed_in_place_after_its_producer():
    def sketch(after):
        return Sketch().rule("tool").rule("strip", "tool", reads="tool", writes="tool").rule("out", after, reads="tool")

    assert sketch("tool").faults() == [("rewritten-file", "out: strip")]
    assert sketch("strip").faults() == []


def test_a_reader_that_is_ordered_before_its_producer_gets_no_edge():
    sketch = Sketch("cmake-ninja").target("lib", missing="header.out", exit=1).target("header", "lib")
    (finding,) = check(sketch.log()).findings
    assert (finding.kind, finding.edges) == ("reversed-dependency", ())
    assert "add_dependencies(lib header)" in finding.fix


def test_a_source_may_be_rewritten_after_its_readers():
    assert Sketch().rule("foo.o", reads="src/a.c").rule("tidy", "foo.o", writes="src/a.c").faults() == []


def test_two_rules_that_need_each_other_get_one_edge_and_advice():
    sketch = Sketch("cmake-ninja").target("a", reads="b.out").target("b", reads="a.out")
    fixes = sorted(fix for _, fix in sketch.faults())
    assert fixes[0] == "add_dependencies(a b)"
    assert fixes[1].startswith("no edge can be added, since it would close a cycle")


def test_an_edge_that_another_implies_is_left_out():
    sketch = Sketch("cmake-ninja").target("gen").target("lib", reads="gen.out").target("app", "lib", reads="gen.out")
    (finding,) = [one for one in check(sketch.log()).findings if one.severity != "note"]
    assert (finding.identities, finding.readers) == (("edge: lib -> gen",), ("app", "lib"))


def test_an_edge_to_a_tool_is_guarded():
    sketch = Sketch("cmake-ninja").target("opt", type="EXECUTABLE").target("app", executed="opt.out")
    assert check(sketch.log()).findings[0].fix.startswith("if(TARGET opt)\n  add_dependencies(app opt)\n")


def test_an_undeclared_output_is_a_note_only_where_its_user_is_ordered():
    ordered = Sketch().rule("stamp", writes="gen.h").rule("foo.o", "stamp", reads="gen.h")
    assert (ordered.faults(), ordered.notes()) == ([], [("undeclared-output", path("gen.h"))])
    loose = Sketch().rule("stamp", writes="gen.h").rule("foo.o", reads="gen.h")
    assert [kind for kind, _ in loose.faults()] == ["missing-dependency"]
    assert loose.notes() == []


def test_an_undeclared_input_is_a_note_that_can_be_raised():
    sketch = Sketch().rule("gen.h", inputs="src/a.td", reads="src/a.td src/b.td /usr/include/c.td")
    assert sketch.notes() == [("undeclared-input", path("src/b.td"))]
    assert not check(sketch.log()).failed
    assert check(sketch.log(), raised=["undeclared-input"]).failed


def test_an_input_is_declared_by_a_depfile_that_the_build_tool_heeds():
    settings = {"reads": "src/b.td", "depends": "src/b.td"}
    assert Sketch("ninja").rule("gen.h", rule={"uses_depfile": True}, **settings).notes() == []
    assert Sketch("ninja").rule("gen.h", **settings).notes() == [("undeclared-input", path("src/b.td"))]


def test_libtool_has_its_own_depfiles_and_objects():
    sketch = Sketch().rule("a.lo", reads="src/a.h", writes=".deps/a.Plo .libs/a.o")
    sketch.rule("b.lo", writes=".libs/b.o").rule("liba.la", "a.lo", reads=".libs/a.o")
    assert check(sketch.log()).findings == ()


def test_the_library_of_a_declared_tool_is_no_undeclared_input():
    sketch = Sketch().rule("lib.so").rule("tool", "lib.so").rule("gen.h", "tool", executed="tool", reads="lib.so")
    assert sketch.notes() == []


@pytest.mark.parametrize(
    "sharing",
    [
        {"appended": "build.log"},
        {"writes": "__pycache__/gen.pyc"},
        {"writes": "cache.db", "reads": "cache.db", "locks": "cache.lck"},
        {"erased": "core"},
        {"writes": "/var/cache/ccache/0/stats", "kind": "compile"},
        {"writes": "/home/me/.cache/tool/index"},
    ],
)
def test_sharing_by_design(sharing):
    assert Sketch().rule("a", **sharing).rule("b", **sharing).faults() == []


def test_sharing_that_is_not_by_design():
    scratch = Sketch().rule("a", removed="scratch").rule("b", removed="scratch").rule("c", removed="scratch")
    assert [(kind, fix.partition(";")[0]) for kind, fix in scratch.faults()] == [
        ("unordered-writers", "give each rule its own name for scratch")
    ]
    assert scratch.faults(header=replace(HEADER, shared=("scr*",))) == []
    update = {"reads": "db", "writes": "db"}
    two_locks = Sketch().rule("a", locks="a.lck", **update).rule("b", locks="b.lck", **update)
    assert two_locks.faults() == [("unordered-writers", "b: | a")]
    assert Sketch().rule("a", appended="list").rule("b", reads="list").faults() == [("missing-dependency", "b: a")]


def test_files_outside_the_roots_count():
    def sketch(after):
        return Sketch().rule("lib", outputs="", writes="/stage/libx.so").rule("app", after, reads="/stage/libx.so")

    assert ([kind for kind, _ in sketch("").faults()], sketch("lib").faults()) == (["missing-dependency"], [])


def test_a_declared_output_is_no_cache():
    assert Sketch().rule(".cache/gen.h").rule("foo.o", reads=".cache/gen.h").faults() != []


def test_one_who_appends_to_a_journal_may_not_read_it():
    assert Sketch().rule("a", appended="list").rule("b", reads="list", appended="list").faults() != []


def graded(sketch, *verdicts):
    made = [Verdict(action, 0.0, paths(names), result, ("proof",)) for action, names, result in verdicts]
    found = [one for one in check(sketch.log(verdicts=made)).findings if one.kind == "missing-dependency"]
    return [(one.severity, one.unconfirmed, *(reader for reader, _ in one.needs)) for one in found]


@pytest.mark.parametrize("look", [{"listed": "gen"}, {"missing": "gen/a"}, {"probed": "gen/a"}, {"missing": "gen"}])
def test_a_look_is_graded_by_its_verdict(look):
    sketch = Sketch().rule("gen/a").rule("all", **look)
    assert graded(sketch) == graded(sketch, ("all", "gen/a", "unknown")) == [("warning", True, "all")]
    assert graded(sketch, ("all", "gen/a", "differs")) == [("error", False, "all")]
    assert graded(sketch, ("all", "gen/a", "same")) == []
    assert graded(Sketch().rule("gen/a").rule("all", "gen/a", **look)) == []
    assert graded(Sketch().rule("stamp", writes="gen/a").rule("all", **look)) == [("note", True, "all")]


def test_a_verdict_holds_only_for_the_run_that_was_replayed():
    assert graded(Sketch().rule("a").rule("all", probed="a", end=5.0), ("all", "a", "same")) == [
        ("warning", True, "all")
    ]


def test_the_jobs_of_one_recipe_share_a_verdict_while_they_agree():
    sketch = Sketch().rule("gen/a")
    for name in "xyz":
        sketch.rule(name, listed="gen", rule={"location": "Makefile:7"})
    assert graded(sketch, ("x", "gen/a", "same")) == []
    assert graded(sketch, ("x", "gen/a", "differs")) == [("error", False, "x", "y", "z")]
    assert graded(sketch, ("x", "gen/a", "same"), ("y", "gen/a", "differs")) == [
        ("error", False, "y"),
        ("warning", True, "z"),
    ]


def test_two_writers_are_found_though_a_later_sub_make_has_the_rule_too():
    def sketch(after):
        top = (
            Sketch().rule("table.c").rule("table.h", after, writes="table.c").rule("all", "table.c table.h", outputs="")
        )
        top.inside("all").rule("table.c", run=False).rule("result", "table.c", reads="table.c")
        return top

    assert ([kind for kind, _ in sketch("").faults()], sketch("table.c").faults()) == (["unordered-writers"], [])


@pytest.mark.parametrize("after", ["", "small"])
def test_order_does_not_cure_different_rules_that_declare_one_file(after):
    def sketch(second):
        return Sketch("cmake-make").target("small", outputs="sizes.mod").target("large", after, outputs=second)

    assert [kind for kind, _ in sketch("sizes.mod").faults()] == ["unordered-writers"]
    assert sketch("large/sizes.mod").faults() == []


def test_a_rule_that_runs_in_every_build_has_no_undeclared_input():
    sketch = Sketch("ninja").rule("copy", outputs="copy never", run=False)
    sketch.actions.append(sketch.action("copy", "copy", reads="src/release"))
    assert sketch.rule("later", "copy", reads="src/release").notes() == []


@pytest.mark.parametrize("erased", ["", "a.log"])
def test_nor_has_one_whose_output_is_deleted_before_each_run(erased):
    top = Sketch().rule("check", outputs="", erased=erased)
    top.inside("check").rule("a.log", reads="src/a.data")
    assert top.notes() == [("undeclared-input", path("src/a.data"))] * (not erased)


def test_the_undeclared_inputs_of_one_place_are_one_note():
    sketch = Sketch("cmake-make")
    for name in "abc":
        sketch.rule(name, reads=f"src/{name}.td", rule={"target": name, "location": "TableGen.cmake:9"})
    assert sketch.notes() == [("undeclared-input", *paths("src/a.td src/b.td src/c.td"))]


def test_a_directory_that_an_unordered_rule_makes():
    def sketch(after="", system="make", new="obj", **more):
        return Sketch(system).rule("obj", made_directories="obj", new_directories=new).rule("obj/a.o", after, **more)

    assert sketch().faults() == sketch(exit=1).faults() == [("missing-directory", "obj/a.o: | obj")]
    assert sketch("obj").faults() == sketch(made_directories="obj").faults() == []
    assert sketch(new="").faults() == sketch(system="ninja").faults() == []


def test_a_rule_that_could_not_enter_a_directory():
    sketch = Sketch().rule("obj", made_directories="obj", new_directories="obj")
    assert sketch.rule("stamp", missing="obj", exit=2).faults() == [("missing-directory", "stamp: | obj")]


def test_a_header_in_an_include_directory_that_was_not_there_yet():
    sketch = Sketch().rule("stamp", writes="gen/v.h", made_directories="gen", new_directories="gen")
    assert graded(sketch.rule("a.o", missing="gen", reads="src/other.h", kind="compile")) == []
    sketch.rule("b.o", missing="gen", reads="src/v.h", kind="compile")
    assert graded(sketch, ("b.o", "gen/v.h", "differs")) == [("error", False, "b.o")]


def test_a_rule_with_two_targets_is_found_though_it_ran_once():
    def sketch(after):
        same = {"rule": {"location": "Makefile:3"}, "inputs": "src/p.y"}
        two = Sketch().rule("p.c", writes="p.h", **same).rule("p.h", after, run=False, **same)
        return two.rule("lex.o", "p.h", reads="p.h")

    assert [(kind, "&:" in fix) for kind, fix in sketch("").faults()] == [("copied-rule", True)]
    assert sketch("p.c").faults() == []


def test_a_rule_with_two_targets_is_one_finding_however_many_goals_have_it():
    top = Sketch().rule("all", outputs="").rule("install", outputs="", in_all=False).ask("all").ask("install")
    for step in ("all", "install"):
        same = {"rule": {"location": "src/Makefile:3"}, "run": step == "all"}
        top.inside(step).rule("p.c", writes="p.h", **same).rule("p.h", writes="p.c", **same)
    assert [kind for kind, _ in top.faults()] == ["copied-rule"]


def test_cleaning_among_the_goals():
    def sketch():
        built = Sketch().rule("a.o").rule("app", "a.o", reads="a.o")
        return built.rule("clean", outputs="", erased="a.o app", missing="a.o app", in_all=False)

    assert sketch().ask("clean").ask("app").faults() == []
    ((kind, fix),) = sketch().ask("clean app").faults()
    assert (kind, fix.partition(",")[0]) == ("unordered-writers", "run clean by itself")


def test_jobs_of_nested_builds_are_ordered_as_their_steps_are():
    def sketch(after):
        top = Sketch().rule("lib", outputs="").rule("app", after, outputs="")
        top.inside("lib").rule("deeper", outputs="", run=True).inside("deeper").rule("libx.a")
        top.inside("app").rule("main", reads="libx.a")
        return top

    assert sketch("").faults() == [("missing-dependency", "app: | lib")]
    assert sketch("lib").faults() == []


@pytest.mark.parametrize("unchanged", ["gen.h", ""])
def test_a_step_neither_races_with_its_own_jobs_nor_orders_them(unchanged):
    def sketch(after):
        top = Sketch("cmake-ninja").target("vendor", outputs="gen.h", unchanged=unchanged, reads="foo.o")
        top.inside("vendor").rule("gen.h").rule("foo.o", after, reads="gen.h")
        return top

    assert sketch("").faults() == MISSING_HEADER
    assert sketch("gen.h").faults() == []


def test_sub_makes_of_one_recipe_take_turns():
    top = Sketch().rule("all", outputs="")
    top.inside("all", name="first").rule("libx.a")
    top.inside("all", name="second").rule("main", reads="libx.a")
    assert top.faults() == []


def test_sibling_sub_makes_that_share_a_library():
    def sketch(after):
        top = Sketch().rule("a", outputs="").rule("b", after, outputs="")
        top.inside("a").rule("libx.a").rule("a.out", "libx.a", reads="libx.a")
        top.inside("b").rule("libx.a", run=False).rule("b.out", "libx.a", reads="libx.a")
        return top

    assert sketch("").faults() == [("copied-rule", "b: | a")]
    assert sketch("a").faults() == []


def test_actions_with_no_plan_race_only_if_they_overlapped():
    def sketch(start):
        return (
            Sketch().planless("gen", writes="gen.h", start=1, end=3).planless("cc", reads="gen.h", start=start, end=5)
        )

    assert [kind for kind, _ in sketch(2).faults()] == ["missing-dependency"]
    assert sketch(4).faults() == []
    assert check(sketch(4).log()).coverage.planless == 2


def test_fixes_are_worded_for_ninja_and_for_meson():
    def sketch():
        return Sketch("ninja").rule("gen.h").rule("app.p/main.c.o", reads="gen.h", kind="compile")

    assert sketch().faults()[0][1] == "add `| gen.h` to the inputs of `build app.p/main.c.o`"
    meson = sketch().rule("meson-internal__test", run=False, in_all=False)
    assert meson.faults()[0][1] == "in meson.build, add the target that makes gen.h to the sources of app"


def test_a_target_that_never_makes_its_file_shows_in_no_listing():
    def sketch(made):
        top = Sketch().rule("index", listed="gen").rule("gen/test", run=False)
        top.actions.append(top.action("gen/test", made))
        return top

    assert (graded(sketch("")), graded(sketch("gen/test"))) == ([], [("warning", True, "index")])


def test_the_programs_that_make_their_own_directory_are_tried_once():
    sketch = Sketch().rule("first", made_directories="obj", new_directories="obj")
    for name, programs in (("a", "/bin/sh /bin/sed"), ("b", "/bin/sed /bin/sh"), ("c", "/bin/sh")):
        sketch.rule(name, writes=f"obj/{name}", tested_directories=paths("obj"), executed=programs)
    found = check(sketch.log(verdicts=[Verdict("a", 0.0, paths("obj"), "same")])).findings
    assert [(one.kind, one.unconfirmed, one.readers) for one in found] == [("missing-directory", True, ("c",))]


def test_the_undeclared_inputs_of_all_tablegen_rules_are_one_note():
    sketch = Sketch("cmake-make")
    for name in "abc":
        sketch.rule(name, reads=f"src/{name}.td", kind="tablegen", rule={"target": name})
    assert len(sketch.notes()) == 1


def test_rules_that_all_list_one_directory_give_a_few_conflicts_each():
    sketch = Sketch("ninja")
    for number in range(40):
        sketch.rule(f"gen/{number}", listed="gen")
    log = sketch.log()
    for brief, most in ((False, 8), (True, 1)):
        counts = Counter(one.reader for one in search_conflicts(log, RuleOrder(log), brief=brief).conflicts)
        assert counts == dict.fromkeys(range(40), most)


def test_the_listers_of_a_directory_are_judged_for_few_of_its_files(monkeypatch):
    sketch = Sketch("ninja")
    for number in range(100):
        sketch.rule(f"gen/{number}", listed="gen", rule={"location": "build.ninja:1"})
    files = tuple(rule.outputs[0] for rule in sketch.rules)
    judge = create_autospec(ReadConflicts._judge, side_effect=ReadConflicts._judge)
    monkeypatch.setattr(ReadConflicts, "_judge", judge)
    for verdicts, conflicts in (([], 800), ([Verdict(f"gen/{at}", 0.0, files, "same") for at in (0, 1)], 0)):
        judge.reset_mock()
        log = sketch.log(verdicts=verdicts)
        assert len(search_conflicts(log, RuleOrder(log)).conflicts) == conflicts
        assert 100 <= judge.call_count < 1200


def test_only_a_recipe_that_never_found_its_directory_there_is_tried_with_it():
    def tried(place, after="", system="make"):
        sketch, found = Sketch(system), []
        for name, start in (("d/a", 0.0), ("d/b", 2.0)):
            made = {"made_directories": "d", "new_directories": "d", "start": start, "end": start + 1}
            sketch.rule(name, after if start else "", rule={"location": place if start else "Makefile:1"}, **made)
        check(sketch.log(), settle=lambda log, doubts: found.extend(action.id for action in doubts))
        assert sketch.faults() == []
        return found

    assert tried("Makefile:2") == ["d/a"]
    assert tried("Makefile:1") == tried("Makefile:2", after="d/a") == tried("Makefile:2", system="ninja") == []


def test_a_lock_orders_only_those_that_wait_for_it():
    def writers(*waiting):
        sketch = Sketch()
        for name in "abc":
            sketch.rule(name, removed="lock")
        verdicts = [Verdict(name, 0.0, paths("lock"), "same", (IS_LOCK,) * (name in waiting)) for name in "abc"]
        log = sketch.log(verdicts=verdicts)
        return {(one.producer, one.reader) for one in search_conflicts(log, RuleOrder(log)).conflicts}

    assert (writers("a", "b", "c"), len(writers("b", "c")), len(writers())) == (set(), 2, 3)
