"""Headers that `configure` makes are there before any build. Those that only a rule makes are not."""

import pytest

from tests.support.findings import REPORT_ONLY, checked
from tests.support.project import inkdry, run

CONFIGURE = "AC_INIT([p], [1])\nAM_INIT_AUTOMAKE([foreign])\nAC_PROG_CC\nAC_CONFIG_FILES([Makefile {}])\nAC_OUTPUT\n"
PROGRAM = "bin_PROGRAMS = p\np_SOURCES = p.c\nnodist_include_HEADERS = version.h\n"
RULE = "version.h: version.h.in config.status\n\tcp $< $@\n"


def configured(project, by_configure, *options):
    files = {
        "configure.ac": CONFIGURE.format("version.h" * by_configure),
        "Makefile.am": PROGRAM + RULE * (not by_configure),
        "version.h.in": "#define VERSION_ 0\n",
        "p.c": '#include "version.h"\nint main(void) { return VERSION_; }\n',
    }
    run("autoreconf", "-i", cwd=project.write(files).source, check=True)
    project.binary.mkdir(exist_ok=True)
    run(project.source / "configure", *options, cwd=project.binary, check=True)
    return project.binary


def missing(build):
    return [one.severity for one in checked(build).findings if one.kind == "missing-dependency"]


def test_a_header_from_configure_needs_no_edge(project):
    build = configured(project, True)
    assert "0 findings" in inkdry("run", "--", "make", "-j2", cwd=build, check=True).stderr
    assert missing(build) == []
    project.write({"version.h.in": "#define VERSION_ 7\n"})
    inkdry("run", "--", "make", "-j2", cwd=build, check=True)
    assert (run(build / "p").returncode, missing(build)) == (7, [])


def test_without_depfiles_it_gets_a_note(project):
    build = configured(project, True, "--disable-dependency-tracking")
    inkdry("run", "--", "make", cwd=build, check=True)
    assert missing(build) == ["note"]


@pytest.mark.parametrize("builds", [1, 2])
def test_a_header_that_only_a_rule_makes_needs_one(project, builds):
    build = configured(project, False)
    assert "version.h: No such file" in run("make", "p", cwd=build).output
    for number in range(builds):
        project.write({"version.h.in": f"#define VERSION_ {number}\n"})
        inkdry("run", "--", "make", "version.h", "all", cwd=build, env=REPORT_ONLY, check=True)
    assert missing(build) == ["error"]
