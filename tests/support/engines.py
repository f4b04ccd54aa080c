"""Real daemons of distributed builds, on loopback or Unix sockets, which the tests start and stop."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.support.guarding import processes_in, wait_until
from tests.support.project import INKDRY, LAUNCH, TESTS, inkdry, run, start

ENGINES = TESTS.parent / ".tools/engines"  # tests/run installs them
SCCACHE = ENGINES / "bin/sccache"


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def as_daemon_user():
    """Root's own checkout may be closed to the daemon's user, who then gets root's files under another number."""
    if os.geteuid() or not run("test", "-x", LAUNCH, user=65534, cwd="/").returncode:
        return []
    return ["unshare", "--user", "--map-user=64123", "--map-group=64123"]


class Worker:
    """A distccd, started as `inkdry node` says."""

    def __init__(self, place, name, *options):
        self.name, self.directory, self.port = name, place / name, _free_port()
        self.address = f"127.0.0.1:{self.port}"
        self._diary = place / f"{name}.log"
        self._diary.touch()
        self._diary.chmod(0o666)
        setup = (INKDRY, "node", self.directory, "--name", name, "--port", str(self.port), "--format", "json")
        node = json.loads(run(*as_daemon_user(), *setup, *options, check=True).stdout)
        own = ("--no-detach", "--jobs", "4", "--nice", "0", "--log-level", "info", "--log-file", self._diary)
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self._daemon = start(*as_daemon_user(), *node["command"], *own, env=node["environment"], cwd="/", **quiet)
        wait_until(lambda: "listening on" in self._diary.read_text() or self._daemon.poll() is not None)
        assert self._daemon.poll() is None, self._diary.read_text()

    def compiled(self):
        """The base names of the sources that the daemon itself says it has compiled."""
        return [os.path.basename(line.split()[-1]) for line in re.findall("COMPILE_OK.*", self._diary.read_text())]

    def stop(self):
        if self._daemon.returncode is None:
            os.killpg(self._daemon.pid, signal.SIGKILL)
            self._daemon.wait()

    def processes(self):
        """Its jobs' launchers, and their coordinator."""
        return processes_in(f"\0{self.directory}\0")

    def kill(self):
        """As a power cut would."""
        self.stop()
        for pid in self.processes():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)


class Farm:
    """Workers in a directory that their user can reach, and the settings of their client."""

    def __init__(self, place):
        self.place, self.workers = place, []

    def add(self, name, *options):
        self.workers.append(Worker(self.place, name, *options))
        return self.workers[-1]

    def script(self, name, text):
        (path := self.place / name).write_text(f"#!/bin/sh\n{text}\n")
        path.chmod(0o755)
        return path

    def client(self, *workers, **changes):
        """Without fallback, a compile that does not run remotely fails. Each client forgets the failures of others."""
        return {
            "DISTCC_HOSTS": " ".join(f"{worker.address}/1" for worker in workers or self.workers),
            "DISTCC_DIR": tempfile.mkdtemp(dir=self.place),
            "DISTCC_FALLBACK": "0",
            "DISTCC_IO_TIMEOUT": "100",
            "DISTCC_PAUSE_TIME_MSEC": "20",
        } | changes

    def merge(self, client, *workers, name="merged.jsonl.zst"):
        nodes = [worker.directory for worker in workers or self.workers]
        inkdry("merge", client, *nodes, "-o", self.place / name, check=True)
        return self.place / name


@contextmanager
def distcc_farm():
    with tempfile.TemporaryDirectory(prefix="inkdry-farm-", dir="/tmp") as place:
        os.chmod(place, 0o755)
        farm = Farm(Path(place))
        try:
            yield farm
        finally:
            for worker in farm.workers:
                worker.kill()


@contextmanager
def sccache_settings(place):
    """Its server starts with the first client. On a Unix socket, clients that come at once would each start one."""
    (place / "sccache-config").touch()
    env = {name: None for name in os.environ if name.startswith("SCCACHE_")} | {
        "SCCACHE_SERVER_PORT": _free_port(),
        "SCCACHE_CONF": place / "sccache-config",
        "SCCACHE_DIR": place / "sccache-cache",
        "SCCACHE_IDLE_TIMEOUT": "120",
    }
    try:
        yield env
    finally:
        run(SCCACHE, "--stop-server", env=env, timeout=30)


def sccache_counts(env):
    """Hits and misses, which only the server's own work adds to."""
    stats = json.loads(run(SCCACHE, "--show-stats", "--stats-format=json", env=env, check=True).stdout)["stats"]
    return tuple(sum(stats[name]["counts"].values()) for name in ("cache_hits", "cache_misses"))


def without_network(home):
    """A prefix for icecc, which looks for its daemon in /run, in the home directory and on a port."""
    return ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--tmpfs", "/run", "--setenv", "HOME", home]


@contextmanager
def buildbox():
    """Yields a function that runs a remote action through buildbox-casd, whose sandbox sees this machine's programs."""
    (programs,) = ENGINES.glob("lib/*/site-packages/buildstream/subprojects/buildbox")
    system = [path for path in ("/usr", "/bin", "/lib", "/lib64", "/etc") if os.path.exists(path)]
    python = [path for path in sys.path if os.path.isdir(path)]
    shown = sorted({*system, str(TESTS.parent), sys.prefix, sys.base_prefix, *python})
    outermost = [path for path in shown if not any(path.startswith(f"{other}/") for other in shown)]
    with tempfile.TemporaryDirectory(prefix="inkdry-casd-", dir="/tmp") as place, open(f"{place}/log", "w") as diary:
        address = f"unix:{place}/socket"
        runner = [
            "--staging-mode=copy-or-link",
            *(f"--ro-bind-mount={os.path.realpath(path)}:{path}" for path in outermost),
        ]
        options = [f"--bind={address}", "--reserved=1M", f"--buildbox-run={programs}/buildbox-run"]
        options += [f"--runner-arg={argument}" for argument in runner]
        daemon = start(programs / "buildbox-casd", *options, f"{place}/cache", stdout=diary, stderr=diary)

        def execute(inputs, directory, outputs, argv, destination):
            request = {"inputs": inputs, "directory": directory, "outputs": outputs, "argv": argv, "into": destination}
            client = (ENGINES / "bin/python", TESTS / "support/remote_client.py", address)
            return run(*client, json.dumps(request, default=str), timeout=150)

        try:
            wait_until(lambda: os.path.exists(f"{place}/socket") or daemon.poll() is not None)
            assert daemon.poll() is None, Path(diary.name).read_text()
            yield execute
        finally:
            with suppress(ProcessLookupError):
                os.killpg(daemon.pid, signal.SIGKILL)
            daemon.wait()
