"""Fixtures for every test."""

import fcntl
import hashlib
import os
import shutil
import signal
import zlib
from collections import defaultdict

import pytest
from hypothesis import HealthCheck, settings

from tests.support.project import NINJA, REPRODUCIBLE, Project

VARIANTS = {"browser", "cmake", "compiler", "generator", "make", "ninja"}  # parameters that only choose a tool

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


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="run every variant of each test, and the exhaustive tests")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--all"):
        chosen = usual_tests(items)
        config.hook.pytest_deselected(items=[item for item in items if item not in chosen])
        items[:] = [item for item in items if item in chosen]
    items.sort(key=lambda item: item.path.name != "test_run_autotools.py")  # the longest test must not begin last


def usual_tests(items):
    """Those that fit into CI: each case with one of its tools, and a sample of the cases of each `exhaustive` test."""
    tests = defaultdict(lambda: defaultdict(list))
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        case = repr([value for name, value in parameters.items() if name not in VARIANTS])
        tests[item.path, item.originalname][item.name if VARIANTS.isdisjoint(parameters) else case].append(item)
    chosen = set()
    for (_, name), cases in tests.items():
        turn = zlib.crc32(name.encode())
        one_each = [variants[(turn + number) % len(variants)] for number, variants in enumerate(cases.values())]
        marker = one_each[0].get_closest_marker("exhaustive")
        count = marker.kwargs.get("usual", 0) if marker else len(one_each)
        chosen.update(one_each[number * len(one_each) // count] for number in range(count))
    return chosen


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
