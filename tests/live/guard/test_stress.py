"""Random graphs of slow writers and readers with missing edges, at -j256. STRESS_ACTIONS=10000 makes them large."""

import os
import random

import pytest

from launcher.log.load import load
from tests.support.project import TESTS, inkdry, run

ACTIONS = int(os.environ.get("STRESS_ACTIONS", "400"))
SECONDS = 170 + ACTIONS // 10


def graph(seed):
    """name: (milliseconds, what it reads, what it declares). Each read is of a near, earlier rule."""
    chance = random.Random(seed)
    rules = {}
    for number in range(ACTIONS):
        near = range(max(number - 60, 0), number)
        reads = [f"f{other:05}" for other in chance.sample(near, min(len(near), chance.randint(0, 3)))]
        rules[f"f{number:05}"] = chance.randint(0, 30), reads, [name for name in reads if chance.random() < 0.5]
    return rules


def write_ninja(directory, rules):
    lines = ["rule work", "  command = ./worker $out $rest"]
    for name, (pause, reads, declared) in rules.items():
        lines += [f"build {name}: work {' '.join(declared)}", f"  rest = {pause} {' '.join(reads)}"]
    (directory / "build.ninja").write_text("\n".join(lines) + "\n")


def write_make(directory, rules):
    lines = [f"all: {' '.join(rules)}"]
    for name, (pause, reads, declared) in rules.items():
        lines += [f"{name}: {' '.join(declared)}", f"\t@./worker $@ {pause} {' '.join(reads)}"]
    (directory / "Makefile").write_text("\n".join(lines) + "\n")


@pytest.mark.timeout(3 * SECONDS)
@pytest.mark.parametrize(("tool", "seed"), [("ninja", 1), ("make", 2)])
def test_no_wet_read_no_hang_and_no_lost_record(tmp_path, tool, seed):
    rules = graph(int(os.environ.get("STRESS_SEED", seed)))
    {"ninja": write_ninja, "make": write_make}[tool](tmp_path, rules)
    run("cc", "-O1", TESTS / "support/worker.c", "-o", tmp_path / "worker", check=True)
    assert "wet read" in run(tool, "-j256", cwd=tmp_path, timeout=SECONDS).output
    for leftover in [*tmp_path.glob("f*"), *tmp_path.glob(".ninja_*")]:
        leftover.unlink()

    result = inkdry("run", "--", tool, "-j256", cwd=tmp_path, timeout=SECONDS)
    assert "wet read" not in result.output
    assert result.returncode == 0, result.output[-2000:]
    assert "jobserver" not in result.output

    actions = {action.id: action for action in load(str(tmp_path)).actions}
    assert actions.keys() == rules.keys()
    assert len({one.sha256 for action in actions.values() for one in action.outputs}) == 1
    whole = actions["f00000"].outputs[0].sha256
    for name, (_, reads, _) in rules.items():
        seen = {one.path: one.sha256 for one in actions[name].inputs if one.path.startswith("${SOURCE}/f")}
        assert seen == {f"${{SOURCE}}/{read}": whole for read in reads}
