"""Logs that are cut, damaged, from the future or made to hurt."""

import io
import json
import random
import tracemalloc
from contextlib import redirect_stdout, suppress

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from launcher.errors import UserError
from launcher.log.history.latest import LatestActions, without_departed
from launcher.log.records import Hold, Plan, PlanUse, Rule, Target, Version
from launcher.log.writer import LogWriter, plan_frame
from launcher.report import actions as view
from tests.support.logs import HEADER, action, log_of, read, written

FIRST_LINE = b'{"format":1,"inkdry":{"roots":{}}}\n'
RULES = (Rule("a0", ("${BUILD}/a",), copy_of=0), Rule("a1", after=(0,)))
PLAN = Plan("p", "ninja", "${BUILD}", RULES, (Target("t", "UTILITY", first=(0,), last=1),))


def sample():
    """A log with a frame for each action, and the offset at which each of the header's and actions' frames ends."""
    file = io.BytesIO()
    writer = LogWriter(file, HEADER)
    ends = [file.tell()]
    writer.plan(plan_frame(PLAN))
    writer.use(PlanUse("p", (1,), learned=((1, RULES[1]),)))
    for number in range(3):
        files = {"inputs": [Version("/in", "00")], "outputs": (Version(f"/out{number}", None),), "missing": ["/a/b"]}
        holds = (Hold("/in", "read", "due", 1.0, 2.0, "released"),)
        writer.action(action(f"a{number}", plan="p", rule=f"a{number}", links={"/l": "in"}, holds=holds, **files))
        writer.flush()
        ends.append(file.tell())
    writer.fact("00", {"version": 1})
    writer.gap("a gap")
    writer.close()
    return file.getvalue(), ends


CONTENT, ENDS = sample()
WHOLE = read(CONTENT)
LINES = zstandard.ZstdDecompressor().stream_reader(CONTENT, read_across_frames=True).readall().splitlines()


def test_a_log_cut_at_any_byte_reads_up_to_its_last_whole_frame():
    for size in range(ENDS[0]):
        with pytest.raises(UserError, match="ends before its first record"):
            read(CONTENT[:size])
    for size in range(ENDS[0], len(CONTENT)):
        log = read(CONTENT[:size])
        assert log.actions == WHOLE.actions[: sum(end <= size for end in ENDS[1:])]
        assert log.truncated and not log.gaps
    assert len(WHOLE.actions) == 3 and not WHOLE.truncated


def test_a_changed_byte_never_gives_a_wrong_record():
    for offset in range(ENDS[0], len(CONTENT)):
        log = read(CONTENT[:offset] + bytes([CONTENT[offset] ^ 0x10]) + CONTENT[offset + 1 :])
        assert log == WHOLE or (log.truncated and log.actions == WHOLE.actions[: len(log.actions)])


def test_the_zeros_that_a_crash_leaves_are_named():
    log = read(CONTENT[: ENDS[2]] + bytes(4096))
    assert log.actions == WHOLE.actions[:2]
    assert log.gaps == [f"the rest of the log is unreadable: no zstd frame begins at byte {ENDS[2]}"]


def test_a_log_that_was_compressed_again_reads_the_same():
    text = b"\n".join(LINES) + b"\n"
    assert read(zstandard.compress(text, 19)) == WHOLE
    assert read(b"".join(zstandard.compress(text[start : start + 50]) for start in range(0, len(text), 50))) == WHOLE


def test_what_follows_in_skippable_frames_is_not_read():
    assert read(CONTENT + b"\x50\x2a\x4d\x18\xff\xff\x00\x00cut short") == WHOLE


def test_records_of_a_later_version_are_ignored():
    assert read(zstandard.compress(b"\n".join([LINES[0], b'{"news":[1]}', *LINES[1:], b""]))) == WHOLE


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (zstandard.compress(b'{"format":3,"inkdry":"anything"}\n'), "format 3, newer than this inkdry's 2"),
        (zstandard.compress(b'{"some":"json"}\n'), "not an inkdry log"),
        (zstandard.compress(b"text\n"), "not an inkdry log"),
        (b"\x7fELF", "not an inkdry log"),
        (FIRST_LINE, "not compressed"),
        (CONTENT + CONTENT, "inkdry merge"),
        (zstandard.compress(FIRST_LINE + b"[" * 100_000 + b"\n"), "malformed"),
        (zstandard.compress(FIRST_LINE + b'["\\udc80",' + b"[" * 100_000 + b"\n"), "malformed"),
    ],
    ids=["newer", "json", "text", "program", "decompressed", "concatenated", "nested", "nested with escapes"],
)
def test_what_is_no_log_is_named(content, message):
    with pytest.raises(UserError, match=message):
        read(content)


