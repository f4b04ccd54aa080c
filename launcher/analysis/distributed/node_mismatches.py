"""Reports workers that have different compilers, or that gave different outputs for one input."""

from collections import Counter
from collections.abc import Iterable, Iterator

from launcher.analysis.distributed.compiler_files import Parts, compiler_files, part_of, parts_of, strangers
from launcher.analysis.findings import Finding
from launcher.analysis.wording import short, some
from launcher.log.records import Action, Log, NodeJob, Version

_DIGEST_SHOWN = 12


def disagreeing_nodes(log: Log) -> Iterator[Finding]:
    by_compiler: dict[str, list[tuple[Action, NodeJob]]] = {}
    by_key: dict[str, list[tuple[Action, NodeJob]]] = {}
    for action in log.actions:
        for job in action.jobs:
            by_compiler.setdefault(job.compiler, []).append((action, job))
            if job.result:
                by_key.setdefault(job.key, []).append((action, job))
    for name, jobs in by_compiler.items():
        yield from _different_compilers(name, jobs, log.header.host)
    yield from _different_outputs(by_key.values())


def _different_compilers(name: str, jobs: list[tuple[Action, NodeJob]], client: str) -> Iterator[Finding]:
    """The client's compiler is the measure. For a part that the client never ran, that of most nodes is."""
    usual, holders = _usual_parts(job for _, job in jobs)
    odd: dict[str, dict[Version, None]] = {}
    measures: dict[str, None] = {}
    affected: dict[str, None] = {}
    own: dict[str, Parts] = {}
    for action, job in jobs:
        if action.id not in own:
            own[action.id] = parts_of(compiler_files(action)) if client else {}
        for version in strangers(job.tools, usual | own[action.id]):
            part = part_of(version.path) or ""
            odd.setdefault(job.node, {})[version] = None
            measures |= dict.fromkeys([f"the client {client}"] if part in own[action.id] else holders[part])
            affected |= {action.id: None} if job.used else {}
    if not odd:
        return
    evidence = [
        f"{node} ran {version.path} ({(version.sha256 or '')[:_DIGEST_SHOWN]})"
        for node, versions in odd.items()
        for version in versions
    ]
    yield Finding(
        kind="node-compiler",
        severity="warning",
        paths=tuple(dict.fromkeys(version.path for versions in odd.values() for version in versions)),
        message=f"`{name}` is another compiler on {some(odd)} than on {some(measures)}",
        fix=f"install the same {name} on {some(odd)}, or stop sending jobs there",
        evidence=(*evidence[:8], *([f"it compiled {some(affected)}"] if affected else [])),
        readers=tuple(affected),
        key=f"{name} on {' '.join(sorted(odd))}",
    )


def _usual_parts(jobs: Iterable[NodeJob]) -> tuple[Parts, dict[str, list[str]]]:
    """What most nodes have for each part, and those nodes."""
    seen: dict[str, dict[str, set[str]]] = {}
    for node, tools in dict.fromkeys((job.node, job.tools) for job in jobs):
        for part, digests in parts_of(tools).items():
            seen.setdefault(part, {}).setdefault(node, digests)
    usual = {part: set(Counter(map(frozenset, of.values())).most_common(1)[0][0]) for part, of in seen.items()}
    return usual, {part: [node for node in of if of[node] == usual[part]] for part, of in seen.items()}


def _different_outputs(groups: Iterable[list[tuple[Action, NodeJob]]]) -> Iterator[Finding]:
    """One finding for each set of nodes, however many inputs they disagree on."""
    by_nodes: dict[tuple[str, ...], list[list[tuple[Action, NodeJob]]]] = {}
    for group in groups:
        if len({job.result for _, job in group}) > 1:
            by_nodes.setdefault(tuple(sorted({job.node for _, job in group})), []).append(group)
    for nodes, disputed in by_nodes.items():
        actions = {action.id: action for group in disputed for action, _ in group}
        action, first = disputed[0][0]
        same_tools = not any(strangers(job.tools, parts_of(first.tools)) for _, job in disputed[0])
        results = (f"{job.node} made {(job.result or '')[:_DIGEST_SHOWN]}" for _, job in disputed[0])
        yield Finding(
            kind="node-output",
            severity="warning",
            paths=tuple(dict.fromkeys(one.outputs[0].path for one in actions.values() if one.outputs)),
            message=f"{some(nodes)} gave different outputs for the same input, in {some(actions)}",
            fix="look for -march=native, a clock or a random seed in the command, or for a faulty machine"
            if same_tools
            else f"install the same {first.compiler} on each of them",
            evidence=(
                f"for {short(action.id)}, {', '.join(dict.fromkeys(results))}",
                f"they ran {'the same compiler' if same_tools else 'different compilers'}",
            ),
            readers=tuple(actions),
            key=" ".join(nodes),
        )
