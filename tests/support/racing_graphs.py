"""Random graphs of slow writers and readers that lack edges, and an oracle for every byte that they should give."""

import random
import zlib
from typing import NamedTuple

from tests.support.project import TESTS, run

SOURCES = 5


class Rule(NamedTuple):
    name: str
    milliseconds: int  # between the two halves of its output
    reads: list[str]
    declared: list[str]  # the reads that the build file has


class RacingGraph:
    """Each rule reads a source and up to three near, earlier rules. `dropped` is the share of those edges that lack."""

    def __init__(self, directory, seed, size, *, dropped=0.5, longest=30, shuffled=False):
        self.directory, self._chance = directory, random.Random(seed)
        chance, self.rules = self._chance, []
        for number in range(size):
            near = range(max(number - 60, 0), number)
            reads = [f"f{other:05}" for other in chance.sample(near, min(len(near), chance.randint(0, 3)))]
            declared = [name for name in reads if chance.random() >= dropped]
            source = f"source{chance.randrange(SOURCES)}"
            self.rules.append(Rule(f"f{number:05}", chance.randint(0, longest), [source, *reads], [source, *declared]))
        self._listed = chance.sample(self.rules, size) if shuffled else self.rules
        run("cc", "-O1", TESTS / "support/racing_worker.c", "-o", directory / "worker", check=True)
        self.edit_sources()

    def edit_sources(self):
        self._sources = {f"source{number}": self._chance.getrandbits(32) for number in range(SOURCES)}
        for name, value in self._sources.items():
            (self.directory / name).write_text(_text(value))

    def write(self, *, all_edges=False):
        """Writes both a Ninja manifest and a flat makefile."""
        ninja = ["rule work", "  command = ./worker $out $rest"]
        make = [f"all: {' '.join(rule.name for rule in self._listed)}"]
        for name, milliseconds, reads, declared in self._listed:
            inputs, rest = " ".join(reads if all_edges else declared), f"{milliseconds} {' '.join(reads)}"
            ninja += [f"build {name}: work {inputs}", f"  rest = {rest}"]
            make += [f"{name}: {inputs}", f"\t@./worker $@ {rest}"]
        (self.directory / "build.ninja").write_text("\n".join(ninja) + "\n")
        (self.directory / "Makefile").write_text("\n".join(make) + "\n")

    def clean(self):
        for path in [*self.directory.glob("f[0-9]*"), *self.directory.glob(".ninja_*")]:
            path.unlink()

    def wrong_files(self):
        """The outputs that are missing, or that differ from those of a build in the right order."""
        right, wrong = dict(self._sources), []
        for rule in self.rules:
            right[rule.name] = zlib.crc32("".join(_text(right[name]) for name in rule.reads).encode())
            path = self.directory / rule.name
            if not path.exists() or path.read_text() != _text(right[rule.name]):
                wrong.append(rule.name)
        return wrong


def _text(value):
    return f"begun {value:08x}\n"
