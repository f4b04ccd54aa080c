"""Random graphs that lack some of their edges: after each edit the build is right, and ran only what it had to."""

import hashlib
import os
import random
import time

import pytest

from tests.support.plans import TICK
from tests.support.project import inkdry, run

SOURCES, RULES, RULES_A_FOLDER, DROPPED = 5, 12, 4, 0.35


class Graph:
    """Each rule writes a checksum of all that it reads, so any change of an input changes its output."""

    def __init__(self, top, tool, seed):
        self.top, self.tool, self.random = top, tool, random.Random(seed)
        self.sources = [f"src/s{number}" for number in range(SOURCES)]
        self.reads = {}
        for number in range(RULES):
            earlier = self.random.sample(list(self.reads), min(number, self.random.randint(0, 2)))
            self.reads[f"d{number // RULES_A_FOLDER}/o{number}"] = [self.random.choice(self.sources), *earlier]
        self.kept = {out: [it for it in paths if self.random.random() > DROPPED] for out, paths in self.reads.items()}
        for path in (*self.sources, *self.reads):
            (top / path).parent.mkdir(parents=True, exist_ok=True)
        self.edit(self.sources)
        self.write_build_files()

    def command(self, out):
        return f"cat {' '.join(self.reads[out])} > {out}.tmp && md5sum < {out}.tmp > {out} && rm {out}.tmp"

    def write_build_files(self):
        if self.tool == "ninja":
            edges = (f"build {out}: r {' '.join(self.kept[out])}\n  c = {self.command(out)}\n" for out in self.reads)
            (self.top / "build.ninja").write_text("rule r\n  command = $c\n" + "".join(edges))
        elif self.tool == "make":
            rules = (f"{out}: {' '.join(self.kept[out])}\n\t@{self.command(out)}\n" for out in self.reads)
            (self.top / "Makefile").write_text(f"all: {' '.join(self.reads)}\n{''.join(rules)}")
        else:
            folders = sorted(set(map(os.path.dirname, self.reads)))
            steps = (f"{name}: {' '.join(folders[:at])}\n\t@$(MAKE) -sC $@\n" for at, name in enumerate(folders))
            (self.top / "Makefile").write_text(f".PHONY: {' '.join(folders)}\nall: {folders[-1]}\n{''.join(steps)}")
            for folder in folders:
                own = {out: os.path.basename(out) for out in self.reads if os.path.dirname(out) == folder}
                near = {out: " ".join(os.path.relpath(path, folder) for path in self.kept[out]) for out in own}
                rules = (f"{name}: {near[out]}\n\t@cd .. && {self.command(out)}\n" for out, name in own.items())
                (self.top / folder / "Makefile").write_text(f"all: {' '.join(own.values())}\n{''.join(rules)}")

    def edit(self, sources):
        time.sleep(TICK)
        for path in sources:
            (self.top / path).write_text(f"{self.random.random()}\n")

    def right(self):
        texts = {path: (self.top / path).read_bytes() for path in self.sources}
        for out, paths in self.reads.items():
            texts[out] = hashlib.md5(b"".join(texts[path] for path in paths)).hexdigest().encode() + b"  -\n"
        return {out: texts[out] for out in self.reads}

    def found(self):
        return {out: (self.top / out).read_bytes() for out in self.reads}

    def times(self):
        return {out: (self.top / out).stat().st_mtime_ns for out in self.reads}


@pytest.mark.parametrize(("tool", "seed", "jobs"), [("ninja", 4, 8), ("make", 2, 8), ("recursive", 3, 1)])
def test_each_build_is_right_and_none_runs_a_rule_in_vain(tmp_path, tool, seed, jobs):
    graph = Graph(tmp_path, tool, seed)
    command = ("ninja" if tool == "ninja" else "make", f"-j{jobs}")
    inkdry("run", "--", *command, cwd=tmp_path, check=True)
    assert graph.found() == graph.right()

    for edited in (graph.sources[:1], graph.sources[1:3], []):
        before, times = graph.found(), graph.times()
        graph.edit(edited)
        inkdry("run", "--", *command, cwd=tmp_path, check=True)
        assert graph.found() == (right := graph.right())
        rerun = {out for out, now in graph.times().items() if now != times[out]}
        assert rerun == {out for out in right if right[out] != before[out]}

    graph.edit([next(path for out, paths in graph.kept.items() if (path := graph.reads[out][0]) not in paths)])
    run(*command, cwd=tmp_path, check=True)
    assert graph.found() != graph.right()