@pytest.mark.parametrize("filler", [b"\0", b"\n", b'{"gap":"again"}\n'])
@pytest.mark.parametrize("frames", [1, 64])
def test_a_bomb_is_refused_in_little_memory(filler, frames):
    stream = zstandard.ZstdCompressor(level=1).compressobj()
    block = filler * ((1 << 20) // len(filler))
    frame = b"".join([stream.compress(block) for _ in range(256 // frames)] + [stream.flush()])
    tracemalloc.start()
    try:
        with pytest.raises(UserError, match=r"expands more than|malformed"):
            read(zstandard.compress(FIRST_LINE) + frame * frames)
        assert tracemalloc.get_traced_memory()[1] < 100 << 20
    finally:
        tracemalloc.stop()


def test_a_very_repetitive_log_is_not_taken_for_a_bomb():
    after = tuple(range(1000))
    plan = Plan("p", "make", "/", tuple(Rule(str(number), after=after) for number in range(3000)))
    log = log_of(action("x" * 10_000_000), plans=[plan])
    assert read(written(log)) == log


def test_an_endless_line_is_refused(monkeypatch):
    monkeypatch.setattr("launcher.log.format.frames.MAX_LINE_BYTES", 1 << 20)
    noise = zstandard.compress(random.Random(0).randbytes(100_000).hex().encode())
    with pytest.raises(UserError, match="a line of more than 1 MiB"):
        read(zstandard.compress(FIRST_LINE) + noise * 6)


COMMANDS = {"id": "a", "kind": "link", "commands": [{"argv": 0, "cwd": "/"}]}


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ([{"strings": ["x" * 100_000]}, {"lists": [[0] * 10_000]}], "a list is longer"),
        ([{"chunks": [[0] * 10_000]}, {"action": COMMANDS | {"inputs": [0] * 10_000}}], "more than 5000000 members"),
        ([{"chunks": [[1]]}, {"action": COMMANDS | {"inputs": [0]}}], "no table has"),
        ([{"action": COMMANDS | {"principal": 1}}], "principal"),
    ],
)
def test_numbers_cannot_stand_for_too_much_or_for_nothing(records, message):
    tables = [{"lists": [[]]}, {"versions": [{"path": "/a", "sha256": None}]}]
    with pytest.raises(UserError, match=message):
        read(zstandard.compress(FIRST_LINE + "".join(json.dumps(line) + "\n" for line in tables + records).encode()))


@pytest.mark.parametrize("chunk", [b"[1]", b"[-1]", b"[]", b'["0"]', b"[0.5]", b"[0]]", b"[[0]]"])
def test_a_chunk_that_is_parsed_late_is_refused_then(chunk):
    def inputs(text):
        tables = b'{"lists":[[]]}\n{"versions":[{"path":"/a","sha256":null}]}\n{"chunks":[%b]}\n' % text
        record = json.dumps({"action": COMMANDS | {"inputs": [0]}}).encode()
        return list(read(zstandard.compress(FIRST_LINE + tables + record + b"\n")).actions[0].inputs)

    assert inputs(b"[0]") == [Version("/a", None)]
    with pytest.raises(UserError, match="malformed"):
        inputs(chunk)


def use_fully(content):
    """A log that opens must also be fit to go through."""
    with suppress(UserError), redirect_stdout(io.StringIO()):
        log, fold = read(content), LatestActions()
        fold.add(log)
        fold.add(read(written(log)))
        view.print_blocks(without_departed(fold.result()).actions, details=True)
        view.print_table(log.actions, 0)
        for loaded in log.actions:
            view.as_json(loaded, details=True)
        for plan in log.plans.values():
            assert all(plan.rules[index] for rule in plan.rules for index in rule.after)


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def test_any_one_value_may_be_wrong():
    compact = json.JSONEncoder(separators=(",", ":")).encode  # as inkdry writes, so that chunks are parsed late
    records = [json.loads(line) for line in LINES]
    in_chunks = [part for record in records if record.keys() & {"chunks", "names"} for part, _ in places(record)]
    for container, key in list(places(records)):
        right = container[key]
        for container[key] in (None, -1, 7, 2**40, "text", [], [[]], {}):
            use_fully(zstandard.compress("".join(json.dumps(record) + "\n" for record in records).encode()))
            if any(container is part for part in in_chunks):
                use_fully(zstandard.compress("".join(compact(record) + "\n" for record in records).encode()))
        container[key] = right


@given(st.lists(st.sampled_from(LINES[1:]) | st.binary(max_size=20), max_size=30), st.binary(max_size=30))
def test_lines_may_come_in_any_order_with_any_noise(lines, tail):
    use_fully(zstandard.compress(b"\n".join([LINES[0], *lines, b""])) + tail)
