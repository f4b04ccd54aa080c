"""Rules that run in every build by mistake get a note. Their mended twins, and rules that are meant to, get none."""

import os
import time

import pytest

from launcher.analysis.races.order import RuleOrder
from launcher.analysis.waste.always_rebuilt import always_rebuilt
from launcher.log.load import load
from tests.support.plans import TICK
from tests.support.project import GENERATORS, MAKE, inkdry, run
from tests.support.racing_rules import Rules

LISTS = """
    cmake_minimum_required(VERSION 3.20)
    project(again NONE)
    function(rule output text)
      add_custom_command(OUTPUT ${output} COMMAND sh -c "echo ${output} >> ran.log; ${text}" VERBATIM ${ARGN})
    endfunction()
    set(in ${CMAKE_SOURCE_DIR}/in)
    rule(Names.inc "touch names.inc")
    rule(named.inc "touch named.inc")
    rule(lost.inc "cp ${in} lost.inc; echo lost.inc: ${in} /nowhere/gone.td > lost.d" DEPFILE lost.d)
    rule(found.inc "cp ${in} found.inc; echo found.inc: ${in} > found.d" DEPFILE found.d)
    rule(same.inc "cat ${in} > /dev/null; [ -e same.inc ] || touch same.inc" DEPENDS ${in})
    rule(version.h "date > version.txt")
    set_source_files_properties(version.h PROPERTIES SYMBOLIC TRUE)
    rule(force "true")
    add_custom_target(everything ALL DEPENDS Names.inc named.inc lost.inc found.inc same.inc version.h force)
    add_custom_target(banner ALL COMMAND touch banner.txt)
"""


def notes(directory):
    found = always_rebuilt(log := load(str(directory)), RuleOrder(log))
    return {os.path.basename(path): finding.message for finding in found for path in finding.paths}


@pytest.mark.parametrize("generator", GENERATORS)
def test_the_three_causes_in_cmake(project, generator):
    project.write({"CMakeLists.txt": LISTS, "in": "old"}).configure(generator=generator)
    project.build(check=True)
    time.sleep(TICK)
    project.write({"in": "new"}).build(check=True)
    (project.binary / "ran.log").unlink()
    project.build(env={"INKDRY_DISABLE": "1"}, check=True)

    found = notes(project.binary)
    assert set(found) == set((project.binary / "ran.log").read_text().split()) - {"version.h", "force"}
    assert set(found) == {"Names.inc", "lost.inc", *["same.inc"] * (generator == MAKE)}
    assert found["Names.inc"].endswith("runs in every build: it never writes Names.inc")
    assert "its depfile names /nowhere/gone.td" in found["lost.inc"]


def test_goals_and_stamps_of_a_makefile(tmp_path):
    rules = {
        "prog: in": "mkdir -p bin; cp in bin/prog",
        "stamp: in": "cp in generated",
        "user: stamp": "cp generated user",
        "test: user": "cp user results.xml",
        "forced: FORCE": "cmp -s in forced || cp in forced",
        "stamp-h1: in": "cp -p in config.h; touch stamp-h1",
        "config.h: stamp-h1": "test -f config.h",
    }
    build = Rules(tmp_path, "make", rules, sources={"in": ""}, extra="FORCE:")
    build.build()
    assert "bin/prog" in run("make", "-n", cwd=build.directory).stdout
    assert set(notes(build.directory)) == {"prog", "stamp"}


def test_an_alias_with_a_dot_in_its_name_is_no_output(tmp_path):
    (tmp_path / "Makefile").write_text("docs.all: index.html\nindex.html:\n\ttouch $@\n")
    inkdry("run", "--", "make", cwd=tmp_path, check=True)
    assert "Nothing to be done" in run("make", cwd=tmp_path).stdout
    assert notes(tmp_path) == {}


def test_a_goal_that_only_installs_is_meant_to_run(tmp_path):
    (source := tmp_path / "source").mkdir()
    (source / "Makefile").write_text(f"install.bin made.bin:\n\tcp Makefile $(if $(filter i%,$@),{tmp_path},.)/copy\n")
    inkdry("run", "--", "make", "install.bin", "made.bin", cwd=source, check=True)
    assert set(notes(source)) == {"made.bin"}
