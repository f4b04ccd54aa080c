"""Racing builds at scale, and the time that healing adds: `python -m tests.benchmarks.healing [ACTIONS [GRAPH_SIZE]]`.

Each graph is shuffled, lacks a fifth of its edges, and is built guarded from nothing. The first graph of each row is
then built guarded with all its edges, for comparison. Half of the actions run at -j256, and the rest at -j1, -j2, -j8
and -j64, under Ninja and Make in all their versions. The status is 1 if any build has a wrong byte, a refusal or a
hang.
"""

import itertools
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

from launcher.log.load import load
from tests.support.project import inkdry
from tests.support.racing_graphs import RacingGraph
from tests.support.racing_rules import MAKES, NINJAS

JOBS = (256, 1, 256, 2, 256, 8, 256, 64)
FAULTS = ("wrong files", "failed builds", "hangs")


def build(graph, tool, jobs, state):
    """Returns the counts and the seconds of one clean build."""
    graph.clean()
    began = time.perf_counter()
    try:
        seconds = 60 + len(graph.rules) // 5
        result = inkdry("run", "--", tool, f"-j{jobs}", cwd=graph.directory, env={"INKDRY_DIR": state}, timeout=seconds)
    except subprocess.TimeoutExpired:
        return Counter(hangs=1)
    counts = Counter(seconds=time.perf_counter() - began)
    if result.returncode or "jobserver" in result.output:
        print(result.output[-2000:])
        counts["failed builds"] = 1
    actions = load(str(state)).actions
    counts.update({"actions": len(actions), "wrong files": len(graph.wrong_files())})
    counts["holds"] = sum(len(action.holds) for action in actions)
    return counts


def main(total, size):
    rows = defaultdict(Counter)
    versions = ((NINJAS[0], MAKES[0]), (NINJAS[-1], MAKES[-1]))
    turns = itertools.cycle([(tool, jobs) for tools in versions for jobs in JOBS for tool in tools])
    for seed, (tool, jobs) in zip(range(total // size), turns, strict=False):
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as place:
            (tree := Path(place, "tree")).mkdir()
            graph = RacingGraph(tree, seed, size, dropped=0.2, longest=4, shuffled=True)
            graph.write()
            racing = build(graph, tool, jobs, Path(place, "racing"))
            row = rows[Path(tool).name, jobs]
            if not row:
                graph.write(all_edges=True)
                whole = build(graph, tool, jobs, Path(place, "whole"))
                row.update({"lacking": racing["seconds"], "whole": whole["seconds"]})
                row.update({name: whole[name] for name in FAULTS})
        row.update(racing)
        print(f"{tool} -j{jobs}: {dict(racing)}", file=sys.stderr)

    everything = sum(rows.values(), Counter())
    print(f"{'':12}  actions    holds  {'  '.join(FAULTS)}  lacking edges  all edges  ratio")
    for label, row in [*((f"{tool} -j{jobs}", row) for (tool, jobs), row in sorted(rows.items())), ("all", everything)]:
        faults = "  ".join(f"{row[name]:{len(name)}}" for name in FAULTS)
        times = f"{row['lacking']:11.1f} s  {row['whole']:7.1f} s  {row['lacking'] / (row['whole'] or 1):5.2f}"
        print(f"{label:12}  {row['actions']:7}  {row['holds']:7}  {faults}  {times}")
    return int(any(everything[name] for name in FAULTS))


if __name__ == "__main__":
    given = list(map(int, sys.argv[1:]))
    sys.exit(main(given[0] if given else 100_000, given[1] if given[1:] else 3125))
