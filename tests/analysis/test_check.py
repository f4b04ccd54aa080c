"""`inkdry check` and `inkdry why` as commands: formats, exit status, baselines, and what they could not see."""

import json
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from launcher.analysis import baseline
from launcher.cli.main import main
from launcher.errors import UserError
from launcher.log.writer import write_log
from launcher.report.kinds import KINDS
from tests.support.project import run
from tests.support.sketch import Sketch, paths

HOSTILE = 'x\x1b[2J[a](b)"${X};\\\udce9#'


def racy():
    sketch = Sketch("cmake-ninja").target("header", reads="src/ops.td", created=paths("header.out"))
    sketch.target("app", reads="header.out", kind="compile", created=paths("app.out"))
    sketch.rules[-1] = replace(sketch.rules[-1], uses_depfile=True)
    sketch.actions[-1] = replace(sketch.actions[-1], depends=paths("header.out"))
    return sketch


@pytest.fixture
def command(tmp_path, capfd, monkeypatch):
    """Run a command on a sketch's log, which is saved as `log`. Gives the exit status and both streams."""
    monkeypatch.chdir(tmp_path)

    def command(name, sketch, *options, **fields):
        with open("log", "wb") as file:
            write_log(sketch.log(**fields), file)
        return main([name, "log", *options]), *capfd.readouterr()

    return command


def test_text(command):
    status, text, _ = command("check", racy())
    assert status == 1
    *lines, reproduce = text.split("\n\n")[0].splitlines()
    assert reproduce.startswith("  reproduce: (cd /build && ")
    assert lines == [
        "error: app needs header.out, but is not ordered after header, which makes it [missing-dependency]",
        "  reader:    app (CMakeLists.txt:2)",
        "  producer:  header (CMakeLists.txt:1)",
        "  evidence:  app read header.out",
        "             header.out came from: tool",
        "  fix:       add_dependencies(app header)",
        "  advice:    add this to the end of CMakeLists.txt",
    ]
    assert text.splitlines()[-1] == "1 error, 1 note in 2 actions"


def test_notes_fail_the_check_only_when_raised(command):
    sketch = Sketch().rule("gen.h", reads="src/ops.td")
    assert command("check", sketch)[0] == 0
    status, text, _ = command("check", sketch, "--strict-inputs", "--format", "json")
    (finding,) = json.loads(text)["findings"]
    assert (status, finding["severity"], finding["paths"]) == (1, "warning", ["${SOURCE}/ops.td"])


def test_every_kind_of_finding_is_described():
    analyses = "".join(path.read_text() for path in Path(baseline.__file__).parent.rglob("*.py"))
    kinds = set(re.findall(r'(?:\bkind=|^[A-Z_]+ = )"([a-z]+(?:-[a-z]+)+)"', analyses, re.MULTILINE))
    assert kinds == set(KINDS)


def test_sarif(command):
    (sarif,) = json.loads(command("check", racy(), "--format", "sarif")[1])["runs"]
    result = sarif["results"][0]
    assert sarif["tool"]["driver"]["rules"][result["ruleIndex"]]["id"] == result["ruleId"] == "missing-dependency"
    assert result["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "CMakeLists.txt", "uriBaseId": "SOURCE"},
        "region": {"startLine": 2},
    }
    assert sarif["originalUriBaseIds"]["SOURCE"] == {"uri": "file:///project/"}
    assert "add_dependencies(app header)" in result["message"]["text"]


@pytest.mark.parametrize("form", ["text", "json", "sarif"])
def test_every_format_says_what_was_not_checked(command, form):
    status, text, _ = command("check", racy().target("lost", unchecked="no seccomp"), "--format", form, truncated=True)
    assert status == 1
    assert "1 unchecked: no seccomp" in text
    assert "the log is truncated" in text
    whole = command("check", racy(), "--format", form)[1]
    assert "unchecked:" not in whole
    assert "is truncated" not in whole


