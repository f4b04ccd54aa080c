"""Small faulty projects in each dialect, and what a user does with a printed fix."""

from typing import NamedTuple

from launcher.log.load import load
from tests.support.findings import REPORT_ONLY, checked
from tests.support.project import inkdry, run

MAIN = '#include "gen.h"\n#include <stdio.h>\nint main(void) { printf("%d", VALUE); }\n'
CALLS = '#include <stdio.h>\nint v(void);\nint main(void) { printf("%d", v()); }\n'
SOURCES = {"main.c": MAIN, "calls.c": CALLS, "v.c": '#include "value"\nint v(void) { return VALUE; }\n'}
SOURCES["value"] = "#define VALUE 1\n"
CONFIGURE = (
    "AC_INIT([p], [1])\nAM_INIT_AUTOMAKE([foreign no-dependencies])\nAC_PROG_CC\nAC_PROG_RANLIB\nAC_OUTPUT(Makefile)\n"
)
LIBRARY = {"lib/Makefile": "libv.a: ../v.c ../value\n\tcc -c ../v.c\n\tar rc $@ v.o\n"}
SUB_MAKE = ".PHONY: lib\nlib:\n\t$(MAKE) -C lib\n"
HEADER = "gen.h: value\n\tcp value gen.h\n"
NINJA = "rule copy\n  command = cp $in $out\nrule cc\n  command = cc $in -o $out\n"
MESON = "project('p', 'c')\n"
MESON_HEADER = "custom_target('header', input: 'value', output: 'gen.h', command: ['cp', '@INPUT@', '@OUTPUT@'], build_by_default: true)\n"  # noqa: E501


class Race(NamedTuple):
    """`prog` prints the number in `value`, if it is built rightly."""

    files: dict
    fix: str
    goal: str = "prog"  # asks for the reader alone


def makefile(text, **more):
    return {"Makefile": text} | more


RACES = {
    "make-header": Race(makefile(f"all: gen.h prog\n{HEADER}prog: main.c\n\tcc $< -o $@\n"), "prog: gen.h"),
    "make-all-prerequisites": Race(
        makefile(f"all: gen.h prog\n{HEADER}prog: main.c\n\tcat $^ | cc -xc - -o $@ && test '$^' = main.c\n"),
        "prog: .EXTRA_PREREQS += gen.h",
    ),
    "make-stamp": Race(
        makefile("all: stamp prog\nstamp: value\n\tcp value gen.h; touch $@\nprog: main.c\n\tcc $< -o $@\n"),
        "prog: stamp",
    ),
    "make-phony": Race(
        makefile("all: gen prog\n.PHONY: gen\ngen:\n\tcp -u value gen.h\nprog: main.c\n\tcc $< -o $@\n"),
        "prog: | gen\nprog: gen.h\ngen.h: gen ;",
    ),
    "make-depfile": Race(
        makefile(f"prog: main.c gen.h\n\tcc $< -o $@\n{HEADER}main.d: main.c\n\tcc -MM $< > $@\ninclude main.d\n"),
        "main.d: gen.h",
    ),
    "make-directory": Race(
        makefile(
            "all: obj prog\nobj:\n\tmkdir obj\nobj/v.o: v.c value\n\tcc -c $< -o $@\n"
            "prog: calls.c obj/v.o\n\tcc $^ -o $@\n"
        ),
        "obj/v.o: | obj",
    ),
    "recursive-prerequisite": Race(
        makefile(f"all: lib prog\n{SUB_MAKE}prog: calls.c lib/libv.a\n\tcc $^ -o $@\n") | LIBRARY, "lib/libv.a: lib ;"
    ),
    "recursive-option": Race(
        makefile(f"all: lib prog\n{SUB_MAKE}prog: calls.c\n\tcc $< -Llib -lv -o $@\n") | LIBRARY,
        "prog: | lib\nprog: lib/libv.a\nlib/libv.a: lib ;",
    ),
    "recursive-siblings": Race(
        makefile(".PHONY: lib app\nall: lib app\nlib app:\n\t$(MAKE) -C $@\n")
        | {"app/Makefile": "../prog: ../calls.c ../lib/libv.a\n\tcc $^ -o $@\n"}
        | LIBRARY,
        "app: | lib",
        "app",
    ),
    "recursive-inner": Race(
        makefile(".PHONY: app\napp:\n\t$(MAKE) -C app\n")
        | {"app/Makefile": "all: gen.h ../prog\ngen.h: ../value\n\tcp $< $@\n../prog: ../main.c\n\tcc -I. $< -o $@\n"},
        "../prog: gen.h",
        "-Capp ../prog",
    ),
    "automake-link": Race(
        {
            "Makefile.am": "noinst_LIBRARIES = libv.a\nlibv_a_SOURCES = v.c\n$(libv_a_OBJECTS): value\n"
            "noinst_PROGRAMS = prog\nprog_SOURCES = calls.c\nprog_LDADD = -L. -lv\n"
        },
        "EXTRA_prog_DEPENDENCIES = libv.a",
    ),
    "automake-header": Race(
        {
            "Makefile.am": "noinst_PROGRAMS = prog\nprog_SOURCES = main.c\nprog_CFLAGS = -O0\n"
            f"all-local: gen.h\n{HEADER}"
        },
        "$(prog_OBJECTS): gen.h",
    ),
    "ninja-header": Race(
        {"build.ninja": f"{NINJA}build gen.h: copy value\nbuild prog: cc $\n    main.c || v.c\n"},
        "build prog: cc $\n    main.c | gen.h || v.c",
    ),
    "ninja-stamp": Race(
        {
            "build.ninja": f"{NINJA}rule gen\n  command = cp value gen.h; touch $out\n"
            "build stamp: gen value\nbuild prog: cc main.c | v.c\n"
        },
        "build prog: cc main.c | v.c stamp",
    ),
    "meson-header": Race(
        {"meson.build": f"{MESON}header = {MESON_HEADER}executable('prog', 'main.c', # (it's\n  install: false)\n"},
        "executable('prog', header, 'main.c', # (it's\n  install: false)",
    ),
    "meson-link": Race(
        {
            "meson.build": f"{MESON}static_library('v', 'v.c')\n"
            "executable('prog', 'calls.c', link_args: ['-L.', '-lv'])\n"
        },
        "v_target = static_library('v', 'v.c')\n"
        "executable('prog', 'calls.c', link_args: ['-L.', '-lv'], link_depends: v_target)",
    ),
}


