"""What is written is what is read."""

import errno
import io
import json
import os
import subprocess
from collections.abc import Collection
from types import UnionType
from typing import Annotated, Literal, Union, get_args, get_origin

import msgspec
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from launcher.log.format.decode import Decoder
from launcher.log.format.encode import Encoder
from launcher.log.records import Action, Command, Header, Plan, PlanUse, Rule, Target, Version
from launcher.log.writer import LogWriter, plan_frame
from tests.support.logs import HEADER, action, log_of, read, written
from tests.support.synthetic import SyntheticBuild

PIECES = [b"/", b"a", b"b.h", b"${BUILD}", b"\xff", b"\xc3", b"\xa9", b"\n", b'"', b"\\udc80", "😀".encode(), b"\0"]
SCALARS = {
    str: st.lists(st.sampled_from(PIECES), max_size=4).map(b"".join).map(os.fsdecode),
    int: st.integers(-(2**63), 2**63 - 1),
    float: st.floats(0, 2e9),
    bool: st.booleans(),
    type(None): st.none(),
}


def values_of(annotation):
    """Follows the records' own types, so a new field is covered as soon as it is added."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return (st.integers if arguments[0] is int else st.floats)(arguments[1].ge, arguments[1].le)
    if origin is Literal:
        return st.sampled_from(arguments)
    if origin in (Union, UnionType):
        return st.one_of(*map(values_of, arguments))
    if origin is dict:
        return st.dictionaries(*map(values_of, arguments), max_size=2)
    if origin is Collection:
        return st.frozensets(values_of(arguments[0]), min_size=1, max_size=4)
    if origin is tuple and arguments[-1] is ...:
        return st.lists(values_of(arguments[0]), max_size=2).map(tuple)
    if origin is tuple:
        return st.tuples(*map(values_of, arguments))
    if annotation in SCALARS:
        return SCALARS[annotation]
    return st.builds(annotation, **{field.name: values_of(field.type) for field in msgspec.structs.fields(annotation)})


ACTIONS = (
    values_of(Action).filter(lambda made: made.commands).map(lambda made: msgspec.structs.replace(made, principal=0))
)


@settings(max_examples=40, suppress_health_check=list(HealthCheck))
@given(values_of(Header), st.lists(ACTIONS, max_size=3))
def test_every_field_survives_with_any_bytes(header, actions):
    log = log_of(*actions, header=header, facts={"00": {"version": ["\udcff", 1]}}, gaps=["\udcfe"])
    assert read(written(log)) == log


def test_a_large_build_survives_in_under_a_kilobyte_an_action(tmp_path):
    build = SyntheticBuild(600, races=2)
    content = build.write(tmp_path / "log").read_bytes()
    log = read(content)
    assert log.actions == list(build.actions())
    assert (log.plans, log.uses) == ({build.plan.id: build.plan}, [build.use])
    assert len(content) / len(log.actions) < 1000


def test_chunks_that_the_writer_has_forgotten_are_written_again(monkeypatch):
    monkeypatch.setattr("launcher.log.format.encode._REMEMBERED_CHUNKS", 5)
    log = log_of(*SyntheticBuild(20).actions())
    assert read(written(log)) == log


def test_sets_answer_membership():
    version, paths = Version("/a", "00"), ["/top", "bare", "${BUILD}", "/usr/include/a.h", "/usr/include/b.h"]
    (loaded,) = read(written(log_of(action("a", inputs=[version], missing=paths)))).actions
    assert len(loaded.missing) == 5 and all(path in loaded.missing for path in paths)
    assert not any(path in loaded.missing for path in ("top", "/bare", "/usr/a.h", "/usr/include/c.h"))
    assert version in loaded.inputs and Version("/a", "01") not in loaded.inputs
    assert loaded.missing != paths[1:]


def test_zstd_and_jq_read_it():
    content = written(log_of(action("caf\udce9"), action("b", outputs=(Version("${BUILD}/b", "00"),))))
    script = "zstd -dc | jq -c '.format // .action.kind // .versions[0].path // empty'"
    result = subprocess.run(script, shell=True, input=content, capture_output=True, check=True)
    assert list(map(json.loads, result.stdout.splitlines())) == [2, "${BUILD}/b", "custom", "custom"]


def test_a_new_field_with_a_default_is_compatible_both_ways():
    class Later(Command, frozen=True):
        hints: Collection[str] = ()

    def carried(record, kind):
        encoder, decoder = Encoder(), Decoder()
        fields = encoder.record(record)
        for line in encoder.new_entries():
            decoder.extend(*json.loads(line).popitem())
        return decoder.record(kind, fields)

    later = Later(("cc",), "/", hints=["/a"])
    assert carried(later, Later) == later
    assert carried(later, Command) == Command(("cc",), "/")
    assert carried(Command(("cc",), "/"), Later) == Later(("cc",), "/")


def test_later_uses_add_to_earlier_ones_and_complete_the_plan():
    plan = Plan("p", "ninja", "${BUILD}", (Rule("a"), Rule("b")), (Target("t", "UTILITY", first=(0,), last=1),))
    learned = Rule("b", inputs=("${BUILD}/a.mod",), after=(0,))
    uses = [PlanUse("p", (0,)), PlanUse("p", (0,), parent="outer"), PlanUse("p", (1,), learned=((1, learned),))]
    log = read(written(log_of(plans=[plan], uses=uses)))
    assert {use.parent: use.goals for use in log.uses} == {None: (0, 1), "outer": (0,)}
    assert log.plans["p"] == msgspec.structs.replace(plan, rules=(Rule("a"), learned))


def test_a_plan_regenerated_in_mid_build_keeps_its_goals():
    file = io.BytesIO()
    writer = LogWriter(file, HEADER)
    writer.plan(plan_frame(Plan("p", "ninja", "/", (Rule("gone"), Rule("other"), Rule("all")))))
    writer.use(PlanUse("p", (0, 2)))
    writer.plan(plan_frame(Plan("p", "ninja", "/", (Rule("all"),))))
    writer.close()
    assert read(file.getvalue()).uses == [PlanUse("p", (0,))]


def test_nothing_follows_a_failed_write():
    class Disk(io.BytesIO):
        full = False

        def write(self, content):
            if self.full:
                super().write(content[:10])
                raise OSError(errno.ENOSPC, "full")
            return super().write(content)

    disk = Disk()
    writer = LogWriter(disk, HEADER)
    writer.action(action("kept"))
    writer.flush()
    disk.full = True
    writer.action(action("lost"))
    with pytest.raises(OSError, match="full"):
        writer.flush()
    disk.full = False
    writer.action(action("lost"))
    writer.close()
    log = read(disk.getvalue())
    assert log.actions == [action("kept")] and log.truncated
