"""The coordinator finds a running command's reads among its notes, however many there are."""

import sys

from launcher.log.load import load
from tests.support.guarding import is_held, launch, until
from tests.support.project import finish

LOOKUPS = "import os\nfor number in range(3000): os.path.exists(f'/absent/with/a/long/name/{number}')"


def test_writer_waits_for_a_read_that_lies_far_back_in_the_notes(tmp_path):
    (tree := tmp_path / "tree").mkdir()
    for name in ("read", "unread"):
        (tree / name).write_text("old\n")
    (tree / "lookups.py").write_text(LOOKUPS)
    reader = launch(f"read x < read; {sys.executable} lookups.py; echo; {until(tmp_path / 'go')}; cat read", tree)
    reader.stdout.readline()
    finish(launch("echo new > unread", tree), check=True)
    writer = launch("echo new > read", tree)
    assert is_held(writer)
    (tmp_path / "go").touch()
    assert finish(reader, check=True).stdout == "old\n"
    finish(writer, check=True)
    assert [hold.path for action in load(str(tree)).actions for hold in action.holds] == ["${SOURCE}/read"]
