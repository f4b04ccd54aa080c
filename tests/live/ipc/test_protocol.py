"""The coordinator's reading of what launchers send."""

from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from launcher.live.ipc.protocol import MAX_MESSAGE, ProtocolError, encode, parse_start, take_messages

FIELDS = st.lists(st.binary(max_size=12).map(lambda raw: raw.replace(b"\0", b"").decode(errors="surrogateescape")))


@given(FIELDS, st.integers(1, 9))
def test_messages_survive_any_bytes_and_any_split(fields, step):
    sent, buffer, received = encode("A", *fields) + encode("Y"), bytearray(), []
    for at in range(0, len(sent), step):
        buffer += sent[at : at + step]
        received += take_messages(buffer)
    assert received == [("A", fields), ("Y", [])]


@given(st.binary(max_size=64))
def test_noise_is_refused_or_awaits_more(noise):
    buffer = bytearray(noise)
    with suppress(ProtocolError):
        list(take_messages(buffer))
        assert noise.endswith(buffer)


@given(st.lists(st.sampled_from(["", "0", "1", "2", "-1", "x", "A=b", "9" * 5000]), max_size=16))
def test_a_start_has_a_command_or_is_refused(fields):
    with suppress(ProtocolError):
        assert parse_start(fields).argv


def test_oversized_message_is_refused_from_its_head():
    with pytest.raises(ProtocolError):
        list(take_messages(bytearray((MAX_MESSAGE + 1).to_bytes(4, "little") + b"S\0\0\0")))
