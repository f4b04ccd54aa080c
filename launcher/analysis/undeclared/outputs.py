"""Finds the files that a rule writes for a later one without declaring them.

Where the user is not ordered after the writer, the fault is a race, and that finding's fix covers the file.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence

from launcher.analysis.findings import Finding
from launcher.analysis.fixes.dialects import is_external_step
from launcher.analysis.fixes.fix import advise, combined
from launcher.analysis.fixes.race_findings import RaceFindings
from launcher.analysis.outputs import is_cmakes_to_declare
from launcher.analysis.races.conflicts import MISSING, WRITERS, Conflict
from launcher.analysis.races.order import Relation, RuleOrder
from launcher.analysis.races.writers import Writers
from launcher.analysis.wording import some

OUTPUT = "undeclared-output"

_LIBTOOL_OUTPUTS = (".lo", ".la")  # each stands for files that only libtool knows of


def undeclared_outputs(
    order: RuleOrder,
    writers: Writers,
    conflicts: Sequence[Conflict],
    users_of: Mapping[str, list[int]],
    wording: RaceFindings,
) -> Iterator[Finding]:
    """Yield one note for each place in the build files."""
    reported = {
        one.path for one in conflicts if one.kind == WRITERS or (one.kind == MISSING and one.severity == "error")
    }
    groups: dict[Hashable, dict[str, tuple[int, list[int]]]] = defaultdict(dict)
    for path in sorted(users_of.keys() - reported):
        lasting = [one for one in writers.of(path) if not one.is_passing]
        for node in sorted((one.nodes[0] for one in lasting), key=order.position)[:1]:
            users = [user for user in users_of[path] if _is_later_user(order, node, user)]
            if users and _can_declare(order, wording, node, path):
                groups[order.rules[node].location or node][path] = node, users
    for made in groups.values():
        yield _note(order, wording, made)


def _is_later_user(order: RuleOrder, producer: int, user: int) -> bool:
    rule = order.rules[producer]
    if is_external_step(rule) and any(order.rules[outer].target == rule.target for outer in order.with_parents(user)):
        return False
    return order.best(order.copies(producer), user) == Relation.BEFORE


def _can_declare(order: RuleOrder, wording: RaceFindings, node: int, path: str) -> bool:
    """Whether the user could usefully declare an output: not in a phony rule, and not a tool's own file."""
    is_phony = order.build_of[node].plan.system == "make" and not wording.dialect(node).stamp(node)
    is_libtools = "/.libs/" in path or any(output.endswith(_LIBTOOL_OUTPUTS) for output in order.rules[node].outputs)
    is_automakes = path.endswith(".trs") and f"{path.removesuffix('.trs')}.log" in order.rules[node].outputs
    return not (node in order.planless or is_phony or is_libtools or is_automakes or is_cmakes_to_declare(path))


def _note(order: RuleOrder, wording: RaceFindings, made: dict[str, tuple[int, list[int]]]) -> Finding:
    paths = list(made)
    producer, users = made[paths[0]]
    by_producer = defaultdict(list)
    for path, (node, _) in made.items():
        by_producer[node].append(path)
    fixes = [wording.dialect(node).output_fix(node, own) for node, own in by_producer.items()]
    fixes = fixes if fixes[0].edits else fixes[:1]
    if paths[0].startswith("${SOURCE}/") and order.build_of[producer].plan.system != "make":
        fixes.append(advise(f"but not if version control has {some(paths)}: cleaning deletes what a rule declares"))
    names = some(wording.dialect(node).rule_name(node) for node in by_producer)
    user = wording.dialect(users[0]).party(users[0])
    readers = {order.actions[node].id for _, nodes in made.values() for node in nodes if node in order.actions}
    return Finding(
        kind=OUTPUT,
        severity="note",
        paths=tuple(paths),
        message=f"the rule for {names} also writes {some(paths)}, which {user.name} uses and no rule declares",
        evidence=(f"nothing remakes {some(paths)} once deleted, and the guard cannot hold a reader that comes first",),
        readers=tuple(sorted(readers)),
        producers=tuple(sorted({order.actions[node].id for node in by_producer if node in order.actions})),
        reader=user,
        producer=wording.dialect(producer).party(producer),
        **combined(fixes).fields(),
    )
