"""The line that `inkdry run` prints after a build."""

import pytest

from launcher.report import closing


@pytest.mark.parametrize(("gate", "status"), [(False, 0), (True, 3)])
def test_a_bug_in_the_check_fails_only_a_build_that_asked_to_be_judged(monkeypatch, gate, status):
    monkeypatch.setattr("launcher.log.load.load", lambda *_, **__: 1 / 0)
    line, given = closing.closing(["some.jsonl.zst"], 0, gate=gate)
    assert "through a bug in inkdry: ZeroDivisionError" in line
    assert given == status
