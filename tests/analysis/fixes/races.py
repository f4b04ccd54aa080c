"""Small faulty projects in each dialect, each with the fix that it should get."""

from typing import NamedTuple

MAIN = '#include "gen.h"\n#include <stdio.h>\nint main(void) { printf("%d", VALUE); }\n'
CALLS = '#include <stdio.h>\nint v(void);\nint main(void) { printf("%d", v()); }\n'
SOURCES = {"main.c": MAIN, "calls.c": CALLS, "v.c": '#include "value"\nint v(void) { return VALUE; }\n'}
SOURCES["value"] = "#define VALUE 1\n"
CONFIGURE = (
    "AC_INIT([p], [1])\nAM_INIT_AUTOMAKE([foreign no-dependencies])\nAC_PROG_CC\nAC_PROG_RANLIB\nAC_OUTPUT(Makefile)\n"
)
LIBRARY = {"lib/Makefile": "libv.a: ../v.c ../value\n\tcc -c ../v.c\n\tar rc $@ v.o\n"}
SUB_MAKE = ".PHONY: lib\nlib:\n\t$(MAKE) -C lib\n"
HEADER = "gen.h: value\n\tcp $< gen.h\n"
NINJA = "rule copy\n  command = cp $in $out\nrule cc\n  command = cc $in -o $out\n"
AUTOCONF, MESON_SETUP = "../src/configure -C CFLAGS=", "test -e build.ninja || meson setup . ../src"
MESON = "project('p', 'c')\n"
MESON_HEADER = "custom_target('header', input: 'value', output: 'gen.h', command: ['cp', '@INPUT@', '@OUTPUT@'], build_by_default: true)\n"  # noqa: E501


class Race(NamedTuple):
    """`prog` prints the number in `value`, if it is built rightly."""

    files: dict
    fix: str
    goal: str = "prog"  # asks for the reader alone, in the shell's words
    setup: str = ""  # configures a separate build directory, from within it
    options: tuple = ()  # for the build tool
    program: str = "prog"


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
        setup=AUTOCONF,
    ),
    "automake-header": Race(
        {
            "Makefile.am": "noinst_PROGRAMS = prog\nprog_SOURCES = main.c\nprog_CFLAGS = -O0\n"
            f"all-local: gen.h\n{HEADER}"
        },
        "$(prog_OBJECTS): gen.h",
        setup=AUTOCONF,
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
        setup=MESON_SETUP,
    ),
    "meson-link": Race(
        {
            "meson.build": f"{MESON}static_library('v', 'v.c')\n"
            "executable('prog', 'calls.c', link_args: ['-L.', '-lv'])\n"
        },
        "v_target = static_library('v', 'v.c')\n"
        "executable('prog', 'calls.c', link_args: ['-L.', '-lv'], link_depends: v_target)",
        setup=MESON_SETUP,
    ),
}
