"""Prints what `inkdry why` has found, for a terminal."""

from collections.abc import Iterator

from launcher.analysis.rebuilds.causes import Rebuilds
from launcher.analysis.why import FileExplanation, Producer, Reader
from launcher.log.roots import is_under_root
from launcher.report.actions import quoted
from launcher.report.text import counted, printable, styled

_LINES = 20
_ACCESSES = {"read": "read", "exec": "ran", "lookup": "looked for"}
_ORDERS = {
    "after": "ordered after its producer",
    "nested": "in one recipe with its producer",
    "unordered": "NOT ORDERED against its producer",
    "before": "ordered BEFORE its producer",
    "unknown": "no plan orders it",
}


def print_story(story: FileExplanation, everything: bool) -> None:
    """Unless `everything` is asked for, long lists are cut, and system files are only counted."""
    print(styled(printable(story.path), "bold"))
    if not story.producers:
        print("written by no rule of this build")
    for producer in story.producers:
        print(*map(printable, _producer_lines(producer, everything)), sep="\n")
    for line in _cause_lines(story):
        print(printable(line))
    readers = sorted(story.readers, key=lambda reader: reader.order not in ("unordered", "before"))
    print(f"used by {counted(len(readers), 'action')}")
    for line in _cut([_reader_line(reader) for reader in readers], everything):
        print(f"  {printable(line)}")
    if any(reader.order in ("unordered", "before") for reader in readers):
        print("`inkdry check` tells whether that is a fault, and gives the fix")


def print_last_build(rebuilds: Rebuilds, everything: bool) -> None:
    total = f"{counted(len(rebuilds.reasons), 'action')} in {rebuilds.seconds:,.1f} s of work"
    if rebuilds.is_first:
        print(f"the last build ran {total}; it is the first that was recorded here")
        return
    print(f"the last build ran {total}, and {rebuilds.unchanged:,} of them wrote the same bytes as before")
    print(styled("ACTIONS  SECONDS  SAME BYTES  FIRST CAUSE", "bold"))
    rows = [f"{len(it.actions):7,}  {it.seconds:7,.1f}  {it.unchanged:10,}  {it.text}" for it in rebuilds.causes]
    print(*map(printable, _cut(rows, everything)), sep="\n")


def _cause_lines(story: FileExplanation) -> Iterator[str]:
    if story.stale:
        yield f"STALE: {story.stale}"
    if story.chain:
        yield f"its rule ran in the last build, because {'; '.join(story.first_causes)}"
    for link in story.chain if len(story.chain) > 1 else ():
        yield f"  {link.action} ran because {link.because}"


def _producer_lines(producer: Producer, everything: bool) -> Iterator[str]:
    about = [
        producer.target and f"target {producer.target}",
        producer.location,
        None if producer.declared else "undeclared",
    ]
    effect = {"wrote": "written by", "deleted": "deleted by", "left unchanged": "left unchanged by"}
    title = f"{effect.get(producer.effect, 'to be written by')} {producer.action or producer.rule}"
    title += f" ({', '.join(filter(None, about))})" if any(about) else ""
    yield title if producer.effect in effect else f"{title}, which {producer.effect}"
    if producer.sha256:
        yield f"  sha256   {producer.sha256}"
    for argv in producer.commands:
        yield f"  command  {quoted(argv)}"
    paths = [version.path for version in producer.inputs if everything or is_under_root(version.path)]
    others = len(producer.inputs) - len(paths)
    for number, line in enumerate(_cut(paths, everything) + [counted(others, "system file")] * bool(others)):
        yield f"  {'' if number else 'from':7}  {line}"


def _reader_line(reader: Reader) -> str:
    line = f"{_ACCESSES[reader.access]:10} {reader.action}" + (f" (target {reader.target})" if reader.target else "")
    remarks = [_ORDERS[reader.order]] if reader.order else []
    for hold in reader.holds:
        remarks.append(f"held for {hold.end - hold.start:.1f} s" if hold.outcome == "released" else hold.outcome)
    return f"{line}: {', '.join(remarks)}" if remarks else line


def _cut(lines: list[str], everything: bool) -> list[str]:
    if everything or len(lines) <= _LINES:
        return lines
    return [*lines[:_LINES], f"and {len(lines) - _LINES:,} more; --all shows them"]
