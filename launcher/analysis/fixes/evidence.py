"""Writes the evidence lines of a finding, each with one fact from the log."""

from collections.abc import Iterator, Sequence

from launcher.analysis.races.conflicts import DIRECTORY, Conflict
from launcher.analysis.races.order import RuleOrder
from launcher.analysis.wording import ATTEMPTS, short, some
from launcher.log.records import Action, Hold
from launcher.tools.syntax.shell import script_of

_LINES = 3
_PROOF_LINES = 8
_COMMAND_WIDTH = 120
_VERBS = {"read": "read", "exec": "ran", "lookup": "looked for", "list": "listed the directory of", "write": "wrote"}
_OUTCOMES = {
    "released": "the guard held it for {seconds:.1f} s",
    "warned": "the guard warned of it",
    "refused": "the guard refused it",
    "reported": "the guard would have stepped in",
}


def evidence(order: RuleOrder, conflicts: Sequence[Conflict]) -> Iterator[str]:
    by_reader: dict[int, list[Conflict]] = {}
    for conflict in conflicts:
        by_reader.setdefault(conflict.reader, []).append(conflict)
    for same in list(by_reader.values())[:_LINES]:
        yield _reader_line(order, same)
    if len(by_reader) > _LINES:
        yield f"and so did {len(by_reader) - _LINES:,} more"
    for conflict in list({conflict.producer: conflict for conflict in conflicts}.values())[:_LINES]:
        yield _producer_line(
            order, conflict, [other.path for other in conflicts if other.producer == conflict.producer]
        )
    yield from list(dict.fromkeys(line for conflict in conflicts for line in conflict.proof))[:_PROOF_LINES]


def _reader_line(order: RuleOrder, conflicts: Sequence[Conflict]) -> str:
    first, paths = conflicts[0], [conflict.path for conflict in conflicts]
    if first.by_tool:
        return f"make itself looks for {some(paths)}, for {_rule(order, first.reader)}"
    if first.action is None:
        return f"{_rule(order, first.reader)} would write {some(paths)} too, but did not run in this build"
    verb = "wrote into" if first.kind == DIRECTORY else _VERBS[first.access]
    verb = "asked for" if first.minds_existing else verb
    verb = "deletes" if first.path in first.action.erased else verb
    hold = next((hold for hold in first.action.holds if hold.path in paths), None)
    verb = f"tried to {ATTEMPTS[hold.access]}" if hold and hold.outcome == "refused" else verb
    line = f"{short(first.action.id)} {verb} {some(paths)}"
    if first.access == "lookup" and (other := _fallback(first.action, first.path)):
        line += f", and took {short(other)} instead"
    if hold:
        return f"{line}; {_outcome(hold)}"
    return f"{line}, and failed" if first.action.exit else line


def _rule(order: RuleOrder, node: int) -> str:
    rule = order.rules[node]
    if rule.target:
        return f"a rule of {rule.target}"
    return f"the rule at {short(rule.location)}" if rule.location else f"the rule for {short(rule.id)}"


def _outcome(hold: Hold) -> str:
    return _OUTCOMES[hold.outcome].format(seconds=hold.end - hold.start)


def _producer_line(order: RuleOrder, conflict: Conflict, paths: Sequence[str]) -> str:
    writer = conflict.writer
    if writer.action is None:
        return f"{_rule(order, conflict.producer)} declares {some(paths)}, and has no action in this log"
    if writer.erases:
        return f"{short(writer.action.id)} deletes {some(paths)}"
    command = script_of(writer.action.command.argv) or " ".join(writer.action.command.argv)
    command = command if len(command) <= _COMMAND_WIDTH else f"{command[:_COMMAND_WIDTH]}..."
    manner = "" if writer.declared else ", undeclared,"
    return f"{some(paths)}{manner} came from: {command}"


def _fallback(action: Action, path: str) -> str | None:
    """A file of the same name that an action read."""
    name = path[path.rfind("/") :]
    return next((one.path for one in action.inputs if one.path.endswith(name) and one.path != path), None)
