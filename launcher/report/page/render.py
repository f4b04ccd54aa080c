"""Renders the page from its template. It fetches nothing, and its policy lets no script run but its own."""

import base64
import hashlib
import os
import posixpath
import re
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from datetime import UTC, datetime
from functools import partial
from importlib.resources import files as package_files
from typing import Any
from urllib.parse import quote

import jinja2
from markupsafe import Markup, escape

from launcher import __version__
from launcher.analysis.check import CheckResult
from launcher.analysis.critical_path import critical_path
from launcher.analysis.races.order import RuleOrder
from launcher.analysis.rebuilds.causes import Rebuilds, why_ran
from launcher.analysis.wording import short
from launcher.log.load import log_files
from launcher.log.records import Log
from launcher.log.roots import SOURCE
from launcher.report.actions import by_state, quoted
from launcher.report.findings import summary
from launcher.report.page.background import in_background
from launcher.report.page.cards import can_be_copied, explaining, finding_cards, prose_and_code
from launcher.report.page.failures import failures
from launcher.report.page.race_picture import ROLES, RacePictures
from launcher.report.page.reads import Files
from launcher.report.page.tables import build_blocks, findings_block
from launcher.report.page.wording import duration
from launcher.report.text import counted, printable
from launcher.report.timeline import Timeline

# They share one scope, in this order.
_SCRIPTS = ("text", "address", "reads", "build", "painter", "timeline", "times", "inspector", "search", "main")
_STYLES = ("page.css", "findings.css")
_PARALLEL_FROM = 2_000  # actions


def as_page(
    log: Log, place: str, timeline: Timeline, order: RuleOrder, checked: Callable[[], CheckResult]
) -> tuple[str, CheckResult]:
    """Return the page and the result of the check. `place` is the LOG argument.

    Checking a large log takes about as long as packing it, so the two go side by side.
    """
    packing = partial(build_blocks, log, timeline)
    with in_background(packing) if len(log.actions) >= _PARALLEL_FROM else nullcontext(packing) as packed:
        result = checked()
        rebuilds = why_ran(log, place) if os.path.isdir(place) and len(log_files(place)) > 1 else Rebuilds()
        changed = {node: earlier for waste in result.waste for node, earlier in waste.after.items()}
        narrowed = critical_path(order, changed) if result.waste else None
        blocks, paths = packed()
    failed = failures(log.actions)
    cards = list(finding_cards(result.findings, (one.action for one in failed), RacePictures(timeline, log.header)))
    rebuilds = Rebuilds() if rebuilds.is_first else rebuilds
    blocks["findings"] = findings_block(cards, narrowed, rebuilds, timeline, Files(paths))
    script = _assets(f"{name}.js" for name in _SCRIPTS)
    page = _template().render(
        project=posixpath.basename(log.header.roots.get(SOURCE, "")) or "build",
        verdict=verdict(log, result),
        tone="error" if failed else _tone(result),
        figures=_figures(log, timeline, result),
        limits=result.coverage.limits,
        failures=failed,
        last_build=log.header.start,
        cards=cards,
        unlisted=len(result.findings) - len(cards),
        timeline=timeline,
        narrowed=narrowed,
        rebuilds=rebuilds,
        about=_about(log, timeline),
        blocks={name: Markup(text) for name, text in blocks.items()},
        style=_assets(_STYLES),
        script=script,
        script_digest=Markup(base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()),
    )
    return page, result


def verdict(log: Log, result: CheckResult, tally: bool = False) -> str:
    """The state of a build in a few words, such as `1 action failed, 2 errors`. `tally` adds the number of actions."""
    failed = len(failures(log.actions))
    found = summary(result) if log.actions or result.findings else "nothing to check"
    found += f" in {counted(len(log.actions), 'action')}" * tally
    limit = ", but incomplete" if log.actions and result.coverage.limits else ""
    return f"{counted(failed, 'action')} failed, " * bool(failed) + found + limit


def _tone(result: CheckResult) -> str:
    """The colour of the verdict. None is green: make or ninja can fail by itself, and no log has its status."""
    if result.failed:
        return result.findings[0].severity
    return "partial" if result.coverage.limits else "neutral"


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "assets"),
        autoescape=True,
        finalize=_shown,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(short=short, counted=counted, duration=duration, prose_and_code=prose_and_code)
    environment.filters.update(address=_address, file_address=_file_address, code=_code)
    environment.globals.update(explaining=explaining, roles=ROLES, version=__version__)
    environment.tests["copyable"] = can_be_copied
    return environment.get_template("page.html")


def _shown(value: Any) -> Any:
    """Every text that the template prints is made printable here, and then escaped."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _code(text: str) -> Markup:
    """Make code printable and escape it, but keep its line breaks and tabs."""
    return escape("\n".join("\t".join(map(printable, line.split("\t"))) for line in text.split("\n")))


def _address(name: str) -> str:
    """A name as it stands in the page's address. `address.js` spells it the same way."""
    return quote(printable(name), safe="/@!*'()")


def _file_address(path: str) -> str:
    return _address(re.sub(r"^\$\{(\w+)\}", r"\1", path))


def _assets(names: Iterable[str]) -> Markup:
    directory = package_files(__package__) / "assets"
    return Markup("\n".join((directory / name).read_text(encoding="utf-8") for name in names))


def _figures(log: Log, timeline: Timeline, result: CheckResult) -> list[tuple[str, str, str]]:
    """The figures under the title, each with its name and the address that it leads to."""
    actions = log.actions
    figures = [(f"{len(actions):,}", "action" if len(actions) == 1 else "actions", "")]
    if actions:
        figures.append((duration(timeline.clock.busy), "of building", "timeline"))
        figures.append((duration(timeline.critical.seconds), "critical path", "time"))
    states = by_state(actions)
    states.pop("refused", None)  # the page counts those as failed
    for word, found in states.items():
        if len(found) == 1:
            figures.append(("1", word, f"action={_address(timeline.names[timeline.numbers[found[0].id]])}"))
        else:
            figures.append((f"{len(found):,}", word, f"search=is%3A{word.split()[-1]}"))
    idle = result.coverage.unrecorded
    tallies = {
        "from earlier builds": _from_earlier_builds(log),
        f"rule{'s' * (idle != 1)} not run": idle,
        "hosts": len(timeline.hosts) if len(timeline.hosts) > 1 else 0,
    }
    return figures + [(f"{number:,}", word, "") for word, number in tallies.items() if number]


def _from_earlier_builds(log: Log) -> int:
    """How many actions ended before the last build began, which is the one that the header describes."""
    return sum(action.end < log.header.start for action in log.actions)


def _about(log: Log, timeline: Timeline) -> list[tuple[str, str]]:
    header = log.header
    facts = [
        (
            "Last build" if _from_earlier_builds(log) else "Started",
            f"{datetime.fromtimestamp(header.start, UTC):%Y-%m-%d %H:%M:%S} UTC" if header.start else "",
        ),
        ("Command", quoted(header.build_argv)),
        ("Hosts" if len(timeline.hosts) > 1 else "Host", ", ".join(filter(None, timeline.hosts)) or header.host),
        *((f"${{{name}}}", directory) for name, directory in header.roots.items()),
    ]
    return [(name, text) for name, text in facts if text]
