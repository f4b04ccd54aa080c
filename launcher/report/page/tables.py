"""Packs what the page's scripts know of a build. Actions and files go by number, and all text is made printable.

Each block is compressed and then in base64. `details` and `reads` are unpacked only once someone asks for an action or
a file.
"""

import base64
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import count
from typing import Any

import orjson

from launcher.analysis.critical_path import CriticalPath
from launcher.analysis.findings import Finding
from launcher.analysis.races.accesses import needs
from launcher.analysis.rebuilds.causes import Rebuilds
from launcher.analysis.wording import short
from launcher.log.records import Action, Log
from launcher.log.roots import Roots
from launcher.log.sets.intersect import PathFilter
from launcher.report.actions import held_seconds, status
from launcher.report.page.cards import FindingCard
from launcher.report.page.commands import shell_line, shell_word
from launcher.report.page.reads import Files, packed_reads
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
        "critical": _steps(timeline.critical, timeline),
        "hosts": [(printable(host), lanes) for host, lanes in timeline.hosts.items()],
        "pauses": timeline.clock.pauses,
        "roots": [(printable(spelling), name) for spelling, name in log.roots.spellings.items()],
        "files": list(map(printable, files)),  # last, when all have their numbers
    }
    blocks = {"build": _block(build), "details": _block(_details(timeline.actions, log.roots))}
    return blocks | {"reads": base64.b64encode(reads).decode()}, list(files)


def findings_block(
    cards: Sequence[FindingCard], narrowed: CriticalPath | None, rebuilds: Rebuilds, timeline: Timeline, files: Files
) -> str:
    """The block that depends on the check. `narrowed` is the critical path without the needless dependencies."""
    known = len(files)
    return _block(
        {
            "findings": [_finding(card, timeline, files) for card in cards],
            "lookups": list(_lookups(timeline, [card.finding for card in cards], files)),
            "narrowed": narrowed and _steps(narrowed, timeline),
            **_rebuilds(rebuilds, timeline.numbers, files),
            "moreFiles": list(map(printable, list(files)[known:])),
        }
    )


def _rebuilds(rebuilds: Rebuilds, numbers: dict[str, int], files: Files) -> dict[str, Any]:
    causes = [
        {
            "text": printable(cause.text),
            "files": [files[path] for path in cause.paths if path.startswith(("$", "/"))],
            "actions": [numbers[name] for name in cause.actions if name in numbers],
            "seconds": round(cause.seconds, 4),
            "unchanged": cause.unchanged,
        }
        for cause in rebuilds.causes
    ]
    reasons = {
        str(numbers[name]): {"text": printable(one.text), "after": numbers.get(one.after or ""), "cause": one.cause}
        for name, one in rebuilds.reasons.items()
        if name in numbers
    }
    return {"causes": causes, "reasons": reasons}


def _steps(path: CriticalPath, timeline: Timeline) -> list[dict[str, float]]:
    return [
        {
            "action": timeline.numbers[step.action.id],
            "seconds": round(step.seconds, 4),
            "start": round(timeline.clock.critical_span(step)[0], 4),
        }
        for step in path.steps
    ]


def _block(value: Any) -> str:
    return base64.b64encode(zlib.compress(orjson.dumps(value))).decode()


def _columns(timeline: Timeline, files: Files) -> dict[str, Any]:
    actions, hosts = timeline.actions, {host: number for number, host in enumerate(timeline.hosts)}
    spans = [timeline.clock.span(action) for action in actions]
    return {
        "name": timeline.names,
        "kind": [action.kind for action in actions],
        "target": [printable(action.target or "") for action in actions],
        "status": list(map(_status, actions)),
        "failed": [int(bool(action.exit)) for action in actions],
        "host": [hosts[action.host] for action in actions],
        "lane": timeline.lanes,
        "start": [round(start, 4) for start, _ in spans],
        "seconds": [round(end - start, 4) for start, end in spans],
        "work": [round(seconds, 4) for seconds in timeline.work],
        "held": [round(held_seconds(action), 4) for action in actions],
        "parent": [timeline.numbers.get(action.parent or "", -1) for action in actions],
        "earlyFor": [timeline.numbers.get(action.early_for, -1) if action.early_for else None for action in actions],
        "wrote": [[files[path] for path in _written(action)] for action in actions],
        "kept": [[files[path] for path in action.unchanged] for action in actions],
        "deleted": [[files[path] for path in action.removed] for action in actions],
    }


def _written(action: Action) -> list[str]:
    written = dict.fromkeys([*(output.path for output in action.outputs), *action.made_links])
    return [path for path in written if path not in action.unchanged]


def _status(action: Action) -> str:
    words = status(action).replace("early", "run early").replace(",", ", ")
    ignored = ", which the build ignores" * action.tolerant
    return f"failed{ignored}: {words}" if action.exit else words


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
                "writes": hold.access in ("write", "start"),
                "awaited": timeline.awaited(action, hold),
                "text": printable(hold_sentence(hold, early=timeline.ran_early(action, hold))),
                "message": [printable(short(line)) for line in hold.message.splitlines()],
            }


def _lookups(timeline: Timeline, findings: Sequence[Finding], files: Files) -> Iterator[tuple[int, int]]:
    """(action, file) where a finding's reader only looked for a finding's file. Other lookups are many."""
    path_filter = PathFilter({path for finding in findings for path in finding.paths})
    readers = {name for finding in findings for name in finding.readers} & timeline.numbers.keys()
    for number in sorted(map(timeline.numbers.__getitem__, readers)):
        accesses = needs(timeline.actions[number], path_filter, ())
        yield from ((number, files[path]) for path, access in sorted(accesses.items()) if access == "lookup")


def _planned(log: Log, files: Files) -> Iterator[tuple[int, str, str]]:
    """(file, rule, location) for each declared output that no action wrote."""
    written = {output.path for action in log.actions for output in action.outputs}
    for rule in (rule for plan in log.plans.values() for rule in plan.rules if not rule.phony):
        for path in rule.outputs:
            if path not in written:
                yield files[path], printable(short(rule.target or rule.id)), printable(short(rule.location or ""))


def _finding(card: FindingCard, timeline: Timeline, files: Files) -> dict[str, Any]:
    finding = card.finding
    names = (*finding.producers, *finding.readers)
    return {
        "anchor": card.anchor,
        "severity": finding.severity,
        "message": printable(finding.message),
        "files": [files[path] for path in finding.paths],
        "actions": [timeline.numbers[name] for name in dict.fromkeys(names) if name in timeline.numbers],
    }


def _details(actions: Sequence[Action], roots: Roots) -> dict[str, Any]:
    """The block with each action's commands and rarer facts. A command is the numbers of its words."""
    words: dict[str, int] = defaultdict(count().__next__)
    word = cache(partial(shell_word, roots=roots))
    commands = [[[*map(words.__getitem__, shell_line(one, word))] for one in action.commands] for action in actions]
    return {
        "commands": commands,
        "words": list(words),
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
