"""What the page's scripts know of a build. Actions and files are named by number, and all text is made printable.

Each block is compressed and then in base64. `details` and `reads` are unpacked only once someone asks for an action or
a file.
"""

import base64
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any

import orjson

from launcher.analysis.findings import Finding
from launcher.analysis.races.accesses import needs
from launcher.analysis.wording import short
from launcher.log.records import Action, Log
from launcher.log.sets.intersect import Sieve
from launcher.report.actions import quoted, status
from launcher.report.page.files import Files
from launcher.report.page.reads import packed_reads
from launcher.report.page.wording import duration, hold_sentence
from launcher.report.text import printable
from launcher.report.timeline import Timeline


def build_blocks(log: Log, timeline: Timeline) -> tuple[dict[str, str], list[str]]:
    """The blocks that do not depend on the findings, and the paths of the files by their numbers."""
    files = Files()
    lengths, reads = packed_reads(timeline.actions, files)
    build = {
        "actions": _columns(timeline, files) | {"reads": lengths},
        "holds": list(_holds(timeline, files)),
        "planned": list(_planned(log, files)),
        "critical": [timeline.numbers[action.id] for action in timeline.critical.actions],
        "hosts": [(printable(host), lanes) for host, lanes in timeline.hosts.items()],
        "pauses": timeline.clock.pauses,
        "roots": [(printable(spelling), name) for spelling, name in log.roots.spellings.items()],
        "files": list(map(printable, files)),  # last, when all have their numbers
    }
    blocks = {"build": _block(build), "details": _block(_details(timeline.actions))}
    return blocks | {"reads": base64.b64encode(reads).decode()}, list(files)


def findings_block(findings: Sequence[Finding], timeline: Timeline, files: Files) -> str:
    known = len(files)
    return _block(
        {
            "findings": [_finding(finding, timeline, files) for finding in findings],
            "lookups": list(_lookups(timeline, findings, files)),
            "moreFiles": list(map(printable, list(files)[known:])),
        }
    )


def _block(value: Any) -> str:
    return base64.b64encode(zlib.compress(orjson.dumps(value))).decode()


def _columns(timeline: Timeline, files: Files) -> dict[str, Any]:
    actions, hosts = timeline.actions, {host: number for number, host in enumerate(timeline.hosts)}
    spans = [timeline.clock.span(action) for action in actions]
    return {
        "name": [printable(short(action.id)) for action in actions],
        "kind": [action.kind for action in actions],
        "target": [printable(action.target or "") for action in actions],
        "status": list(map(status, actions)),
        "failed": [int(bool(action.exit)) for action in actions],
        "host": [hosts[action.host] for action in actions],
        "lane": timeline.lanes,
        "start": [round(start, 4) for start, _ in spans],
        "seconds": [round(end - start, 4) for start, end in spans],
        "parent": [timeline.numbers.get(action.parent or "", -1) for action in actions],
        "wrote": [[files[path] for path in _written(action)] for action in actions],
    }


def _written(action: Action) -> list[str]:
    return list(dict.fromkeys([*(output.path for output in action.outputs), *action.made_links, *action.removed]))


def _holds(timeline: Timeline, files: Files) -> Iterator[dict[str, Any]]:
    for number, action in enumerate(timeline.actions):
        for hold in action.holds:
            start, end = timeline.clock.hold_span(action, hold)
            yield {
                "action": number,
                "file": files[hold.path],
                "start": round(start, 4),
                "end": round(end, 4),
                "outcome": hold.outcome,
                "awaited": timeline.awaited(action, hold),
                "text": printable(hold_sentence(hold)),
                "message": [printable(short(line)) for line in hold.message.splitlines()],
            }


def _lookups(timeline: Timeline, findings: Sequence[Finding], files: Files) -> Iterator[tuple[int, int]]:
    """(action, file) where a finding's reader only looked for a finding's file. Other lookups are many."""
    sieve = Sieve({path for finding in findings for path in finding.paths})
    readers = {name for finding in findings for name in finding.readers} & timeline.numbers.keys()
    for number in sorted(map(timeline.numbers.__getitem__, readers)):
        accesses = needs(timeline.actions[number], sieve, ())
        yield from ((number, files[path]) for path, access in sorted(accesses.items()) if access == "lookup")


def _planned(log: Log, files: Files) -> Iterator[tuple[int, str, str]]:
    """(file, rule, location) for each declared output that no action wrote."""
    written = {output.path for action in log.actions for output in action.outputs}
    for rule in (rule for plan in log.plans.values() for rule in plan.rules if not rule.phony):
        for path in rule.outputs:
            if path not in written:
                yield files[path], printable(short(rule.target or rule.id)), printable(short(rule.location or ""))


def _finding(finding: Finding, timeline: Timeline, files: Files) -> dict[str, Any]:
    names = (*finding.producers, *finding.readers)
    return {
        "severity": finding.severity,
        "message": printable(finding.message),
        "files": [files[path] for path in finding.paths],
        "actions": [timeline.numbers[name] for name in dict.fromkeys(names) if name in timeline.numbers],
    }


def _details(actions: Sequence[Action]) -> dict[str, Any]:
    """A command is the number of its directory and then those of its words."""
    words: dict[str, int] = defaultdict(count().__next__)
    commands = [
        [[words[command.cwd], *map(words.__getitem__, command.argv)] for command in action.commands]
        for action in actions
    ]
    return {
        "commands": commands,
        "words": [printable(quoted([word])) for word in words],
        "facts": [[(printable(name), printable(text)) for name, text in _facts(action)] for action in actions],
    }


def _facts(action: Action) -> Iterator[tuple[str, str]]:
    if action.unchecked:
        yield "unchecked", action.unchecked
    if action.observed != "traced":
        yield "inputs", f"not watched, but taken from its {'depfile' if action.observed == 'depfile' else 'rule'}"
    yield from action.notes.items()
    for job in action.jobs:
        ending = "used" if job.used else f"exit {job.exit}" if job.exit else "not used"
        yield "job", f"{job.compiler} on {job.node}, {duration(job.seconds)}, {ending}"
