"""The bundle format: what it stores, and what it refuses before anything is written."""

import hashlib
import os
import random
import struct
import subprocess
from pathlib import Path

import pytest
import zstandard
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from launcher.cli.main import main
from launcher.errors import UserError
from launcher.log.bundle import archive
from launcher.log.bundle.archive import BundleWriter, DiskFacts, Listing
from launcher.log.bundle.contents import open_recording
from launcher.log.records import Version
from launcher.replay.tree.validate_paths import refuse_escapes
from tests.support.replays import log_of, scripted, version

TEXT = b"some text\n" * 40
INPUT = version("${SOURCE}/in.txt", TEXT)
COPY = scripted("copy", "cp ../source/in.txt out.txt", inputs=[INPUT], outputs=(version("${BUILD}/out.txt", TEXT),))
fuzz = settings(max_examples=150, suppress_health_check=list(HealthCheck))


def write(path, log=None, contents=(TEXT,), facts=None, tamper=None):
    with open(path, "w+b") as file:
        writer = BundleWriter(file, log or log_of(COPY))
        for content in contents:
            pieces = [content[at : at + archive.CHUNK_BYTES] for at in range(0, len(content), archive.CHUNK_BYTES)]
            assert writer.add(hashlib.sha256(content).hexdigest(), pieces)
        if tamper:
            tamper(writer)
        writer.finish(facts or DiskFacts())
    return path


def resealed(content):
    """With the checksum made right again, as someone who meant harm would."""
    return content[:-32] + hashlib.sha256(content[:-32]).digest()


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    (directory := tmp_path / "scratch").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(directory))
    return directory


def test_contents_come_back_whatever_their_size(tmp_path):
    contents = [b"", TEXT, bytes(archive.CHUNK_BYTES), b"ab" * archive.CHUNK_BYTES + b"c"]
    recording = open_recording(str(write(tmp_path / "b", contents=contents)))
    assert [recording.read(version("/nowhere", content), 1 << 30) for content in contents] == contents


def test_a_content_is_stored_once(tmp_path):
    noise = random.Random(0).randbytes(50_000)
    assert write(tmp_path / "b", contents=[noise] * 3).stat().st_size < 52_000


def test_a_content_with_another_digest_is_not_stored(tmp_path):
    def add_wrong(writer):
        assert not writer.add("0" * 64, [random.Random(0).randbytes(50_000)])

    assert write(tmp_path / "b", tamper=add_wrong).read_bytes() == write(tmp_path / "plain").read_bytes()


def test_zstd_reads_a_bundle_as_its_log(tmp_path):
    lines = subprocess.run(["zstd", "-dc", write(tmp_path / "b")], capture_output=True, check=True).stdout.splitlines()
    assert b'"format":2' in lines[0]
    assert lines[-1].startswith(b'{"end"')


def test_a_bundle_cut_at_any_byte_is_refused(tmp_path):
    whole = write(tmp_path / "b").read_bytes()
    for length in range(len(whole)):
        (tmp_path / "cut").write_bytes(whole[:length])
        with pytest.raises(UserError):
            open_recording(str(tmp_path / "cut"))


def test_a_bundle_with_any_byte_changed_is_refused(tmp_path):
    whole = write(tmp_path / "b").read_bytes()
    for at in range(len(whole)):
        (tmp_path / "bad").write_bytes(whole[:at] + bytes([whole[at] ^ 0x10]) + whole[at + 1 :])
        with pytest.raises(UserError, match="the bundle is damaged"):
            open_recording(str(tmp_path / "bad"))


def test_a_content_that_does_not_match_its_digest_is_refused(tmp_path, scratch, capsys):
    def swap(writer):
        writer.contents[INPUT.sha256] = writer.contents.popitem()[1]

    assert main(["replay", str(write(tmp_path / "b", contents=[b"other text"], tamper=swap))]) == 2
    assert f"does not match its digest {INPUT.sha256}" in capsys.readouterr().err
    assert not list(scratch.iterdir())


