"""Fix files, and the commands that show a failure, tried on real CMake."""

import json

import pytest

from tests.support.findings import REPORT_ONLY, afresh, checked, faults, fixes, keep_going
from tests.support.oracle import RandomProject, others
from tests.support.project import GENERATORS, NINJA, inkdry, run

HEAD = "cmake_minimum_required(VERSION 3.20)\n"
USES_VALUE = '#include "value.h"\nint value(void) { return VALUE; }\n'
GENERATES_VALUE = """
    add_custom_command(OUTPUT ${CMAKE_BINARY_DIR}/value.h
      COMMAND echo "#define VALUE 0" > ${CMAKE_BINARY_DIR}/value.h VERBATIM)
"""


def round_trip(project, generator, *goals):
    """With the fix file, a plain build of the readers alone passes, and a guarded one is clean."""
    fix = project.source.with_name("my fix.cmake")
    assert inkdry("check", project.binary, "--fix", fix).returncode == 1
    afresh(project).configure(f"-DCMAKE_PROJECT_INCLUDE={fix}", generator=generator, way="plain")
    project.build("--target", *goals, check=True)
    afresh(project).configure(f"-DCMAKE_PROJECT_INCLUDE={fix}", generator=generator).build(check=True)
    assert faults(project.binary) == []


@pytest.mark.parametrize("generator", GENERATORS)
def test_subprojects_odd_names_and_targets_that_are_made_last(project, generator):
    project.write(
        {
            "CMakeLists.txt": f"""{HEAD}project(top C)
                add_subdirectory(lib)
                function(finish)
                  {GENERATES_VALUE}
                  add_custom_target(AND ALL DEPENDS value.h)
                endfunction()
                cmake_language(DEFER CALL finish)""",
            "lib/CMakeLists.txt": """
                project(inner C)
                add_library(c++.x-1 value.c)
                target_include_directories(c++.x-1 PRIVATE ${CMAKE_BINARY_DIR})""",
            "lib/value.c": USES_VALUE,
        }
    )
    project.configure(generator=generator).build(check=True)
    (finding,) = faults(project.binary)
    assert (finding.fix, finding.reader.location) == ("add_dependencies(c++.x-1 AND)", "lib/CMakeLists.txt:2")
    shown = run("sh", "-c", finding.reproduce)
    assert shown.returncode != 0
    assert "value.h: No such file" in shown.output
    round_trip(project, generator, "c++.x-1")


@pytest.mark.parametrize("generator", GENERATORS)
def test_a_compile_that_embeds_a_library(project, generator):
    project.write(
        {
            "CMakeLists.txt": f"{HEAD}project(p C)\nadd_library(plugin plugin.c)\nadd_library(host OBJECT host.c)",
            "plugin.c": "int plugin;",
            "host.c": r'__asm__(".data\n.incbin \"libplugin.a\"");',
        }
    )
    project.configure(generator=generator).build(*keep_going(generator), env=REPORT_ONLY)
    (finding,) = faults(project.binary)
    assert finding.edges[0].linked == (generator == NINJA)
    round_trip(project, generator, "host")


@pytest.mark.parametrize("generator", GENERATORS)
def test_a_command_that_two_targets_list_reads_a_generated_file(project, generator):
    text = f"""{HEAD}project(p NONE)
        {GENERATES_VALUE}
        add_custom_target(header ALL DEPENDS value.h)
        add_custom_command(OUTPUT copy.h COMMAND cp value.h copy.h)
        add_custom_target(left ALL DEPENDS copy.h)
        add_custom_target(right ALL DEPENDS copy.h)"""
    project.write({"CMakeLists.txt": text}).configure(generator=generator)
    project.build(*keep_going(generator), jobs=1, env=REPORT_ONLY)
    second = "add_dependencies(right header)" if generator == NINJA else "add_dependencies(right left)"
    assert [fix.splitlines()[0] for fix in fixes(project.binary)] == ["add_dependencies(left header)", second]
    round_trip(project, generator, "right")


