"""The guard and the recorder on real LLVM and MLIR tools, and on googletest."""

import hashlib
import os
import shlex
from pathlib import Path

import pytest

from launcher.log.load import load
from launcher.tools.syntax.depfile import prerequisites
from tests.support.guarding import assert_undisturbed, holds
from tests.support.project import GENERATORS, MAKE, NINJA, run

ROUNDS = 5


@pytest.mark.timeout(400)
@pytest.mark.parametrize("options", [(), ("-DSILENT=ON",)], ids=["loud", "silent"])
@pytest.mark.exhaustive
def test_half_written_td(project, options):
    project.copy("scenarios/half-written-td").configure(*options, generator=MAKE).save()
    for _ in range(ROUNDS):
        project.restore().build(check=True)
        assert run(project.binary / "app", check=True).stdout.strip() == "40 of 40 ops"
    plain = {"INKDRY_DISABLE": "1"}
    assert any(project.restore().build(env=plain).returncode or not project.app_is_right() for _ in range(10))


def test_half_written_td_under_inkdry_run_and_its_fixed_twin(project):
    project.copy("scenarios/half-written-td").configure("-DSILENT=ON", generator=MAKE, way="run").save()
    project.build(check=True)
    assert project.app_is_right()
    project.restore().configure("-DFIXED=ON", generator=MAKE, way="run")
    assert_undisturbed(project, project.build())


@pytest.mark.timeout(400)
@pytest.mark.parametrize(("generator", "way", "rounds"), [(NINJA, "cmake", ROUNDS), (MAKE, "run", 1)])
@pytest.mark.exhaustive(usual=1)
def test_tool_not_built(project, tmp_path, generator, way, rounds):
    """ccache spares the later rounds their compile; the link of the tool still comes after its first use."""
    cache = {"CCACHE_DIR": tmp_path / "ccache"}
    project.copy("scenarios/tool-not-built")
    project.configure("-DCMAKE_CXX_COMPILER_LAUNCHER=ccache", generator=generator, way=way).save()
    plain = project.build(env={"INKDRY_DISABLE": "1", "CCACHE_DISABLE": "1"})
    assert plain.returncode != 0
    assert "mini-opt: not found" in plain.output
    for _ in range(rounds):
        project.restore().build(env=cache, check=True)
        assert run(project.binary / "app", check=True).stdout.strip() == "42 (want 42)"


@pytest.mark.parametrize("generator", GENERATORS)
def test_prebuilt_tool_is_not_waited_for(project, generator):
    project.copy("scenarios/tool-not-built").configure("-DPREBUILT=ON", generator=generator)
    assert_undisturbed(project, project.build())


@pytest.mark.timeout(600)
@pytest.mark.parametrize("generator", GENERATORS)
def test_mlir_dialect(built, generator):
    project = built("scenarios/mlir-dialect", "-DCMAKE_CXX_FLAGS=-g", generator=generator)
    assert project.app_is_right()
    assert holds(project.binary) == []
    runs = project.actions("--kind", "tablegen")
    assert len(runs) == 7
    for action in runs:
        read = {os.path.basename(one["path"]) for one in action["inputs"]}
        assert {"FlipOps.td", "FlipBase.td", "OpBase.td", "mlir-tblgen"} <= read
    again = project.build(check=True).output
    assert "no work to do" in again if generator == NINJA else "Building" not in again and "Linking" not in again


@pytest.mark.timeout(600)
def test_googletest_is_recorded_truly(built):
    project = built("/usr/src/googletest", "-DCMAKE_CXX_FLAGS=-g", "-DBUILD_GMOCK=OFF")
    log = load(str(project.binary))
    depfiles = {action.depfile for action in log.actions}  # Ninja has deleted them
    versions = {one for action in log.actions for one in (*action.inputs, *action.outputs) if one.path not in depfiles}
    assert len(versions) > 300
    for version in versions:
        assert version.sha256 == hashlib.sha256(Path(log.roots.expand(version.path)).read_bytes()).hexdigest()

    compiles = [action for action in log.actions if action.kind == "compile"]
    assert len(compiles) == 2
    for action in compiles:
        words = [log.roots.expand(word) for word in action.command.argv]
        listing = run(*words[: words.index("-MD")], "-M", words[-1], cwd=project.binary, check=True).stdout
        listed = {log.roots.path(os.path.realpath(name)) for name in prerequisites(listing.encode())}
        assert len(listed) > 20, shlex.join(words)
        assert listed <= {version.path for version in action.inputs}
        assert any(path.endswith("/cc1plus") for path in action.executed)
        assert action.missing
