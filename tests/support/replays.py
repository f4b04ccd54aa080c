"""What the tests of `diff`, `pack` and `replay` share."""

import hashlib
import json
import os
import signal
import time
from pathlib import Path

from launcher.log.records import Action, Command, Header, Log, Version
from launcher.log.writer import write_log
from tests.support.project import INKDRY, finish, inkdry, run, start


def as_json(*argv, status=None, **options):
    """The result of a command for scripts. It must end with `status`, if that is given, and print no traceback."""
    result = inkdry(*argv, "--format", "json", **options)
    assert result.returncode in ((0, 1) if status is None else (status,)), result.output
    return json.loads(result.stdout)


def findings_of(build):
    """Without the notes on needless dependencies, which come and go with the machine's load."""
    return [one for one in as_json("check", build)["findings"] if one["kind"] != "needless-dependency"]


def base_names(paths):
    return sorted(path.rpartition("/")[2] for path in paths)


def blamed(report):
    """The causes of each divergent output, by its base name."""
    return {name: entry["causes"] for entry in report["divergent"] for name in base_names(entry["outputs"])}


def reasons(report):
    """Each (reason, base name) for which an action went unchecked."""
    doubts = [doubt for entry in report["unchecked"] for doubt in entry["doubts"]]
    return {(doubt["reason"], name) for doubt in doubts for name in base_names(doubt["paths"]) or [None]}


def assert_identical(report, count=None):
    assert (report["divergent"], report["unchecked"]) == ([], []), json.dumps(report, indent=1)
    assert report["replayed"] == report["identical"] == (count or report["replayed"]) > 0


def half_replayed(log, scratch, env, *prefix):
    """A running replay, one of whose commands has made a file named `begun`, and that file's directory."""
    scratch.mkdir()
    process = start(*prefix, INKDRY, "replay", log, env=env | {"TMPDIR": scratch})
    while not (places := [place for place, _, names in os.walk(scratch) if "begun" in names]):
        assert process.poll() is None
        time.sleep(0.02)
    return process, Path(places[0])


def assert_interruption_leaves_nothing(log, scratch, env, to_worker=False):
    """Any thread may be the one to get Ctrl-C."""
    process, _ = half_replayed(log, scratch, env)
    workers = set(map(int, os.listdir(f"/proc/{process.pid}/task"))) - {process.pid}
    os.kill(workers.pop() if to_worker else process.pid, signal.SIGINT)
    assert finish(process, timeout=90).returncode == -signal.SIGINT
    assert list(scratch.iterdir()) == []


def without_bubblewrap(directory):
    """An environment in which bubblewrap fails, as it does where user namespaces are forbidden."""
    program = Path(directory, "no-namespaces", "bwrap")
    program.parent.mkdir(exist_ok=True)
    program.write_text("#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2\nexit 1\n")
    program.chmod(0o755)
    return {"PATH": f"{program.parent}:{os.environ['PATH']}"}


def both_confinements(directory):
    """The environments of a replay with bubblewrap and without, for a test that tries both on one build."""
    return {}, without_bubblewrap(directory)


def snapshot(*directories):
    """Enough of every file to tell that nothing has touched it."""
    paths = (path for directory in directories for path in (directory, *Path(directory).rglob("*")))
    return {path: (status.st_size, status.st_ctime_ns) for path in paths for status in [path.lstat()]}


def ninja_project(project, rules, files=None, env=None, check=True):
    """Build, through `inkdry run`, a manifest with a rule for each `"outputs: inputs": command`."""
    lines = ["rule do", "  command = $text"]
    for edge, command in rules.items():
        lines += [f"build {edge.replace(':', ': do', 1)}", f"  text = {command.replace('$', '$$')}"]
    project.write({"build.ninja": "\n".join(lines) + "\n", **(files or {})})
    run("inkdry", "run", "--", "ninja", "-k0", cwd=project.source, env=env, check=check)
    return project.source


def version(path, content, **fields):
    content = content.encode() if isinstance(content, str) else content
    return Version(path, hashlib.sha256(content).hexdigest(), len(content), **fields)


def scripted(name, script="true", **fields):
    """An action written by hand, for what no honest build would record."""
    command = Command(("/bin/sh", "-c", script), "${BUILD}", env={"PATH": "/usr/bin:/bin"})
    return Action(**{"id": name, "kind": "custom", "commands": (command,)} | fields)


def log_of(*actions, source="/project/source", build="/project/build"):
    return Log(header=Header(roots={"SOURCE": str(source), "BUILD": str(build)}), actions=list(actions))


def saved(log, path):
    with open(path, "wb") as file:
        write_log(log, file)
    return path
