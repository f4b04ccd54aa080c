"""Prints the results of a replay, as text and as JSON."""

import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rich.text import Text

from launcher.replay.results import EXPERIMENTS, ActionResult, Doubt, DoubtReason, ReplayResult, VaryCause
from launcher.report.differences import contrast_lines, named
from launcher.report.text import console, counted, printable

_CURES: dict[VaryCause, str] = {
    "address": "follows addresses in memory; iterate in a fixed order, not in that of pointers",
    "hashseed": "follows the interpreter's hash seed; sort sets and hashes before writing them",
    "time": "follows the clock; leave the time out, or take it from a SOURCE_DATE_EPOCH that the build sets",
    "timezone": "follows the time zone; write times in UTC",
    "locale": "follows the locale; run the command with LC_ALL=C",
    "path": "follows the path of the source or build directory; write relative paths",
    "readdir": "follows the order of a directory; sort the listing",
    "umask": "follows the umask; set modes explicitly",
    "environment": "follows the environment; pass the value as an argument, or leave it out",
    "mtime": "follows the modification time of a file; leave it out, or set a fixed one",
    "random": "changes by chance: random numbers, temporary names, process ids or timing",
    "unknown": "no single condition explains it",
}
_MEANINGS: dict[DoubtReason, str] = {
    "changed directory": "it lists a directory whose entries have changed since",
    "unknown input": "the log has no digest for it",
    "unknown output": "the log has no digest for it",
    "incomplete record": "not all that the action read was watched",
    "nested build": "it runs a build tool, whose jobs are compared on their own",
}
_PRINTED_LINES = 20


@contextmanager
def progress_bar() -> Iterator[Callable[[int, int], None]]:
    """Yield a function that moves a progress bar, which is drawn only on a terminal."""
    if not (screen := console(stderr=True)).is_terminal:
        yield lambda _done, _total: None
        return
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn  # slow to import

    columns = "replaying", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    bar = Progress(*columns, console=screen, transient=True, refresh_per_second=4)
    task = bar.add_task("", total=None)
    with bar:
        yield lambda done, total: bar.update(task, completed=done, total=total)


def fallback_warning(replay: ReplayResult) -> str:
    unconfined = "" if replay.confined else ", and nothing confined the commands"
    return f"{replay.no_sandbox}, so the roots were moved instead{unconfined}"


def as_json(replay: ReplayResult) -> dict[str, Any]:
    results = replay.results
    return {
        "replayed": sum(result.ran for result in results),
        "identical": len(replay.having("identical")),
        "divergent": replay.having("divergent"),
        "accepted": replay.having("accepted"),
        "unmapped": [result.action for result in results if result.unmapped],
        "unchecked": replay.having("unchecked"),
        "failed": [result for result in replay.having("identical") if result.exit],
        "not_run": [
            {"action": result.action, "cause": cause, "reason": reason}
            for result in results
            for cause, reason in result.not_run.items()
        ],
        "changed": _harmless_changes(replay),
        "drivers": replay.drivers,
        "kept": {result.action: result.kept for result in results if result.kept},
        "sandbox": "none: the roots were moved" if replay.no_sandbox else "bubblewrap",
        "confined": replay.confined,
    }


def print_replay(replay: ReplayResult) -> None:
    out = console()
    for result in replay.results:
        if result.verdict == "divergent" or result.exit or result.kept:
            for line in (*_action_lines(result, replay.varied), ""):
                out.print(line)
    for line in (*_unchecked_lines(replay), *_note_lines(replay)):
        out.print(line)
    counts = {verdict: len(replay.having(verdict)) for verdict in ("identical", "divergent", "accepted", "unchecked")}
    tally = ", ".join(f"{count:,} {verdict}" for verdict, count in counts.items() if count or verdict == "identical")
    replayed = counted(sum(result.ran for result in replay.results), "action")
    out.print(Text(f"Replayed {replayed}{' with conditions varied' if replay.varied else ''}: {tally}.", "bold"))


def _action_lines(result: ActionResult, varied: bool) -> Iterator[Text]:
    divergent = result.verdict == "divergent"
    label = "divergent" if divergent else "failed" if result.exit else result.verdict
    yield Text.assemble(
        (f"{label}: ", "bold red" if divergent or result.exit else ""), (named([result.action]), "bold")
    )
    if result.exit != result.recorded_exit:
        yield Text(f"  status {result.exit}, where the log has {result.recorded_exit}")
    elif result.exit:
        yield Text(f"  status {result.exit}, as recorded")
    elif divergent and not varied:
        yield Text("  not as recorded; `--vary` looks for the cause")
    for cause in result.causes if varied else ():
        names = f" ({named(result.variables)})" if cause == "environment" and result.variables else ""
        yield Text.assemble("  cause: ", (cause, "yellow"), f"{names}: {_CURES[cause]}")
    if result.unset:
        yield Text(f"  it names {named(result.unset)}, set in the build and not here; INKDRY_ENV records more values")
    for path in result.outputs:
        contrast = result.contrasts.get(path)
        yield from contrast_lines(path, contrast) if contrast else [Text(f"  {named([path])}: differs")]
    yield from (Text(f"  | {printable(line)}") for line in result.printed.splitlines()[-_PRINTED_LINES:])
    if result.kept:
        yield Text(f"  kept; to run it by hand: {printable(shlex.quote(result.kept))}")
    elif result.exit:
        yield Text("  `--keep` keeps its directory, with a script that runs it by hand")


def _unchecked_lines(replay: ReplayResult) -> Iterator[Text]:
    """The unchecked actions, grouped by reason, since one changed header may leave thousands."""
    groups: dict[Doubt, list[str]] = {}
    for result in replay.having("unchecked"):
        for doubt in result.doubts:
            groups.setdefault(doubt, []).append(result.action)
    for doubt, actions in groups.items():
        parts = [doubt.reason, named(doubt.paths), printable(doubt.message or _MEANINGS.get(doubt.reason, ""))]
        yield Text.assemble(("unchecked: ", "bold yellow"), ": ".join(filter(None, parts)))
        yield Text(f"  {counted(len(actions), 'action')}: {named(actions)}")
    if any(doubt.reason in ("blocked", "cannot confine") for doubt in groups):
        yield Text("`--unconfined` runs these with their side effects, such as uploads.")


def _note_lines(replay: ReplayResult) -> Iterator[str]:
    skipped: dict[tuple[str, str], list[str]] = {}
    for result in replay.results:
        for reason in dict.fromkeys(result.not_run.values()):
            causes = [cause for cause, own in result.not_run.items() if own == reason]
            names = "any condition" if len(causes) == len(EXPERIMENTS) else ", ".join(causes)
            skipped.setdefault((names, reason), []).append(result.action)
    for (names, reason), actions in skipped.items():
        yield f"not run: experiments with {names}, for {named(actions)}: {printable(reason)}"
    if changed := _harmless_changes(replay):
        yield f"note: missing or changed on this machine, with no effect on the outputs: {named(changed)}"
    if unmapped := [result.action for result in replay.results if result.unmapped]:
        yield f"note: paths were not varied for {named(unmapped)}: without --reproducible, compilers write them"
    if replay.drivers:
        yield f"note: replayed through the jobs of their nested builds: {named(replay.drivers)}"


def _harmless_changes(replay: ReplayResult) -> list[str]:
    return sorted({path for result in replay.having("identical") for doubt in result.doubts for path in doubt.paths})
