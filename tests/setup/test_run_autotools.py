"""`inkdry run` on autotools' idioms, and on a real project: BFD, from Debian's binutils-source."""

import re
import shutil
from pathlib import Path

import pytest

from tests.support.findings import checked, faults
from tests.support.guarding import messages
from tests.support.project import INKDRY, inkdry, run

LIBTOOL = """\
libx.la: a.lo b.lo
\tlibtool --tag=CC --mode=link cc -rpath /usr/lib -o $@ $^
%.lo: %.c
\tlibtool --tag=CC --mode=compile cc -c $< -o $@
a.inc:
\techo > $@
a.o: a.inc
a.lo: a.inc
"""
PROGRAMS = """\
all: one two
one: libx.la main.o
\t./libtool --tag=CC --mode=link cc -o $@ $^
two: libx.la main.o
\t./libtool --tag=CC --mode=link cc -o $@ $^
"""
STAMP = """\
version.h: stamp
\techo 1 > $@
stamp: {}
\ttest "`cat version.h 2>/dev/null`" = 1 || touch $@
FORCE:
"""


@pytest.mark.parametrize("jobs", ["-j1", "-j8"])
def test_a_shared_library_of_libtools_builds_with_no_message(project, jobs):
    project.write({"Makefile": LIBTOOL, "a.c": '#include "a.inc"\nint a;\n', "b.c": "int b;\n"})
    assert messages(inkdry("run", "--", "make", jobs, cwd=project.source, check=True)) == []
    assert (project.source / ".libs/libx.so").exists()
    assert faults(project.source) == []


def test_libtools_wrappers_share_one_note_and_libtool_itself_is_no_undeclared_input(project):
    project.write({"Makefile": PROGRAMS + LIBTOOL, "a.c": "int a;", "b.c": "int b;", "main.c": "int main(void) {}"})
    shutil.copy(shutil.which("libtool"), project.source)
    inkdry("run", "--", "make", cwd=project.source, check=True)
    (note,) = checked(project.source).findings
    assert {"${SOURCE}/one", "${SOURCE}/two"} <= set(note.paths)
    assert "compare the installed files" in note.fix


@pytest.mark.parametrize(("force", "warnings"), [("FORCE", 0), ("", 1)])
def test_only_a_forced_stamp_may_read_the_file_that_waits_for_it(project, force, warnings):
    project.write({"Makefile": STAMP.format(force)})
    result = inkdry("run", "--", "make", cwd=project.source, check=True)
    assert result.output.count("warning: stamp reads version.h") == warnings


@pytest.mark.timeout(900)
@pytest.mark.exhaustive
def test_bfd_builds_guarded_and_a_removed_prerequisite_is_healed_and_named(tmp_path):
    (archive,) = Path("/usr/src/binutils").glob("binutils-*.tar.xz")
    unused = [f"--exclude=binutils-*/{name}" for name in ("gas", "ld", "gold", "gprofng", "binutils", "opcodes")]
    (source := tmp_path / "src").mkdir()
    run(
        "tar",
        "xf",
        archive,
        "--strip-components=1",
        "--anchored",
        "--no-wildcards-match-slash",
        *unused,
        cwd=source,
        check=True,
    )
    (build := tmp_path / "build").mkdir()
    run(source / "configure", "--disable-nls", "CFLAGS=-O0", "MAKEINFO=true", cwd=build, check=True)

    result = inkdry("run", "--", "make", "-j8", "all-bfd", "MAKEINFO=true", cwd=build, timeout=800, check=True)
    assert messages(result) == []
    assert re.search(r"inkdry: \d{3} actions, 0 holds, 0 findings", result.stderr), result.stderr[-500:]
    assert "unchecked" not in result.stderr.splitlines()[-1]

    assert_removed_prerequisite_is_healed(build / "bfd")


def assert_removed_prerequisite_is_healed(bfd):
    """targmatch.h is still made, slowly, but no longer before the objects."""
    text = (
        (bfd / "Makefile").read_text().replace("elf64-target.h targmatch.h\n", "elf64-target.h\nall-am: targmatch.h\n")
    )
    (bfd / "Makefile").write_text(text.replace("config.bfd targmatch.sed\n", "config.bfd targmatch.sed\n\tsleep 3\n"))

    def make(*runner):
        for name in ("targmatch.h", "targets.lo"):
            (bfd / name).unlink(missing_ok=True)
        (bfd / ".deps/targets.Plo").write_text("")
        return run(*runner, "make", "-j8", "MAKEINFO=true", cwd=bfd)

    assert any("targmatch.h: No such file" in make().output for _ in range(3))
    assert make(INKDRY, "run", "--").returncode == 0
    assert re.search(r"fix: +targets.lo: targmatch.h", inkdry("check", bfd).stdout)
