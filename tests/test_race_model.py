"""The model's list of what commutes, against doing both things in both orders on a real file system."""

import os
from contextlib import suppress
from itertools import product
from pathlib import Path

import pytest

from launcher.race_model import Cell, Touch, conflict, is_certain


def append(path, who):
    with open(path, "a") as file:
        file.write(f"{who}\n")


USES = {
    "read": lambda path, who: path.read_text(),
    "lookup": lambda path, who: path.exists(),
    "list": lambda path, who: os.listdir(path.parent),
    "write": lambda path, who: path.write_text(who),
    "append": append,
    "touch": lambda path, who: path.write_text("") or None,
    "delete": lambda path, who: path.unlink(missing_ok=True),
    "mkdir": lambda path, who: path.mkdir(exist_ok=True),
}


def outcome(directory, exists, steps):
    path, seen = Path(directory, "file"), {}
    directory.mkdir()
    if exists:
        path.write_text("old\n")
    for who, use in steps:
        try:
            seen[who] = USES[use](path, who)
        except OSError as error:
            seen[who] = error.errno
    with suppress(OSError):
        seen["lines"] = sorted(path.read_text().splitlines())
    return seen, path.exists()


@pytest.mark.parametrize(("one", "other"), list(product(USES, repeat=2)))
def test_two_uses_conflict_if_their_order_shows(tmp_path, one, other):
    steps = [("one", one), ("other", other)]
    shows = any(
        outcome(tmp_path / f"a{exists}", exists, steps) != outcome(tmp_path / f"b{exists}", exists, steps[::-1])
        for exists in (False, True)
    )
    assert (conflict(Touch(one), Touch(other), declared=False) is not None) == shows


def test_a_declared_output_is_no_cache_and_no_journal():
    assert conflict(Touch("read"), Touch("write"), declared=False, cache=True) is None
    assert conflict(Touch("read"), Touch("write"), declared=True, cache=True) is Cell.CONTENT
    assert conflict(Touch("append"), Touch("append"), declared=True) is Cell.CONTENT


def test_only_a_common_lock_orders():
    assert conflict(Touch("read", ["a", "b"]), Touch("write", ["b"]), declared=True) is None
    assert conflict(Touch("read", ["a"]), Touch("write", ["b"]), declared=True) is Cell.CONTENT


def test_an_actions_own_write_excuses_its_look_and_not_its_read():
    assert conflict(Touch("lookup", replaces=True), Touch("write"), declared=True) is None
    assert conflict(Touch("read", replaces=True), Touch("write"), declared=True) is Cell.CONTENT


def test_only_bytes_and_a_failure_for_want_of_the_file_are_certain():
    assert [cell for cell in Cell if is_certain(cell)] == [Cell.CONTENT]
    assert [cell for cell in Cell if is_certain(cell, failed_without=True)] == [Cell.CONTENT, Cell.EXISTENCE]
