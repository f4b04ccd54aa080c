"""What the log shows of a conflict, and a command that shows it again with no help from inkdry."""

import shlex
from collections.abc import Iterable, Iterator, Sequence

from launcher.analysis.races.conflicts import COPIED, DIRECTORY, MISSING, REVERSED, Conflict
from launcher.analysis.races.order import Build, Order
from launcher.analysis.wording import short, some
from launcher.log.records import Action, Hold
from launcher.log.roots import Roots
from launcher.tools.syntax.shell import script_of

_LINES = 3
_COMMAND_WIDTH = 120
_VERBS = {"read": "read", "exec": "ran", "lookup": "looked for", "list": "listed the directory of", "write": "wrote"}
_OUTCOMES = {
    "released": "the guard held it for {seconds:.1f} s",
    "warned": "the guard warned of it",
    "refused": "the guard refused it",
    "reported": "the guard would have stepped in",
}


def evidence(order: Order, conflicts: Sequence[Conflict]) -> Iterator[str]:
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


def _reader_line(order: Order, conflicts: Sequence[Conflict]) -> str:
    first, paths = conflicts[0], [conflict.path for conflict in conflicts]
    if first.action is None:
        return f"{_rule(order, first.reader)} would write {some(paths)} too, but did not run in this build"
    verb = "wrote into" if first.kind == DIRECTORY else _VERBS[first.access]
    verb = "deletes" if first.path in first.action.erased else verb
    line = f"{short(first.action.id)} {verb} {some(paths)}"
    if first.access == "lookup" and (other := _fallback(first.action, first.path)):
        line += f", and took {short(other)} instead"
    if hold := next((hold for hold in first.action.holds if hold.path in paths), None):
        return f"{line}; {_outcome(hold)}"
    return f"{line}, and failed" if first.action.exit else line


def _rule(order: Order, node: int) -> str:
    rule = order.rules[node]
    if rule.target:
        return f"a rule of {rule.target}"
    return f"the rule at {short(rule.location)}" if rule.location else f"the rule for {short(rule.id)}"


def _outcome(hold: Hold) -> str:
    return _OUTCOMES[hold.outcome].format(seconds=hold.end - hold.start)


def _producer_line(order: Order, conflict: Conflict, paths: Sequence[str]) -> str:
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


def reproduce(order: Order, conflict: Conflict, reader: int, producer: int) -> str | None:
    """Take the file away, as in a clean build, and ask for the reader alone."""
    build, rule = order.build_of[reader], order.rules[reader]
    made = {conflict.path, *order.rules[conflict.producer].outputs, *order.rules[producer].outputs}
    if not _is_disposable(order, conflict, made) or conflict.severity != "error":
        return None
    if conflict.kind == COPIED and build.parent is None:
        return command(order.roots, build, ["rm", "-f"], made, "-j")
    same_goal = rule.goal == order.rules[producer].goal
    survived = conflict.access == "lookup" and conflict.action and not conflict.action.exit
    if conflict.kind not in (MISSING, REVERSED) or not rule.goal or same_goal or survived:
        return None
    made |= {*rule.outputs, *order.rules[conflict.reader].outputs}
    # What the build tool has learned from depfiles gives an order that a clean build lacks.
    if conflict.action and conflict.action.depfile and build.plan.system != "cmake-make":
        made.add(conflict.action.depfile)
        made |= {f"{build.plan.directory}/.ninja_deps"} if build.plan.system != "make" else set()
    return command(order.roots, build, ["rm", "-f"], made, rule.goal) if _is_disposable(order, conflict, made) else None


def _is_disposable(order: Order, conflict: Conflict, paths: Iterable[str]) -> bool:
    """Nothing that might be a source is ever to be deleted."""
    in_source = order.build_of[conflict.producer].plan.directory.startswith("${SOURCE}")
    action = conflict.writer.action
    remade = in_source and conflict.writer.declared and action is not None and not action.exit
    return remade or all(path.startswith("${BUILD}/") for path in paths)


def command(roots: Roots, build: Build, first: Sequence[str], paths: Iterable[str], goal: str) -> str:
    """Do something to some files, and then run the plain build tool."""
    directory = roots.expand(build.plan.directory)
    names = sorted(roots.expand(path).removeprefix(f"{directory}/") for path in paths)
    names = [f"./{name}" if name.startswith("-") else name for name in names]
    tool = "ninja" if build.plan.system.endswith("ninja") else "make"
    steps = (["cd", directory], [*first, *names], ["env", "INKDRY_DISABLE=1", tool, goal])
    return f"({' && '.join(map(shlex.join, steps))})"