def test_a_newer_format_says_so(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(archive, "FORMAT", 2)
        write(tmp_path / "b")
    with pytest.raises(UserError, match=r"format 2, newer .* upgrade inkdry"):
        open_recording(str(tmp_path / "b"))


def test_a_bomb_is_refused_before_it_is_unpacked(tmp_path):
    def inflate(writer):
        writer.contents["0" * 64] = (0, 1 << 40)

    with pytest.raises(UserError, match="expands more than 200 times"):
        open_recording(str(write(tmp_path / "b", tamper=inflate)))


def test_a_chunk_larger_than_its_entry_is_refused_before_it_is_unpacked(tmp_path):
    def understate(writer):
        writer.add(digest := hashlib.sha256(huge := bytes(5 * archive.CHUNK_BYTES)).hexdigest(), [huge])
        writer.contents[digest] = (writer.contents[digest][0], 10)

    with pytest.raises(UserError, match="has the wrong size"):
        open_recording(str(write(tmp_path / "b", tamper=understate)))


def with_index(path, index, size=None):
    whole, packed = write(path).read_bytes(), zstandard.compress(index)
    body, trailer = whole[:-73], whole[-73:]
    body += struct.pack("<II", 0x184D2A5C, len(packed)) + packed
    path.write_bytes(
        resealed(body + trailer[:25] + struct.pack("<QQ", len(whole) - 73, size or len(index)) + bytes(32))
    )
    return str(path)


def test_an_index_has_limits(tmp_path):
    assert open_recording(with_index(tmp_path / "b", b'{"contents": {}, "survey": {}}')).bundle.contents == {}
    with pytest.raises(UserError, match="index has more than 256 MiB"):
        open_recording(with_index(tmp_path / "b", b"{}", size=1 << 50))
    for deep in (b"[" * 100_000, b"[" * 100_000 + b'"\\udc80"'):
        with pytest.raises(UserError, match="index is malformed"):
            open_recording(with_index(tmp_path / "b", deep))


@fuzz
@given(
    edits=st.lists(st.tuples(st.integers(0, 5000), st.binary(max_size=8), st.integers(0, 8)), min_size=1, max_size=4)
)
def test_fuzzed_bytes_with_a_valid_checksum_give_a_user_error_or_true_contents(tmp_path, edits):
    content = bytearray(write(tmp_path / "b").read_bytes())
    for at, new, length in edits:
        content[at % len(content) : at % len(content) + length] = new
    (tmp_path / "b").write_bytes(resealed(bytes(content)))
    try:
        recording = open_recording(str(tmp_path / "b"))
    except UserError:
        return
    assert recording.read(INPUT, 1 << 20) in (TEXT, None)


@fuzz
@given(
    offset=st.integers(-(2**63), 2**63 - 1) | st.integers(0, 900), size=st.integers(-5, 2**63 - 1) | st.integers(0, 500)
)
def test_a_fuzzed_index_gives_only_user_errors(tmp_path, offset, size):
    def point(writer):
        writer.contents["0" * 64] = (offset, size)

    with pytest.raises(UserError):
        open_recording(str(write(tmp_path / "b", tamper=point)))


def hostile(victim):
    """(log, facts) of bundles that each aim one entry at a file beside the scratch directory."""
    climb = "${BUILD}" + "/.." * 40 + str(victim)
    planted = replace(INPUT, path=climb)
    through = {"links": {"${BUILD}/way": str(victim.parent)}, "inputs": [replace(INPUT, path="${BUILD}/way/victim")]}
    return {
        "input": (log_of(replace(COPY, inputs=[planted])), None),
        "absolute input": (log_of(replace(COPY, inputs=[replace(INPUT, path="/.." * 40 + str(victim))])), None),
        "relative input": (log_of(replace(COPY, inputs=[replace(INPUT, path="../../../../victim")])), None),
        "output": (log_of(replace(COPY, outputs=(planted,))), None),
        "directory": (log_of(replace(COPY, directories=[climb])), None),
        "link": (log_of(replace(COPY, links={climb: "x"})), None),
        "through a link": (log_of(replace(COPY, **through)), None),
        "response": (log_of(replace(COPY, commands=(replace(COPY.command, responses={climb: "x"}),))), None),
        "root": (log_of(COPY, source="/.." * 40 + str(victim.parent)), None),
        "listing": (
            log_of(replace(COPY, listed=("${BUILD}",))),
            DiskFacts(listings={"${BUILD}": Listing(0, 0, (planted,))}),
        ),
    }


@pytest.mark.parametrize("kind", hostile(Path("/x")))
def test_an_entry_that_points_outside_is_refused_and_nothing_is_written(tmp_path, scratch, capsys, kind):
    log, facts = hostile(tmp_path / "victim")[kind]
    assert main(["replay", str(write(tmp_path / "b", log, facts=facts))]) == 2
    assert "points outside the scratch directory" in capsys.readouterr().err
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["b", "scratch"]


def test_the_same_bundle_without_such_an_entry_replays(tmp_path, scratch, capsys):
    assert main(["replay", str(write(tmp_path / "b"))]) == 0
    assert capsys.readouterr().out == "Replayed 1 action: 1 identical.\n"
    assert not list(scratch.iterdir())


@fuzz
@given(
    parts=st.lists(
        st.sampled_from(["${BUILD}", "${}", "${NONE}", "/", "/", ".", "..", "a", "\0", "\udcff"]), max_size=8
    )
)
def test_a_fuzzed_path_is_refused_or_stays_in_the_tree(tmp_path, parts):
    path = "".join(parts)
    recording = open_recording(str(write(tmp_path / "b", log_of(replace(COPY, inputs=[Version(path, None)])))))
    try:
        refuse_escapes(recording)
    except UserError:
        return
    assert f"{os.path.normpath('/scratch' + recording.roots.expand(path))}/".startswith("/scratch/")
