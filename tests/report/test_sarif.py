"""SARIF that is valid, and that GitHub places rightly."""

import json
import re

import jsonschema
import pytest
from msgspec.structs import replace

from launcher.analysis.check import check
from launcher.analysis.findings import Finding
from launcher.report.kinds import KINDS
from launcher.report.sarif import as_sarif
from tests.support.project import TESTS, inkdry, run
from tests.support.sketch import Sketch

SCHEMA = TESTS.parent / ".tools/sarif/schema.json"  # tests/run installs it


def result_of(**fields):
    log = Sketch().log()
    finding = Finding(**{"kind": "abi-setting", "severity": "warning", "paths": (), "message": "", "fix": ""} | fields)
    return as_sarif(replace(check(log), findings=(finding,)), log.roots)["runs"][0]["results"][0]


def test_a_message_has_no_placeholder_and_no_link():
    result = result_of(message="${BUILD}/{0}.h", fix="[a](1)")
    assert result["message"] == {"text": "${{BUILD}}/{{0}}.h\nFix: \\[a\\](1)"}
    assert result["properties"]["fix"] == "[a](1)"


@pytest.mark.parametrize(
    ("paths", "artifact"),
    [
        (("${BUILD}/libx.a", "${SOURCE}/x y.h"), {"uri": "x%20y.h", "uriBaseId": "SOURCE"}),
        (("${BUILD}/libx.a", "/usr/include/x.h"), {"uri": "libx.a", "uriBaseId": "BUILD"}),
        (("/usr/bin/cc",), {"uri": "file:///usr/bin/cc"}),
    ],
)
def test_a_finding_with_no_line_is_placed_in_the_sources_if_it_can_be(paths, artifact):
    assert result_of(paths=paths)["locations"] == [{"physicalLocation": {"artifactLocation": artifact}}]


def test_a_real_finding_is_valid_and_placed_from_the_top_of_the_repository(project):
    project.copy("corpus/race-reader-first")
    run("git", "init", "-q", project.source.parent, check=True)
    project.configure().build(check=True)
    report = json.loads(inkdry("check", project.binary, "--format", "sarif").stdout)
    jsonschema.validate(report, json.loads(SCHEMA.read_text()))
    (only,) = report["runs"]
    assert only["results"][0]["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == "src/CMakeLists.txt"
    assert all(rule["fullDescription"]["text"] and rule["help"]["text"] for rule in only["tool"]["driver"]["rules"])
    only["results"][0]["level"] = "fatal"
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(report, json.loads(SCHEMA.read_text()))


def test_every_kind_that_the_manual_lists_is_described():
    pages = "".join(page.read_text() for page in TESTS.parent.glob("docs/**/*.md"))
    listed = set(re.findall(r"^\| `([a-z]+-[a-z-]+)` \| (?:error|warning|note)", pages, re.MULTILINE))
    assert "missing-dependency" in listed
    assert listed <= KINDS.keys()
