"""Random graphs that lack edges must give the oracle's bytes in one build. STRESS_ACTIONS=10000 makes them large."""

import hashlib
import os
import time

import pytest

from launcher.log.load import load
from tests.support.plans import TICK
from tests.support.project import inkdry, run
from tests.support.racing_graphs import RacingGraph
from tests.support.racing_rules import MAKES, NINJAS, tool_id

ACTIONS = int(os.environ.get("STRESS_ACTIONS", "400"))
SECONDS = 170 + ACTIONS // 10
SEED = int(os.environ.get("STRESS_SEED", "1"))


def assert_built_right(graph, tool, jobs):
    result = inkdry("run", "--", tool, f"-j{jobs}", cwd=graph.directory, timeout=SECONDS)
    assert (result.returncode, graph.wrong_files()) == (0, []), result.output[-2000:]
    assert "jobserver" not in result.output


@pytest.mark.timeout(3 * SECONDS)
@pytest.mark.parametrize("tool", ["ninja", "make"])
def test_no_wet_read_no_hang_and_no_lost_record(tmp_path, tool):
    graph = RacingGraph(tmp_path, SEED, ACTIONS)
    graph.write()
    run(tool, "-j256", cwd=tmp_path, timeout=SECONDS, check=True)
    assert graph.wrong_files()
    graph.clean()
    assert_built_right(graph, tool, 256)

    actions = load(str(tmp_path)).actions
    assert sorted(action.id for action in actions) == [rule.name for rule in graph.rules]
    for action, rule in zip(sorted(actions, key=lambda one: one.id), graph.rules, strict=True):
        final = {f"${{SOURCE}}/{name}": (tmp_path / name).read_bytes() for name in rule.reads}
        seen = {one.path: one.sha256 for one in action.inputs if one.path in final}
        assert seen == {path: hashlib.sha256(content).hexdigest() for path, content in final.items()}


@pytest.mark.parametrize(
    ("tool", "jobs"),
    [(NINJAS[0], 1), (NINJAS[-1], 2), (NINJAS[0], 8), (MAKES[-1], 1), (MAKES[0], 2), (MAKES[-1], 8)],
    ids=lambda value: tool_id(value) if isinstance(value, str) else f"j{value}",
)
def test_a_shuffled_graph_is_right_when_clean_and_after_an_edit(tmp_path, tool, jobs):
    graph = RacingGraph(tmp_path, SEED + jobs, 50, longest=5, shuffled=True)
    graph.write()
    assert_built_right(graph, tool, jobs)
    time.sleep(TICK)
    graph.edit_sources()
    assert_built_right(graph, tool, jobs)
    assert "worker" not in run(tool, "-n", cwd=tmp_path, check=True).stdout
