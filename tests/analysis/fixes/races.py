"""Small faulty projects in each dialect, each with the fix that it should get."""

from typing import NamedTuple

MAIN = '#include "gen.h"\n#include <stdio.h>\nint main(void) { printf("%d", VALUE); }\n'
CALLS = '#include <stdio.h>\nint v(void);\nint main(void) { printf("%d", v()); }\n'
SOURCES = {"main.c": MAIN, "calls.c": CALLS, "v.c": '#include "value"\nint v(void) { return VALUE; }\n'}
SOURCES["value"] = "#define VALUE 1\n"
CONFIGURE = "AC_INIT([p], [1])\nAM_INIT_AUTOMAKE([foreign -Wall -Werror -Wno-portability])\n"
CONFIGURE += "AC_PROG_CC\nAC_PROG_RANLIB\nAC_OUTPUT(Makefile)\n"
LIBRARY = {"lib/Makefile": "libv.a: ../v.c ../value\n\tcc -c ../v.c\n\tar rc $@ v.o\n"}
SUB_MAKE = ".PHONY: lib\nlib:\n\t$(MAKE) -C lib\n"
HEADER = "gen.h: value\n\tcp $< gen.h\n"
NINJA = "rule copy\n  command = cp $in $out\nrule cc\n  command = cc $in -o $out\n"
AUTOCONF, MESON_SETUP = "test -e Makefile || ../src/configure CFLAGS=", "test -e build.ninja || meson setup . ../src"
CMAKE = "cmake_minimum_required(VERSION 3.20)\nproject(p C)\nadd_executable(prog main.c)\n"
CMAKE += "target_include_directories(prog PRIVATE ${CMAKE_BINARY_DIR})\n"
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


EARLY_READER = makefile(f"all: gen.h prog\n{HEADER}prog: main.c\n\tcc $< -o $@\n")
RACES = {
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
    "make-spaces": Race(
        makefile(
            "all: my\\ dir/gen.h my\\ prog\nmy\\ dir/gen.h: value\n\tmkdir -p 'my dir'; cp value '$@'\n"
            "my\\ prog: main.c\n\tcc -I'my dir' $< -o '$@'\n"
        ),
        "my\\ prog: my\\ dir/gen.h",
        "'my prog'",
        program="my prog",
    ),
    "make-included-pattern": Race(  # at the end of rules.mk, the fix would become the default goal
        makefile(f"include rules.mk\nall: gen.h prog\nprog: main.o\n\tcc $^ -o $@\n{HEADER}")
        | {"rules.mk": "%.o: %.c\n\tcc -c $< -o $@\n"},
        "main.o: gen.h",
    ),
    "make-function": Race(
        makefile(
            f"define program\n$(1): $(2)\n\tcc $$^ -o $$@ && test '$$^' = main.c\nendef\nall: gen.h prog\n{HEADER}"
            "$(eval $(call program,prog,main.c))\n"
        ),
        "prog: .EXTRA_PREREQS += gen.h",
    ),
    "make-out-of-tree": Race(
        makefile(
            "O ?= out\nVPATH = ../src\nall: $(O)/gen.h $(O)/prog\n$(O)/gen.h: value\n\tmkdir -p $(O); cp $< $@\n"
            "$(O)/prog: main.c\n\tmkdir -p $(O); cc -I$(O) $< -o $@\n"
        ),
        "$(O)/prog: $(O)/gen.h",
        "other/prog",
        setup=":",
        options=("-f", "../src/Makefile", "O=other"),
        program="other/prog",
    ),
    "make-double-colon": Race(
        makefile(f"all:: gen.h prog\n{HEADER}prog:: main.c\n\tcc $< -o $@\n"), "prog:: main.c gen.h"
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
    "recursive-order-only": Race(
        makefile(f"prog: calls.c | lib lib/libv.a\n\tcc $< lib/libv.a -o $@\n{SUB_MAKE}") | LIBRARY,
        "prog: lib/libv.a\nlib/libv.a: lib ;",
    ),
    "recursive-option": Race(
        makefile(f"all: lib prog\n{SUB_MAKE}prog: calls.c\n\tcc $< -Llib -lv -o $@\n") | LIBRARY,
        "prog: | lib\nprog: lib/libv.a\nlib/libv.a: lib ;",
    ),
    "recursive-siblings": Race(
        makefile(".PHONY: lib app\nall: lib app\nlib app:\n\t$(MAKE) -C $@\n")
        | {"app/Makefile": "../prog: ../calls.c\n\tcc $< -L../lib -lv -o $@\n"}
        | LIBRARY,
        "app: | lib\n../prog: ../lib/libv.a",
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
    "cmake-function": Race(
        {
            "CMakeLists.txt": f'{CMAKE}include(copy.cmake)\nadd_subdirectory("a b")\n'
            "copy(first ${CMAKE_SOURCE_DIR}/value DEPENDS value)\nadd_dependencies(prog make-gen)\n",
            "copy.cmake": "function(copy name from)\n  set(to ${CMAKE_BINARY_DIR}/${name}.h)\n"
            "  add_custom_command(OUTPUT ${to} COMMAND cp ${from} ${to} ${ARGN})\n"
            "  add_custom_target(make-${name} ALL DEPENDS ${to})\nendfunction()\n",
            "a b/CMakeLists.txt": "if(NOT SMALL)\n  copy(gen ../first.h)\nendif()\nif(NOT BIG)\n  return()\nendif()\n",
        },
        "if(TARGET make-gen)\n  add_dependencies(make-gen make-first)\n"
        "  add_custom_command(OUTPUT ${CMAKE_BINARY_DIR}/gen.h APPEND DEPENDS ${CMAKE_BINARY_DIR}/first.h)\nendif()",
        setup="cmake ../src",
    ),
    "cmake-byproduct": Race(
        {"CMakeLists.txt": f"{CMAKE}add_custom_target(header ALL COMMAND cp -u ../src/value gen.h # (sic\n)\n"},
        "add_dependencies(prog header)\n"
        "add_custom_target(header ALL COMMAND cp -u ../src/value gen.h # (sic\n BYPRODUCTS ${CMAKE_BINARY_DIR}/gen.h)",
        setup="cmake -GNinja ../src",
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
