"""Prints actions: as a table, as a block each, and as JSON."""

import difflib
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter
from typing import Any

from launcher.analysis.critical_path import covered_seconds
from launcher.log.records import Action, Command, Hold, Log, Version
from launcher.report.text import counted, printable, styled, warn

_HEADINGS = ("KIND", "TARGET", "SECONDS", "READ", "WROTE", "STATUS", "ACTION")
_NUMERIC = ("SECONDS", "HELD", "READ", "WROTE")
_WIDEST_COLUMN = 32
_ROOT = re.compile(r"\$\{\w+\}")
_DIGEST_SHOWN = 12

_ALWAYS = ("id", "kind", "target", "exit", "host", "start", "end", "parent", "rule", "executed", "holds", "unchecked")
_SETS = ("missing", "probed", "sought", "entries", "directories", "depends")


def warn_if_incomplete(log: Log) -> None:
    if log.truncated:
        warn("the log was cut short, so its last actions may be missing")
    for gap in log.gaps:
        warn(gap)


def as_json(action: Action, details: bool) -> dict[str, Any]:
    """One action for scripts. With `details`, it has every field of the record."""
    names = action.__struct_fields__ if details else (*_ALWAYS, "early_for", "observed", "notes", "jobs", "commands")
    command = action.command
    return {
        **{name: sorted(getattr(action, name)) if name in _SETS else getattr(action, name) for name in names},
        "held_seconds": round(held_seconds(action), 6),
        "argv": command.argv,
        "cwd": command.cwd,
        "ran": command.ran or command.argv,
        "inputs": _versions(action.inputs, details),
        "outputs": _versions(action.outputs, details),
    }


def _versions(versions: Iterable[Version], details: bool) -> list[Any]:
    ordered = sorted(versions, key=attrgetter("path"))
    return ordered if details else [{"path": version.path, "sha256": version.sha256} for version in ordered]


def print_table(actions: Sequence[Action], total: int) -> None:
    """Print a row for each action. It is padded here, since rich's tables take about a millisecond a row."""
    headings, rows = list(_HEADINGS), [_row(action) for action in actions]
    hosts = {action.host for action in actions if action.host}
    if len(hosts) > 1 or any("client" in action.notes for action in actions):
        headings.insert(-1, "HOST")
        rows = [(*row[:-1], printable(action.host), row[-1]) for action, row in zip(actions, rows, strict=True)]
    if any(map(held_seconds, actions)):
        headings.insert(place := headings.index("READ"), "HELD")
        held = (f"{seconds:.2f}" if seconds else "-" for seconds in map(held_seconds, actions))
        rows = [(*row[:place], text, *row[place:]) for text, row in zip(held, rows, strict=True)]
    widths = [min(max(map(len, column)), _WIDEST_COLUMN) for column in zip(headings, *rows, strict=True)]
    columns = [f"{{:{'>' if name in _NUMERIC else '<'}{width}}}" for name, width in zip(headings, widths, strict=True)]
    layout = "  ".join([*columns[:-1], "{}"])
    if rows:
        print(styled(layout.format(*headings), "bold"))
    for action, row in zip(actions, rows, strict=True):
        print(styled(layout.format(*row), _colour(action)))
    shown = counted(total, "action") if len(actions) == total else f"{len(actions):,} of {counted(total, 'action')}"
    print(", ".join([shown, *(f"{len(found):,} {state}" for state, found in by_state(actions).items())]))


def by_state(actions: Sequence[Action]) -> dict[str, list[Action]]:
    """The actions in each noteworthy state that occurs. One action can be in several."""
    groups = {
        "failed": [action for action in actions if action.exit],
        "refused": [action for action in actions if _has_outcome(action, "refused")],
        "held": [action for action in actions if _has_outcome(action, "released")],
        "run early": [action for action in actions if action.early_for],
        "unchecked": [action for action in actions if action.unchecked],
    }
    return {state: found for state, found in groups.items() if found}


def _has_outcome(action: Action, outcome: str) -> bool:
    return any(hold.outcome == outcome for hold in action.holds)


def held_seconds(action: Action) -> float:
    return covered_seconds(action, action.holds)


