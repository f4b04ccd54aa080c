"""The result of a check as SARIF 2.1.0, which code-review tools show beside the lines that need a fix."""

import hashlib
import os
import re
from typing import Any
from urllib.parse import quote

from launcher import __version__
from launcher.analysis.check import CheckResult
from launcher.analysis.findings import Finding, Party
from launcher.log.roots import SOURCE, Roots
from launcher.report.findings import limits
from launcher.report.text import printable

_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"
_PLACE = re.compile(r"(?:\$\{(?P<root>\w+)\}/)?(?P<file>.+?)(?::(?P<line>[1-9]\d{0,8}))?", re.DOTALL)
_ESCAPES = str.maketrans({"[": r"\[", "]": r"\]", "{": "{{", "}": "}}"})

_TITLES = {
    "abi-setting": "Objects of one link disagree on a macro or flag that changes a shared header",
    "changed-tool": "A tool changed between the actions that made the present outputs",
    "compiler-branch": "A header that two sides of a link share differs between their compilers",
    "copied-rule": "One rule can run several times at once",
    "embedded-path": "An output contains the absolute path of a root",
    "missing-dependency": "A file is needed with no order after its producer",
    "missing-directory": "A directory is needed with no order after the rule that makes it",
    "mixed-compilers": "A link mixes compilers",
    "node-compiler": "A node has another compiler under the same name",
    "node-output": "Nodes gave different outputs for one input",
    "reversed-dependency": "A file is needed before its producer can run",
    "rewritten-file": "A file is rewritten with no order against its readers",
    "string-abi": "A link failed on the old and new std::string",
    "undeclared-input": "A change to a file will not rebuild what reads it",
    "undeclared-output": "One rule uses a file that another writes without declaring it",
    "unknown-compiler": "A prebuilt link input does not tell its compiler",
    "unordered-writers": "Rules write one file with no order between them",
}


def as_sarif(result: CheckResult, roots: Roots) -> dict[str, Any]:
    kinds = sorted({finding.kind for finding in result.findings})
    rules = [{"id": kind, "shortDescription": {"text": _TITLES.get(kind, kind.replace("-", " "))}} for kind in kinds]
    notifications = [{"level": "warning", "message": _message(limit)} for limit in limits(result.coverage)]
    run = {
        "tool": {"driver": {"name": "inkdry", "version": __version__, "rules": rules}},
        "originalUriBaseIds": {name: {"uri": f"file://{_uri(path)}/"} for name, path in roots.directories.items()},
        "invocations": [{"executionSuccessful": True, "toolExecutionNotifications": notifications}],
        "results": [_result(finding, kinds.index(finding.kind)) for finding in result.findings],
        "properties": {"unchecked": result.unchecked, "truncated": result.coverage.truncated},
    }
    return {"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}


def _result(finding: Finding, rule: int) -> dict[str, Any]:
    places = [place for party in (finding.reader, finding.producer) for place in _places(party)]
    sources = [path for path in finding.paths if path.startswith(f"${{{SOURCE}}}/")]  # a review shows no other file
    places = list(dict.fromkeys(places or sources[:1] or finding.paths[:1]))
    fix = finding.fix.split("\n")
    identity = "\n".join(finding.identities).encode("unicode_escape")
    return {
        "ruleId": finding.kind,
        "ruleIndex": rule,
        "level": finding.severity,
        "message": _message(finding.message, *finding.evidence, f"Fix: {fix[0]}", *fix[1:]),
        "locations": [_location(place) for place in places[:1]],
        "relatedLocations": [_location(place) for place in places[1:]],
        "partialFingerprints": {"inkdry/v1": hashlib.sha256(identity).hexdigest()},
        "properties": {"paths": list(map(printable, finding.paths)), "fix": "\n".join(map(printable, fix))},
    }


def _places(party: Party | None) -> list[str]:
    return list(filter(None, (party.location, party.rule_location))) if party else []


def _location(place: str) -> dict[str, Any]:
    found = _PLACE.fullmatch(place)
    root, file, line = found.groups() if found else (None, place, None)
    artifact = (
        {"uri": f"file://{_uri(file)}"} if file.startswith("/") else {"uri": _uri(file), "uriBaseId": root or SOURCE}
    )
    return {
        "physicalLocation": {"artifactLocation": artifact, **({"region": {"startLine": int(line)}} if line else {})}
    }


def _uri(path: str) -> str:
    return quote(os.fsencode(path))


def _message(*lines: str) -> dict[str, str]:
    """SARIF takes `[text](place)` for a link and `{0}` for an argument, and has every other brace doubled."""
    return {"text": "\n".join(printable(line).translate(_ESCAPES) for line in lines)}
