"""A command behaves the same plain, under a launcher, and as a job of a nested build."""

import os
import shutil
import signal
import sys

import pytest

from tests.support.guarding import launch, until, wait_until
from tests.support.project import LAUNCH, finish, on_terminal, run, shown, start

STATE = """
import os, resource, signal, sys
print(sorted(os.listdir("/proc/self/fd")), os.umask(0), os.getcwd(), os.nice(0), sys.argv[1:])
print([line for line in open("/proc/self/status") if line.startswith(("SigBlk", "SigIgn"))])
print(resource.getrlimit(resource.RLIMIT_NOFILE), os.getpgid(0) == os.getsid(0), sys.stdin.read())
"""


def both(script, directory, **options):
    """Runs a shell text in which `$L` is nothing, and then the launcher."""
    results = [run("sh", "-c", script, cwd=directory, env={"L": prefix}, **options) for prefix in ("", LAUNCH)]
    return [(result.returncode, result.stdout, result.stderr) for result in results]


@pytest.mark.parametrize(
    "script",
    [
        "exec $L sh -c 'echo out; echo err >&2; exit 7'",
        "exec $L sh -c 'kill -SEGV $$'",
        "exec $L sh -c 'kill -KILL $$'",
        "exec $L sh -c 'kill -PIPE $$'",
        "echo in | $L cat",
        "$L yes | head -1",
        "$L sh -c 'ls /proc/$$/fd' <&- 7> /dev/null",
        "$L sh -c 'echo hi' >&-",
        "$L printf '[%s]' '' 'a b' \"$(printf '\\351\\n.')\" --help",
        "$L cat missing missing/../f /dev/null/x ''",
        "$L sh -c 'mkdir -p d/e && ln -sf loop loop; cat loop; touch d/e/f; mv d g; cat g/e/f; rm -r g loop'",
        "exec $L sh -c '(sleep 0.3; cat /etc/hostname > /dev/null && echo survivor) & echo done'",
    ],
)
def test_same_status_and_streams(tmp_path, script):
    plain, wrapped = both(script, tmp_path)
    assert wrapped == plain


def test_same_descriptors_masks_and_limits(tmp_path):
    (tmp_path / "state.py").write_text(STATE)

    def unusual():
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        for number in (signal.SIGCHLD, signal.SIGHUP):
            signal.signal(number, signal.SIG_IGN)

    results = [
        run(*prefix, sys.executable, "state.py", "a b", cwd=tmp_path, preexec_fn=unusual, umask=0o27).output
        for prefix in ([], [LAUNCH])
    ]
    assert "SigBlk:\\t0000000000000200" in results[0]
    assert results[1] == results[0]


def test_job_of_a_nested_build_inherits_what_it_would_have(tmp_path):
    (tmp_path / "state.py").write_text(STATE)
    (tmp_path / "Makefile").write_text(f"state:\n\t@{sys.executable} state.py 'a b'\n\t@sh -c 'kill -TERM $$$$'\n")
    inner = "umask 027; ulimit -Sn 333; trap '' HUP; echo in | nice -n 3 make 7> /dev/null"
    plain, wrapped = both(f'exec $L sh -c "{inner}"', tmp_path)
    assert "333" in plain[1]
    assert wrapped == plain
    assert any(" > state" in action["id"] and not action["unchecked"] for action in shown(tmp_path))


def test_compiler_colours_a_terminal(tmp_path):
    (tmp_path / "a.c").write_text("int f(void) { return missing; }\n")
    plain, wrapped = (
        on_terminal(*prefix, "gcc", "-c", "a.c", cwd=tmp_path, env={"TERM": "xterm"}) for prefix in ([], [LAUNCH])
    )
    assert b"\x1b[" in plain
    assert wrapped == plain


def test_dash_with_background_jobs_sees_every_file(tmp_path):
    (tmp_path / "d").mkdir()
    (tmp_path / "d/f").touch()
    rounds = (
        "i=0; while [ $i -lt 1000 ]; do i=$((i+1)); : & [ -f d/f ] || echo stat; set -- d/*; [ $1 = d/f ] || echo glob"
    )
    assert run(LAUNCH, "dash", "-c", f"{rounds}; done; wait", cwd=tmp_path, check=True).output == ""


def test_signal_to_the_launcher_reaches_the_command(tmp_path):
    process = launch(f"trap 'echo caught; exit 3' TERM; touch ready; {until('never')}", tmp_path)
    wait_until((tmp_path / "ready").exists)
    process.terminate()
    result = finish(process)
    assert (result.returncode, result.stdout) == (3, "caught\n")


def test_child_that_outlives_the_command_is_neither_awaited_nor_broken(tmp_path):
    script = f"({until('go')}; echo alive > later) > /dev/null 2>&1 &"
    finish(start(LAUNCH, "sh", "-c", script, cwd=tmp_path), check=True)
    (tmp_path / "go").touch()
    wait_until(lambda: (tmp_path / "later").exists() and (tmp_path / "later").read_text() == "alive\n")


@pytest.mark.parametrize(
    ("argv", "env", "status", "said"),
    [
        ([], {}, 2, "no command given"),
        (["--nonsense"], {}, 2, "unknown option --nonsense"),
        (["no-such-program"], {}, 127, "no-such-program: command not found"),
        (["/etc/passwd"], {}, 126, "Permission denied"),
        (["true"], {"INKDRY_GUARD": "maybe"}, 2, "INKDRY_GUARD is 'maybe'"),
        (["true"], {"INKDRY_NORMALIZE": "all"}, 2, "INKDRY_NORMALIZE is 'all'"),
        (["true"], {"INKDRY_DISABLE": "perhaps"}, 2, "INKDRY_DISABLE must be 0 or 1"),
    ],
)
def test_bad_input_gets_one_line(tmp_path, argv, env, status, said):
    result = run(LAUNCH, *argv, cwd=tmp_path, env=env)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (status, "", 1)
    assert said in result.stderr


def test_disabled_launcher_leaves_no_trace(tmp_path):
    assert run(LAUNCH, "env", cwd=tmp_path, env={"INKDRY_DISABLE": "1"}).stdout.count("INKDRY_") == 1
    assert not list(tmp_path.iterdir())


def test_what_cannot_be_watched_is_marked(tmp_path):
    run(
        LAUNCH,
        "bwrap",
        "--dev-bind",
        "/",
        "/",
        "--tmpfs",
        tmp_path,
        "sh",
        "-c",
        "echo > f; cat f",
        cwd=tmp_path,
        check=True,
    )
    run(LAUNCH, "true", cwd=tmp_path, check=True)
    assert [bool(action["unchecked"]) for action in shown(tmp_path)] == [True, False]


@pytest.mark.parametrize(
    "script",
    ["exec $L ./as-other -u", "$L sh -c 'echo in | X=1 ./as-other -u > who; cat who; ./as-other --bad 2>&-; echo $?'"],
)
def test_setuid_program_runs_as_its_owner_and_is_marked(tmp_path, script):
    """Only root can give a file away. Anyone else has the system's own setuid program say who it is."""
    program = tmp_path / "as-other"
    if os.geteuid() == 0:
        os.chown(shutil.copy("/usr/bin/id", program), 65534, 65534)
        program.chmod(0o4755)
    else:
        program.write_text("#!/bin/sh\nexec /usr/bin/passwd -S\n")
        program.chmod(0o755)
    plain, wrapped = both(script, tmp_path)
    assert wrapped == plain
    assert os.geteuid() or plain[1].startswith("65534\n")
    assert [action["unchecked"] for action in shown(tmp_path)] == ["it ran a setuid program"]
