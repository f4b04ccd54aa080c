"""Fixtures for every test."""

import fcntl
import hashlib
import os
import shutil
import signal

import pytest
from hypothesis import HealthCheck, settings

from tests.support.project import NINJA, REPRODUCIBLE, Project

# No test asserts a time. Where CI is set, hypothesis also tries the same examples in every run.
settings.register_profile("untimed", settings.default, deadline=None, suppress_health_check=[HealthCheck.too_slow])
settings.load_profile("untimed")


def pytest_configure():
    """Started in the background or by nohup, the tests would hand on these signals ignored."""
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.fixture(scope="session", autouse=True)
def private_state(tmp_path_factory):
    """A build that runs in its source tree keeps its state under this variable. All workers share one."""
    os.environ["XDG_STATE_HOME"] = str(shared_directory(tmp_path_factory) / "state")


def shared_directory(tmp_path_factory):
    base = tmp_path_factory.getbasetemp()
    return base.parent if "PYTEST_XDIST_WORKER" in os.environ else base


def pytest_collection_modifyitems(items):
    """One test takes a fifth of the whole run's time, so it must not be among the last to begin."""
    items.sort(key=lambda item: item.path.name != "test_run_autotools.py")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """Build a costly project once, reproducibly, for all tests and workers. Whoever gets it leaves it unchanged."""
    base = shared_directory(tmp_path_factory)

    def build(origin, *options, generator=NINJA, way="cmake", env=None):
        env = REPRODUCIBLE | (env or {})
        directory = base / hashlib.sha256(repr((origin, options, generator, way, env)).encode()).hexdigest()[:12]
        project, done = Project(directory), directory / "done"
        with open(f"{directory}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not done.exists():
                shutil.rmtree(directory, ignore_errors=True)
                project.copy(origin).configure(*options, generator=generator, way=way, env=env)
                project.build(jobs=4, env=env, timeout=600, check=True)
                done.touch()
        return project

    return build
