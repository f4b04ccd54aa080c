"""The lines that tell what is stale, and why."""

from collections.abc import Iterable, Sequence

from launcher.incremental.stale.changes import Change
from launcher.incremental.stale.search import Stale
from launcher.log.printable import printable
from launcher.log.roots import Roots

_NAMED = 3


def remaking_line(stale: Sequence[Stale], roots: Roots) -> str:
    due = [one for one in stale if not one.edited]
    outputs = names((one.outputs[0] for one in due), roots)
    return f"remaking {outputs}, because {reasons((it for one in due for it in one.changes), roots)}" if due else ""


def left_alone_line(stale: Sequence[Stale], roots: Roots) -> str:
    if not (left := [one for one in stale if one.edited]):
        return ""
    outputs, why = names((one.outputs[0] for one in left), roots), reasons(left[0].changes, roots)
    edited = {one.edited: None for one in left if one.edited}
    was, it = ("was", "it") if len(edited) == 1 else ("were", "them")
    return (
        f"warning: not remaking {outputs}, though {why}: {names(edited, roots)} {was} changed outside inkdry, and "
        f"would be overwritten; delete {it} to have {it} remade"
    )


def reasons(changes: Iterable[Change], roots: Roots) -> str:
    """What is only about to change follows from the rest, if there is any."""
    distinct = list(dict.fromkeys(changes))
    distinct = [change for change in distinct if change.how != "pending"] or distinct
    words = list(dict.fromkeys(change.words(spelled(change.path, roots)) for change in distinct))
    return _joined(words[:_NAMED], len(words), "more changes")


def names(paths: Iterable[str], roots: Roots) -> str:
    distinct = list(dict.fromkeys(paths))
    return _joined([spelled(path, roots) for path in distinct[:_NAMED]], len(distinct), "more")


def spelled(path: str, roots: Roots) -> str:
    """From its root, as people type it."""
    is_in_tree = path.startswith(("${SOURCE}/", "${BUILD}/"))
    return printable(path.partition("/")[2].replace("${}", "$") if is_in_tree else roots.expand(path))


def _joined(words: list[str], count: int, more: str) -> str:
    if count > _NAMED:
        words = [*words[: _NAMED - 1], f"{count - _NAMED + 1:,} {more}"]
    return " and ".join(filter(None, (", ".join(words[:-1]), *words[-1:])))
