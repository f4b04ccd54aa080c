"""A build that changes a file too late for its reader, or deletes its own goal, does not pass."""

import pytest

from tests.support.guarding import messages, until
from tests.support.project import run
from tests.support.racing_rules import Rules


@pytest.mark.parametrize("tool", ["ninja", "make"])
def test_an_unforeseen_writer_fails_the_build_and_the_next_is_right(tmp_path, tool):
    read = tmp_path / "read"
    rules = {"copy:": f"cp notes copy; touch {read}", "stamp:": f"{until(read)}; echo new > notes; touch stamp"}
    build = Rules(tmp_path, tool, rules, sources={"notes": "old"})
    plain = build.plain("-j2")
    assert (plain.returncode, plain.files["copy"]) == (0, "old")
    read.unlink()

    first = build.build("-j2", check=False)
    assert first.returncode == 75
    assert any(line.startswith("inkdry: stale: copy used notes before stamp changed it") for line in messages(first))
    build.build("-j2")
    assert build["copy"] == "new"


def test_a_goal_that_clean_deletes_fails_a_parallel_build_only(tmp_path):
    judged = tmp_path / "judged"
    rules = {"app:": "echo app > app", "later: app": f"touch {judged}", "clean:": f"{until(judged)}; rm -f app"}
    build = Rules(tmp_path, "make", rules, phony=["clean", "later"], goals="app later")
    run("make", cwd=build.directory, check=True)
    build.build("all", "clean")
    assert build["app"] is None

    run("make", cwd=build.directory, check=True)
    judged.unlink()
    result = build.build("-j4", "clean", "all", check=False)
    assert (result.returncode, build["app"]) == (75, None)
    assert "inkdry: stale: clean deleted app, which this build was to make" in result.stderr


def test_a_serial_makefile_keeps_its_authors_order(tmp_path):
    rules = {
        "a:": "echo a > scratch; touch a",
        "from-a: a": "cp scratch from-a",
        "b:": "echo b > scratch; touch b",
        "from-b: b": "cp scratch from-b",
        "copy:": "cp source copy",
        "format:": "echo formatted > source",
    }
    build = Rules(tmp_path, "make", rules, sources={"source": "raw"}, phony=["format"])
    plain = build.plain().files
    build.build()
    assert [build[name] for name in ("from-a", "from-b", "copy")] == [plain["from-a"], plain["from-b"], plain["copy"]]
    assert messages(build.build()) == ["inkdry: remaking copy, because source has changed"]
    assert (build["from-a"], build["copy"]) == ("a", "formatted")


def test_a_rule_that_always_writes_other_bytes_is_foreseen_after_one_failure(tmp_path):
    rules = {"version:": "echo $BUILD_ID > version.h", "app: | version": "cp version.h app"}
    build = Rules(tmp_path, "make", rules, phony=["version"])
    results = [(build.build("-j2", env={"BUILD_ID": it}, check=False).returncode, build["app"]) for it in "1234"]
    assert results == [(0, "1"), (75, "1"), (0, "3"), (0, "4")]
