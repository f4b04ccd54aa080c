"""Reachability, the choice of edges and the whole check, against brute force."""

import random

import pytest

from launcher.analysis.check import check
from launcher.analysis.fixes.choose_edges import choose
from launcher.log.load import load
from launcher.plan.reachability import Dependencies
from tests.support.oracle import RandomProject, others, reached
from tests.support.sketch import Sketch
from tests.support.synthetic import SyntheticBuild


def random_graph(chance, size, most):
    names = chance.sample(range(size), size)
    after = [[] for _ in names]
    for position, name in enumerate(names[1:], 1):
        after[name] = chance.choices(names[max(0, position - most) : position], k=chance.randint(most == 1, most))
    return after, {(name, other) for name in names for other in after[name]}


@pytest.mark.parametrize("most", [1, 2, 5])
def test_reachability(most):
    for seed in range(20):
        after, edges = random_graph(random.Random(seed), 50, most)
        graph = Dependencies(after)
        for then in range(50):
            assert {first for first in range(50) if graph.before(first, then)} == reached(edges, then)


def test_a_cycle_in_a_plan_does_no_harm():
    graph = Dependencies([[1], [2], [0], [0, 3]])
    assert graph.before(2, 3)
    assert not graph.before(3, 3)


def test_any_needs_get_edges_that_make_no_cycle_and_are_all_needed():
    for seed in range(300):
        chance = random.Random(seed)
        after, edges = random_graph(chance, 10, 2)
        loose = [(a, b) for a in range(10) for b in range(10) if a != b]
        loose = [(a, b) for a, b in loose if b not in reached(edges, a) and a not in reached(edges, b)]
        needed, either = chance.choices(loose, k=5), chance.choices(loose, k=2)
        cures = choose(after, needed, either)
        whole = edges | set(cures.values())
        assert not any(name in reached(whole, name) for name in range(10))
        assert all(b not in reached(whole - {(a, b)}, a) for a, b in cures.values())
        for a, b in needed:
            assert b in reached(whole, a) or a in reached(whole, b), "left uncured with no cycle in the way"
        assert all(b in reached(whole, a) or a in reached(whole, b) for a, b in either)


def test_check_agrees_with_the_oracle():
    faulty = 0
    for seed in range(300):
        project = RandomProject(seed, 3 + seed % 20)
        project.judge(findings := sketched_findings(project, project.edges))
        assert sketched_findings(project, project.correct) == []
        faulty += bool(findings)
    assert faulty > 200


def sketched_findings(project, edges):
    sketch = Sketch("cmake-ninja")
    for name in project.names:
        reads = " ".join(f"{other}.out" for other in others(project.reads, name))
        sketch.target(name, " ".join(others(edges, name)), reads=reads)
    findings = [finding for finding in check(sketch.log()).findings if finding.severity != "note"]
    return [((one.edges[0].target, one.edges[0].dependency), one.readers, one.producers) for one in findings]


def test_a_large_log_has_just_the_races_that_were_put_in(tmp_path):
    result = check(load(str(SyntheticBuild(300, races=3).write(tmp_path / "log"))))
    assert [(finding.kind, len(finding.readers)) for finding in result.findings if finding.edges] == [
        ("missing-dependency", 16)
    ] * 3