def _row(action: Action) -> tuple[str, ...]:
    written = len(action.outputs) - len(action.unchanged)
    numbers = f"{action.end - action.start - held_seconds(action):.2f}", str(len(action.inputs)), str(written)
    return action.kind, printable(action.target or "-"), *numbers, status(action), printable(action.id)


def status(action: Action) -> str:
    outcomes = {hold.outcome for hold in action.holds}
    if "refused" in outcomes:
        return "refused"
    words = [f"exit {action.exit}"] if action.exit else []
    words += ["held" if outcome == "released" else outcome for outcome in sorted(outcomes)]
    words += ["early"] if action.early_for else []
    words += ["unchecked"] if action.unchecked else []
    return ",".join(words) or "ok"


def _colour(action: Action) -> str | None:
    if action.exit:
        return "red"
    return "yellow" if action.holds or action.unchecked else None


def print_blocks(actions: Sequence[Action], details: bool) -> None:
    """Print what normalization added to each action, and with `details` the rest of it."""
    for number, action in enumerate(actions):
        facts = filter(None, (action.kind, action.target and f"target {action.target}", status(action)))
        print("\n" * bool(number) + styled(printable(action.id), "bold"), printable(f"({', '.join(facts)})"))
        added = [line for command in action.commands for line in _normalization(command)]
        for label, text in _details(action) if details else dict.fromkeys(added or [("added", "nothing")]):
            print(f"  {label:10}{printable(text)}")


def _details(action: Action) -> Iterator[tuple[str, str]]:
    held = held_seconds(action)
    yield "took", f"{action.end - action.start - held:.2f} s" + (f" on {action.host}" if action.host else "")
    if held:
        yield "held", f"for {held:.2f} s more"
    yield from (("note", f"{name}: {value}") for name, value in action.notes.items())
    for job in action.jobs:
        outcome = f"exit {job.exit}" if job.exit else f"made {(job.result or 'unknown')[:_DIGEST_SHOWN]}"
        yield "job" if job.used else "attempt", f"{job.compiler} on {job.node}: {outcome} in {job.seconds:.2f} s"
    if action.parent:
        yield "inside", action.parent
    if action.early_for:
        yield "early", f"for {action.early_for}, which was held"
    for command in action.commands:
        yield "command", quoted(command.argv)
        yield "in", command.cwd
        yield from _normalization(command)
    if action.unchecked:
        yield "unchecked", action.unchecked
    yield from (("hold", _hold(hold)) for hold in action.holds)
    yield from (("ran", path) for path in action.executed)
    yield from (("deleted", path) for path in action.removed)
    kept = [version for version in action.outputs if version.path in action.unchanged]
    written = [version for version in action.outputs if version.path not in action.unchanged]
    for label, versions in (("wrote", written), ("kept", kept), ("read", action.inputs)):
        for version in sorted(versions, key=attrgetter("path")):
            yield label, f"{(version.sha256 or 'unknown')[:_DIGEST_SHOWN]:{_DIGEST_SHOWN}}  {version.path}"
    if action.missing:
        yield "missed", counted(len(action.missing), "lookup")


def _hold(hold: Hold) -> str:
    other = hold.action or hold.rule
    cause = f"{hold.reason}: {other}" if other else hold.reason
    return f"{hold.access} {hold.path}: {hold.outcome} after {hold.end - hold.start:.2f} s ({cause})"


def _normalization(command: Command) -> Iterator[tuple[str, str]]:
    if command.ran:
        # Word by word, since flags are also added inside the text of `sh -c`.
        before, after = " ".join(command.argv).split(" "), " ".join(command.ran).split(" ")
        for change, _, _, start, end in difflib.SequenceMatcher(None, before, after).get_opcodes():
            if change in ("insert", "replace"):
                yield "added", " ".join(after[start:end])
    if pinned := [f"{name}={value}" for name, value in command.pins.items() if value is not None]:
        yield "set", quoted(pinned)
    if removed := [name for name, value in command.pins.items() if value is None]:
        yield "unset", quoted(removed)
    if command.fixed_addresses:
        yield "fixed", "addresses (randomization off)"


def quoted(words: Iterable[str]) -> str:
    """Join and quote words as for a shell, except that a root alone is no reason for quotes."""
    return " ".join(word if shlex.quote(bare := _ROOT.sub("_", word)) == bare else shlex.quote(word) for word in words)
