"""Search, addresses, Back, narrow screens and the pointer."""

from msgspec.structs import replace

from tests.support.browser import IN_CHROMIUM, NARROW, NARROWEST, inspected, is_inside_viewport, names, search
from tests.support.sketch import HEADER, Sketch

LONG = "a_very_long_name_with_no_place_to_break_" * 3
PASTED = {
    "/b/lib/../gen/ops.inc:1:10:": ["gen/ops.inc"],
    "../gen/./ops.inc": ["gen/ops.inc"],
    "ops.inc": ["gen/ops.inc", "other/ops.inc"],
    "value.h:": ["value.h"],
    "<value.h>": ["value.h"],
    "'value.h',": ["value.h"],
    "\u2018VALUE.H\u2019.": ["value.h"],
    "src/main.c": ["main.c"],
    "/home/ci/checkout/main.c:3": ["main.c"],
    "/home/ci/checkout/lib/main.c": ["lib/main.c"],
    "C:\\work\\lib\\main.c(12,3)": ["lib/main.c"],
    "/w/src/main.c:1:10: fatal error: value.h: No such file or directory": ["value.h", "main.c"],
    "\x1b[01m\x1b[Kvalue.h:3:\x1b[m error": ["value.h"],
    "/usr/bin/ld: libx.a(main.o): in function `main':": ["main.o"],
    "lib main": ["lib/main.c"],
    "no/such.h:1:": [],
}


def build(*first):
    sketch = Sketch()
    for name in first:
        sketch.rule(name, end=1)
    sketch.rule("value.h", end=2).rule("gen/ops.inc", end=1).rule("other/ops.inc", end=1)
    reads = "value.h src/main.c src/lib/main.c /usr/bin/file"
    sketch.rule("main.o", reads=reads, start=2, end=6, command=f"cc -D{LONG[:38]} {LONG}", rule={"target": LONG})
    sketch.rule("a+b &#%é.o", outputs=LONG, reads="value.h", start=2, end=3, exit=1)
    return sketch.log(header=replace(HEADER, roots={"SOURCE": "/w/src", "BUILD": "/b"}))


def is_uncovered(locator):
    test = (
        "e => { const b = e.getClientRects()[0]; return e.contains(document.elementFromPoint(b.x + 2, b.bottom - 2)) }"
    )
    return locator.evaluate(test)


def test_search_finds_a_path_as_tools_print_it(page_of):
    with page_of(build()) as page:

        def found(text):
            page.fill("#query", text)
            return names(page.locator("#file-results"))

        assert {text: found(text) for text in PASTED} == PASTED


def test_an_address_opens_the_same_thing_in_the_next_builds_page(page_of):
    with page_of(build()) as page:
        page.click("#failures b a")
        inspected(page, "é.o")
        addresses = [page.evaluate("location.hash"), "#" + page.locator(".finding").first.get_attribute("id")]
        message = page.locator(".finding .message").first.inner_text()
        search(page, "value.h")
        inspected(page, "value.h")
        addresses.append(page.evaluate("location.hash"))
    assert addresses[2] == "#file=BUILD/value.h&search=value.h"
    with page_of(build("0.o", "1.o"), addresses[0]) as page:
        inspected(page, "a+b &#%é.o")
        page.evaluate("hash => location.hash = hash", addresses[1])
        assert page.locator(".finding[open] > summary:focus .message").inner_text() == message
        page.evaluate("hash => location.hash = hash", addresses[2])
        inspected(page, "${BUILD}/value.h")
        page.evaluate("location.hash = 'action=gone.o'")
        assert "no such action" in inspected(page, "gone.o").inner_text()


def test_back_restores_the_focus_and_reload_keeps_the_search_and_the_theme(page_of):
    with page_of(build()) as page:
        page.click("#theme")
        page.fill("#query", "value")
        page.click("#file-results a")
        inspected(page, "${BUILD}/value.h").locator("#readers a", has_text="main.o").click()
        inspected(page, "main.o")
        page.evaluate("history.back()")
        assert "main.o" in page.inner_text("#readers a:focus")
        page.evaluate("history.back()")
        assert "value.h" in page.inner_text("#file-results a:focus") and page.is_hidden("#inspector")

        page.click("#failures b a")
        inspected(page, "é.o").press("Escape")
        assert page.inner_text("#failures a:focus").endswith("é.o")

        page.click("#file-results a")
        page.reload()
        inspected(page, "${BUILD}/value.h")
        assert (page.input_value("#query"), names(page.locator("#file-results"))) == ("value", ["value.h"])
        assert page.evaluate("getComputedStyle(document.documentElement).colorScheme") == "dark"


def test_nothing_hides_under_the_sheet_or_overflows(page_of):
    with page_of(build(), viewport=NARROW) as page:
        link = page.locator("#slowest a", has_text="main.o")
        link.evaluate("e => e.scrollIntoView({block: 'end'})")
        link.click()
        inspected(page, "main.o")
        assert is_uncovered(link)
        page.get_by_text("Show in the timeline").click()
        assert is_uncovered(page.locator("#chart"))

        page.set_viewport_size(NARROWEST)
        page.evaluate("document.querySelectorAll('details').forEach(one => one.open = true)")
        search(page, "main.o")
        inspected(page, "main.o").locator("#producers a").click()
        page.locator("#inspector .copy").wait_for()
        assert is_inside_viewport(page)
        page.keyboard.press("/")
        assert is_uncovered(page.locator("#action-results a"))


@IN_CHROMIUM  # Firefox would count the clicks by the clock, on a loaded machine
def test_a_double_click_only_zooms(page_of):
    with page_of(build(), color_scheme="light") as page:  # in a window of its own, since its clock stays paused
        page.clock.install(time=0)
        page.clock.pause_at(3600)
        page.evaluate("document.getElementById('chart').scrollIntoView()")
        whole, box = page.text_content("#range"), page.locator("#chart").bounding_box()
        point = box["x"] + box["width"] * 0.7, box["y"] + 54  # on the critical path
        page.mouse.dblclick(*point)
        page.clock.run_for(1000)
        assert page.text_content("#range") != whole and page.evaluate("location.hash") == ""
        page.mouse.click(*point)
        page.clock.run_for(1000)
        assert page.evaluate("location.hash") == "#action=main.o"