def test_a_baseline_accepts_old_findings_and_not_new_ones(command, tmp_path):
    assert command("check", racy(), "--write-baseline", "known")[0] == 0
    assert (tmp_path / "known").read_text().splitlines()[1:] == ["edge: app -> header"]
    status, text, _ = command("check", racy(), "--baseline", "known")
    assert (status, text.splitlines()[-1]) == (0, "1 note in 2 actions; 1 in the baseline")

    status, text, _ = command(
        "check", racy().target("new", reads="header.out"), "--baseline", "known", "--format", "json"
    )
    errors = [one["fix"].partition("\n")[0] for one in json.loads(text)["findings"] if one["severity"] == "error"]
    assert (status, errors) == (1, ["add_dependencies(new header)"])


def makefile(*readers):
    sketch = Sketch().rule("value.h")
    for name in readers:
        sketch.rule(name, reads="value.h")
    return sketch


def chain(*readers):
    """Each reader waits for the one before it, so the first one's edge cures them all."""
    sketch = Sketch("cmake-ninja").target("header")
    for before, name in zip(("", *readers), readers, strict=False):
        sketch.target(name, before, reads="header.out")
    return sketch


@pytest.mark.parametrize(
    ("project", "released"), [(makefile, "missing-dependency: ${BUILD}/value.h"), (chain, "edge: a -> header")]
)
def test_a_baseline_accepts_the_readers_that_it_lists(command, tmp_path, project, released):
    assert command("check", project("a", "b"), "--write-baseline", "known")[0] == 0
    statuses = [command("check", project(*names), "--baseline", "known")[0] for names in ("a", "ab", "abc", "ac")]
    assert statuses == [0, 0, 1, 1]
    heading = "# Findings that `inkdry check --baseline` accepts. Delete a line to have that one reported again."
    (tmp_path / "known").write_text(f"{heading}\n{released}\n")
    assert command("check", project("a", "b"), "--baseline", "known")[0] == 0


def test_a_baseline_still_accepts_a_reader_when_the_one_before_it_is_mended(command):
    assert command("check", chain("a", "b"), "--write-baseline", "known")[0] == 0
    assert [command("check", chain(name), "--baseline", "known")[0] for name in "bc"] == [0, 1]


def test_a_baseline_is_written_only_over_a_baseline(command, tmp_path):
    (tmp_path / "main.c").write_text("int main;\n")
    assert [command("check", racy(), "--write-baseline", name)[0] for name in ("known", "known", "main.c")] == [0, 0, 2]
    assert (tmp_path / "main.c").read_text() == "int main;\n"


def test_a_failed_build_is_told_to_keep_going(command):
    for exit in (0, 1):
        text = command("check", Sketch().rule("a", exit=exit).rule("b", run=False))[1]
        assert ("make -k" in text) == bool(exit)


@pytest.mark.parametrize(
    ("sketch", "fields"),
    [
        (makefile(), {"truncated": True}),
        (makefile(), {"gaps": ["a coordinator was lost"]}),
        (makefile().rule("blind", unchecked="no seccomp"), {}),
        (makefile(), {"actions": []}),
    ],
)
def test_incomplete_is_not_clean(command, sketch, fields):
    status, text, _ = command("check", sketch, **fields)
    assert (status, "incomplete: " in text) == (3, True)
    assert command("check", sketch, "--allow-incomplete", **fields)[0] == 0


def test_a_rule_that_was_up_to_date_is_no_incompleteness(command):
    status, text, _ = command("check", makefile().rule("old", run=False))
    assert (status, "incomplete" in text) == (0, False)


def test_a_baseline_as_editors_save_it():
    assert baseline.parse_baseline(b"\xef\xbb\xbf# caf\xe9\r\n\r\n  edge: a -> b \r\n").lines == {"edge: a -> b"}


