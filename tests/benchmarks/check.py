"""The time and memory that `inkdry check` takes on LLVM-shaped logs, and how they grow.

python -m tests.benchmarks.check [ACTIONS [DIRECTORY [inputs,shaped,scattered]]]

Logs that are in DIRECTORY already are used again, since writing them takes far longer than checking them: minutes
for 50,000 scattered actions. The last line of each shape is the worst case for the search for needless dependencies.
"""

import gc
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from msgspec.structs import replace

from launcher.analysis.check import check
from launcher.analysis.races.order import RuleOrder
from launcher.analysis.races.search import search_conflicts
from launcher.analysis.waste.needless import waste
from launcher.analysis.waste.notes import needless_dependencies
from launcher.log.load import load
from launcher.log.records import Log, Plan, Rule, Target, Verdict
from tests.support.project import INKDRY
from tests.support.sketch import HEADER, Sketch
from tests.support.synthetic import SyntheticBuild

SHAPES = {
    "inputs": "LLVM-shaped, about 500 inputs an action",
    "shaped": "The same, and 1,000 failed lookups",
    "scattered": "The same, in sets that share nothing",
}


def write(path, size, shape):
    SyntheticBuild(size, races=size // 500, scattered=shape == "scattered").write(path, lookups=shape != "inputs")


def apart(function, *arguments):
    """Calls a function in a process of its own, since a child starts with its parent's peak of memory."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


def measure(path):
    start = time.monotonic()
    with subprocess.Popen([INKDRY, "check", path, "--format", "json"], stdout=subprocess.PIPE) as process:
        result = json.load(process.stdout)
        usage = os.wait4(process.pid, 0)[2]
    seconds, errors = usage.ru_utime + usage.ru_stime, sum(one["severity"] == "error" for one in result["findings"])
    print(
        f"  {result['actions']:7,} actions  {time.monotonic() - start:5.1f} s  {seconds:5.1f} s of CPU  "
        f"{usage.ru_maxrss / 1024:4.0f} MB  {errors} missing edges",
        flush=True,
    )
    return seconds, usage.ru_maxrss


def wasteful(plan):
    """The plan with one line that makes every library wait for every generator, as MLIR has."""
    rules, headers = list(plan.rules), len(plan.rules)
    generators = {target.name: target.last for target in plan.targets if target.type == "UTILITY"}
    rules.append(Rule("headers", after=tuple(generators.values()), phony=True, target="headers"))
    targets = [Target("headers", "UTILITY", "CMakeLists.txt:1", tuple(generators), (headers,), headers)]
    for target in plan.targets:
        if target.type == "STATIC_LIBRARY":
            rules[target.first[0]] = replace(rules[target.first[0]], after=(headers,))
            target = replace(target, depends=("headers",), depends_at=(("AddLibrary.cmake:1",),))
        targets.append(target)
    return replace(plan, rules=tuple(rules), targets=tuple(targets))


def needless_seconds(path):
    """The CPU time of the search for needless dependencies, and that of the rest of a check."""
    gc.disable()
    start = time.process_time()
    log = load(str(path))
    log.plans = {name: wasteful(plan) for name, plan in log.plans.items()}
    assert check(log).waste
    whole = time.process_time() - start
    search_conflicts(log, order := RuleOrder(log))  # which comes first in a check, and works out much of the order
    start = time.process_time()
    list(needless_dependencies(waste(log, order)))
    own = time.process_time() - start
    return own, whole - own


LISTERS = {
    "one recipe": {},
    "one recipe, tried": {"tried": True},
    "a recipe each": {"location": "Makefile:{}"},
    "a subdirectory each": {"output": "gen/{}/out", "tried": True},
    "after the writers": {"ordered": True},
}


def listers(count, output="gen/{}", location="Makefile:1", ordered=False, tried=False):
    """A log in which rules write into a directory and list it. If `ordered`, others list it afterwards instead."""
    directory, outputs = "${BUILD}/gen", ["${BUILD}/" + output.format(number) for number in range(count)]
    rules = [Rule(path, (path,), location=location.format(number)) for number, path in enumerate(outputs)]
    if ordered:
        rules.append(Rule("all", after=tuple(range(count)), phony=True))
        rules += [Rule(f"{path}.ok", (f"${{BUILD}}/{at}",), (path,), (at, count)) for at, path in enumerate(outputs)]
    actions = [
        replace(
            Sketch().action(rule.id, rule.outputs[0], start=0.0, end=1.0),
            listed=(directory,) if rule.after or not ordered else (),
            made_directories=(made := (os.path.dirname(rule.outputs[0]),) * output.endswith("/out")),
            new_directories=made,
        )
        for rule in rules
        if not rule.phony
    ]
    paths = (*outputs, *map(os.path.dirname, outputs))
    verdicts = [Verdict(action.id, action.end, paths, "same") for action in actions[:2] if tried]
    plans = {"top": Plan("top", "make", "${BUILD}", tuple(rules))}
    return Log(header=HEADER, actions=actions, plans=plans, verdicts=verdicts)


def listing_seconds(count, options):
    gc.disable()
    log, start = listers(count, **options), time.process_time()
    check(log)
    return time.process_time() - start


def measure_listers(count):
    print(f"{count // 10:,} and {count:,} rules that list one directory")
    for name, options in LISTERS.items():
        small, large = (apart(listing_seconds, size, options) for size in (count // 10, count))
        print(f"  {name:20} {small:5.2f} s  {large:5.2f} s of CPU", flush=True)


def main(size="50000", directory=None, shapes="inputs,shaped"):
    with tempfile.TemporaryDirectory() as scratch:
        for shape in shapes.split(","):
            print(SHAPES[shape])
            paths = {
                count: Path(directory or scratch, f"{count}-{shape}.jsonl.zst")
                for count in (int(size) // 10, int(size))
            }
            for count, path in paths.items():
                if not path.exists():
                    apart(write, path, count, shape)
            small, large = map(measure, paths.values())
            print(
                f"  10 times the actions: {large[0] / small[0]:.1f} times the CPU, {large[1] / small[1]:.1f} the memory"
            )
            own, rest = apart(needless_seconds, paths[int(size)])
            print(f"  Needless dependencies add {own:.1f} s of CPU to {rest:.1f} s, or {own / rest:.0%}")
    measure_listers(int(size) // 10)


if __name__ == "__main__":
    main(*sys.argv[1:])
