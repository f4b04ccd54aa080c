"""Real projects, configured and built by real tools through the installed inkdry."""

import json
import os
import pty
import shutil
import signal
import subprocess
import sys
import textwrap
from contextlib import suppress
from pathlib import Path

TESTS = Path(__file__).resolve().parent.parent
BIN = Path(sys.executable).parent
INKDRY = BIN / "inkdry"
LAUNCH = BIN / "inkdry-launch"
NINJA, MAKE = GENERATORS = ("Ninja", "Unix Makefiles")
REPRODUCIBLE = {"INKDRY_NORMALIZE": "paths,env"}


def environment(**changes):
    """The tests' own environment without the caller's build settings. None removes a variable."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("INKDRY_", "MAKE", "MFLAGS", "CCACHE_"))}
    merged = inherited | {"PATH": f"{BIN}:{os.environ['PATH']}"} | changes
    return {name: str(value) for name, value in merged.items() if value is not None}


def start(*argv, cwd=None, env=None, **options):
    """Start a command in a session of its own, with its output captured as text."""
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    words = [os.fspath(word) for word in argv]
    return subprocess.Popen(
        words, cwd=cwd, env=environment(**env or {}), errors="surrogateescape", start_new_session=True, **streams
    )


def finish(process, timeout=380, check=False):
    """Wait for a started command. The result's `output` is both of its streams."""
    try:
        stdout, stderr = process.communicate(timeout=timeout)
    except BaseException:
        os.killpg(process.pid, signal.SIGKILL)
        raise
    result = subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)
    result.output = (stdout or "") + (stderr or "")
    assert not check or result.returncode == 0, f"{process.args} gave {result.returncode}:\n{result.output}"
    return result


def run(*argv, timeout=380, check=False, **options):
    return finish(start(*argv, **options), timeout, check)


def on_terminal(*argv, **options):
    """All that a command prints where its streams are a terminal."""
    screen, terminal = pty.openpty()
    process = start(*argv, stdin=terminal, stdout=terminal, stderr=terminal, **options)
    os.close(terminal)
    seen = b""
    with open(screen, "rb", buffering=0) as file, suppress(OSError):  # EIO is a terminal's end
        while part := file.read(4096):
            seen += part
    finish(process)
    return seen


def remove(*trees):
    """Unlike `shutil.rmtree`, this does not mind that a coordinator removes its link as it ends."""
    run("rm", "-rf", "--", *trees, check=True)


def inkdry(*argv, **options):
    return run(INKDRY, *argv, **options)


def shown(log, *options):
    """The actions of a log, as `inkdry show` gives them to scripts."""
    lines = inkdry("show", log, "--format", "json", *options, check=True).stdout.splitlines()
    return [json.loads(line) for line in lines]


def cases(prefix):
    """(name, generator, case.json) for each corpus case whose name begins so."""
    found = [(path.parent.name, json.loads(path.read_text())) for path in TESTS.glob(f"corpus/{prefix}*/case.json")]
    return [(name, generator, case) for name, case in sorted(found) for generator in case["generators"]]


class Project:
    """A source tree in `src`, and its build tree in `build`."""

    def __init__(self, directory):
        self.source = Path(directory) / "src"
        self.binary = Path(directory) / "build"
        self.runner = []

    def copy(self, origin):
        """Take the sources from `corpus/NAME`, `scenarios/NAME` or an absolute path."""
        shutil.copytree(TESTS / origin, self.source)
        return self

    def write(self, files):
        for name, text in files.items():
            path = self.source / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(textwrap.dedent(text).lstrip("\n"), errors="surrogateescape")
        return self

    def configure(self, *options, generator=NINJA, way="cmake", env=None):
        """`way` is how inkdry gets in: `cmake`, `run`, `launcher` (the compiler launcher alone) or `plain`."""
        if way == "launcher":
            options += tuple(f"-DCMAKE_{language}_COMPILER_LAUNCHER={LAUNCH}" for language in ("C", "CXX"))
        self.runner = [INKDRY, "run", "--"] if way == "run" else []
        cmake = [INKDRY, "cmake"] if way == "cmake" else ["cmake"]
        run(*cmake, "-G", generator, "-S", self.source, "-B", self.binary, *options, env=env, check=True)
        return self

    def build(self, *options, jobs=8, **settings):
        return run(*self.runner, "cmake", "--build", self.binary, f"-j{jobs}", *options, **settings)

    def save(self, name="saved"):
        """Keep both trees as they are, so that `restore` gives a clean build without configuring again."""
        for tree in (self.source, self.binary):
            shutil.copytree(tree, f"{tree}.{name}", symlinks=True)
        return self

    def restore(self, name="saved"):
        for tree in (self.source, self.binary):
            remove(tree)
            shutil.copytree(f"{tree}.{name}", tree, symlinks=True)
        return self

    def app_is_right(self):
        app = self.binary / "app"
        return app.exists() and run(app).returncode == 0

    def actions(self, *options):
        return shown(self.binary, *options)
