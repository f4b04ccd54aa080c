"""A conflict: two rules that use one file and lack an order."""

from msgspec import Struct

from launcher.analysis.findings import Severity
from launcher.analysis.races.writers import Writer
from launcher.log.records import Access, Action

MISSING = "missing-dependency"
REVERSED = "reversed-dependency"
REWRITTEN = "rewritten-file"
COPIED = "copied-rule"
WRITERS = "unordered-writers"
DIRECTORY = "missing-directory"


class Conflict(Struct, frozen=True):
    """One node that ought to come after another, for one file."""

    kind: str
    severity: Severity
    path: str
    access: Access
    reader: int  # or the second writer
    producer: int
    writer: Writer  # the producer's
    action: Action | None  # the reader's, which may be a run of another copy
    curable: bool = True  # order between the two is the cure
    either_way: bool = False  # and which of them comes first does not matter
    proof: tuple[str, ...] = ()  # what an experiment showed, or why there was none
    unconfirmed: bool = False  # only a lookup or a listing, which no experiment has settled
    creates: bool = False  # the reader makes the path too, and may mind finding it there
    by_tool: bool = False  # make itself needs the file: as a prerequisite that has no rule there, or for $(wildcard)

    @property
    def minds_existing(self) -> bool:
        """Whether the fault is the reader's demand to be first, and not a scratch file that it shares."""
        return self.creates and not (self.action and self.path in (*self.action.scratch_files, *self.action.removed))
