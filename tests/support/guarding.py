"""Asking what the guard did, and setting the stage for it."""

import re
import time
from contextlib import suppress
from pathlib import Path

from launcher.log.load import load
from tests.support.project import LAUNCH, start

PROJECT = "cmake_minimum_required(VERSION 3.20)\nproject(p C)\n"
APP = '#include "value.h"\nint main(void) { return VALUE != 42; }\n'


def messages(result):
    """What inkdry said during a build, without the closing line of `inkdry run`."""
    return re.findall(r"inkdry(?:-launch)?: (?!\d+ actions?\b).*", result.output)


def holds(directory):
    """Each hold that was more than a note in the log."""
    return [hold for action in load(str(directory)).actions for hold in action.holds if hold.outcome != "reported"]


def assert_undisturbed(project, result):
    assert result.returncode == 0, result.output
    assert messages(result) == []
    assert project.app_is_right()
    assert holds(project.binary) == []


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


def launch(script, directory, **options):
    """Start a shell script as an action."""
    return start(LAUNCH, "sh", "-c", script, cwd=directory, **options)


def until(path):
    """Shell text that waits for a file outside the guarded tree, though not for ever if its test has failed."""
    return f"tries=0; while [ ! -e '{path}' ] && [ $((tries += 1)) -lt 3000 ]; do sleep 0.05; done"


def is_held(process):
    """Waits for the line by which a lasting hold announces itself."""
    return " waits for " in process.stderr.readline()


def processes_in(directory):
    """{pid: command line} of what runs in a directory or names it."""
    found = {}
    for entry in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            words = (entry / "cmdline").read_text(errors="replace")
            if words and (f"{directory}" in words or (entry / "cwd").readlink().is_relative_to(directory)):
                found[int(entry.name)] = words.replace("\0", " ")
    return found


def coordinator_of(directory):
    """The coordinator's process id. Its recorder has the same command line for a moment after it starts."""

    def alone():
        pids = [pid for pid, words in processes_in(directory).items() if "inkdry-coordinator" in words]
        return len(pids) == 1 and pids[0]

    return wait_until(alone)
