"""Racy builds behind distcc, ccache, icecc and sccache."""

import time
from contextlib import ExitStack

import pytest

from tests.support.engines import SCCACHE, distcc_farm, sccache_counts, sccache_settings, without_network
from tests.support.findings import fixes
from tests.support.guarding import PROJECT, holds, launch, wait_until
from tests.support.project import LAUNCH, MAKE, NINJA, REPRODUCIBLE, finish, run, shown

ENGINES = ("distcc", "ccache+distcc", "icecc", "ccache+icecc", "sccache")
FIXES = {"half-written-header": "add_dependencies(app header)", "shell-redirect": "add_dependencies(app rows)"}


class Engine:
    """The launcher to configure, the environment to build in, and a count of the jobs that its daemon did."""

    def __init__(self, name, project, stack):
        place = project.source.parent
        *cache, engine = name.split("+")
        self.launcher, self.env, self.jobs = f"-DCMAKE_C_COMPILER_LAUNCHER={engine}", {}, None
        self.runner = without_network(place) if engine == "icecc" else []
        if engine == "distcc":
            farm = stack.enter_context(distcc_farm())
            worker = farm.add("worker", "cc")
            self.env, self.jobs = farm.client(), lambda: len(wait_until(worker.compiled))
        elif engine == "sccache":
            self.launcher, self.env = (
                f"-DCMAKE_C_COMPILER_LAUNCHER={SCCACHE}",
                stack.enter_context(sccache_settings(place)),
            )
            self.jobs = lambda: sum(sccache_counts(self.env))
        if cache:
            self.launcher = "-DCMAKE_C_COMPILER_LAUNCHER=ccache"
            self.env |= {"CCACHE_PREFIX": engine, "CCACHE_DIR": place / "ccache"}


@pytest.fixture
def engine(project):
    with ExitStack() as stack:
        yield lambda name: Engine(name, project, stack)


@pytest.mark.parametrize("name", ENGINES)
@pytest.mark.parametrize(
    ("case", "generator", "normalize"),
    [("half-written-header", NINJA, {}), ("shell-redirect", MAKE, REPRODUCIBLE)],
    ids=["default", "reproducible"],
)
@pytest.mark.exhaustive(usual=5)
def test_a_race_is_healed_and_found_behind_each_engine(project, engine, name, case, generator, normalize):
    chosen = engine(name)
    project.copy(f"corpus/race-{case}").configure(chosen.launcher, generator=generator)
    project.runner = chosen.runner
    project.build(env=chosen.env | normalize, check=True)
    assert project.app_is_right()
    assert chosen.jobs is None or chosen.jobs() == 1
    assert fixes(project.binary) == [FIXES[case]]
    (action,) = project.actions("--kind", "compile")
    assert action["notes"]["engine"] == name.replace("+", " ")
    assert action["observed"] == ("depfile" if name == "sccache" else "traced")
    assert any(word.startswith("-ffile-prefix-map=") for word in action["ran"] or ()) == bool(normalize)
    assert all(version["sha256"] for version in action["inputs"] if version["path"].startswith("$"))


@pytest.mark.parametrize("name", ["distcc", "icecc", "sccache"])
def test_without_inkdry_each_engine_takes_half_a_file(project, engine, name):
    chosen = engine(name)
    project.copy("corpus/race-shell-redirect")
    (project.source / "gen.sh").write_text("echo 1, 2,; until [ -e app ]; do sleep 0.05; done; echo 3, 4,")
    lists = project.source / "CMakeLists.txt"
    lists.write_text(
        lists.read_text().replace("sleep 0.3", 'sh -c "until [ -s rows.inc ]; do sleep 0.05; done" VERBATIM')
    )
    project.configure(chosen.launcher, way="plain").runner = chosen.runner
    project.build(env=chosen.env, check=True)
    assert not project.app_is_right()


@pytest.mark.parametrize("name", ["distcc", "sccache"])
def test_the_fixed_twin_is_not_held(project, engine, name):
    chosen = engine(name)
    project.copy("corpus/race-shell-redirect").configure(chosen.launcher, "-DFIXED=ON").build(
        env=chosen.env, check=True
    )
    assert project.app_is_right()
    assert (holds(project.binary), fixes(project.binary)) == ([], [])


