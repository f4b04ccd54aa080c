"""Tries the fix of each error and warning, and gives the findings back with what came of it."""

import re
import sys
from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from launcher.analysis.findings import Edit, Finding, Proof, Reproduction
from launcher.analysis.wording import short
from launcher.experiments.fixes.force_order import complaint, forcing
from launcher.experiments.fixes.scratch_copy import CannotTry, ScratchCopy, scratch_copy
from launcher.log.printable import printable
from launcher.log.records import Log
from launcher.plan.cmake.build_dir import cache_entry
from launcher.replay.confine.bubblewrap import find_bubblewrap


def prove(findings: Sequence[Finding], log: Log) -> tuple[Finding, ...]:
    """Each fix is tried by itself, in a copy of its own. Progress goes to the standard error."""
    faults = [finding for finding in findings if finding.severity != "note"]
    bubblewrap = find_bubblewrap()[0] if faults else None
    proofs = {}
    for number, finding in enumerate(faults, 1):
        print(printable(f"inkdry: trying fix {number} of {len(faults)}: {finding.message}"), file=sys.stderr)
        try:
            proofs[finding] = _prove(finding, log, bubblewrap)
        except CannotTry as reason:
            proofs[finding] = Proof("could not be tried", (str(reason),))
    results = Counter(proof.result for proof in proofs.values())
    summary = ", ".join(f"{count:,} {result}" for result, count in results.most_common())
    print(f"inkdry: fixes: {summary or 'none to try'}", file=sys.stderr)
    return tuple(replace(finding, proof=proofs.get(finding)) for finding in findings)


def apply(edit: Edit, text: str) -> str | None:
    """A file's text with an edit made, in the file's own line endings. None if it lacks the text to replace."""
    ending = "\r\n" if "\r\n" in text else "\n"
    old, new = (part.replace("\n", ending) for part in (edit.replaces, edit.code))
    if edit.line:
        *before, rest = text.split("\n", edit.line - 1)
        return "\n".join([*before, f"{new}{ending}{rest}"])
    if not old:
        return f"{text}{ending}{new}{ending}"
    # The text begins its line, and one that ends there too is preferred to one that is only the start of another.
    lines = [
        (found.start(1), not found[2].strip())
        for found in re.finditer(rf"(?m)^\ufeff?[ \t]*({re.escape(old)})(.*)", text)
    ]
    start = max(lines, key=lambda line: line[1])[0] if lines else None
    return None if start is None else text[:start] + new + text[start + len(old) :]


def _prove(finding: Finding, log: Log, bubblewrap: str | None) -> Proof:
    if not finding.edits:
        raise CannotTry("its fix is advice, and no code")
    if not finding.trial:
        raise CannotTry("the build tool cannot be made to take this bad order")
    with scratch_copy(log, bubblewrap) as scratch:
        forced = forcing(scratch, finding.trial)
        trouble = forced.prepare()
        if (before := forced.force()).right:
            raise CannotTry(f"the plain build did not go wrong: {before.words}")
        for edit in sorted(finding.edits, key=lambda edit: -edit.line):  # while the numbers of lines still hold
            if (text := apply(edit, scratch.read(edit.file) or "")) is None or not scratch.exists(edit.file):
                raise CannotTry(f"{short(edit.file)} has changed since the build")
            scratch.write(edit.file, text)
        steps = [f"without the fix: {before.words}"]
        if rejection := _regenerate(scratch, finding, finding.trial, log):
            return Proof("not cured", (*steps, f"with the fix: {rejection}"))
        after = forced.force()
        if trouble and not after.right:
            raise CannotTry(f"the build fails in the right order too: {trouble}")
        return Proof("proven" if after.right else "not cured", (*steps, f"with the fix: {after.words}"))


def _regenerate(scratch: ScratchCopy, finding: Finding, trial: Reproduction, log: Log) -> str | None:
    """Have the build tool's files written again from the edited ones. Return the complaint, if that fails."""
    if finding.language == "cmake":
        command, generated = [cache_entry(log.roots.expand(trial.directory), "CMAKE_COMMAND") or "cmake", "."], None
    elif finding.language == "meson":
        command, generated = [trial.tool[0], "build.ninja"], "build.ninja"
    elif finding.edits[0].file.endswith(".in") and scratch.exists(f"{trial.directory}/config.status"):
        command, generated = ["./config.status"], "Makefile"
    elif finding.edits[0].file.endswith((".am", ".in")):
        command, generated = [trial.tool[0], "Makefile"], "Makefile"
    else:
        return None
    watched = [f"{trial.directory}/{generated}"] if generated else []
    before, ran = scratch.digests(watched), scratch.build(command, trial.directory)
    if ran.status and ran.status != 127 and finding.language == "cmake":
        return f"CMake rejects it: {complaint(ran)}"
    if ran.status or (watched and scratch.digests(watched) == before):
        raise CannotTry(
            f"the build files were not generated again from {short(finding.edits[0].file)}: {complaint(ran)}"
        )
    return None