@pytest.mark.parametrize("content", [b'{"findings": []}', "edge: a -> b\n".encode("utf-16"), b"<<<<<<< HEAD\n"])
def test_what_is_no_baseline_is_refused(command, tmp_path, content):
    (tmp_path / "known").write_bytes(content)
    status, _, error = command("check", racy(), "--baseline", "known")
    assert status == 2
    assert "known: line 1 is not `KIND: NAME`" in error


@given(st.binary() | st.text().map(str.encode))
def test_any_baseline_is_read_or_refused(content):
    try:
        assert all(": " in entry for entry in baseline.parse_baseline(content).lines)
    except UserError as error:
        assert "\n" not in str(error)


@pytest.mark.parametrize("option", ["--fix", "--write-baseline"])
@pytest.mark.parametrize("name", ["CMakeLists.txt", "build.ninja", "makefile", "other.jsonl.zst", "./log"])
def test_neither_the_project_nor_a_log_is_overwritten(command, tmp_path, option, name):
    (tmp_path / name).write_text("mine")
    status, _, errors = command("check", racy(), option, name)
    assert (status, errors) == (2, f"inkdry: {name} would be overwritten: name a new file\n")
    assert b"inkdry check" not in (tmp_path / name).read_bytes()


def test_hostile_names_stay_text(command, tmp_path):
    sketch = Sketch("cmake-ninja").target(HOSTILE).target("app", reads=f"{HOSTILE}.out")
    assert "\x1b" not in command("check", sketch, "--fix", "fix.cmake", "--write-baseline", "known")[1]
    assert "\x1b" not in command("why", sketch, f"{HOSTILE}.out")[1]
    assert json.loads(command("check", sketch, "--format", "sarif")[1])["runs"][0]["results"]
    assert command("check", sketch, "--baseline", "known")[0] == 0
    (tmp_path / "CMakeLists.txt").write_text("cmake_minimum_required(VERSION 3.20)\nproject(p NONE)")
    run("cmake", "-S", tmp_path, "-B", tmp_path / "build", "-DCMAKE_PROJECT_INCLUDE=fix.cmake", check=True)


@pytest.mark.parametrize("name", ["header.out", "./header.out", "${BUILD}/header.out", "/build/header.out"])
def test_why(command, name):
    status, text, _ = command("why", racy().target("later", "header", probed="header.out"), name)
    assert status == 0
    assert text.splitlines()[:-1] == [
        "${BUILD}/header.out",
        "written by header (target header, CMakeLists.txt:1)",
        f"  sha256   {'1' * 64}",
        "  command  /bin/sh -c tool",
        "  from     ${SOURCE}/ops.td",
        "used by 2 actions",
        "  read       app (target app): NOT ORDERED against its producer",
        "  looked for later (target later): ordered after its producer",
    ]


def test_why_names_each_copy_of_a_rule_and_orders_a_reader_against_them_all(command):
    def story(after):
        sketch = Sketch("cmake-make")
        for name in ("one", "other"):
            sketch.rule(name, outputs="table", rule={"copy_of": 0})
        found = json.loads(command("why", sketch.rule("user", after, reads="table"), "table", "--format", "json")[1])
        return [one["action"] for one in found["producers"]], [one["order"] for one in found["readers"]]

    assert story("one") == (["one", "other"], ["unordered"])
    assert story("one other") == (["one", "other"], ["after"])


def test_why_takes_an_ending_that_only_one_file_has(command):
    sketch = Sketch().rule("a/gen.h").rule("b/gen.h").rule("c/own.h", run=False)
    story = json.loads(command("why", sketch, "own.h", "--format", "json")[1])
    assert (story["path"], story["producers"][0]["effect"]) == ("${BUILD}/c/own.h", "did not run")
    status, _, error = command("why", sketch, "gen.h")
    assert (status, "could be a/gen.h and b/gen.h" in error) == (2, True)
    assert command("why", sketch, "other.h")[0] == 2