class Built:
    """One of the `RACES`, configured in a project's directories."""

    def __init__(self, project, race):
        self.project, self.race = project, race
        project.write(SOURCES | race.files)
        self.directory, self.tool = project.source, "ninja" if "build.ninja" in race.files else "make"
        if "meson.build" in race.files:
            self.directory, self.tool = project.binary, "ninja"
            run("meson", "setup", project.binary, project.source, check=True)
        elif "Makefile.am" in race.files:
            project.write({"configure.ac": CONFIGURE})
            run("sh", "-c", "autoreconf -i && ./configure CFLAGS=", cwd=project.source, check=True)
        self._configured = set(self.directory.rglob("*"))

    def clean(self):
        """Delete all that the builds have made."""
        run("rm", "-rf", "--", *set(self.directory.rglob("*")) - self._configured, check=True)
        return self

    def plain(self, *words):
        return run(self.tool, *words, cwd=self.directory)

    def findings(self):
        """Those of a clean build that the guard only watches."""
        self.clean()
        keep_going = "-k0" if self.tool == "ninja" else "-k"
        inkdry("run", "--", self.tool, "-j1", keep_going, cwd=self.directory, env=REPORT_ONLY)
        return checked(self.directory).findings

    def faults(self):
        return [finding for finding in self.findings() if finding.severity != "note"]

    def printed(self):
        return run(self.directory / "prog", check=True).stdout


def paste(finding, directory):
    """Put the lines that `check` prints where its advice says."""
    roots = load(str(directory)).roots
    assert "\n".join(edit.code for edit in finding.edits if edit.code).split("\n") == finding.code_lines()
    for edit in finding.edits:
        with open(roots.expand(edit.file), "r+") as file:
            text = file.read()
            assert edit.file.rpartition("/")[2] in finding.words()
            assert text.count(edit.replaces) == 1 or not edit.replaces
            file.seek(0)
            file.truncate()
            file.write(text.replace(edit.replaces, edit.code) if edit.replaces else f"{text}\n{edit.code}\n")
