"""Random projects with some edges taken out, and a brute-force judge of what `check` says about them."""

import random


class RandomProject:
    """Targets t0, t1 ... each make one file, and read those of some earlier ones. With every edge it is correct."""

    def __init__(self, seed, size):
        chance = random.Random(seed)
        self.names = [f"t{number}" for number in chance.sample(range(size), size)]
        self.correct, self.reads = set(), set()
        for position, name in enumerate(self.names):
            self.correct |= {(name, other) for other in chance.sample(self.names[:position], min(position, 2))}
            earlier = sorted(reached(self.correct, name))
            self.reads |= {(name, other) for other in chance.sample(earlier, min(len(earlier), 3))}
        self.edges = {edge for edge in sorted(self.correct) if chance.random() > 0.3}

    def unordered(self, edges):
        return {(reader, producer) for reader, producer in self.reads if producer not in reached(edges, reader)}

    def judge(self, findings):
        """`findings` has, for each, its edge, and the targets and producers of the reads that it names."""
        faults, added = self.unordered(self.edges), {edge for edge, _, _ in findings}
        for reader, producer in faults:
            assert any(reader in readers and producer in producers for _, readers, producers in findings), "missed"
        for edge, readers, producers in findings:
            assert edge in faults, "invented"
            assert all(any((reader, producer) in faults for producer in producers) for reader in readers), "invented"
            assert all(any((reader, producer) in faults for reader in readers) for producer in producers), "invented"
            assert self.unordered(self.edges | added - {edge}), "needless"
        assert len(added) == len(findings)
        assert not self.unordered(self.edges | added), "not cured"
        assert not any(name in reached(self.edges | added, name) for name in self.names), "a cycle"


def reached(edges, start):
    found, pending = set(), [start]
    for name in pending:
        new = {other for one, other in edges if one == name} - found
        found |= new
        pending += new
    return found


def others(pairs, name):
    return sorted(other for one, other in pairs if one == name)
