"""Reads and writes the baseline of `--vary`: a line `CAUSE: ACTION` for each cause that a project accepts for now."""

import os
from collections.abc import Iterable
from contextlib import suppress
from typing import get_args

from launcher.errors import UserError
from launcher.log.atomic_write import replacing
from launcher.replay.results import ActionResult, VaryCause

_HEADING = "# What `inkdry replay --vary --baseline` accepts. Delete a line to have that cause reported again.\n"
_LARGEST = 64 << 20


def accepted_causes(baseline: frozenset[str], action: str) -> list[VaryCause]:
    return [cause for cause in get_args(VaryCause) if _entry(cause, action) in baseline]


def read_baseline(path: str) -> frozenset[str]:
    with open(path, "rb") as file:
        content = file.read(_LARGEST + 1)
    if len(content) > _LARGEST:
        raise UserError(f"{path}: larger than {_LARGEST >> 20} MB, which no baseline is")
    entries = set()
    for number, line in enumerate(map(str.strip, content.decode("utf-8-sig", "replace").splitlines()), 1):
        cause, _, action = map(str.strip, line.partition(":"))
        if cause in get_args(VaryCause) and action:
            entries.add(f"{cause}: {action}")
        elif line and not line.startswith("#"):
            raise UserError(f"{path}: line {number} is not `CAUSE: ACTION`; write a baseline with --write-baseline")
    return frozenset(entries)


def entries_to_keep(path: str) -> frozenset[str]:
    """What a baseline holds before it is written again. Any other file is refused."""
    with suppress(UserError):
        return read_baseline(path) if os.path.isfile(path) else frozenset()
    raise UserError(f"{path} is no baseline of `replay`, and would be overwritten: name a new file")


def write_baseline(path: str, earlier: frozenset[str], results: Iterable[ActionResult]) -> None:
    """Write the causes found. The `earlier` entries stay for the actions that this replay did not check."""
    checked = [result for result in results if result.verdict != "unchecked"]
    renewed = {_entry(cause, result.action) for result in checked for cause in get_args(VaryCause)}
    found = {_entry(cause, result.action) for result in checked for cause in result.causes}
    with replacing(path, "baseline") as file:
        file.write((_HEADING + "".join(f"{line}\n" for line in sorted(earlier - renewed | found))).encode())


def _entry(cause: VaryCause, action: str) -> str:
    """One line of a baseline. It is in ASCII, so that no editor or locale can change its meaning."""
    return f"{cause}: {action.encode('unicode_escape').decode().strip()}"
