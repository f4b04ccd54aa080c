"""A real build directory across incremental builds, reconfiguration, pruning and a move."""

import hashlib
import json

import pytest

from launcher.log.history.log_dir import MAX_LOGS, log_paths
from launcher.log.load import load
from tests.support.project import GENERATORS, inkdry, run, shown

FILES = {
    "CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.20)
        project(state C)
        add_executable(app app.c other.c ${EXTRA})
    """,
    "app.c": "int main(void) { return 0; }\n",
    "other.c": "int other;\n",
    "extra.c": "int extra;\n",
}


def sources(actions):
    """The digest of each source that a compile read."""
    inputs = [entry for action in actions if action["kind"] == "compile" for entry in action["inputs"]]
    return {entry["path"]: entry["sha256"] for entry in inputs if entry["path"].endswith(".c")}


def on_disk(project, *names):
    return {f"${{SOURCE}}/{name}": hashlib.sha256((project.source / name).read_bytes()).hexdigest() for name in names}


def logs(project):
    return log_paths(str(project.binary / ".inkdry"))


@pytest.mark.parametrize("generator", GENERATORS)
def test_the_state_follows_edits_reconfiguration_and_a_move(project, generator, tmp_path):
    project.write(FILES).configure("-DEXTRA=extra.c", generator=generator).build(check=True)
    project.write({"other.c": "int edited;\n"}).build(check=True)
    assert sources(project.actions()) == on_disk(project, "app.c", "other.c", "extra.c")
    assert sources(shown(logs(project)[-1])) == on_disk(project, "other.c")

    project.configure("-DEXTRA=", generator=generator).build(check=True)
    state = project.actions()
    assert sources(state) == on_disk(project, "app.c", "other.c")
    assert sorted(action["kind"] for action in state) == ["compile", "compile", "link"]

    moved = project.binary.rename(tmp_path / "moved")
    assert shown(moved) == state
    assert inkdry("pack", moved, "-o", tmp_path / "bundle").returncode == 0
    assert shown(tmp_path / "bundle") == state
    result = inkdry("check", moved, "--format", "json")
    assert (result.returncode, result.stderr, json.loads(result.stdout)["unchecked"]) == (0, "", 0)


def test_old_logs_are_pruned_and_the_first_build_is_remembered(project):
    project.write(FILES).configure().build(check=True)
    for number in range(MAX_LOGS + 2):
        project.write({"other.c": f"int edit{number};\n"}).build(check=True)
    assert sources(project.actions()) == on_disk(project, "app.c", "other.c")
    assert len(logs(project)) <= MAX_LOGS
    assert not load(str(project.binary)).gaps


def test_inkdry_dir_takes_the_logs_and_plain_tools_read_them(project, tmp_path):
    elsewhere = {"INKDRY_DIR": tmp_path / "state"}
    project.write(FILES).configure(env=elsewhere).build(env=elsewhere, check=True)
    assert inkdry("show", project.binary, env=elsewhere).stdout.endswith("\n3 actions\n")
    assert not logs(project) and len(shown(tmp_path / "state")) == 3
    kinds = run("sh", "-c", "zstd -dc state/logs/*.zst | jq -r '.action.kind // empty'", cwd=tmp_path, check=True)
    assert kinds.stdout.split() == ["compile", "compile", "link"]


def test_a_sub_make_is_forgotten_once_its_recipe_no_longer_starts_it(project):
    inner = "made:\n\ttouch $@\n"
    project.write({"left/Makefile": inner, "right/Makefile": inner})

    def nested_after(recipe):
        project.write({"Makefile": f"all:\n\t{recipe}\n"})
        inkdry("run", "--", "make", cwd=project.source, check=True)
        return {action.id for action in load(str(project.source)).actions if action.parent}

    both = "test -e left/made || { $(MAKE) -C left; $(MAKE) -C right; }"
    assert nested_after(both) == nested_after(both) == {"all > left/made", "all > right/made"}
    assert nested_after("$(MAKE) -C left") == {"all > left/made"}
    assert nested_after("cat left/Makefile") == set()
