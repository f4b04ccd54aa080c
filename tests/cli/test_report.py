"""`inkdry report`: where it writes, what it refuses, and the trace."""

import json
import os
from itertools import combinations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from launcher.analysis.races.order import RuleOrder
from launcher.cli.main import main
from launcher.log.records import Hold
from launcher.report.page.background import in_background
from launcher.report.timeline import Timeline
from launcher.report.trace import as_trace
from tests.support.logs import action, log_of, written
from tests.support.sketch import Sketch


@pytest.fixture
def log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "build.log").write_bytes(written(log_of(action("one", start=1, end=2))))
    return tmp_path / "build.log"


@pytest.mark.parametrize(
    ("options", "beginning"),
    [
        (("-o", "out.html"), b"<!DOCTYPE html>"),
        (("-o", "out.JSON"), b'{"displayTimeUnit"'),
        (("--format", "trace", "-o", "out"), b'{"displayTimeUnit"'),
        (("--format", "html", "-o", "out.json"), b"<!DOCTYPE html>"),
    ],
)
def test_the_name_or_the_option_chooses_the_format(log, options, beginning, capfdbinary):
    assert main(["report", log.name, *options]) == 0
    assert log.with_name(options[-1]).read_bytes().startswith(beginning)
    assert capfdbinary.readouterr().out == f"wrote {options[-1]}: no findings in 1 action\n".encode()


def test_standard_output_gets_the_trace_alone(log, capfdbinary):
    assert main(["report", log.name, "--format", "trace", "-o", "-"]) == 0
    assert "one" in [event["name"] for event in json.loads(capfdbinary.readouterr().out)["traceEvents"]]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("build.log", "-o", "./build.log"), "is the name of a log"),
        (("build.log", "-o", "."), "needs the name of a file"),
        (("build.log", "-o", "absent/out.html"), "absent: no such directory"),
        (("old.html", "-o", "new.html"), "not an inkdry log"),
        (("absent.log", "-o", "old.html"), "No such file"),
    ],
)
def test_a_mistake_loses_nothing(log, arguments, cause, capfd):
    log.with_name("old.html").write_text("<p>an earlier page</p>")
    before = {path: path.read_bytes() for path in log.parent.iterdir()}
    assert main(["report", *arguments]) == 2
    assert cause in capfd.readouterr().err
    assert {path: path.read_bytes() for path in log.parent.iterdir()} == before


def test_background_work_is_done_here_if_the_other_process_dies():
    own = os.getpid()
    with in_background(os.getpid) as result:
        assert result() != own
    with in_background(lambda: own if os.getpid() == own else os._exit(1)) as result:
        assert result() == own


_MOMENTS = st.integers(0, 300).map(lambda tenths: 1_700_000_000 + tenths / 10)
_HOLDS = st.builds(Hold, st.just("x"), st.just("read"), st.just("running"), _MOMENTS, _MOMENTS, st.just("released"))


@settings(max_examples=60)
@given(st.lists(st.tuples(_MOMENTS, _MOMENTS, st.sampled_from("ab"), st.lists(_HOLDS, max_size=3)), max_size=12))
def test_slices_of_one_thread_nest_or_keep_apart(runs):
    log = log_of(
        *(
            action(str(number), start=start, end=end, host=host, holds=tuple(holds))
            for number, (start, end, host, holds) in enumerate(runs)
        )
    )
    events = as_trace(Timeline(log.actions, RuleOrder(log)), [])["traceEvents"]
    slices = sorted((event for event in events if event["ph"] == "X"), key=lambda event: (event["ts"], -event["dur"]))
    assert sum(event["cat"] == "custom" for event in slices) == len(runs)
    assert all(event["ts"] >= 0 and event["dur"] >= 0 for event in slices)
    for first, second in combinations(slices, 2):
        if first["tid"] == second["tid"] and second["dur"] and second["ts"] < first["ts"] + first["dur"]:
            assert sorted((first["cat"], second["cat"])) == ["custom", "hold"]
            assert second["ts"] + second["dur"] <= first["ts"] + first["dur"]


def test_the_trace_and_show_tell_held_time_and_early_runs_apart(tmp_path, capsys):
    hold = Hold("${BUILD}/gen.h", "read", "due", 1, 9, "released", rule="gen.h")
    sketch = Sketch().rule("gen.h", start=3, end=9, early_for="main.o").rule("main.o", end=11, holds=(hold,))
    log = sketch.log()
    events = as_trace(Timeline(log.actions, RuleOrder(log)), [])["traceEvents"]
    slices = {(event["cat"], event["name"]): event for event in events if event["ph"] == "X"}
    facts = slices["custom", "main.o"]["args"]
    assert (facts["seconds of work"], facts["seconds held"]) == (3, 8)
    assert slices["custom", "gen.h (run early)"]["args"]["run early for"] == "main.o"
    assert [slices["critical", name]["dur"] for name in ("gen.h", "main.o")] == [6_000_000, 2_000_000]

    (tmp_path / "log").write_bytes(written(log))
    main(["show", str(tmp_path / "log")])
    headings, *rows, tally = map(str.split, capsys.readouterr().out.splitlines())
    columns = [headings.index(name) for name in ("SECONDS", "HELD", "STATUS")]
    assert [[row[at] for at in columns] for row in rows] == [["6.00", "-", "early"], ["3.00", "8.00", "held"]]
    assert " ".join(tally) == "2 actions, 1 held, 1 run early"
