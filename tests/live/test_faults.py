"""Killed processes, bad disks and missing kernel features: the build goes on or ends, and trusts nothing blindly."""

import errno
import os
import shutil
import signal
import stat
from pathlib import Path

import pytest

from launcher.log.load import load
from tests.support.guarding import (
    APP,
    PROJECT,
    coordinator_of,
    is_held,
    launch,
    messages,
    processes_in,
    until,
    wait_until,
)
from tests.support.project import GENERATORS, INKDRY, LAUNCH, MAKE, TESTS, finish, inkdry, run, start

SLOW_HEADER = """
    add_custom_command(OUTPUT value.h COMMAND sh ${CMAKE_SOURCE_DIR}/gen.sh)
    add_executable(app main.c value.h)
    target_include_directories(app PRIVATE ${CMAKE_BINARY_DIR})
"""


@pytest.fixture
def go(tmp_path):
    return tmp_path / "go"


def slow_header(project, go):
    """Half of the header is a program that compiles, and is wrong."""
    script = f"echo '#define VALUE 4\\' > value.h; echo $$ > {go}.pid; {until(go)}; echo 2 >> value.h"
    return project.write({"CMakeLists.txt": PROJECT + SLOW_HEADER, "main.c": APP, "gen.sh": script})


def half_way(project, go, **options):
    """The running build, and its generator's pid."""
    build = start("cmake", "--build", project.binary, "-j4", **options)
    pid = Path(f"{go}.pid")
    return build, int(wait_until(lambda: pid.exists() and pid.read_text()))


def assert_nothing_is_left(project):
    wait_until(lambda: not processes_in(project.binary))


@pytest.mark.parametrize("generator", GENERATORS)
@pytest.mark.parametrize("victim", ["producer", "launcher", "build", "everything"])
def test_half_written_file_is_not_trusted_after_a_kill(project, go, generator, victim):
    slow_header(project, go).configure(generator=generator)
    build, producer = half_way(project, go)
    running = processes_in(project.binary)
    if victim == "everything":
        os.kill(coordinator := coordinator_of(project.binary), signal.SIGSTOP)
    if victim in ("build", "everything"):
        for pid, words in running.items():  # Ninja gives each job a group of its own
            if "inkdry-coordinator" not in words and not words.startswith("sleep"):
                run("kill", "-KILL", str(pid))
    else:
        launcher = next(pid for pid, words in running.items() if "inkdry-launch --step" in words)
        os.kill(producer if victim == "producer" else launcher, signal.SIGKILL)
    if victim == "everything":
        os.kill(coordinator, signal.SIGKILL)
    assert finish(build).returncode != 0
    assert_nothing_is_left(project)
    assert load(str(project.binary)).truncated == (victim == "everything")

    go.touch()
    again = project.build()
    if again.returncode:
        assert generator == MAKE
        assert "reads value.h, which is not finished" in again.output
        (project.binary / "value.h").unlink()
        project.build(check=True)
    assert project.app_is_right()


def test_plain_make_does_trust_the_half_written_file(project, go):
    slow_header(project, go).configure(generator=MAKE, way="plain")
    build, _ = half_way(project, go)
    os.killpg(build.pid, signal.SIGKILL)
    finish(build)
    project.build(check=True)
    assert not project.app_is_right()


@pytest.mark.parametrize("generator", GENERATORS)
def test_build_outlives_its_coordinator(project, go, generator):
    slow_header(project, go).configure(generator=generator)
    build, _ = half_way(project, go)
    os.kill(coordinator_of(project.binary), signal.SIGKILL)
    go.touch()
    assert len(messages(finish(build, check=True))) == 1
    assert project.app_is_right()
    assert_nothing_is_left(project)
    assert "coordinator was lost" in inkdry("check", project.binary).output
    assert messages(project.write({"main.c": APP + "\n"}).build(check=True)) == []


@pytest.mark.parametrize("reader", ["cat f", "python3 -c 'print(open(\"f\").read())'"])
def test_ctrl_c_ends_a_held_command_without_wet_bytes(tmp_path, go, reader):
    (tree := tmp_path / "tree").mkdir()
    writer = launch(f"echo half > f; {until(go)}", tree)
    wait_until((tree / "f").exists)
    held = launch(f"exec {reader}", tree)
    assert is_held(held)
    os.killpg(held.pid, signal.SIGINT)
    result = finish(held)
    assert (result.returncode, result.stdout) == (-signal.SIGINT, "")
    go.touch()
    finish(writer, check=True)
    wait_until(lambda: not processes_in(tree))
    assert sorted(action.exit for action in load(str(tree)).actions) == [0, 130]


