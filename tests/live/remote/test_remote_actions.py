"""The launcher as the first word of a remote action."""

import json
import shlex
import shutil
import tempfile
from pathlib import Path

import pytest

from launcher.log.reader import read_log
from tests.support.engines import buildbox
from tests.support.project import LAUNCH, TESTS, inkdry, run, shown

OBJECT = "CMakeFiles/left.dir/kernel.cpp.o"
HIP = ["/usr/bin/clang++-19", "-x", "hip", "-nogpuinc", "-nogpulib", "--offload-arch=gfx906", "-DVARIANT=left", "-g"]
BARE = ("env", "-i")
REPRODUCIBLY = ("/usr/bin/env", "INKDRY_NORMALIZE=paths,env", LAUNCH)


@pytest.fixture
def local(built):
    return built("scenarios/hip-cuid-path", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON")


def sent(project, source, build):
    """The words of the local compile, for a node that has the trees in other places."""
    commands = json.loads((project.binary / "compile_commands.json").read_text())
    (command,) = (entry["command"] for entry in commands if OBJECT in entry["command"])
    return shlex.split(command.replace(str(project.source), source).replace(str(project.binary), build))


def stage(directory):
    shutil.copytree(TESTS / "scenarios/hip-cuid-path", directory / "src")
    (directory / "build" / OBJECT).parent.mkdir(parents=True)
    return directory


def whole_log(path):
    with open(path, "rb") as file:
        log = read_log(file)
    assert not log.truncated
    return log


def test_a_hip_object_from_random_directories_equals_the_local_one(local, tmp_path):
    plain, logs = set(), []
    for prefix in ("a", "a-longer-name"):
        job = stage(Path(tempfile.mkdtemp(prefix=prefix, dir=tmp_path)))
        words = sent(local, f"{job}/src", f"{job}/build")
        run(*BARE, *words, cwd=job / "build", check=True)
        plain.add((job / "build" / OBJECT).read_bytes())
        run(*BARE, *REPRODUCIBLY, "--log", "out/log", "--roots", "SOURCE=../src", *words, cwd=job / "build", check=True)
        logs.append(whole_log(job / "build/out/log"))
        assert (job / "build" / OBJECT).read_bytes() == (local.binary / OBJECT).read_bytes()
        assert not (job / "build/.inkdry").exists()
    assert len(plain) == 2
    first, second = (log.actions[0] for log in logs)
    assert (first.id, first.command.argv, first.outputs[0].path) == (
        second.id,
        second.command.argv,
        f"${{BUILD}}/{OBJECT}",
    )
    assert "${SOURCE}/kernel.cpp" in {version.path for version in first.inputs}


def test_hip_objects_from_buildbox_equal_the_local_ones(local, tmp_path):
    inputs, fetched = stage(tmp_path / "inputs"), tmp_path / "fetched"
    kernel, without_debug = ["-c", "kernel.cpp", "-o", "kernel.o"], HIP[:-1]
    run(*REPRODUCIBLY, *HIP, *kernel, cwd=inputs / "src", check=True)
    reproducible = (inputs / "src/kernel.o").read_bytes()
    run(LAUNCH, *without_debug, *kernel, cwd=inputs / "src", check=True)
    default = (inputs / "src/kernel.o").rename(tmp_path / "kernel.o").read_bytes()
    with buildbox() as execute:

        def remotely(tree, directory, output, *words):
            result = execute(tree, directory, [output, words[words.index("--log") + 1]], list(words), fetched)
            assert (result.returncode, result.output) == (0, "")
            return (fetched / output).read_bytes()

        words = [*REPRODUCIBLY, "--log", "left.log", "--roots", "SOURCE=../src", *sent(local, "/src", "/build")]
        assert remotely(inputs, "build", OBJECT, *words) == (local.binary / OBJECT).read_bytes()
        top = inputs / "src", "", "kernel.o"
        assert remotely(*top, LAUNCH, "--log", "top.log", *without_debug, *kernel) == default
        assert b"/proc/self" not in remotely(*top, LAUNCH, "--log", "top.log", *HIP, *kernel)
        assert remotely(*top, *REPRODUCIBLY, "--log", "top.log", *HIP, *kernel) == reproducible
    assert whole_log(fetched / "left.log").header.roots == {"SOURCE": "/src", "BUILD": "/build"}
    (action,) = whole_log(fetched / "top.log").actions
    assert (action.command.cwd, action.unchecked, action.observed) == ("/", None, "traced")
    assert "/kernel.cpp" in {version.path for version in action.inputs}


def test_merge_gives_a_remote_action_to_the_client_that_fetched_its_output(tmp_path):
    node, client = tmp_path / "node", tmp_path / "client"
    node.mkdir(), client.mkdir()
    (node / "a.c").write_text("int a;\n")
    run(LAUNCH, "--log", "a.log", "gcc", "-c", "a.c", cwd=node, check=True)
    fetch = f"printf %s {(node / 'a.o').read_bytes().hex()} | tr a-f A-F | basenc --base16 -d > a.o"
    for script in (fetch, "cp a.o copy.o"):
        run(LAUNCH, "sh", "-c", script, cwd=client, check=True)
    inkdry("merge", node / "a.log", client, "-o", tmp_path / "merged", check=True)
    jobs = {action["id"]: [job["used"] for job in action["jobs"]] for action in shown(tmp_path / "merged")}
    assert jobs == {"${SOURCE}/a.o": [True], "${SOURCE}/copy.o": []}


@pytest.mark.parametrize(("script", "status", "recorded"), [("exit 3", 3, 3), ("kill -9 $$", -9, 137)])
def test_a_failed_action_keeps_its_status_and_leaves_its_log(tmp_path, script, status, recorded):
    assert run(LAUNCH, "--log", "log", "/bin/sh", "-c", script, cwd=tmp_path).returncode == status
    assert whole_log(tmp_path / "log").actions[0].exit == recorded


@pytest.mark.parametrize(("guard", "status"), [("wait", 0), ("refuse", 75)])
def test_a_log_that_cannot_be_written_is_said_so(tmp_path, guard, status):
    result = run(LAUNCH, "--log", "/dev/full", "true", cwd=tmp_path, env={"INKDRY_GUARD": guard})
    assert result.returncode == status
    assert "cannot record this job" in result.stderr


@pytest.mark.parametrize(
    "words",
    [
        ("--log",),
        ("--log", "log"),
        ("--log", "log", "--root", "A=b", "true"),
        ("--log", "log", "--roots", "src", "true"),
        ("--log", "a.c", "gcc", "-c", "a.c"),
    ],
)
def test_bad_usage_runs_nothing(tmp_path, words):
    (tmp_path / "a.c").write_text("int a;\n")
    result = run(LAUNCH, *words, cwd=tmp_path)
    assert (result.returncode, len(result.stderr.splitlines())) == (2, 1)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a.c": "int a;\n"}
