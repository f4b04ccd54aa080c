"""The search for the paths that make a difference, against every small rule for what does."""

from itertools import combinations

import pytest

from launcher.analysis.races.doubts import DoubtfulAction
from launcher.experiments.doubts.bisect import verdicts_on
from launcher.replay.flip_paths import FlipResult
from tests.support.sketch import Sketch

PATHS = tuple(f"gen/{name}" for name in ("a.c", "b.c", "c.h", "d.h", "e.o", "f.o", "g.o"))


@pytest.mark.parametrize("innocent", [FlipResult("same"), FlipResult("impossible", agreed=True)])
@pytest.mark.parametrize("needs", [any, all])
def test_exactly_the_paths_that_matter_are_blamed(needs, innocent):
    doubt = DoubtfulAction(Sketch().action("index"), PATHS, frozenset())
    for guilty in (chosen for count in (1, 2, 3) for chosen in combinations(PATHS, count)):

        def flip(action, present, guilty=guilty):
            return FlipResult("different") if needs(path in present for path in guilty) else innocent

        verdicts, _ = verdicts_on(doubt, flip)
        results = sorted((path, verdict.result) for verdict in verdicts for path in verdict.paths)
        assert results == [(path, "differs" if path in guilty else "same") for path in PATHS]
