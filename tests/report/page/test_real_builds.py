"""The page in a real browser, on logs of real builds."""

import json
import re

import pytest

from tests.support.browser import IN_CHROMIUM, NARROW, copied, inspected, is_inside_viewport, names, opened, search
from tests.support.project import MAKE, Project, inkdry
from tests.support.replays import ninja_project

# The producer ends only once the reader is about to read, so the hold does not depend on the machine's load.
HELD_RACE = {
    "CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.20)
        project(held NONE)
        add_custom_command(OUTPUT table.txt COMMAND sh ${CMAKE_SOURCE_DIR}/produce.sh DEPENDS produce.sh)
        add_custom_command(OUTPUT copy.txt COMMAND sh ${CMAKE_SOURCE_DIR}/consume.sh DEPENDS consume.sh)
        add_custom_target(table ALL DEPENDS table.txt)
        add_custom_target(copy ALL DEPENDS copy.txt)
        """,
    "produce.sh": "exec > table.txt; until [ -e ../reading ]; do sleep 0.1; done; sleep 2; echo whole",
    "consume.sh": ': > ../reading; read -r line < table.txt; echo "$line" > copy.txt',
}
FIX = "add_dependencies(copy table)"


def report(log, directory, *options):
    inkdry("report", log, "-o", directory / "build.html", *options, check=True)
    return directory / "build.html"


@pytest.fixture(scope="module")
def held(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("held")).write(HELD_RACE).configure()
    project.build(check=True)
    report(project.binary, project.binary.parent, "--no-confirm")  # without its file, the producer polls for ever
    return project


@pytest.fixture
def held_page(held):
    return held.binary.parent / "build.html"


@pytest.fixture(scope="module")
def rebuilt(tmp_path_factory):
    rules = {
        "text: text.in": "cp text.in text",
        "count: text": "wc -c < text > count",
        "never.txt:": "touch never.text",
    }
    rules["notes:"] = "cp notes.txt notes"
    source = ninja_project(Project(tmp_path_factory.mktemp("rebuilt")), rules, {"text.in": "one", "notes.txt": "old"})
    (source / "text.in").write_text("two")
    inkdry("run", "--", "ninja", cwd=source, check=True)
    (source / "notes.txt").write_text("new")
    return report(source, source.parent)


def after(page, act):
    """The visible range and the picture of the timeline, once it has been drawn again."""
    act()
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    return page.text_content("#range"), page.evaluate("document.getElementById('chart').toDataURL()")


def test_a_hold_lies_in_the_readers_bar_and_lasts_to_the_end_of_the_producers(browser, held_page):
    with opened(browser, held_page) as page:
        finding = page.locator(".finding.error")
        assert finding.locator(".fix pre").inner_text().startswith(FIX)
        assert finding.locator(".name").all_inner_texts() == ["table.txt", "copy.txt"]
        assert "The guard held it for" in finding.locator("figcaption").inner_text()
        producer, reader, hold = (finding.locator(part).bounding_box() for part in (".producer", ".reader", ".hold"))
        assert reader["x"] - 1 <= hold["x"] < producer["x"] + producer["width"] <= hold["x"] + hold["width"] + 1
        assert hold["x"] + hold["width"] <= reader["x"] + reader["width"] + 1

        assert names(page.locator("#critical"))[:2] == ["table.txt", "copy.txt"]


def test_the_keyboard_alone_reaches_everything(browser, held_page):
    with opened(browser, held_page) as page:

        def tab_to(selector):
            for _ in range(30):
                page.keyboard.press("Tab")
                if page.evaluate("selector => document.activeElement.matches(selector)", selector):
                    return
            raise AssertionError(f"Tab never reaches {selector}")

        tab_to(".finding.error > summary")
        page.keyboard.press("Enter")
        assert not page.locator(".error .fix").is_visible()
        page.keyboard.press("Enter")
        tab_to(".fix .copy")
        assert copied(page, page.locator(":focus")).startswith(FIX)

        tab_to("#chart")
        whole = after(page, lambda: None)
        closer = after(page, lambda: page.keyboard.press("+"))
        moved = after(page, lambda: page.keyboard.press("ArrowRight"))
        assert len({whole[0], closer[0], moved[0]}) == len({whole[1], closer[1], moved[1]}) == 3
        assert after(page, lambda: page.keyboard.press("0")) == whole
        for name in ("table.txt", "copy.txt"):
            page.keyboard.press("c")
            inspected(page, name)
        assert "The guard held it for" in page.inner_text("#inspector")

        search(page, "table.txt")
        inspected(page, "${BUILD}/table.txt")
        tab_to("#readers a")
        page.keyboard.press("Enter")
        inspected(page, "copy.txt")
        page.keyboard.press("Escape")
        assert page.locator("#inspector").is_hidden()
        assert page.evaluate("document.activeElement.id") == "query"


@IN_CHROMIUM  # only it can be told the system's theme
def test_the_theme_follows_the_system_until_it_is_switched(browser, held_page):
    def look(page, act):
        chart = after(page, act)[1]
        return page.evaluate("getComputedStyle(document.body).backgroundColor"), chart

    with opened(browser, held_page, color_scheme="light") as page:
        light = look(page, lambda: None)
        dark = look(page, lambda: page.emulate_media(color_scheme="dark"))
        assert light[0] != dark[0] and light[1] != dark[1]
        assert look(page, lambda: page.click("#theme")) == light


@IN_CHROMIUM  # and be told to run no script
def test_findings_need_no_script(browser, held_page):
    with opened(browser, held_page, java_script_enabled=False) as page:
        assert page.locator(".error .fix pre").inner_text().startswith(FIX)
        assert page.locator(".error .hold").is_visible()
        assert "need JavaScript" in page.inner_text("main")


@pytest.mark.parametrize("goals", [("made", "absent"), ("all",)], ids=["unknown goal", "missing source"])
def test_a_build_in_which_only_make_failed_is_not_shown_as_passed(browser, project, tmp_path, goals):
    project.write({"Makefile": "all: made absent\nmade: ; touch made\n"})
    assert "No rule to make target" in inkdry("run", "--", "make", *goals, cwd=project.source).stderr
    with opened(browser, report(project.source, tmp_path)) as page:
        assert "does not tell whether make or ninja itself succeeded" in page.inner_text("header")
        colour = page.locator(".verdict").evaluate("verdict => getComputedStyle(verdict).color")
        red, green, blue = map(int, re.findall(r"\d+", colour))
        assert green < max(red, blue)


def test_the_trace_ties_a_hold_to_its_producer(held, tmp_path):
    inkdry("report", held.binary, "-o", tmp_path / "trace.json", "--no-confirm", check=True)
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    slices = {event["name"]: event for event in events if event["ph"] == "X" and event["cat"] != "critical"}

    def under(moment):
        own = [one for one in slices.values() if (one["pid"], one["tid"]) == (moment["pid"], moment["tid"])]
        return sorted(one["name"] for one in own if one["ts"] <= moment["ts"] < one["ts"] + one["dur"])

    arrow = {event["ph"]: under(event) for event in events if event["ph"] in "sf"}
    assert arrow == {"s": ["table.txt"], "f": ["copy.txt", "held: table.txt"]}
    assert any(event["args"]["fix"].startswith(FIX) for event in events if event["ph"] == "i")


@IN_CHROMIUM
def test_half_written_td(browser, project, tmp_path):
    project.copy("scenarios/half-written-td").configure(generator=MAKE).build(check=True)
    with opened(browser, report(project.binary, tmp_path), viewport=NARROW) as page:
        finding = page.locator(".finding.error")
        finding.locator("> summary").click()
        finding.locator("> summary").click()
        assert finding.locator(".fix pre").inner_text().startswith("add_dependencies(SideIncGen StepsTdGen)")
        assert finding.locator(".bar").first.is_visible()
        assert is_inside_viewport(page)

        finding.get_by_role("link", name="Steps.td", exact=True).click()
        inspector = inspected(page, "Steps.td")
        assert {name.partition("@")[0] for name in names(inspector.locator("#producers"))} == {"Steps.td"}
        assert "Ops.cpp.inc" in names(inspector.locator("#readers"))
        page.click("#close")
        assert after(page, lambda: None) != after(page, lambda: page.click("#zoom-in"))
        search(page, "Ops.cpp.inc")
        assert names(inspected(page, "Ops.cpp.inc").locator("#readers")) == ["CMakeFiles/app.dir/app.cpp.o"]


@IN_CHROMIUM
@pytest.mark.timeout(700)
def test_googletest(browser, built, tmp_path):
    project = built("/usr/src/googletest", "-DCMAKE_CXX_FLAGS=-g", "-DBUILD_GMOCK=OFF")
    header = "googletest/include/gtest/gtest.h"
    readers = [one["id"] for one in project.actions() if f"${{SOURCE}}/{header}" in [i["path"] for i in one["inputs"]]]
    with opened(browser, report(project.binary, tmp_path)) as page:
        assert page.locator(".finding.error, .finding.warning, #limits").count() == 0
        search(page, f"{project.source}/{header}:52:10:")
        assert sorted(names(inspected(page, header).locator("#readers"))) == sorted(readers) != []

        search(page, "libgtest.a")
        inspected(page, "lib/libgtest.a").locator("#producers a").click()
        page.locator("#inspector a", has_text="gtest-all.cc.o").click()
        inspected(page, "gtest-all.cc.o").locator("#producers a").click()
        page.locator("#inspector pre", has_text="gtest-all.cc").wait_for()
        page.go_back()
        page.locator("#producers").wait_for()
        page.click("#close")

        page.locator("#chart").scroll_into_view_if_needed()
        whole, box = after(page, lambda: None), page.locator("#chart").bounding_box()
        page.mouse.move(box["x"] + box["width"] / 2, box["y"] + 54)  # on the critical path
        name = page.inner_text("#tooltip b")
        page.keyboard.down("Control")
        page.mouse.wheel(0, -120)
        page.keyboard.up("Control")
        page.locator("#range", has_not_text=whole[0]).wait_for()
        page.mouse.down()
        page.mouse.up()
        assert "on the critical path" in inspected(page, name).inner_text()
        page.set_viewport_size(NARROW)
        assert is_inside_viewport(page)


def test_a_rebuild_shows_its_causes_its_waste_and_what_it_left_stale(browser, rebuilt):
    with opened(browser, rebuilt) as page:
        assert "never" in page.inner_text("#waste .finding:has-text('always-rebuilt') > summary")
        assert "notes.txt" in page.inner_text("#findings .finding:has-text('stale-output') > summary")
        page.locator("#causes a", has_text="text.in changed").click()
        inspector = inspected(page, "text.in changed")
        assert names(inspector) == ["text.in", "text", "count"]
        inspector.locator("a", has_text="count").click()
        reason = inspected(page, "count").locator("#reason").inner_text()
        assert "Because text was remade" in reason and "2 actions, 1 with the same bytes" in reason
