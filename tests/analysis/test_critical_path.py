"""The critical path, on small builds whose answer is plain."""

import pytest

from launcher.analysis.critical_path import critical_path
from launcher.analysis.races.order import RuleOrder
from launcher.log.records import Hold
from tests.support.sketch import Sketch


def path_of(sketch):
    found = critical_path(RuleOrder(sketch.log()))
    return [step.action.id for step in found.steps], pytest.approx(found.seconds)


def test_it_is_the_longest_chain_and_not_the_one_that_ended_last():
    sketch = Sketch().rule("long", start=0, end=9).rule("short", start=9, end=10)
    sketch.rule("link", after="long short", start=10, end=12).rule("late", start=12, end=20)
    assert path_of(sketch) == (["long", "link"], 11)


def test_order_passes_through_rules_that_did_not_run():
    sketch = Sketch().rule("first", start=0, end=1).rule("clean", after="first", run=False)
    assert path_of(sketch.rule("last", after="clean", start=5000, end=5002)) == (["first", "last"], 3)


@pytest.mark.parametrize("awaited", [{"action": "header"}, {"rule": "header"}])
def test_a_hold_is_order_and_its_time_is_not_the_readers_own(awaited):
    hold = Hold("${BUILD}/header", "read", "due", 1, 24, "released", **awaited)
    sketch = Sketch().rule("header", start=20, end=24).rule("object", start=0, end=26, holds=(hold,))
    assert path_of(sketch) == (["header", "object"], 6)


def test_actions_that_held_each_other_make_no_loop():
    def held(other, start):
        return (Hold("${BUILD}/x", "write", "in-use", start, start + 1, "released", action=other),)

    sketch = (
        Sketch().rule("one", start=0, end=4, holds=held("two", 1)).rule("two", start=0, end=6, holds=held("one", 3))
    )
    assert path_of(sketch) == (["two"], 5)


def test_a_nested_build_follows_its_step_and_is_not_counted_twice():
    sketch = Sketch().rule("step", start=0, end=10).rule("app", after="step", start=10, end=11)
    inner = sketch.inside("step").rule("a", start=1, end=6).rule("b", start=1, end=2)
    inner.rule("lib", after="a b", start=6, end=9)
    assert path_of(sketch) == (["step", "step-plan/a", "step-plan/lib", "app"], 11)


def test_with_no_plan_files_give_the_order():
    sketch = Sketch().planless("a", outputs="a.o", start=0, end=2).planless("b", outputs="b.o", start=2, end=5)
    assert path_of(sketch.planless("link", reads="a.o b.o", start=5, end=6)) == (["b", "link"], 4)


def test_an_empty_log_has_none():
    assert path_of(Sketch()) == ([], 0)


def test_a_hold_that_gives_no_order_is_no_work_either():
    hold = Hold("${BUILD}/x", "read", "outside", 1, 9, "released")
    assert path_of(Sketch().rule("held", end=10, holds=(hold,)).rule("busy", end=3)) == (["busy"], 3)


def test_nested_builds_in_a_row_add_up_and_each_has_all_the_cores():
    sketch = Sketch().rule("all", end=12)
    sketch.inside("all", name="lib").rule("a", start=1, end=4).rule("b", start=4, end=6)
    sketch.inside("all", name="app").rule("c", start=6, end=10).rule("d", start=10, end=11)
    assert path_of(sketch) == (["all", "lib/a", "app/c"], 2 + 3 + 4)
