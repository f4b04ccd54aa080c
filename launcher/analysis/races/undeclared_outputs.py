"""Files that a rule writes for another without saying so."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence, Set

from launcher.analysis.findings import Finding
from launcher.analysis.fixes.dialects import is_external_step
from launcher.analysis.fixes.race_findings import Explainer
from launcher.analysis.outputs import is_cmakes_to_declare
from launcher.analysis.races.conflicts import MISSING, WRITERS, Conflict
from launcher.analysis.races.order import Order, Relation
from launcher.analysis.races.writers import Writers
from launcher.analysis.wording import some

OUTPUT = "undeclared-output"

_LIBTOOL_OUTPUTS = (".lo", ".la")  # each stands for files that only libtool knows of


def undeclared_outputs(
    order: Order,
    writers: Writers,
    conflicts: Sequence[Conflict],
    users_of: Mapping[str, list[int]],
    explainer: Explainer,
) -> Iterator[Finding]:
    """Files that no rule declares, and that one action makes for another."""
    raced = {one.path for one in conflicts if one.kind == MISSING and one.severity != "note"}
    contested = {one.path for one in conflicts if one.kind == WRITERS}
    groups: dict[Hashable, dict[str, tuple[int, list[int]]]] = defaultdict(dict)
    for path in sorted(users_of.keys() - contested):
        lasting = [one for one in writers.of(path) if not (one.erases or one.transient or one.appends)]
        for node in sorted((one.nodes[0] for one in lasting), key=order.position)[:1]:
            users = [user for user in users_of[path] if _uses(order, node, user, path, raced)]
            if users and node not in order.planless and not is_cmakes_to_declare(path):
                group = order.rules[node].location or node
                groups[group, path in raced][path] = node, users
    for made in groups.values():
        yield _undeclared_output(order, explainer, made, ordered=raced.isdisjoint(made))


def _uses(order: Order, producer: int, user: int, path: str, raced: Set[str]) -> bool:
    rule = order.rules[producer]
    if is_external_step(rule) and any(order.rules[step].target == rule.target for step in order.line(user)):
        return False
    relation = order.best(order.copies(producer), user)
    if relation == Relation.UNORDERED:
        return path in raced
    # A phony target of a makefile runs every time, and has no way to declare a file.
    is_phony = not rule.outputs and not order.build_of[producer].is_cmake
    is_libtool = any(output.endswith(_LIBTOOL_OUTPUTS) for output in rule.outputs)
    return relation == Relation.BEFORE and not is_phony and not is_libtool


def _undeclared_output(
    order: Order, explainer: Explainer, made: dict[str, tuple[int, list[int]]], ordered: bool
) -> Finding:
    paths = list(made)
    producer, users = made[paths[0]]
    words, own = explainer.dialect(producer), [path for path in paths if made[path][0] == producer]
    names = some(explainer.dialect(node).rule_name(node) for node, _ in made.values())
    user = explainer.dialect(users[0]).party(users[0])
    fix = words.outputs(producer, own)
    if own[0].startswith("${SOURCE}/"):
        fix += f", unless version control has {some(own)}: cleaning deletes what a rule declares"
    return Finding(
        kind=OUTPUT,
        severity="note" if ordered else "warning",
        paths=tuple(paths),
        message=f"the rule for {names} also writes {some(paths)}, which {user.name} uses and no rule declares",
        fix=fix,
        evidence=(f"nothing remakes {some(paths)} once deleted, and the guard cannot hold a reader that comes first",),
        readers=tuple(
            sorted(
                {order.actions[one].id for _, some_users in made.values() for one in some_users if one in order.actions}
            )
        ),
        producers=tuple(sorted({order.actions[node].id for node, _ in made.values() if node in order.actions})),
        reader=user,
        producer=words.party(producer),
    )
