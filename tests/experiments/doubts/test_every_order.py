"""Random makefiles, against running their rules in every order. ORDER_SEEDS=200 tries more of them."""

import os
import random
import shutil
from itertools import pairwise, permutations

import pytest

from tests.support.findings import REPORT_ONLY, faults
from tests.support.oracle import reached
from tests.support.project import inkdry, run

SIZE = 4
LOOKS = (
    "cat d{0}/data.txt",
    "test -e d{0}/data.txt && echo {0}",
    "test -e d{0}/data.txt",
    "ls d{0} | grep txt$",
    "echo d{0}/*.txt",
    "echo d{0}/*.cfg",
    "find d{0} -name nothing",
)
MAKES = ("echo {0} > d{0}/data.txt", "echo {0} > d{0}/data.new && mv d{0}/data.new d{0}/data.txt")
# No rule declares the journal, or a file `extra`.
JOURNAL_LOOKS = ("sort journal", "test -e journal && echo journal", ":", ":", ":")
EXTRA_LOOKS = ("cat d{0}/extra", "test -f d{0}/extra && echo {0}", "echo d{0}/ex*", "ls d{0} > /dev/null", ":")


class RandomMakefile:
    """Rule N looks at what some earlier rules make, writes what it saw to seen/N, and makes dN/data.txt."""

    def __init__(self, seed):
        chance = random.Random(seed)
        self.edges = {(rule, other) for rule in range(SIZE) for other in range(rule) if chance.random() < 0.25}
        self.appenders = {rule for rule in range(SIZE) if chance.random() < 0.4}
        self.looks, self.makes = [], []
        for rule in range(SIZE):
            looks = [chance.choice(LOOKS).format(other) for other in range(rule) if chance.random() < 0.8]
            looks = "; ".join([*looks, ":"])
            extras = [chance.choice(EXTRA_LOOKS).format(other) for other in range(rule) if chance.random() < 0.4]
            undeclared = "; ".join([chance.choice(JOURNAL_LOOKS), *extras])
            self.looks.append(f"({looks}) > seen/{rule}; ({undeclared}) > seen/{rule}.journal")
            append = f"; echo {rule} >> journal" * (rule in self.appenders)
            self.makes.append(chance.choice(MAKES).format(rule) + f"; echo {rule} > d{rule}/extra" + append)

    def write(self, directory):
        for name in ("seen", *(f"d{rule}" for rule in range(SIZE))):
            (directory / name).mkdir(parents=True)
        rules = [
            f"d{rule}/data.txt: {' '.join(f'd{other}/data.txt' for one, other in sorted(self.edges) if one == rule)}\n"
            f"\t{self.looks[rule].replace('$', '$$')}; sleep $(PAUSE); {self.makes[rule]}\n"
            for rule in range(SIZE)
        ]
        (directory / "Makefile").write_text("".join(rules))
        return directory

    def in_every_order(self, directory):
        """What each rule sees, for each order that the edges allow."""
        results = {}
        for order in permutations(range(SIZE)):
            if all(order.index(other) < order.index(rule) for rule, other in self.edges):
                script = "; ".join(f"{self.looks[rule]}; {self.makes[rule]}" for rule in order)
                run("sh", "-c", script, cwd=self.write(directory))
                results[order] = seen(directory)
                shutil.rmtree(directory)
        return results

    def found(self, directory):
        """The pairs of reader and producer that `check` has errors for."""
        pairs = set()
        for finding in faults(directory):
            assert finding.severity == "error", finding
            for name, path in finding.needs:
                reader = int(name[1])
                producers = self.appenders if path.endswith("journal") else {int(path.split("/")[1][1])}
                pairs |= {(reader, other) for other in producers if self.unordered(reader, other)}
        return pairs

    def unordered(self, one, other):
        return one != other and one not in reached(self.edges, other) and other not in reached(self.edges, one)


def seen(directory):
    return [[(directory / f"seen/{rule}{kind}").read_text() for kind in ("", ".journal")] for rule in range(SIZE)]


def races(results):
    """The pairs of rules in which the first sees something else when the two change places."""
    found = set()
    for order, result in results.items():
        for place, (one, other) in enumerate(pairwise(order)):
            swapped = results.get((*order[:place], other, one, *order[place + 2 :]))
            if swapped and swapped[one] != result[one]:
                found.add((one, other))
    return found


def make(directory, order, *options, **settings):
    goals = [f"d{rule}/data.txt" for rule in order]
    return inkdry("run", "--", "make", "-s", *options, *goals, cwd=directory, check=True, **settings)


@pytest.mark.parametrize("seed", range(int(os.environ.get("ORDER_SEEDS", "3"))))
@pytest.mark.exhaustive(usual=1)
def test_check_finds_the_races_that_every_order_shows_and_the_guard_holds_for_them(tmp_path, seed):
    project = RandomMakefile(seed)
    results = project.in_every_order(tmp_path / "plain")
    make(project.write(tmp_path / "any"), random.Random(seed).choice(list(results)), "PAUSE=0", env=REPORT_ONLY)
    assert project.found(tmp_path / "any") == races(results)

    # Each rule looks before any has made its file. The guard cannot foresee the writers of undeclared files.
    make(project.write(tmp_path / "guarded"), reversed(range(SIZE)), f"-j{SIZE}", "PAUSE=0.1")
    assert [saw for saw, _ in seen(tmp_path / "guarded")] == [saw for saw, _ in results[tuple(range(SIZE))]]
    assert project.found(tmp_path / "guarded") == races(results)
