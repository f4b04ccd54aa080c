"""Writes the result of a check as SARIF 2.1.0, which code-review tools show beside the lines that need a fix."""

import hashlib
import os
import re
from typing import Any
from urllib.parse import quote

from launcher import __version__
from launcher.analysis.check import CheckResult
from launcher.analysis.findings import Finding, RuleRef
from launcher.log.roots import SOURCE, Roots
from launcher.plan.cmake.source_root import checkout_of
from launcher.report.kinds import KINDS
from launcher.report.text import printable

_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"
_PLACE = re.compile(r"(?:\$\{(?P<root>\w+)\}/)?(?P<file>.+?)(?::(?P<line>[1-9]\d{0,8}))?", re.DOTALL)
_ESCAPES = str.maketrans({"[": r"\[", "]": r"\]", "{": "{{", "}": "}}"})
_REPOSITORY = "REPOSITORY"


def as_sarif(result: CheckResult, roots: Roots) -> dict[str, Any]:
    kinds = sorted({finding.kind for finding in result.findings})
    bases = dict(roots.directories)
    if SOURCE in bases and (top := checkout_of(bases[SOURCE])) and top != bases[SOURCE]:
        bases[_REPOSITORY] = top
    notifications = [{"level": "warning", "message": _message(limit)} for limit in result.coverage.limits]
    run = {
        "tool": {"driver": {"name": "inkdry", "version": __version__, "rules": list(map(_rule, kinds))}},
        "originalUriBaseIds": {name: {"uri": f"file://{_uri(path)}/"} for name, path in bases.items()},
        "invocations": [{"executionSuccessful": True, "toolExecutionNotifications": notifications}],
        "results": [_result(finding, kinds.index(finding.kind), bases) for finding in result.findings],
        "properties": {"unchecked": result.unchecked, "truncated": result.coverage.truncated},
    }
    return {"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}


def _rule(name: str) -> dict[str, Any]:
    title, harm, cure = KINDS[name]
    texts = {"shortDescription": title, "fullDescription": f"{title}. {harm}", "help": cure}
    return {"id": name, **{key: {"text": text} for key, text in texts.items()}}


def _result(finding: Finding, rule: int, bases: dict[str, str]) -> dict[str, Any]:
    places = [place for party in (finding.reader, finding.producer) for place in _places(party)]
    sources = [path for path in finding.paths if path.startswith(f"${{{SOURCE}}}/")]  # a review shows no other file
    places = list(dict.fromkeys(places or sources[:1] or finding.paths[:1]))
    fix = finding.code_lines() or finding.words().split("\n")
    advice = [f"Advice: {finding.words()}"] if finding.language and finding.words() else []
    whole_fix = finding.fix.split("\n")
    identity = "\n".join(finding.identities).encode("unicode_escape")
    return {
        "ruleId": finding.kind,
        "ruleIndex": rule,
        "level": finding.severity,
        "message": _message(finding.message, *finding.evidence, *advice, f"Fix: {fix[0]}", *fix[1:]),
        "locations": [_location(place, bases) for place in places[:1]],
        "relatedLocations": [_location(place, bases) for place in places[1:]],
        "partialFingerprints": {"inkdry/v1": hashlib.sha256(identity).hexdigest()},
        "properties": {"paths": list(map(printable, finding.paths)), "fix": "\n".join(map(printable, whole_fix))},
    }


def _places(party: RuleRef | None) -> list[str]:
    return list(filter(None, (party.location, party.rule_location))) if party else []


def _location(place: str, bases: dict[str, str]) -> dict[str, Any]:
    """GitHub reads a relative URI from the top of the repository, whatever base it names."""
    found = _PLACE.fullmatch(place)
    root, file, line = found.groups() if found else (None, place, None)
    if (top := bases.get(_REPOSITORY)) and (base := bases.get(root or SOURCE)):
        absolute = os.path.normpath(os.path.join(base, file))
        if absolute.startswith(f"{top}/"):
            root, file = _REPOSITORY, absolute.removeprefix(f"{top}/")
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
