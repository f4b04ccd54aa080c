"""The log of a real build of the demo's project, in format 1. Every later version must read it the same."""

import json

from launcher.cli.main import main
from launcher.log.load import load
from tests.support.project import TESTS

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
