"""Headers that a compiler tries below a name that some rule makes."""

import pytest

from tests.support.findings import faults, fixes
from tests.support.guarding import APP, PROJECT, assert_undisturbed, messages
from tests.support.project import GENERATORS, inkdry, run

INCLUDES = APP.replace("value.h", "tool/value.h")
SOURCES = {"main.c": INCLUDES, "tool.c": INCLUDES, "include/tool/value.h": "#define VALUE 42\n"}


@pytest.mark.parametrize("generator", GENERATORS)
def test_a_program_with_the_name_of_a_directory_of_headers_holds_nobody(project, generator):
    lists = "include_directories(${CMAKE_BINARY_DIR} include)\nadd_executable(app main.c)\nadd_executable(tool tool.c)"
    project.write(SOURCES | {"CMakeLists.txt": PROJECT + lists})
    assert_undisturbed(project, project.configure(generator=generator).build(jobs=1))
    assert faults(project.binary) == []


@pytest.mark.parametrize("rule", ["tool: tool.c\n\t$(CC) $< -o $@", "tool:\n\tsleep 1; echo > $@"])
def test_nor_is_a_makefiles_program_or_script_of_that_name_a_finding(project, rule):
    project.write(SOURCES | {"Makefile": f"CC = cc -I. -Iinclude\nall: main.o tool\n{rule}\n"})
    assert messages(inkdry("run", "--", "make", "-j2", cwd=project.source, check=True)) == []
    assert faults(project.source) == []


def test_a_link_to_a_directory_of_headers_is_waited_for(project):
    makefile = "CC = cc -I.\nall: main.o tool\ntool:\n\tsleep 1; ln -s include/tool $@\n"
    project.write(SOURCES | {"Makefile": makefile})
    assert "tool/value.h: No such file" in run("make", cwd=project.source).stderr
    inkdry("run", "--", "make", "-j2", cwd=project.source, check=True)
    assert fixes(project.source) == ["main.o: tool"]
