"""Questions about sets get the same answers on a log's numbers as on plain sets."""

from hypothesis import given, settings
from hypothesis import strategies as st

from launcher.log.records import Version
from launcher.log.sets.differing_inputs import InputComparer
from launcher.log.sets.intersect import PathFilter, Unlisted
from tests.support.logs import action, log_of, read, written

PATHS = st.sampled_from([f"{directory}{name}" for directory in ("", "/", "/usr/", "${BUILD}/") for name in "abc"])
VERSIONS = st.builds(Version, PATHS, st.sampled_from([None, "0" * 64, "1" * 64]), mtime_ns=st.integers(0, 1))
A, B, OLD_B = Version("/a", "0"), Version("/b", "1"), Version("/b", "0")


def logged(actions):
    return read(written(log_of(*actions))).actions


@settings(max_examples=40)
@given(st.lists(st.tuples(st.sets(VERSIONS), st.sets(PATHS)), max_size=4), st.sets(PATHS))
def test_numbers_and_plain_sets_agree(sets, wanted):
    plain = [action("a", inputs=inputs, depends=named) for inputs, named in sets]
    path_filter, unlisted = PathFilter(wanted), Unlisted(wanted.__contains__)
    for one, (inputs, named) in zip(plain + logged(plain), sets * 2, strict=True):
        assert path_filter.paths(one.depends) == wanted & named
        assert path_filter.read(one) == wanted & named.union(version.path for version in inputs)
        assert unlisted.of(one) == {version.path for version in inputs} & wanted - named


def test_a_remembered_answer_serves_only_sets_that_differ_in_the_same_way():
    inputs = [{A}, {B}, {OLD_B}, {B, OLD_B}, {A, B}, {A, B, OLD_B}, {A, Version("/d/a", "0")}, {A, Version("a", "0")}]
    depfiles = [{"/c"}, {"/a"}, {"/b"}, {"/a", "/b"}, {"/d/a"}, {"/d/b", "/a"}, {"a"}]
    sets = [(some, named) for some in inputs for named in depfiles]
    unlisted, actions = Unlisted(bool), logged(action("a", inputs=some, depends=named) for some, named in sets)
    assert list(map(unlisted.of, actions)) == [{version.path for version in some} - named for some, named in sets]


@settings(max_examples=40)
@given(st.lists(st.tuples(st.sets(VERSIONS), st.sets(VERSIONS, max_size=2), st.sets(VERSIONS, max_size=2)), max_size=3))
def test_unlike_inputs_are_those_that_the_other_run_lacks(sets):
    def lacking(own, other):
        known = {(version.path, version.sha256) for version in other.inputs if version.sha256}
        return {version for version in own.inputs if (version.path, version.sha256) not in known}

    first = logged(action("a", inputs=both | own) for both, own, _ in sets)
    second = logged(action("a", inputs=both | own) for both, _, own in reversed(sets))[::-1]
    comparer = InputComparer(first, second)
    for left, right in zip(first, second, strict=True):
        assert list(map(set, comparer.inputs(left, right))) == [lacking(left, right), lacking(right, left)]
