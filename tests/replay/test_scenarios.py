"""`diff`, `pack` and `replay` on googletest, on an MLIR dialect, and on a TableGen backend that follows the heap."""

import json

import pytest

from tests.support.project import Project, inkdry, run
from tests.support.replays import as_json, assert_identical, base_names, blamed

GOOGLETEST = ("/usr/src/googletest", "-DCMAKE_CXX_FLAGS=-g", "-DBUILD_GMOCK=OFF")
DIALECT = ("scenarios/mlir-dialect", "-DCMAKE_CXX_FLAGS=-g")
POINTER_ORDER = "scenarios/pointer-order-tblgen"
UNPINNED = {"INKDRY_NORMALIZE": "paths"}


def replayed_without_trees(project, bundle):
    """The build is shared with other tests, so its trees are hidden from the replay and not deleted."""
    hidden = ["bwrap", "--dev-bind", "/", "/", "--tmpfs", project.source.parent]
    assert run(*hidden, "test", "-e", project.source).returncode == 1
    return json.loads(run(*hidden, "inkdry", "replay", bundle, "--format", "json", timeout=580).stdout)


@pytest.mark.timeout(900)
@pytest.mark.parametrize("recipe", [GOOGLETEST, DIALECT], ids=["googletest", "mlir-dialect"])
@pytest.mark.exhaustive(usual=1)
def test_a_bundle_replays_without_its_trees(built, tmp_path, recipe):
    project = built(*recipe)
    inkdry("pack", project.binary, "-o", tmp_path / "bundle", check=True)
    assert_identical(replayed_without_trees(project, tmp_path / "bundle"), len(project.actions()))
    assert as_json("diff", project.binary, tmp_path / "bundle", status=0)["roots"] == []


@pytest.mark.timeout(900)
def test_one_tablegen_run_packs_small_enough_for_a_bug_report(built, tmp_path):
    project = built(*DIALECT)
    inkdry("pack", project.binary, "-o", tmp_path / "bundle", "--only", "FlipOps.h.inc", check=True)
    assert (tmp_path / "bundle").stat().st_size < 20_000
    assert_identical(replayed_without_trees(project, tmp_path / "bundle"), 1)


@pytest.mark.timeout(900)
@pytest.mark.parametrize("fixed", [False, True])
@pytest.mark.exhaustive
def test_a_generator_that_follows_the_heap_is_traced_and_named(tmp_path, fixed):
    first, second = (Project(tmp_path / name).copy(POINTER_ORDER) for name in ("one", "other"))
    for project in (first, second):
        project.configure(f"-DFIXED={fixed}").build(env=UNPINNED, check=True)
    names = [
        name for name in ("High", "Low") if len({(p.binary / f"{name}.inc").read_text() for p in (first, second)}) > 1
    ]
    assert bool(names) != fixed
    report = as_json("diff", first.binary, second.binary, status=int(not fixed))
    roots = {(*base_names(root["outputs"]), root["cause"]) for root in report["roots"]}
    assert roots == {(f"{name}.inc", "same inputs, different outputs") for name in names}
    assert base_names(report["derived"]) == ["app"] * (not fixed) + [f"{name.lower()}.c.o" for name in names]

    for generated in first.binary.glob("*.inc"):  # the generators run again, now with the default pins
        generated.unlink()
    first.build(check=True)
    only = ["--only", "tablegen"] * fixed  # the rest is the same in both, and costly
    report = as_json("replay", first.binary, "--vary", *only, status=int(not fixed), timeout=580)
    assert blamed(report) == ({} if fixed else {"High.inc": ["address"], "Low.inc": ["address"]})
    assert (report["unchecked"], report["not_run"]) == ([], [])
