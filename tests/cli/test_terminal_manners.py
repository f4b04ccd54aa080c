"""The installed `inkdry` among other programs: bad input, pipes, signals, colour and completion."""

import os
import pty
import signal
import subprocess
from contextlib import suppress

import pytest

from tests.support.logs import action, log_of, written
from tests.support.project import INKDRY, finish, inkdry, on_terminal, run, start


@pytest.fixture
def log(tmp_path):
    path = tmp_path / "build.jsonl.zst"
    path.write_bytes(written(log_of(action("café", exit=1))))
    return path


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "no command given; see `inkdry --help`"),
        ("shwo", "unknown command `shwo`; did you mean `show`?"),
        ("--verbose", "unknown option `--verbose`; see `inkdry --help`"),
        ("show", "usage: inkdry show LOG [OPTION]..."),
        ("show . --colour", "unknown option --colour; see `inkdry show --help`"),
        ("show . --kind", "option --kind requires an argument; see `inkdry show --help`"),
        ("show . --format xml", "`xml` is no value for --format: choose from text, json; see `inkdry show --help`"),
        ("show absent\udcff", r"absent\xff: No such file or directory"),
        ("show notes.txt", "notes.txt: not an inkdry log: no zstd frame begins at byte 0"),
        ("show /dev/zero", "/dev/zero: not an inkdry log: no zstd frame begins at byte 0"),
        ("show /dev/null", "/dev/null: not an inkdry log: it ends before its first record"),
        (
            "show .",
            ".: no build has been logged there: configure it with `inkdry cmake` or use `inkdry run`, and build",
        ),
        ("completion csh", "usage: inkdry completion bash|zsh|fish"),
        ("demo --keep .", ". is not empty: give --keep a new directory"),
    ],
)
def test_bad_input_gets_one_line(tmp_path, arguments, message):
    (tmp_path / "notes.txt").write_text("no log\n")
    result = inkdry(*arguments.split(), cwd=tmp_path)
    assert (result.returncode, result.stdout, result.stderr) == (2, "", f"inkdry: {message}\n")


@pytest.mark.parametrize("arguments", ["--help", "show LOG", "show LOG --format json"])
def test_a_closed_pipe_ends_it_quietly(log, arguments):
    reader, writer = os.pipe()
    os.close(reader)
    result = inkdry(*arguments.replace("LOG", log.name).split(), cwd=log.parent, stdout=writer)
    os.close(writer)
    assert (result.returncode, result.stderr) == (-signal.SIGPIPE, "")


def test_a_full_disk_is_named(log):
    with open("/dev/full", "w") as full:
        result = inkdry("show", log, stdout=full)
    assert (result.returncode, result.stderr) == (2, "inkdry: No space left on device\n")


def test_ctrl_c_ends_it_quietly(tmp_path):
    os.mkfifo(tmp_path / "slow")
    process = start("env", "--default-signal=INT", INKDRY, "show", tmp_path / "slow")
    with open(tmp_path / "slow", "wb"):
        process.send_signal(signal.SIGINT)
    result = finish(process)
    assert (result.returncode, result.output) == (-signal.SIGINT, "")


def test_a_log_may_come_through_a_pipe_to_a_terminal_without_utf8(log):
    result = run("sh", "-c", 'cat "$0" | inkdry show /dev/stdin', log, env={"PYTHONIOENCODING": "ascii"}, check=True)
    assert r"caf\xe9" in result.stdout


@pytest.mark.parametrize(("no_color", "coloured"), [(None, True), ("1", False)])
def test_a_terminal_gets_colour_unless_no_color_is_set(log, no_color, coloured):
    seen = on_terminal(INKDRY, "show", log, env={"TERM": "xterm", "NO_COLOR": no_color})
    assert (b"1 failed" in seen, b"\x1b[" in seen) == (True, coloured)


def read_until(screen, text):
    seen = b""
    with suppress(OSError):
        while text not in seen:
            seen += os.read(screen, 4096)
    assert text in seen
    return seen


SHELLS = {
    "bash": (["bash", "--norc", "-i"], 'eval "$(inkdry completion bash)"'),
    "zsh": (["zsh", "-f", "-i"], 'autoload -U compinit; compinit -u -D; eval "$(inkdry completion zsh)"'),
    "fish": (["fish", "--no-config", "-i"], "inkdry completion fish | source"),
}


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes_commands_files_options_and_values(log, shell):
    argv, setup = SHELLS[shell]
    screen, terminal = pty.openpty()
    streams = {"stdin": terminal, "stdout": terminal, "stderr": subprocess.STDOUT}
    process = start("setsid", "-cw", *argv, cwd=log.parent, env={"TERM": "dumb", "HOME": log.parent}, **streams)
    os.close(terminal)
    try:
        os.write(screen, f"{setup}; echo rea''dy\n".encode())
        read_until(screen, b"ready")
        os.write(screen, b"inkdry sh\tbuild.j\t --ki\tcus\t--format=j\t >shown; exit\n")
        read_until(screen, b"exit")
        with suppress(OSError):
            while os.read(screen, 4096):
                pass
        finish(process)
    finally:
        os.close(screen)
    assert '"id":"café"' in (log.parent / "shown").read_text()
