"""Logs, bundles, baselines and state that the last release in format 1 wrote. Every later version must read them."""

import json
import shutil
import tarfile
from pathlib import Path

import pytest

from launcher.cli.main import main
from launcher.log.load import load
from tests.support.findings import faults
from tests.support.project import TESTS, inkdry, shown

SAVED = TESTS / "log/format_1"  # each NAME-state.tar.gz also has a bundle, a baseline, and what `show` printed then
FIXTURE = str(TESTS / "fixtures/format-1.jsonl.zst")
SOURCE_DIGEST = "88b769ab15c588e80990187f73810e8ef7baff3397a4543253190ef9d2120f6b"


def test_its_records():
    log = load(FIXTURE)
    generate, compile_app, link = log.actions
    assert log.header.roots == {"SOURCE": "/home/user/palette", "BUILD": "/home/user/palette-build"}
    assert not log.truncated
    assert link.command.argv == ("/usr/bin/cc", "CMakeFiles/app.dir/app.c.o", "-o", "app")
    assert generate.command.pins["TZ"] == "UTC" and generate.command.pins["LC_ALL"] is None
    assert generate.outputs[0] in compile_app.inputs
    assert {version.path: version.sha256 for version in compile_app.inputs}["${SOURCE}/app.c"] == SOURCE_DIGEST
    assert len(compile_app.missing) == 121 and "${BUILD}/stdio.h" in compile_app.missing
    assert [(hold.path, hold.outcome) for hold in compile_app.holds] == [("${BUILD}/colours.h", "released")]
    assert {target.name for target in log.plans[link.plan].targets} >= {"app", "colours"}


def test_its_finding(capsys):
    assert main(["check", FIXTURE, "--format", "json"]) == 1
    (finding,) = json.loads(capsys.readouterr().out)["findings"]
    assert "add_dependencies(app colours)" in finding["fix"]


def unpacked(name, place):
    """A project, and in it the state that format 1's inkdry left after building it in another place."""
    shutil.copytree(SAVED / name, place, dirs_exist_ok=True)
    with tarfile.open(SAVED / f"{name}-state.tar.gz") as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            (place / member.name).parent.mkdir(parents=True, exist_ok=True)
            (place / member.name).write_bytes(archive.extractfile(member).read())
            (place / member.name).chmod(0o644)


def has_all_of(new, old):
    """Whether JSON has kept each value, whatever keys it has gained."""
    if isinstance(old, dict):
        return all(has_all_of(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(has_all_of, new, old))
    return new == old


def assert_only_the_baselines_finding(log, place):
    assert [finding.kind for finding in faults(log)] == ["missing-dependency"]
    inkdry("check", log, "--baseline", place / "baseline.txt", check=True)


@pytest.mark.parametrize(("name", "directory"), [("make", "tree"), ("cmake", "build")])
def test_its_state_and_its_bundle_open_whole(tmp_path, name, directory):
    unpacked(name, tmp_path)
    earlier = list(map(json.loads, (tmp_path / "shown.json").read_text().splitlines()))
    assert has_all_of(shown(tmp_path / directory, "--details"), earlier)
    assert has_all_of(shown(tmp_path / "bundle.inkdry", "--details"), earlier)
    assert_only_the_baselines_finding(tmp_path / directory, tmp_path)


def test_a_makefile_builds_on_its_state_which_leaves_the_tree(tmp_path):
    unpacked("make", tmp_path)
    tree = tmp_path / "tree"
    earlier = {action["id"]: action["end"] for action in shown(tree)}
    inkdry("run", "--", "make", "table.h", cwd=tree, check=True)
    assert not (tree / ".inkdry").exists()
    now = {action["id"]: action["end"] for action in shown(tree)}
    assert now.pop("table.h") > earlier.pop("table.h") and now == earlier
    assert_only_the_baselines_finding(tree, tmp_path)


def test_cmake_builds_on_its_state_which_is_closed_to_others(project, tmp_path):
    unpacked("cmake", tmp_path)
    project.configure().build("--target", "table", check=True)
    assert [action["kind"] for action in project.actions()] == ["compile", "compile", "link", "custom"]
    assert not load(str(project.binary)).gaps
    assert_only_the_baselines_finding(project.binary, tmp_path)
    state = project.binary / ".inkdry"
    assert [path for path in filter(Path.is_file, state.rglob("*")) if path.stat().st_mode & 0o077] == []