def test_shell_tidies_up_after_ctrl_c_has_killed_its_held_child(tmp_path, go):
    (tree := tmp_path / "tree").mkdir()
    writer = launch(f"echo half > f; {until(go)}", tree)
    wait_until((tree / "f").exists)
    held = launch("trap 'sleep 2.5; echo tidied; exit 3' INT; cat f", tree)
    assert is_held(held)
    os.killpg(held.pid, signal.SIGINT)
    result = finish(held)
    go.touch()
    finish(writer, check=True)
    assert (result.returncode, result.stdout) == (3, "tidied\n")


@pytest.mark.parametrize("trouble", ["full", "read-only"])
@pytest.mark.parametrize("guard", ["wait", "refuse"])
def test_state_directory_that_cannot_be_written(project, tmp_path, trouble, guard):
    project.copy("corpus/race-half-written-header").configure()
    (state := project.binary / ".inkdry").mkdir(exist_ok=True)
    mount = ["--ro-bind", state, state] if trouble == "read-only" else ["--size", "4096", "--tmpfs", state]
    script = f"(cat /dev/zero > {state}/filler) 2> /dev/null; cmake --build {project.binary} -j8"
    result = run("bwrap", "--dev-bind", "/", "/", *mount, "sh", "-c", script, env={"INKDRY_GUARD": guard})
    if guard == "refuse":
        assert "INKDRY_GUARD=refuse runs nothing unchecked" in result.output
    else:
        assert sum("warning" in line for line in messages(result)) == 1
    assert project.app_is_right() == (guard == "wait")


def test_build_directory_deleted_in_mid_build(project, go):
    slow_header(project, go).configure()
    build, _ = half_way(project, go)
    shutil.rmtree(project.binary)
    go.touch()
    assert "Traceback" not in finish(build).output
    assert_nothing_is_left(project)
    assert not project.binary.exists()


@pytest.mark.parametrize("status", [0, 1])
def test_no_file_appears_once_the_build_has_returned(project, status):
    """Or `make && rm -rf build` would now and then find the directory not empty."""
    listing = "find .inkdry | sort"
    makefile = f"""
        listing: ; {listing}
        app: ; {LAUNCH} cc main.c -o app
        left: ; {LAUNCH} sh -c 'echo half > left; exit {status}'
    """
    project.write({"Makefile": makefile, "main.c": "int main(void) {}"})
    before = run("make", "-sk", "app", "left", "listing", cwd=project.source).stdout.split()
    wait_until(lambda: not processes_in(project.source))
    assert len(load(str(project.source)).actions) == 2
    assert run("sh", "-c", listing, cwd=project.source).stdout.split() == [it for it in before if "/live/" not in it]
    assert finish(launch("cat left", project.source)).returncode == (75 if status else 0)


def test_build_directory_moved_afterwards(project, go):
    go.touch()
    slow_header(project, go).configure().build(check=True)
    moved = project.binary.rename(project.binary.with_name("elsewhere"))
    assert len(load(str(moved)).actions) == 3
    assert inkdry("check", moved).returncode == 0


def test_two_builds_at_once_in_one_directory(project, go):
    slow_header(project, go).configure(generator=MAKE)
    first, _ = half_way(project, go)
    second = start("make", "-C", project.binary)
    assert is_held(second)
    go.touch()
    for build in (first, second):
        assert "Traceback" not in finish(build).output
    assert_nothing_is_left(project)
    assert project.app_is_right()
    assert not load(str(project.binary)).truncated


def test_low_limit_on_open_files(tmp_path):
    jobs = " ".join(f"job{number}" for number in range(40))
    (tmp_path / "Makefile").write_text(f"all: {jobs}\njob%:\n\tsleep 1; touch $@\n")
    result = run("sh", "-c", f"ulimit -n 64; {INKDRY} run -- make -j40", cwd=tmp_path, check=True)
    assert len(list(tmp_path.glob("job*"))) == 40
    log = load(str(tmp_path))
    assert len(log.actions) == 40 or (log.gaps and len(messages(result)) == 1)


@pytest.fixture
def no_listener(tmp_path):
    run("cc", TESTS / "support/no_listener.c", "-o", tmp_path / "no_listener", check=True)
    return lambda error=errno.EBUSY: [tmp_path / "no_listener", str(error)]


