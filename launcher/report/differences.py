"""Prints the differences between two builds."""

from collections.abc import Iterable, Iterator

from rich.text import Text

from launcher.analysis.diff.contents import FileDifference
from launcher.analysis.diff.roots import EXPLAINED_ROOTS, Differences, Root
from launcher.analysis.wording import short, some
from launcher.report.text import console, counted, printable

_SHOWN = 6
_SHOWN_BY_PATH = 3  # by default, every object with debug information differs so


def print_differences(found: Differences) -> None:
    out = console()
    by_path = [root for root in found.roots if root.cause == "path" and root.kind == "compile"]
    folded = set(map(id, by_path[_SHOWN_BY_PATH:]))
    roots = [root for root in found.roots if id(root) not in folded]
    for root in roots[:EXPLAINED_ROOTS]:
        for line in _root_lines(root):
            out.print(line)
        out.print()
    if folded:
        out.print(f"... and {counted(len(folded), 'more compile')} with the cause `path`; `--format json` lists all.")
    if len(roots) > EXPLAINED_ROOTS:
        out.print(f"... and {counted(len(roots) - EXPLAINED_ROOTS, 'more root')}; `--format json` lists all.")
    if any(root.cause == "same inputs, different outputs" for root in found.roots):
        out.print("Where the inputs were the same, `inkdry replay --vary` on either build looks for the cause.")
    if by_path:
        out.print("A path in an object can hide other differences. `--reproducible` keeps most paths out,")
        out.print("and `inkdry check` then names the rest.")
    for which, actions in (("first", found.only_in_first), ("second", found.only_in_second)):
        if actions:
            out.print(f"Only the {which} build has {counted(len(actions), 'action')}: {named(actions)}")
    if found.unchecked:
        out.print(f"Not compared, for want of a digest: {named(found.unchecked)}")
    tally = f"{counted(len(found.roots), 'root')} and {counted(len(found.derived), 'derived file')}"
    both = " that both builds have" if found.only_in_first or found.only_in_second else ""
    out.print(
        Text(f"{tally if found.roots else 'No difference'} in {counted(found.compared, 'action')}{both}.", "bold")
    )


def named(names: Iterable[str]) -> str:
    return printable(some(names))


def contrast_lines(path: str, contrast: FileDifference) -> Iterator[Text]:
    yield Text(f"  {printable(short(path))}: {printable(contrast.summary)}")
    yield from (Text(f"    - {printable(line)}", "red") for line in contrast.first)
    yield from (Text(f"    + {printable(line)}", "green") for line in contrast.second)


def _root_lines(root: Root) -> Iterator[Text]:
    origin = f"{root.kind}, target {root.target}" if root.target else root.kind
    yield Text.assemble(
        ("root: ", "bold red"), (named(root.outputs or [root.action]), "bold"), f" ({printable(origin)})"
    )
    yield Text.assemble("  cause: ", (root.cause, "yellow"))
    yield from (Text(f"    {printable(detail)}") for detail in root.details[: 2 * _SHOWN])
    if len(root.details) > 2 * _SHOWN:
        yield Text(f"    and {len(root.details) - 2 * _SHOWN:,} more")
    for path, contrast in list(root.contrasts.items())[:_SHOWN]:
        yield from contrast_lines(path, contrast)
    if root.derived:
        yield Text(f"  derived: {named(root.derived)}")
