"""Roots and their causes, on logs written by hand."""

import pytest
from msgspec.structs import replace

from launcher.analysis.diff.roots import differences
from launcher.log.bundle.contents import Recording
from launcher.log.records import Command, Version
from tests.support.replays import log_of, scripted, version

CC = version("/usr/bin/cc", "compiler")
SOURCE = version("${SOURCE}/a.c", "source")


def compiled(result, argv="cc -c a.c -O2 -g", inputs=(CC, SOURCE), name="a.o", command=None, **fields):
    commands = (Command(tuple(argv.split()), "${BUILD}", **command or {}),)
    outputs = (version(f"${{BUILD}}/{name}", result),)
    usual = {
        "kind": "compile",
        "commands": commands,
        "inputs": inputs,
        "outputs": outputs,
        "executed": (inputs[0].path,),
    }
    return scripted(name, **usual | fields)


def made(name, content, *producers):
    inputs = [output for producer in producers for output in producer.outputs]
    return scripted(name, inputs=inputs, outputs=(version(f"${{BUILD}}/{name}", content),))


def compared(first, second):
    return differences(Recording(log_of(*first)), Recording(log_of(*second, source="/other/s", build="/other/b")))


def summary(first, second):
    found = compared(first, second)
    return [(root.action, root.cause) for root in found.roots], [
        path.removeprefix("${BUILD}/") for path in found.derived
    ]


CLANG = version("/usr/bin/clang", "another compiler")
CAUSES = [
    ({}, "same inputs, different outputs", []),
    ({"argv": "cc -c a.c -O3 -g"}, "arguments", ["- -O2", "+ -O3"]),
    ({"argv": "cc -c a.c -g -O2"}, "argument order", ["- -O2 -g", "+ -g -O2"]),
    ({"command": {"responses": {"${BUILD}/r": "-DX"}}}, "arguments", ["+ -DX"]),
    ({"command": {"ran": ("cc", "-c", "a.c", "-O2", "-g", "-map")}}, "arguments", ["+ -map"]),
    ({"command": {"ran": ("cc", "-c", "a.c", "-O2", "-g", *"edcbae")}}, "arguments", [f"+ {word}" for word in "edcba"]),
    ({"command": {"env": {"TZ": "CET"}}}, "environment", ["TZ: (unset) and CET"]),
    ({"command": {"env_names": ("JOB",)}}, "same inputs, different outputs", ["set in only one build: JOB"]),
    ({"command": {"umask": 0o77}}, "environment", ["umask: 022 and 077"]),
    ({"command": {"env": {"PATH": "/opt/bin"}}}, "same inputs, different outputs", []),
    ({"inputs": (version(CC.path, "upgraded"), SOURCE)}, "tool", [CC.path]),
    ({"inputs": (CLANG, SOURCE), "argv": "clang -c a.c"}, "tool", ["- /usr/bin/cc", "+ /usr/bin/clang"]),
    ({"inputs": (CC, version(SOURCE.path, "edited"))}, "source", [SOURCE.path]),
    ({"inputs": (CC, SOURCE, version("${SOURCE}/shadow.h", ""))}, "source", ["+ ${SOURCE}/shadow.h"]),
    ({"inputs": (CC, SOURCE, version("${BUILD}/a.o", "its old output"))}, "same inputs, different outputs", []),
    ({"inputs": (CC, SOURCE, version("/proc/meminfo", "1"))}, "same inputs, different outputs", []),
    ({"inputs": (CC, Version(SOURCE.path, None))}, "unknown", ["${SOURCE}/a.c has no digest"]),
    ({"observed": "depfile"}, "unknown", ["not all of its inputs were watched"]),
]


@pytest.mark.parametrize(("change", "cause", "details"), CAUSES)
def test_the_cause_of_a_root(change, cause, details):
    [root] = compared([compiled("one")], [compiled("two", **change)]).roots
    assert (root.outputs, root.cause, root.details) == (["${BUILD}/a.o"], cause, details)


@pytest.mark.parametrize("change", [change for change, _, _ in CAUSES])
def test_nothing_is_a_root_while_its_outputs_are_the_same(change):
    assert summary([compiled("one")], [compiled("one", **change)]) == ([], [])


