"""Prepares each finding for the page: its place, its address, and its code apart from its advice."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from msgspec import Struct

from launcher.analysis.findings import Edit, Finding
from launcher.analysis.fixes.fix import Fix
from launcher.log.records import Action
from launcher.report.page.failures import BLAMES, blame
from launcher.report.page.race_picture import Picture, RacePictures
from launcher.report.text import printable

MOST_FINDINGS = 500  # the gravest; each is a few kilobytes of markup
_WASTE = ("needless-dependency", "always-rebuilt")
_QUOTED_CODE = re.compile(r"(?<![\w`])`([^`]+)`(?![\w`])")


class FindingCard(Struct, frozen=True):
    finding: Finding
    anchor: str  # the same in the page of every build that has the fault
    blame: str
    picture: Picture | None

    @property
    def is_waste(self) -> bool:
        return _is_waste(self.finding)

    @property
    def edits(self) -> Sequence[Edit]:
        """The fix's code, a piece for each place. The file is empty if only the advice tells the place."""
        finding = self.finding
        return finding.edits or ([Edit("", finding.fix)] if finding.language else [])

    @property
    def advice(self) -> str:
        """The advice, without the directions to the places, which the page shows with each piece of code."""
        finding = self.finding
        if not finding.language:
            return finding.fix
        directions = Fix(finding.language, finding.edits).fields().get("advice", "")
        return finding.advice.removeprefix(directions).removeprefix("; ")

    @property
    def evidence(self) -> list[tuple[bool, list[str]]]:
        """Runs of lines. An indented run is the difference that an experiment showed."""
        runs = groupby(self.finding.evidence, lambda line: line.startswith("  "))
        return [(indented, [line.removeprefix("  ") for line in lines]) for indented, lines in runs]


def finding_cards(
    findings: Iterable[Finding], failed: Iterable[Action], pictures: RacePictures
) -> Iterator[FindingCard]:
    """Order and cut the findings: what bears on a failure first, and wasted time before the other notes."""
    by_id = {action.id: action for action in failed}
    blamed = [(finding, blame(finding, by_id)) for finding in findings]
    blamed.sort(key=lambda pair: (BLAMES.index(pair[1]), pair[0].severity == "note" and not _is_waste(pair[0])))
    seen: Counter[str] = Counter()
    for finding, bearing in blamed[:MOST_FINDINGS]:
        digest = hashlib.sha256(printable(finding.identities[0]).encode()).hexdigest()[:8]
        seen[anchor := f"{finding.kind}-{digest}"] += 1
        yield FindingCard(finding, anchor + f"-{seen[anchor]}" * (seen[anchor] > 1), bearing, pictures.of(finding))


def explaining(action: Action, cards: Iterable[FindingCard]) -> list[FindingCard]:
    """The cards that bear on the failure of one action."""
    return [card for card in cards if card.blame and blame(card.finding, {action.id: action})]


def prose_and_code(text: str) -> list[str]:
    """Split a sentence at its backticks. Every second part is code."""
    return _QUOTED_CODE.split(text)


def can_be_copied(code: str) -> bool:
    """Whether the page can show it exactly."""
    bare = code.replace("\n", "").replace("\t", "")
    return printable(bare) == bare


def _is_waste(finding: Finding) -> bool:
    return finding.kind in _WASTE and finding.severity == "note"
