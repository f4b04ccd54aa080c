"""One tracer serves many commands, whatever the last one did."""

import os
from contextlib import closing

import pytest

from launcher.replay.execute.processes import Processes, ProcessSpec, Streams
from launcher.replay.vary.conditions import Conditions
from launcher.replay.vary.ptrace.client import Tracer
from tests.support.replays import scripted

START = 1_700_000_000


@pytest.fixture
def traced():
    """Gives a script's status and output. The output ends only when every process that the script started has."""
    settings = Conditions(traced=True).tracing(scripted("any", start=START), 0)

    def run(script, timeout=None):
        reader, writer = os.pipe()
        with open(reader) as output:
            with open(os.devnull) as nothing, open(writer, "w"):
                spec = ProcessSpec(["/bin/sh", "-c", script], {"PATH": os.defpath}, timeout=timeout)
                status = tracer.run(spec, Streams(nothing.fileno(), writer, writer), settings)
            return status, output.read()

    with closing(Tracer(Processes())) as tracer:
        yield run


def test_each_command_begins_with_the_same_clock_and_random_numbers(traced):
    script = "date +%s; od -An -N8 -tx8 /dev/urandom; sleep 0.1; date +%N; exit 3"
    status, output = traced(script)
    assert (status, output.split()[::2]) == (3, [str(START), "100000000"])
    assert traced(script) == (status, output)


def test_children_do_not_outlive_their_command(traced):
    assert traced("setsid sleep 1000 & echo done") == (0, "done\n")
    assert traced("echo next") == (0, "next\n")


def test_a_command_that_takes_too_long_is_ended_and_the_next_one_runs(traced):
    with pytest.raises(TimeoutError, match="did not end within"):
        traced("sleep 1000", timeout=0.1)
    assert traced("echo next") == (0, "next\n")


def test_a_signal_gives_the_status_that_a_shell_would(traced):
    assert traced("kill -TERM $$") == (143, "")
    assert traced("echo next") == (0, "next\n")
