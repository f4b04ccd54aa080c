"""Real builds full of harmless habits, and others with the faults that they resemble."""

import re
import sys

import pytest

from tests.support.findings import REPORT_ONLY, faults, keep_going
from tests.support.guarding import PROJECT
from tests.support.project import GENERATORS

HEAD = """
cmake_minimum_required(VERSION 3.20)
project(habits C)
function(step name script)
  cmake_parse_arguments(PARSE_ARGV 2 the "" "" "AFTER;MAKES")
  add_custom_command(OUTPUT ${name}.done ${the_MAKES} COMMAND sh -c "${script}" COMMAND touch ${name}.done VERBATIM)
  add_custom_target(${name} ALL DEPENDS ${name}.done)
  if(the_AFTER)
    add_dependencies(${name} ${the_AFTER})
  endif()
endfunction()
file(MAKE_DIRECTORY ${CMAKE_BINARY_DIR}/gen)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY lib)
add_library(shared SHARED x.c)
set_target_properties(shared PROPERTIES VERSION 1.2 SOVERSION 1)
add_library(other STATIC x.c)
add_executable(app main.c)
target_link_options(app PRIVATE -fuse-ld=gold -Llib)
configure_file(script.py gen/script.py COPYONLY)
step(table "echo > gen/table.txt" MAKES gen/table.txt)
"""
SOURCES = {"x.c": "int x;", "main.c": "int main(void) { return 0; }", "script.py": "import json"}

HARMLESS = f"""
target_link_libraries(app PRIVATE shared)
step(run ./app AFTER app)
step(python "{sys.executable} gen/script.py")
step(pattern "cat gen/*.py")
step(root "ls -l . > /dev/null || :")
step(alias "ln -sf gen/table.txt alias.txt" MAKES alias.txt AFTER table)
step(follow "cat alias.txt" AFTER alias)
step(tidy "rm -f later.txt core")
step(later "rm -f core && echo > later.txt" MAKES later.txt AFTER tidy)
foreach(name a b)
  step(lock-${{name}} "flock count.lck sh -c 'cat count.txt > count.new || : && mv count.new count.txt'")
  step(mkdir-${{name}} "mkdir -p deep/er && echo > deep/er/${{name}}")
  step(found-${{name}} "mkdir -p gen")
endforeach()
"""

FAULTY = f"""
target_link_options(app PRIVATE -lshared)
step(python "{sys.executable} -c 'import glob; print(sorted(glob.glob(\\"gen/*\\")))' > globbed")
step(pattern "cat gen/*.txt")
step(probe "test -f gen/table.txt || touch fallback")
step(alias "ln -sf gen/script.py alias.py" MAKES alias.py)
step(follow "cat alias.py")
step(mkdir "mkdir -p deep")
step(fill "echo > deep/file")
step(count-a "echo > count.txt")
step(count-b "echo > count.txt")
"""


@pytest.mark.parametrize("generator", GENERATORS)
def test_harmless_habits(project, generator):
    project.write(SOURCES | {"CMakeLists.txt": HEAD + HARMLESS}).configure(generator=generator).build(check=True)
    assert [finding.message for finding in faults(project.binary)] == []


@pytest.mark.parametrize(("generator", "jobs"), list(zip(GENERATORS, [8, 1], strict=True)))
@pytest.mark.exhaustive(usual=1)
def test_the_faults_that_they_resemble(project, generator, jobs):
    project.write(SOURCES | {"CMakeLists.txt": HEAD + FAULTY}).configure(generator=generator)
    project.build(*keep_going(generator), jobs=jobs, env=REPORT_ONLY)
    assert sorted(re.split("[;\n]", finding.fix)[0] for finding in faults(project.binary)) == [
        "add_dependencies(app shared)",
        "add_dependencies(fill mkdir)",
        "add_dependencies(follow alias)",
        "add_dependencies(pattern table)",
        "add_dependencies(probe table)",
        "add_dependencies(python table)",
        "give each rule its own name for count.txt",
    ]


@pytest.mark.parametrize("needed", [False, True])
def test_an_early_step_may_look_for_what_the_last_of_its_target_leaves_but_not_need_it(project, needed):
    lists = f"""
        add_custom_command(OUTPUT first COMMAND sh -c "cat last {"&&" if needed else ";"} touch first" VERBATIM)
        add_custom_command(OUTPUT last COMMAND touch last DEPENDS first)
        add_custom_target(both ALL DEPENDS last)
    """
    project.write({"CMakeLists.txt": PROJECT + lists}).configure().build(env=REPORT_ONLY)
    assert [finding.kind for finding in faults(project.binary)] == ["reversed-dependency"] * needed
