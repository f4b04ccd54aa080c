"""A fix: code with its places in the user's files, and advice in words."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from launcher.analysis.findings import Edit, FixFileLines, Language
from launcher.analysis.wording import short

_MOST_ADVICE = 3
_QUOTED = 80  # characters of the text that an edit replaces
_SAME_TEST = re.compile(r"^(if\(.*\n)((?:  .*\n)+)endif\(\)\n\1", re.MULTILINE)  # CMake's, twice in a row


@dataclass(frozen=True)
class Fix:
    language: Language | None = None
    edits: tuple[Edit, ...] = ()
    additions: tuple[FixFileLines, ...] = ()
    advice: tuple[str, ...] = ()  # what no code says

    def __add__(self, other: "Fix") -> "Fix":
        return combined([self, other])

    def fields(self) -> dict[str, Any]:
        """The fields of a `Finding`."""
        edits = _joined(self.edits)
        advice = self.advice[:_MOST_ADVICE]
        advice += (f"and {len(self.advice) - len(advice):,} more of the kind",) if advice != self.advice else ()
        if not edits:
            return {"fix": "; ".join(advice)}
        return {
            "fix": "\n".join(edit.code for edit in edits if edit.code),
            "language": self.language,
            "advice": "; ".join([*_directions(edits), *advice]),
            "edits": edits,
            "additions": self.additions,
        }


def advise(words: str) -> Fix:
    return Fix(advice=(words,))


def combined(fixes: Sequence[Fix]) -> Fix:
    return Fix(
        next((fix.language for fix in fixes if fix.language), None),
        tuple(dict.fromkeys(edit for fix in fixes for edit in fix.edits)),
        tuple(dict.fromkeys(addition for fix in fixes for addition in fix.additions)),
        tuple(dict.fromkeys(words for fix in fixes for words in fix.advice)),
    )


def _joined(edits: Iterable[Edit]) -> tuple[Edit, ...]:
    """Make one edit of all that go to the same place."""
    codes: dict[Edit, list[str]] = {}
    for edit in edits:
        codes.setdefault(replace(edit, code=""), []).append(edit.code)
    return tuple(replace(place, code=_SAME_TEST.sub(r"\1\2", "\n".join(parts))) for place, parts in codes.items())


def _directions(edits: tuple[Edit, ...]) -> list[str]:
    """Say where each part of the code goes."""
    directions, line = [], 1
    alone = sum(bool(edit.code) for edit in edits) == 1
    for edit in edits:
        count = edit.code.count("\n") + bool(edit.code)
        part = "this" if alone else f"line {line}" if count == 1 else f"lines {line} to {line + count - 1}"
        line += count
        old = " ".join(edit.replaces.split())
        old = f"`{old}`" if len(old) <= _QUOTED else f"`{old[:_QUOTED]}...`"
        if not edit.code:
            directions.append(f"delete {old} from {short(edit.file)}")
        elif edit.replaces:
            directions.append(f"put {part} in place of {old} in {short(edit.file)}")
        elif edit.line:
            directions.append(f"add {part} before line {edit.line} of {short(edit.file)}, where it can return early")
        else:
            directions.append(f"add {part} to the end of {short(edit.file)}")
    return directions if len(directions) <= 3 else [*directions[:2], "--format json has the other places"]
