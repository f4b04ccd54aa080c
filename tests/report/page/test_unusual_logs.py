"""The page on logs that a real build is slow or unsure to give: lucky, partial, merged, from several builds, large."""

import random

import pytest
from msgspec.structs import replace

from launcher.analysis import check as checking
from launcher.analysis.findings import Finding
from launcher.log.records import Hold
from launcher.report.page.cards import MOST_FINDINGS
from tests.support.browser import IN_CHROMIUM, inspected, names, search
from tests.support.sketch import HEADER, Sketch
from tests.support.synthetic import SyntheticBuild

DAY = 86_400


def race(producer=(), **reader):
    settings = {"start": 2, "end": 4} | dict(producer)
    return Sketch().rule("gen.h", **settings).rule("main.o", **{"reads": "gen.h", "kind": "compile"} | reader)


def stopped(outcome, reason):
    return (Hold("${BUILD}/gen.h", "read", reason, 3, 3, outcome, rule="gen.h"),)


CAPTIONS = {
    "A lucky build: the producer ended 1.5 s before the reader began.": race(start=5.5, end=7).log(),
    "side by side for 1.0 s, and neither was held": race(start=3, end=7).log(),
    "The reader ended 500 ms before the producer began. Nothing orders them. The reader failed.": race(
        start=0, end=1.5, exit=1, reads="", missing="gen.h"
    ).log(),
    "The producer has no action in this log": race({"run": False}, start=0, end=1).log(),
    "The guard refused it.": race({"run": False}, start=0, end=3, exit=75, holds=stopped("refused", "due")).log(),
    "The guard only reported it.": race(start=1, end=5, holds=stopped("reported", "running")).log(),
    "in different builds": race(start=DAY, end=DAY + 1).log(header=replace(HEADER, start=DAY)),
}


@IN_CHROMIUM
@pytest.mark.parametrize("caption", CAPTIONS)
def test_a_race_says_how_it_went_and_its_file_leads_to_its_reader(page_of, caption):
    with page_of(CAPTIONS[caption]) as page:
        assert caption in page.inner_text(".error figcaption")
        page.click(".error .links a")
        assert names(inspected(page, "gen.h").locator("#readers")) == ["main.o"]
        assert "gen.h" in page.inner_text("#producers")


def test_the_time_between_builds_is_left_out(page_of):
    with page_of(CAPTIONS["in different builds"]) as page:
        assert "3.0 s of building" in page.text_content(".figures")
        assert "1 from earlier builds" in page.text_content(".figures")
        assert page.text_content("#range") == "0.0 s to 3.2 s"


def test_an_empty_log_is_not_called_clean(page_of):
    with page_of(Sketch().log(), "#action=0") as page:
        assert "nothing to check" in page.inner_text("#findings")
        assert page.locator(".verdict.partial").count() == 1
        search(page, "anything")
        assert page.inner_text("#results").count("None match") == 2


def test_what_was_not_checked_stands_above_the_findings(page_of):
    sketch = Sketch().rule("a.o", end=1, unchecked="no seccomp", host="client").rule("b.o", end=2, host="node-1")
    with page_of(sketch.log(truncated=True, gaps=["the coordinator was lost"])) as page:
        assert page.inner_text(".verdict") == "no findings, but incomplete"
        assert all(word in page.inner_text("#limits") for word in ("no seccomp", "truncated", "coordinator was lost"))
        assert "2 hosts" in page.text_content(".figures")
        page.press("#chart", "n")
        assert all(word in inspected(page, "a.o").inner_text() for word in ("client", "no seccomp"))


@IN_CHROMIUM
def test_findings_that_are_no_races_have_links_and_no_picture(page_of, monkeypatch):
    def analysis(log):
        return [
            Finding(
                kind="other", severity="note", paths=(f"/lib/{n:03}.a",), message="m", fix="f", readers=("app", "x")
            )
            for n in range(MOST_FINDINGS + 2)
        ]

    monkeypatch.setattr(checking, "ANALYSES", [analysis])
    with page_of(Sketch().rule("app", end=1).log()) as page:
        page.click("#rest > summary")
        page.locator(".finding > summary").last.click()
        assert page.locator("figure").count() == 0
        assert "2 more findings, none graver" in page.inner_text("#findings")
        links = page.locator(".finding").last.locator(".links a")
        assert links.all_inner_texts() == [f"/lib/{MOST_FINDINGS - 1}.a", "app"]
        links.first.click()
        assert "no rule declares it" in inspected(page, f"/lib/{MOST_FINDINGS - 1}.a").inner_text()


def test_a_compiler_caches_depfile_counts_as_read(page_of):
    with page_of(Sketch().rule("a.o", executed="/usr/bin/ccache", depends="src/a.h").log()) as page:
        search(page, "a.h")
        assert names(inspected(page, "a.h").locator("#readers")) == ["a.o"]


@IN_CHROMIUM
def test_every_kind_of_file_of_a_large_build_leads_to_exactly_its_readers(page_of, tmp_path):
    build = SyntheticBuild(2_000, races=2)
    reads = {action.id.removeprefix("${BUILD}/"): {one.path for one in action.inputs} for action in build.actions()}
    files, pick = sorted(set().union(*reads.values())), random.Random(0).choice
    with page_of(build.write(tmp_path / "large").read_bytes()) as page:

        def all_names(within):
            while (more := within.locator(".more:visible")).count():
                more.first.click()
            return names(within)

        for pattern in (".h.inc", ".cpp.o", "/include/llvm/", "/bits", "llvm-tblgen"):
            search(page, path := pick([path for path in files if pattern in path]))
            inspector = inspected(page, path)
            assert sorted(all_names(inspector.locator("#readers"))) == sorted(n for n in reads if path in reads[n])
            generated = path.startswith("${BUILD}/")
            assert names(inspector.locator("#producers")) == [path.removeprefix("${BUILD}/")] * generated

        search(page, name := pick([name for name in reads if name.endswith(".o")]))
        inspected(page, name).locator("#producers a").click()
        page.locator("#inspector .sorted").wait_for()
        expected = {path.removeprefix("${BUILD}/").removeprefix("${SOURCE}/") for path in reads[name]}
        assert sorted(all_names(page.locator("#inspector .sorted"))) == sorted({name, f"{name}.d", *expected})