def test_what_follows_is_folded_under_its_root_and_stops_where_outputs_agree():
    def build(text):
        header, other = made("header", text), made("other", "same")
        reader, deaf = made("reader", f"read {text}", header), made("deaf", "same", header)
        return [header, other, reader, deaf, made("app", f"app {text}", reader, deaf, other)]

    assert summary(build("a"), build("b")) == ([("header", "same inputs, different outputs")], ["reader", "app"])


def test_an_edited_source_does_not_hide_behind_a_generated_header():
    def build(text):
        header = made("header", text)
        return [header, compiled(text, inputs=(CC, version(SOURCE.path, text), *header.outputs))]

    assert summary(build("a"), build("b"))[0] == [("header", "same inputs, different outputs"), ("a.o", "source")]


def test_a_file_with_two_writers_in_turn_is_traced_to_the_first():
    def build(text):
        linked = made("app", text)
        stripped = replace(made("app", f"stripped {text}", linked), id="strip")
        return [linked, stripped, made("package", text, stripped)]

    assert summary(build("a"), build("b")) == ([("app", "same inputs, different outputs")], ["package"])


def test_actions_that_feed_each_other_still_have_a_root():
    def build(text):
        one, other = made("one", text), made("other", text * 2)
        return [replace(one, inputs=other.outputs), replace(other, inputs=one.outputs)]

    assert summary(build("a"), build("b")) == ([("one", "source")], ["other"])


def embedding(name, where):
    return version(f"${{BUILD}}/{name}", where, embeds=("BUILD",), portable="f" * 64)


def test_an_embedded_root_is_a_difference_except_in_depfiles_and_build_files():
    def build(where, *names):
        return [scripted("rule", outputs=tuple(embedding(name, where) for name in names), depfile="${BUILD}/deps")]

    quiet = ("deps", "a.o.d", "sub/build.ninja", "sub/CMakeCache.txt", "sub/CMakeFiles/Makefile2")
    assert summary(build("here", *quiet), build("there", *quiet)) == ([], [])
    [root] = compared(build("here", "where.h", *quiet), build("there", "where.h", *quiet)).roots
    assert (root.outputs, root.cause) == (["${BUILD}/where.h"], "path")


def test_a_configured_header_that_embeds_a_root_gives_the_cause_path():
    first, second = ([compiled(where, inputs=(CC, embedding("config.h", where)))] for where in ("here", "there"))
    assert summary(first, second) == ([("a.o", "path")], [])


def test_a_part_of_a_build_does_not_differ_from_the_whole():
    common, extra, other = made("common", "text"), made("extra", "text"), made("other", "text")
    whole, part = compared([common, extra], [common]), compared([common], [common, extra])
    assert (whole.roots, whole.only_in_first, whole.compared, whole.differ) == ([], ["extra"], 1, False)
    assert (part.roots, part.only_in_second, part.differ) == ([], ["extra"], False)
    assert compared([common, extra], [common, other]).differ
    assert compared([extra], []).differ


def test_an_action_of_one_build_alone_is_a_root_if_a_difference_follows_from_it():
    extra = made("extra", "text")
    with_it, without = [extra, made("app", "more", extra)], [made("app", "less")]
    assert summary(with_it, without) == ([("extra", "only in the first build")], ["app"])
    assert summary(without, with_it) == ([("extra", "only in the second build")], ["app"])


def test_actions_with_other_ids_are_matched_by_their_outputs():
    assert summary([made("app", "same")], [replace(made("app", "same"), id="renamed")]) == ([], [])


def test_the_name_that_cmake_gives_a_depfile_is_no_changed_argument():
    first, second = ([compiled(digit, f"generate CMakeFiles/d/{digit * 64}.d")] for digit in "12")
    assert summary(first, second) == ([("a.o", "same inputs, different outputs")], [])


def test_a_failure_is_a_difference():
    [root] = compared([scripted("test")], [scripted("test", exit=1)]).roots
    assert root.details == ["exit status 0 and 1"]


def test_an_output_without_a_digest_is_unchecked_and_not_clean():
    unknown = [scripted("rule", outputs=(Version("${BUILD}/out", None),))]
    found = compared(unknown, unknown)
    assert (found.roots, found.unchecked) == ([], ["${BUILD}/out"])


def test_caches_and_shared_journals_are_not_compared():
    def build(text):
        outputs = (version("${SOURCE}/__pycache__/m.pyc", text), version("${BUILD}/journal", text))
        return [scripted("rule", outputs=outputs, appended=("${BUILD}/journal",))]

    assert summary(build("a"), build("b")) == ([], [])