@pytest.mark.parametrize(("name", "error"), [("half-written-header", errno.EBUSY), ("library-by-path", errno.ENOSYS)])
def test_without_a_listener_what_is_named_is_still_guarded(project, no_listener, name, error):
    project.copy(f"corpus/race-{name}").configure()
    project.runner = no_listener(error)
    assert sum("warning" in line for line in messages(project.build(check=True))) == 1
    assert project.app_is_right()
    assert all(action["unchecked"] for action in project.actions())
    assert "seccomp" in run(*no_listener(error), INKDRY, "doctor").stdout


def test_without_a_listener_refuse_mode_runs_nothing(tmp_path, no_listener):
    result = run(*no_listener(), LAUNCH, "touch", "ran", cwd=tmp_path, env={"INKDRY_GUARD": "refuse"})
    assert result.returncode == 75
    assert not (tmp_path / "ran").exists()


def test_only_its_own_user_reaches_the_coordinator(tmp_path, go):
    action = launch(f"touch begun; {until(go)}", tmp_path, env={"INKDRY_DIR": tmp_path / ".inkdry"})
    wait_until((tmp_path / "begun").exists)
    (link,) = (tmp_path / ".inkdry/live").iterdir()
    place = link.readlink().parent.lstat()
    assert (place.st_uid, stat.S_IMODE(place.st_mode)) == (os.geteuid(), 0o700)
    if os.geteuid() == 0:
        connect = f"import socket; socket.socket(socket.AF_UNIX).connect({str(link.readlink())!r})"
        assert run("/usr/bin/python3", "-c", connect).returncode == 0
        assert "PermissionError" in run("/usr/bin/python3", "-c", connect, user=65534, cwd="/").stderr
    go.touch()
    finish(action, check=True)


@pytest.mark.parametrize("planted", ["writable", "owned"][: 2 if os.geteuid() == 0 else 1])
def test_state_that_another_user_could_have_planted_is_not_used(tmp_path, planted):
    (tmp_path / "CMakeCache.txt").write_text(f"CMAKE_HOME_DIRECTORY:INTERNAL={tmp_path}-source\n")
    finish(launch("echo half > f; false", tmp_path))
    wait_until(lambda: not processes_in(tmp_path))
    assert finish(launch("cat f", tmp_path)).returncode == 75
    wait_until(lambda: not processes_in(tmp_path))
    state = tmp_path / ".inkdry"
    state.chmod(0o777) if planted == "writable" else os.chown(state, 65534, 65534)
    before = sorted(state.rglob("*"))
    result = finish(launch("cat f", tmp_path), check=True)
    assert result.stdout == "half\n"
    assert "cannot be used" in result.stderr
    assert sorted(state.rglob("*")) == before


@pytest.mark.parametrize("moment", ["held", "later"])
def test_lost_coordinator_gives_no_reader_a_half_written_file(tmp_path, go, moment):
    (tree := tmp_path / "tree").mkdir()
    writer = launch(f"echo half > f; {until(go)}; echo whole >> f", tree)
    wait_until((tree / "f").exists)
    reader = launch("cat f" if moment == "held" else f"echo begun; {until(tmp_path / 'lost')}; cat f", tree)
    assert is_held(reader) if moment == "held" else reader.stdout.readline()
    os.kill(coordinator_of(tree), signal.SIGKILL)
    (tmp_path / "lost").touch()
    result = finish(reader)
    go.touch()
    finish(writer, check=True)
    assert (result.returncode, result.stdout) == (75, "")
    assert f"the coordinator was lost, and {tree}/f may be unfinished" in result.stderr
    assert (tree / "f").read_text() == "half\nwhole\n"


@pytest.mark.parametrize("guard", ["wait", "refuse"])
def test_unreadable_memory_falls_back_or_refuses(project, tmp_path, guard):
    run("cc", TESTS / "shims/hide_memory.c", "-o", tmp_path / "hide_memory", check=True)
    project.copy("corpus/race-half-written-header").configure()
    project.runner = [tmp_path / "hide_memory"]
    result = project.build(env={"INKDRY_GUARD": guard})
    assert "this system hides a command's memory" in result.output
    assert project.app_is_right() == (result.returncode == 0) == (guard == "wait")
    assert all(action["unchecked"] for action in project.actions())
