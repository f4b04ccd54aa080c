"""In a directory that `inkdry cmake` has configured, a bare ninja or make remakes what is stale."""

import os
import time

import pytest

from tests.support.guarding import messages
from tests.support.plans import TICK
from tests.support.project import BIN, GENERATORS, run
from tests.support.versions import label, versions

OUTER = """
    cmake_minimum_required(VERSION 3.20)
    project(outer NONE)
    add_custom_command(OUTPUT table DEPENDS top COMMAND cat ${CMAKE_SOURCE_DIR}/included > table)
    add_custom_command(OUTPUT packed DEPENDS ${CMAKE_BINARY_DIR}/table COMMAND cp table packed)
    add_custom_command(OUTPUT calm DEPENDS top COMMAND cp ${CMAKE_SOURCE_DIR}/top calm)
    add_custom_target(tables ALL DEPENDS packed calm)
    add_subdirectory(sub)
"""
SUB = """
    add_custom_command(OUTPUT nested
      COMMAND make -s -f ${CMAKE_CURRENT_SOURCE_DIR}/inner.mk TOP=${CMAKE_SOURCE_DIR} COMMAND cp inner nested)
    add_custom_target(nesting ALL DEPENDS nested)
"""


@pytest.mark.parametrize("cmake", versions("cmake"), ids=label)
@pytest.mark.parametrize("generator", GENERATORS)
def test_a_bare_build_remakes_nested_rules_too(project, generator, cmake):
    def times():
        return {name: (project.binary / name).stat().st_mtime_ns for name in ("packed", "calm", "sub/nested")}

    def texts():
        return [(project.binary / name).read_text() for name in ("packed", "sub/nested")]

    env = {"PATH": f"{BIN}:{os.path.dirname(cmake) or BIN}:{os.environ['PATH']}"}
    files = {"CMakeLists.txt": OUTER, "sub/CMakeLists.txt": SUB, "sub/inner.mk": "inner: ; cp $(TOP)/included inner"}
    project.write(files | {"top": "", "included": "old"}).configure(generator=generator, env=env)
    project.build(env=env, check=True)
    before = times()
    time.sleep(TICK)
    project.write({"included": "new"})

    (line,) = messages(project.build(env=env, check=True))
    assert line.startswith("inkdry: remaking ")
    assert line.endswith(", because included has changed")
    assert (texts(), times()["calm"]) == (["new", "new"], before["calm"])
    before = times()
    again = project.build(env=env, check=True)
    assert (messages(again), times(), "Configuring done" in again.output) == ([], before, False)

    project.write({"included": "unguarded"})
    project.build(env=env | {"INKDRY_DISABLE": "1"}, check=True)
    assert texts() == ["new", "new"]
    assert run("find", project.binary, "-name", "*.inkdry-aside").stdout == ""