@pytest.mark.parametrize("generator", GENERATORS)
def test_a_race_inside_an_external_project_and_one_across_its_border(project, generator):
    project.write(
        {
            "CMakeLists.txt": f"""{HEAD}project(outer NONE)
                {GENERATES_VALUE}
                add_custom_target(header ALL DEPENDS value.h)
                include(ExternalProject)
                ExternalProject_Add(vendor SOURCE_DIR ${{CMAKE_SOURCE_DIR}}/vendor
                  BINARY_DIR inner INSTALL_COMMAND "")""",
            "vendor/CMakeLists.txt": f"""{HEAD}project(inner NONE)
                add_custom_command(OUTPUT own.h COMMAND touch own.h)
                add_custom_target(own ALL DEPENDS own.h)
                add_custom_target(user ALL COMMAND sh -c "cat own.h ../value.h ; true" VERBATIM)""",
        }
    )
    project.configure(generator=generator).build(check=True)
    assert [(one.fix, one.edges[0].directory) for one in faults(project.binary)] == [
        ("add_dependencies(user own)", "${BUILD}/inner"),
        ("add_dependencies(vendor header)", "${BUILD}"),
    ]


@pytest.mark.parametrize("generator", GENERATORS)
def test_with_the_compiler_launcher_alone_the_other_rules_are_unchecked(project, generator):
    project.copy("corpus/race-reader-first").configure(generator=generator, way="launcher")
    project.build(*keep_going(generator))
    result = json.loads(inkdry("check", project.binary, "--format", "json").stdout)
    assert [one["fix"] for one in result["findings"] if one["severity"] == "error"] == ["add_dependencies(app header)"]
    assert result["unchecked"] >= 2  # the header's rule and the link


@pytest.mark.parametrize("generator", GENERATORS)
def test_the_log_of_an_incremental_build_lacks_the_producer(project, generator):
    project.copy("corpus/race-shadowed-header").configure(generator=generator).build(check=True)
    (project.source / "main.c").touch()
    project.build(check=True)
    latest = max(project.binary.glob(".inkdry/logs/*"))
    (finding,) = [finding for finding in checked(latest).findings if finding.severity != "note"]
    assert (finding.fix, finding.producers) == ("add_dependencies(app header)", ())
    assert fixes(project.binary) == [finding.fix]


@pytest.mark.parametrize("generator", GENERATORS)
def test_a_new_edge_counts_though_it_makes_nothing_run(project, tmp_path, generator):
    project.copy("corpus/race-shadowed-header").configure(generator=generator).build(check=True)
    assert inkdry("check", project.binary, "--fix", tmp_path / "fix.cmake").returncode == 1
    run("cmake", f"-DCMAKE_PROJECT_INCLUDE={tmp_path}/fix.cmake", project.binary, check=True)
    assert inkdry("check", project.binary).stdout.splitlines() == ["no findings in 3 actions"]
    assert inkdry("check", max(project.binary.glob(".inkdry/logs/*"))).returncode == 1


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.exhaustive(usual=1)
def test_generated_projects_against_the_oracle(project, seed):
    model, generator, lines = RandomProject(seed, 12), GENERATORS[seed % 2], [f"{HEAD}project(random NONE)"]
    for name in model.names:
        reads = " ".join(f"{other}.out" for other in others(model.reads, name))
        lines.append(
            f'add_custom_command(OUTPUT {name}.out COMMAND sh -c "cat {reads} - > {name}.out < /dev/null; :" VERBATIM)'
        )
        lines.append(f"add_custom_target({name} ALL DEPENDS {name}.out)")
    lines += [f"add_dependencies({name} {other})" for name, other in sorted(model.edges)]
    project.write({"CMakeLists.txt": "\n".join(lines)}).configure(generator=generator).build(
        env=REPORT_ONLY, check=True
    )
    targets = {action["id"]: action["target"] for action in project.actions()}
    found = faults(project.binary)
    assert found
    model.judge(
        [
            (
                (one.edges[0].target, one.edges[0].dependency),
                [targets[name] for name in one.readers],
                [targets[name] for name in one.producers],
            )
            for one in found
        ]
    )
    round_trip(project, generator, "all")
