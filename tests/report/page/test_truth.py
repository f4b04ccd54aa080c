"""The page says what failed, who did what to a file, and where the time went."""

import re

from msgspec.structs import replace

from launcher.analysis import check as checking
from launcher.analysis.findings import Finding
from launcher.log.records import Hold
from tests.support.browser import copied, inspected, names
from tests.support.sketch import Sketch


def seconds(text):
    number, unit = re.search(r"([\d.]+) (m?s)$", text.strip()).groups()
    return float(number) / (1000 if unit == "ms" else 1)


def rows(page, card):
    """The seconds of each action in a list of times."""
    times = map(seconds, page.locator(f"{card} .aside").all_text_contents())
    return list(zip(names(page.locator(card)), times, strict=True))


def test_the_race_that_stopped_the_build_comes_before_the_latent_ones(page_of):
    sketch = Sketch()
    for number in range(12):
        sketch.rule(f"{number}.h", end=1).rule(f"{number}.o", reads=f"{number}.h", start=2, end=3)
    refusal = Hold("${BUILD}/z.h", "read", "due", 1, 1, "refused", rule="z.h")
    sketch.rule("z.h", run=False).rule("z.o", end=1, exit=75, holds=(refusal,), missing="z.h")
    with page_of(sketch.log()) as page:
        assert page.inner_text(".verdict") == "1 action failed, 13 errors"
        assert page.locator(".blame").all_inner_texts() == ["stopped the build"]
        assert "z.o needs z.h" in page.locator(".finding[open]:has(.blame) > summary").inner_text()
        assert page.locator(".finding").first.locator(".blame").is_visible()
        assert "refused by the guard" in page.inner_text("#failures") and "z.o needs" in page.inner_text("#failures")
        page.get_by_role("link", name="1 failed").click()
        assert "The guard refused it." in inspected(page, "z.o").inner_text()


def test_the_verdict_follows_the_failures_and_the_limits(page_of):
    def verdict(sketch, **fields):
        with page_of(sketch.log(**fields)) as page:
            failed = page.locator("#failures b").all_inner_texts()
            if failed:
                assert "No finding explains it" in page.inner_text("#failures")
                page.fill("#query", "failed")
                assert set(failed) <= set(names(page.locator("#action-results")))
            return page.get_attribute(".verdict", "class").split()[-1], failed

    nested = Sketch().rule("a.o", end=1).rule("step", after="a.o", start=1, end=4, exit=2).rule("probe", end=2)
    nested.inside("step").rule("app", start=2, end=3, exit=1, kind="link")
    nested.inside("probe").rule("attempt", end=1, exit=1)
    assert verdict(nested) == ("error", ["step-plan/app"])
    assert verdict(Sketch().rule("lint", end=1, exit=1, tolerant=True)) == ("neutral", [])
    assert verdict(Sketch().rule("a.o", end=1), truncated=True) == ("partial", [])


def test_waiting_is_not_work(page_of):
    hold = Hold("${BUILD}/gen.h", "read", "due", 1, 9, "released", rule="gen.h")
    sketch = Sketch().rule("gen.h", start=3, end=9, early_for="main.o")
    sketch.rule("main.o", reads="gen.h", end=11, holds=(hold,)).rule("step", after="main.o", start=11, end=20)
    sketch.inside("step").rule("a", start=11.5, end=15.5).rule("b", start=15.5, end=19)
    with page_of(sketch.log()) as page:
        slowest = [("gen.h", 6), ("step-plan/a", 4), ("step-plan/b", 3.5), ("main.o", 3), ("step", 1.5)]
        assert (rows(page, "#slowest"), rows(page, "#held")) == (slowest, [("main.o", 8)])
        assert rows(page, "#critical") == [("gen.h", 6), ("main.o", 2), ("step", 1.5), ("step-plan/a", 4)]
        assert seconds(page.inner_text("#critical .total")) == 13.5
        assert page.inner_text("#critical a:has(.tag) .base") == "gen.h"
        assert "run early" in page.inner_text("#legend") and page.locator(".race .bar.early").is_visible()
        assert "held it for 8.0 s, and ran the producer early" in page.inner_text("figcaption")
        page.get_by_role("link", name="1 run early").click()
        assert re.search(r"Run early for.*main\.o.*3\.0 s \+ 8\.0 s held", inspected(page, "gen.h").inner_text(), re.S)


def test_a_file_is_credited_only_to_those_that_wrote_it(page_of):
    def met(outcome):
        return (Hold("${BUILD}/db", "write", "in-use", 2, 2, outcome, action="writer"),)

    sketch = Sketch().rule("writer", writes="db", end=3, holds=met("warned"))
    sketch.rule("refused", outputs="db", start=1, end=2, holds=met("refused"))
    sketch.actions[-1] = replace(sketch.actions[-1], exit=75, unchanged=("${BUILD}/db",))
    sketch.rule("cleaner", after="writer refused", removed="db", erased="db", start=4, end=5)
    with page_of(sketch.log(), "#file=BUILD/db") as page:
        inspector = inspected(page, "db")
        lists = {part: names(inspector.locator(f"#{part}")) for part in ("producers", "refused", "deleters", "readers")}
        assert lists == {"producers": ["writer"], "refused": ["refused"], "deleters": ["cleaner"], "readers": []}
        assert page.inner_text("figcaption").endswith("The guard refused it.")


def test_a_needless_dependency_is_shown_with_the_path_that_would_be_left(page_of):
    sketch = Sketch().rule("slow.h", end=8).rule("quick.h", end=1)
    sketch.rule("main.o", after="slow.h quick.h", reads="quick.h", start=8, end=11)
    sketch.rule("other.o", after="slow.h", reads="slow.h", start=8, end=9)
    with page_of(sketch.log()) as page:
        assert "main.o waits for slow.h" in page.inner_text("#waste")
        assert rows(page, "#critical") == [("slow.h", 8), ("main.o", 3)]
        assert rows(page, "#narrowed") == [("slow.h", 8), ("other.o", 1)]
        assert "2.0 s shorter" in page.inner_text("#narrowed")
        assert page.locator(".verdict.neutral").count() == 1


def test_code_advice_and_an_experiments_difference_are_set_apart(page_of, monkeypatch):
    common = {"kind": "other", "severity": "error", "paths": ()}
    recipe, evidence = "a: b\n\tcp b a", ("it was replayed:", "  a: differs", "  - old", "  + new")
    found = [
        Finding(message="code", fix=recipe, language="make", advice="then run `make`", evidence=evidence, **common),
        Finding(message="inline", fix="add `| a.h` to the inputs of `build b`", **common),
        Finding(message="words", fix="turn the dependency round", unconfirmed=True, **common),
    ]
    monkeypatch.setattr(checking, "ANALYSES", [lambda log: found])
    with page_of(Sketch().rule("a", end=1).log()) as page:
        code, inline, words = page.locator(".finding").all()
        assert (code.locator(".fix pre").text_content(), code.locator(".advice code").inner_text()) == (recipe, "make")
        assert code.locator(".minus, .plus").all_inner_texts() == ["- old", "+ new"]
        assert copied(page, inline.locator(".copy")) == "| a.h"
        assert (words.locator(".copy").count(), words.locator(".tag").inner_text()) == (0, "unconfirmed")
