"""Says who wrote one file, from what, why its rule ran, and who read it."""

import os
from collections.abc import Iterator
from itertools import starmap
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from launcher.analysis.fixes.dialects import dialect
from launcher.analysis.races.accesses import needs
from launcher.analysis.races.order import Relation, RuleOrder
from launcher.analysis.races.writers import Writer, Writers
from launcher.analysis.rebuilds.causes import CauseKind, Reason, describe, why_ran
from launcher.analysis.rebuilds.stale import why_stale
from launcher.analysis.wording import some
from launcher.errors import UserError
from launcher.log.records import Access, Action, Hold, Log, Version
from launcher.log.sets.intersect import PathFilter, Unlisted

# A reader is described by the first of these that it has to any writer.
_ORDER_WORDS = {
    Relation.UNORDERED: "unordered",
    Relation.UNKNOWN: "unknown",
    Relation.BEFORE: "after",
    Relation.FAMILY: "nested",
    Relation.AFTER: "before",
}


class Producer(Struct, frozen=True):
    action: str | None  # None for a rule that has no action in the log
    rule: str
    target: str | None
    location: str | None
    declared: bool
    effect: str  # wrote, left unchanged, deleted, failed, or did not run
    sha256: str | None = None
    commands: tuple[tuple[str, ...], ...] = ()
    inputs: tuple[Version, ...] = ()


class Reader(Struct, frozen=True):
    action: str
    target: str | None
    access: Access
    sha256: str | None  # of the bytes that it saw
    order: str | None  # how the plan places it against the producers, at worst; None if the file has none
    holds: tuple[Hold, ...]


class Link(Struct, frozen=True):
    action: str
    because: str


class FileExplanation(Struct, frozen=True):
    path: str
    producers: tuple[Producer, ...]
    readers: tuple[Reader, ...]
    rebuilt_because: tuple[str, ...] = ()  # the files at the root, if its rule ran in the last build
    first_causes: tuple[str, ...] = ()  # what had happened to them
    chain: tuple[Link, ...] = ()  # from its own rule back to the main one of those
    stale: str | None = None  # why it is stale now, though the build tool takes it for current


def why(log: Log, typed: str, place: str = "") -> FileExplanation:
    """`typed` is a path from here or from a root, a normalized one, or an ending that only one file has.

    `place` is where the log was loaded from. Only a build directory tells why a rule ran, and what is stale."""
    order = RuleOrder(log)
    writers = Writers(order, log.header)
    path = _resolve(log, writers, typed)
    nodes = {node: writer for writer in writers.of(path) for node in _runners(order, writers, writer, path)}
    producers = (_producer(order, node, writer, writers.wrote(node, path), path) for node, writer in nodes.items())
    story = FileExplanation(path, tuple(producers), tuple(_readers(order, list(nodes), path)))
    if not any(producer.action for producer in story.producers):
        return story
    return replace(_with_causes(story, why_ran(log, place).reasons), stale=why_stale(log, place, path))


def _with_causes(story: FileExplanation, reasons: dict[str, Reason]) -> FileExplanation:
    ran = [producer.action for producer in story.producers if producer.action and producer.action in reasons]
    roots = dict.fromkeys(root for name in ran for root in reasons[name].roots)
    by_kind: dict[CauseKind, list[str]] = {}
    for kind, path in roots:
        by_kind.setdefault(kind, []).append(path)
    chain, name = [], next(iter(ran), None)
    while name:
        chain.append(Link(name, reasons[name].text))
        name = reasons[name].after
    return replace(
        story,
        rebuilt_because=tuple(sorted({path for _, path in roots})),
        first_causes=tuple(starmap(describe, by_kind.items())),
        chain=tuple(chain),
    )


def _runners(order: RuleOrder, writers: Writers, writer: Writer, path: str) -> list[int]:
    """The copies of a writer that have written the file, or that could be the first to."""
    leading = order.leading(writer.nodes)
    return [node for node in writer.nodes if node in leading or writers.wrote(node, path)]


def _resolve(log: Log, writers: Writers, typed: str) -> str:
    roots, name = log.roots, os.path.normpath(typed)
    known = set(writers.declared)
    for action in log.actions:
        known.update(map(attrgetter("path"), (*action.inputs, *action.outputs)), action.removed, action.made_links)
    spellings = [name, roots.path(os.path.abspath(name)), roots.path(os.path.realpath(typed))]
    spellings += [f"${{{root}}}/{name}" for root in sorted(roots.directories)]
    if found := next((path for path in spellings if path in known), None):
        return found
    endings = sorted(path for path in known if path.endswith(f"/{name}"))
    if len(endings) > 1:
        raise UserError(f"{typed} could be {some(endings)}: give more of its path")
    looked_for = (
        path for path in spellings for action in log.actions if path in action.missing or path in action.probed
    )
    if found := next(iter(endings), None) or next(looked_for, None):
        return found
    raise UserError(f"{typed}: no action in the log wrote, read or looked for such a file")


def _producer(order: RuleOrder, node: int, writer: Writer, wrote: bool, path: str) -> Producer:
    action = order.actions.get(node)
    rule, party = order.rules[node], dialect(order, order.build_of[node]).party(node)
    facts = (rule.id, rule.target, party.rule_location or party.location, writer.declared)
    if action is None:
        return Producer(None, *facts, "did not run")
    return Producer(
        action.id,
        *facts,
        _effect(action, writer, wrote),
        next((output.sha256 for output in action.outputs if output.path == path), None),
        tuple(command.argv for command in action.commands),
        tuple(sorted(action.inputs, key=attrgetter("path"))),
    )


def _effect(action: Action, writer: Writer, wrote: bool) -> str:
    if action.exit:
        return "failed"
    return "deleted" if writer.erases or writer.transient else "wrote" if wrote else "left unchanged"


def _readers(order: RuleOrder, producers: list[int], path: str) -> Iterator[Reader]:
    wanted, unlisted = PathFilter({path}), Unlisted(path.__eq__)
    for node, action in sorted(order.actions.items(), key=lambda item: item[1].id):
        if (access := needs(action, wanted, unlisted.of(action)).get(path)) and path not in order.rules[node].outputs:
            seen = {version.path: version.sha256 for version in action.inputs}
            relations = {order.relation(producer, node) for producer in producers if producer != node}
            worst = next((relation for relation in _ORDER_WORDS if relation in relations), None)
            holds = tuple(hold for hold in action.holds if hold.path == path)
            yield Reader(
                action.id, action.target, access, seen.get(path), None if worst is None else _ORDER_WORDS[worst], holds
            )
