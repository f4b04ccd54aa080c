"""A rule that ran in a held reader's slot is answered from the record, unless its shell needs the output again."""

import pytest

from tests.support.project import LAUNCH, run


@pytest.mark.parametrize(
    ("tail", "runs"),
    [("echo x > made'", 1), ("echo x' | cat > made", 2)],
    ids=["redirected inside the command", "piped by the shell around the launcher"],
)
def test_rule_under_a_bare_launcher(tmp_path, tail, runs):
    (tmp_path / "build.ninja").write_text(
        f"rule r\n  command = {LAUNCH} $words\n"
        "build a-copy: r\n  words = cp made a-copy\n"
        f"build made: r\n  words = sh -c 'echo ran >> runs; {tail}\n"
    )
    run("ninja", "-j1", "a-copy", "made", cwd=tmp_path, check=True)
    assert (tmp_path / "a-copy").read_text() == (tmp_path / "made").read_text() == "x\n"
    assert (tmp_path / "runs").read_text() == "ran\n" * runs
