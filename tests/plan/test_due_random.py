"""Random graphs under the real tools, stopped before every command to ask what is due."""

import os
import random
import time

import pytest

from tests.support.plans import TICK, due, opened, ordered
from tests.support.project import finish, run, start
from tests.support.versions import label, versions

RULES, SEEDS = 9, int(os.environ.get("RANDOM_GRAPHS", 3))
# Says which rule is starting, waits to be let go, and writes its output: a lazy one only if that would change it.
STEP = """
    out=$1 lazy=$2; shift 2
    if [ -e watched ]; then echo "$out"; read -r _ < go; fi
    sleep 0.005
    cat "$@" | cksum > new
    [ "$lazy" = 1 ] && cmp -s new "$out" || cat new > "$out"
"""


def graph(choose, for_ninja):
    lines = ["rule run\n  command = sh step $out $lazy $in\n  pool = console"] if for_ninja else []
    for number in range(RULES):
        earlier = [f"r{other}" for other in choose.sample(range(number), min(number, choose.randint(0, 3)))]
        cut, lazy = choose.randint(0, len(earlier)), choose.randint(0, 1)
        inputs, order_only = " ".join([f"s{number}", *earlier[:cut]]), " ".join(earlier[cut:])
        if for_ninja:
            lines += [f"build r{number}: run {inputs} || {order_only}", f"  lazy = {lazy}"]
            lines += ["  restat = 1"] * lazy
        else:
            lines += [f"r{number}: {inputs} | {order_only}", f"\tsh step $@ {lazy} $^", f"all: r{number}"]
    return "\n".join([*lines, "" if for_ninja else ".DEFAULT_GOAL = all\n"])


def disturb(directory, choose):
    time.sleep(TICK)
    for number in choose.sample(range(RULES), 3):
        match choose.randrange(4):
            case 0:
                os.unlink(directory / f"r{number}")
            case 1:
                (directory / f"s{number}").write_text(str(choose.random()))
            case _:
                os.utime(directory / f"s{number}")


def watched_build(directory, tool, plan):
    """The rules that ran, and those that were due as each began."""
    quiet = ["-s"] if tool.endswith("make") else ["--quiet"]
    build = start(tool, "-j1", *quiet, cwd=directory)
    history = []
    for line in build.stdout:
        history.append((line.strip(), due(plan, *(name for name, _ in history))))
        (directory / "go").write_text("\n")
    finish(build, check=True)
    return history


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("tool", versions("ninja") + versions("make"), ids=lambda it: f"{label(it)}-{it[-4:]}")
def test_a_rule_is_due_until_it_runs_and_otherwise_only_while_an_earlier_one_is(project, tool, seed):
    choose, for_ninja = random.Random(seed), tool.endswith("ninja")
    text = graph(choose, for_ninja)
    files = {"build.ninja" if for_ninja else "Makefile": text, "step": STEP}
    directory = project.write(files | {f"s{number}": "" for number in range(RULES)}).source
    run(tool, "-j1", cwd=directory, check=True)
    os.mkfifo(directory / "go")
    (directory / "watched").touch()
    for _ in range(3):
        disturb(directory, choose)
        plan = opened(directory, tool)
        history = watched_build(directory, tool, plan)
        assert history
        for position, (_, said) in enumerate(history):
            to_come = {name for name, _ in history[position:]}
            assert to_come <= said
            assert all(any(ordered(plan, other, name) for other in to_come) for name in said - to_come)
        assert due(plan, *(name for name, _ in history)) == set()
