"""Fills the template. The page fetches nothing, and its policy lets no script run but its own."""

import base64
import hashlib
import posixpath
from collections import Counter
from contextlib import nullcontext
from datetime import UTC, datetime
from functools import partial
from importlib.resources import files as package_files
from typing import Any

import jinja2
from markupsafe import Markup

from launcher import __version__
from launcher.analysis.check import CheckResult, check
from launcher.analysis.findings import SEVERITIES
from launcher.analysis.races.order import Order
from launcher.analysis.wording import short
from launcher.log.records import Log
from launcher.log.roots import SOURCE
from launcher.report.actions import quoted
from launcher.report.findings import limits, summary
from launcher.report.page.files import Files
from launcher.report.page.in_parallel import beside
from launcher.report.page.pictures import ROLES, Painter
from launcher.report.page.tables import build_blocks, findings_block
from launcher.report.page.wording import duration, is_advice
from launcher.report.text import counted, printable
from launcher.report.timeline import Timeline

MOST_FINDINGS = 500  # the gravest; each is a few kilobytes of markup

# They share one scope, in this order.
_SCRIPTS = ("text.js", "reads.js", "build.js", "painter.js", "timeline.js", "inspector.js", "search.js", "main.js")
_STYLES = ("page.css", "findings.css")
_WORTH_A_PROCESS = 2_000  # actions
_LAST_DATE = 253_402_300_799  # of the year 9999


def as_page(log: Log, timeline: Timeline, order: Order) -> tuple[str, CheckResult]:
    """Checking a large log takes about as long as packing it, so the two go side by side."""
    packing = partial(build_blocks, log, timeline)
    with beside(packing) if len(log.actions) >= _WORTH_A_PROCESS else nullcontext(packing) as packed:
        result = check(log, order=order)
        blocks, paths = packed()
    return _filled(log, timeline, result, blocks, Files(paths)), result


def _filled(log: Log, timeline: Timeline, result: CheckResult, blocks: dict[str, str], files: Files) -> str:
    findings, painter = result.findings[:MOST_FINDINGS], Painter(timeline, log.header)
    blocks = blocks | {"findings": findings_block(findings, timeline, files)}
    script, severities = _assets(_SCRIPTS), Counter(finding.severity for finding in result.findings)
    return _template().render(
        project=posixpath.basename(log.header.roots.get(SOURCE, "")) or "build",
        summary=summary(result),
        verdict=next((severity for severity in SEVERITIES[:2] if severities[severity]), None),
        figures=_figures(log, timeline),
        limits=list(limits(result.coverage)),
        findings=[(finding, painter.picture(finding)) for finding in findings],
        unlisted=len(result.findings) - len(findings),
        roles=ROLES,
        timeline=timeline,
        about=_about(log, timeline),
        blocks={name: Markup(text) for name, text in blocks.items()},
        files=files,
        style=_assets(_STYLES),
        script=script,
        script_digest=Markup(base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()),
        version=__version__,
    )


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "assets"),
        autoescape=True,
        finalize=_shown,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(short=short, counted=counted, duration=duration)
    environment.tests["advice"] = is_advice
    return environment.get_template("page.html")


def _shown(value: Any) -> Any:
    """Every text that the template prints is made printable here, and then escaped."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _assets(names: tuple[str, ...]) -> Markup:
    directory = package_files(__package__) / "assets"
    return Markup("\n".join((directory / name).read_text(encoding="utf-8") for name in names))


def _figures(log: Log, timeline: Timeline) -> list[tuple[str, str]]:
    actions = log.actions
    tallies = {
        "held": sum(any(hold.outcome == "released" for hold in action.holds) for action in actions),
        "failed": sum(bool(action.exit) for action in actions),
        "unchecked": sum(bool(action.unchecked) for action in actions),
        "from earlier builds": _from_earlier_builds(log),
        "hosts": len(timeline.hosts) if len(timeline.hosts) > 1 else 0,
    }
    times = [(duration(timeline.clock.busy), "of building"), (duration(timeline.critical.seconds), "critical path")]
    return [
        (f"{len(actions):,}", "action" if len(actions) == 1 else "actions"),
        *(times if actions else []),
        *((f"{number:,}", word) for word, number in tallies.items() if number),
    ]


def _from_earlier_builds(log: Log) -> int:
    """The state of a build directory has the header of its last build."""
    return sum(action.end < log.header.start for action in log.actions)


def _about(log: Log, timeline: Timeline) -> list[tuple[str, str]]:
    header = log.header
    dated = 0 < header.start < _LAST_DATE
    facts = [
        (
            "Last build" if _from_earlier_builds(log) else "Started",
            f"{datetime.fromtimestamp(header.start, UTC):%Y-%m-%d %H:%M:%S} UTC" if dated else "",
        ),
        ("Command", quoted(header.build_argv)),
        ("Hosts" if len(timeline.hosts) > 1 else "Host", ", ".join(filter(None, timeline.hosts)) or header.host),
        *((f"${{{name}}}", directory) for name, directory in header.roots.items()),
    ]
    return [(name, text) for name, text in facts if text]