def test_distccs_slot_locks_do_not_pass_for_order(project, engine):
    chosen = engine("distcc")
    generator = project.copy("corpus/race-shell-redirect").source / "gen.sh"
    generator.write_text(f"distcc cc -E -x c /dev/null > /dev/null\n{generator.read_text()}")
    project.configure(chosen.launcher).build(env=chosen.env, check=True)
    assert project.app_is_right()
    assert len(fixes(project.binary)) == 1
    assert not any(action["locks"] for action in project.actions("--details"))


@pytest.mark.parametrize("way", ["launcher", "script"])
def test_a_server_that_an_action_starts_serves_the_whole_build_and_the_next(project, engine, way):
    chosen = engine("sccache")
    sources = {f"{name}.c": f'#include "{name}.h"\n' for name in "abcdef"}
    headers = {f"{name}.h": f"int {name};\n" for name in "abcdef"} | {"main.c": "int main(void) { return 0; }\n"}
    lists = f"{PROJECT}add_executable(app {' '.join(sources)} main.c)\n"
    project.write({"CMakeLists.txt": lists, "cache": f'#!/bin/sh\nexec {SCCACHE} "$@"\n'} | sources | headers)
    (project.source / "cache").chmod(0o755)
    project.configure(chosen.launcher if way == "launcher" else f"-DCMAKE_C_COMPILER_LAUNCHER={project.source}/cache")
    for counts in ((0, 7), (7, 7)):
        project.build("--clean-first", env=chosen.env, timeout=80, check=True)
        assert project.app_is_right()
        assert sccache_counts(chosen.env) == counts
        for action in filter(lambda action: action["id"].endswith(".o"), project.actions()):
            stem = action["id"].rpartition("/")[2].partition(".")[0]
            read = {version["path"] for version in action["inputs"] if version["path"].endswith((".c", ".h"))}
            assert {path for path in read if path.startswith("$")} == {
                f"${{SOURCE}}/{name}" for name in (f"{stem}.c", f"{stem}.h") if name != "main.h"
            }
            assert (action["observed"], bool(action["unchecked"])) == ("depfile", way == "script")


@pytest.fixture
def cached(tmp_path):
    """A compile that ccache has stored, with a header so old that its inode stands for its content."""
    (work := tmp_path / "work").mkdir()
    (work / "a.c").write_text('#include "a.h"\n')
    (work / "a.h").write_text("int first;\n")
    time.sleep(2.1)
    env = {"CCACHE_DIR": tmp_path / "cache", "CCACHE_TEMPDIR": tmp_path / "temp", "CCACHE_INODECACHE": "1"}

    def compile_it(*options):
        return run(LAUNCH, "ccache", "gcc", *options, "-c", "a.c", cwd=work, env=env)

    return work, compile_it


@pytest.mark.parametrize(("options", "observed"), [(("-MD",), "depfile"), ((), "declared")])
def test_the_record_of_a_ccache_hit_is_completed(cached, options, observed):
    work, compile_it = cached
    records = []
    for _ in range(2):
        assert compile_it(*options).returncode == 0
        records += shown(work)
    miss, hit = records
    assert (miss["observed"], hit["observed"], hit["notes"]["compiled"]) == ("traced", observed, "cache")
    assert next(version for version in miss["inputs"] if version["path"] == "${SOURCE}/a.h") in hit["inputs"]


def test_a_ccache_hit_waits_for_a_header_that_is_about_to_change(cached):
    work, compile_it = cached
    assert compile_it("-MD").returncode == 0
    writer = launch("exec 3<> a.h; touch begun; sleep 1; echo 'int other;' >&3", work)
    wait_until((work / "begun").exists)
    assert compile_it("-MD").returncode == 0
    finish(writer, check=True)
    assert "other" in run("nm", work / "a.o").stdout


def test_a_ccache_hit_does_not_pass_a_header_that_a_killed_action_left(cached):
    work, compile_it = cached
    assert compile_it("-MD").returncode == 0
    finish(launch("exec > a.h; echo 'int first;'; kill -9 $$", work))
    assert compile_it("-MD").returncode == 75
