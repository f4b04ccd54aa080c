"""The launcher under AddressSanitizer and UndefinedBehaviorSanitizer, on real builds and on random paths."""

import os
import random
import sys

import pytest

from launcher.log.load import load
from tests.support.project import BIN, MAKE, TESTS, run

SHIMS = TESTS.parent / "shims"
FLAGS = ["-g", "-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("sanitized")
    # Linked in, since the launcher may be started with a library preloaded.
    run(sys.executable, SHIMS / "build.py", prefix, env={"CFLAGS": " ".join([*FLAGS, "-static-libasan"])}, check=True)
    (prefix / "bin/inkdry-coordinator").symlink_to(BIN / "inkdry-coordinator")
    assert "__asan_init" in run("nm", prefix / "bin/inkdry-launch").stdout
    return prefix


@pytest.fixture
def sanitized(prefix, tmp_path):
    """The launcher lives briefly, and frees little."""
    yield {"ASAN_OPTIONS": f"detect_leaks=0:log_path={tmp_path}/report", "UBSAN_OPTIONS": f"log_path={tmp_path}/report"}
    assert [report.read_text() for report in tmp_path.glob("report.*")] == []


@pytest.mark.parametrize(
    ("name", "words", "passes"),
    [
        ("race-external-project", "-j8", True),
        ("race-reader-first", "-j1 app header", True),
        ("race-reader-first", "-j1 app header INKDRY_GUARD=refuse", False),
    ],
    ids=["held", "run-early", "refused"],
)
@pytest.mark.exhaustive(usual=1)
def test_holds_refusals_and_nested_builds(project, prefix, sanitized, name, words, passes):
    """With one job, the reader takes the only slot, so what follows does not depend on timing."""
    project.copy(f"corpus/{name}").configure(generator=MAKE, way="plain")
    preload = {"LD_PRELOAD": prefix / "share/inkdry/libinkdry-jobs.so"}
    result = run("make", *words.split(), cwd=project.binary, env=sanitized | preload)
    assert project.app_is_right() == passes, result.output
    assert ("inkdry: refused" in result.output) != passes, result.output


def test_job_is_handed_over(prefix, sanitized, tmp_path):
    (tmp_path / "Makefile").write_text("job: ; echo made > $@\n")
    dormant = f"INKDRY_LD_PRELOAD={prefix}/share/inkdry/libinkdry-jobs.so"
    run(prefix / "bin/inkdry-launch", "env", dormant, "make", cwd=tmp_path, env=sanitized, check=True)
    assert [bool(action.parent) for action in load(str(tmp_path)).actions] == [True, False]


READER = """
import sys
for path in open(sys.argv[1]).read().split("\\n"):
    try:
        print(open(path).read())
    except OSError as error:
        print(error.errno)
"""


def test_random_paths_resolve_as_the_kernel_resolves_them(prefix, sanitized, tmp_path):
    chance, tree = random.Random(1), tmp_path / "tree"
    parts = ["a", "b", "f", "g", "l", "m", ".", "..", "", "none"]

    def path(longest):
        start = chance.choice(["", "", f"{tree}/", "/proc/self/cwd/"])
        return start + "/".join(chance.choices(parts, k=chance.randint(1, longest))).lstrip("/")

    for directory in (tree / name for name in ("", "a", "b", "a/a", "a/b", "b/a")):
        directory.mkdir()
        for name in "fg":
            (directory / name).write_text(str(directory / name))
        for name in "lm":
            (directory / name).symlink_to(path(2) or "f")
    paths = [path(6) for _ in range(5000)] + ["a/" * 3000, "x" * 300, "./" * 2040 + "f", "y" * 5000]
    (tmp_path / "paths").write_text("\n".join(paths))

    reader = [sys.executable, "-I", "-c", READER, tmp_path / "paths"]
    plain = run(*reader, cwd=tree, check=True).stdout
    assert run(prefix / "bin/inkdry-launch", *reader, cwd=tree, env=sanitized, check=True).stdout == plain
    log = load(str(tree))
    recorded = {log.roots.expand(one.path) for one in log.actions[0].inputs if one.path.startswith("${")}
    assert recorded == set(filter(os.path.isabs, plain.splitlines()))
    assert len(recorded) > 8


def test_noise_as_messages(tmp_path):
    sources = [TESTS / "support/wire_fuzz.c", SHIMS / "launch/wire.c"]
    run("cc", "-D_GNU_SOURCE", *FLAGS, *sources, "-o", tmp_path / "fuzz", check=True)
    assert 1000 < int(run(tmp_path / "fuzz", check=True).stdout) < 20000
