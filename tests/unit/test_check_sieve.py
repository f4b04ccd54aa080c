"""The sieve gives the same answers on a log's numbers as on plain sets."""

import io

from hypothesis import given, settings
from hypothesis import strategies as st

from launcher.log.reader import read_log
from launcher.log.records import Action, Command, Log, Version
from launcher.log.sieve import Sieve, Unlisted
from launcher.log.writer import write_log
from tests.support.sketch import HEADER

PATHS = st.sampled_from([f"{directory}{name}" for directory in ("", "/", "/usr/", "${BUILD}/") for name in "abc"])
VERSIONS = st.builds(Version, PATHS, st.sampled_from([None, "0" * 64]))


@settings(deadline=None, max_examples=60)
@given(st.lists(st.tuples(st.sets(VERSIONS), st.sets(PATHS)), max_size=4), st.sets(PATHS))
def test_numbers_and_plain_sets_agree(sets, wanted):
    commands, file = (Command(("cc",), "/"),), io.BytesIO()
    plain = [Action(id="a", kind="compile", commands=commands, inputs=read, depends=named) for read, named in sets]
    write_log(Log(header=HEADER, actions=plain), file)
    file.seek(0)
    sieve, unlisted = Sieve(wanted), Unlisted(wanted.__contains__)
    for action, (read, named) in zip(plain + read_log(file).actions, sets * 2, strict=True):
        assert sieve.paths(action.depends) == wanted & named
        assert unlisted.of(action) == {version.path for version in read} & wanted - named
