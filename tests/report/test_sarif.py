"""What SARIF's specification asks beyond its schema."""

import pytest
from msgspec.structs import replace

from launcher.analysis.check import check
from launcher.analysis.findings import Finding
from launcher.report.sarif import as_sarif
from tests.support.sketch import Sketch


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
