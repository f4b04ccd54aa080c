"""Names and arguments with markup, quotes, terminal escapes and bytes that are not UTF-8 stay text in every view."""

import json
import os
import re
import shlex

import pytest

from tests.support.browser import inspected, names, opened, search
from tests.support.findings import fixes
from tests.support.project import Project, inkdry

# CMake allows no angle brackets or line breaks in a declared output, so those are in an undeclared one.
DECLARED = "it's \x1b[31m] \udce9 &lt {{7*7}} [bold]x \u202e.txt"
UNDECLARED = '</script><img src=x onerror=alert(1)>"\x1b]0;title\x07\udcff\nmessage(FATAL_ERROR in)\r<!--'
ARGUMENT = "</pre><svg onload=alert(2)>\"'\x1b[2J]\udcfe[link](x)"
SHOWN_DECLARED = r"it's \x1b[31m] \xe9 &lt {{7*7}} [bold]x \u202e.txt"
SHOWN_UNDECLARED = r'</script><img src=x onerror=alert(1)>"\x1b]0;title\x07\xff\nmessage(FATAL_ERROR in)\r<!--'
RAW = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e\ud800-\udfff]")

FILES = {
    "CMakeLists.txt": f"""
        cmake_minimum_required(VERSION 3.20)
        project(hostile NONE)
        add_custom_command(OUTPUT [=[{DECLARED}]=]
          COMMAND sh ${{CMAKE_SOURCE_DIR}}/produce.sh [=[{ARGUMENT}]=] VERBATIM)
        add_custom_command(OUTPUT copy.txt COMMAND sh ${{CMAKE_SOURCE_DIR}}/consume.sh [=[{ARGUMENT}]=] VERBATIM)
        add_custom_target(names ALL DEPENDS [=[{DECLARED}]=])
        add_custom_target(copy ALL DEPENDS copy.txt)
        """,
    "produce.sh": f"mkdir -p '<'; echo 1 > {shlex.quote(UNDECLARED)}; sleep 1; echo 2 > {shlex.quote(DECLARED)}",
    "consume.sh": f"cat {shlex.quote(DECLARED)} {shlex.quote(UNDECLARED)} > copy.txt",
}


def hostile_project(directory):
    return Project(directory / "caf\udce9 'a' \x1bc").write(FILES)


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    project = hostile_project(tmp_path_factory.mktemp("hostile")).configure()
    project.built = project.build(check=True)
    return project


def strings(value):
    if isinstance(value, dict | list):
        return [text for item in (value.values() if isinstance(value, dict) else value) for text in strings(item)]
    return [value] if isinstance(value, str) else []


def test_the_log_keeps_every_byte(hostile):
    read = {one["path"] for action in hostile.actions() for one in action["inputs"]}
    assert {f"${{BUILD}}/{DECLARED}", f"${{BUILD}}/{UNDECLARED}"} <= read


def test_the_page(browser, hostile, tmp_path):
    inkdry("report", hostile.binary, "-o", tmp_path / "build.html", check=True)
    assert not RAW.search((tmp_path / "build.html").read_bytes().decode())
    with opened(browser, tmp_path / "build.html") as page:
        assert {SHOWN_DECLARED, SHOWN_UNDECLARED} <= set(page.locator(".finding .links a").all_text_contents())
        search(page, "onerror=alert(1)")
        inspector = inspected(page, SHOWN_UNDECLARED)
        assert names(inspector.locator("#producers")) == [SHOWN_DECLARED]
        inspector.locator("#readers a").click()
        assert "<svg onload=alert(2)>" in inspected(page, "copy.txt").locator("pre").last.text_content()
        assert page.locator("img, svg").count() == 0
        assert not RAW.search(page.inner_text("body"))


@pytest.mark.parametrize(
    "command",
    [
        ("check", "--verbose"),
        ("show",),
        ("show", "--details"),
        ("why", DECLARED),
        ("why", UNDECLARED),
        ("why", f"no such {UNDECLARED}"),
        ("replay",),
    ],
    ids=lambda command: command[0],
)
def test_the_terminal(hostile, command):
    result = inkdry(command[0], hostile.binary, *command[1:])
    assert "Traceback" not in result.output
    assert not RAW.search(result.output) and "\nmessage(" not in result.output
    assert command == ("replay",) or SHOWN_DECLARED in result.output or SHOWN_UNDECLARED in result.output


@pytest.mark.parametrize("guard", ["wait", "refuse"])
def test_what_the_guard_prints(tmp_path, guard):
    project = hostile_project(tmp_path).configure()
    output = project.build("--target", "copy", jobs=1, env={"INKDRY_GUARD": guard}).output
    own = re.findall(r"^(?:inkdry:|  producer:|  fix:).*", output, re.MULTILINE)
    assert any(SHOWN_DECLARED in line for line in own), output
    assert not RAW.search("\n".join(own))


def test_sarif_and_the_trace(hostile, tmp_path):
    inkdry("report", hostile.binary, "-o", tmp_path / "trace.json", check=True)
    for content in (inkdry("check", hostile.binary, "--format", "sarif").stdout, (tmp_path / "trace.json").read_text()):
        texts = strings(json.loads(content))
        assert any(SHOWN_UNDECLARED[:30] in text for text in texts)
        assert [text for text in texts if RAW.search(text)] == []


def test_the_fix_file_cures_the_build_and_runs_nothing_else(hostile, tmp_path):
    assert fixes(hostile.binary)[0].startswith("add_dependencies(copy names)")
    inkdry("check", hostile.binary, "--fix", tmp_path / "fix.cmake")
    text = os.fsdecode((tmp_path / "fix.cmake").read_bytes())
    assert SHOWN_UNDECLARED in text and not RAW.search(text)

    cured = hostile_project(tmp_path).configure(f"-DCMAKE_PROJECT_INCLUDE={tmp_path}/fix.cmake")
    cured.build(check=True)
    assert fixes(cured.binary) == []


def test_a_difference_between_two_builds(hostile, tmp_path):
    other = hostile_project(tmp_path).write({"produce.sh": FILES["produce.sh"].replace("echo ", "echo 0")})
    other.configure().build(check=True)
    result = inkdry("diff", hostile.binary, other.binary)
    assert result.returncode == 1
    assert SHOWN_DECLARED in result.output and not RAW.search(result.output)
