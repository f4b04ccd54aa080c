"""Code from two compilers in one link."""

import json
import re
import shutil
from pathlib import Path

import pytest
from msgspec.structs import replace

from launcher.analysis.check import check
from launcher.log.load import load
from tests.support.project import INKDRY, MAKE, NINJA, inkdry, run
from tests.support.toolchains import make, notes, one_source, shell, warnings

CLANG = ("-DCMAKE_C_COMPILER=clang-19", "-DCMAKE_CXX_COMPILER=clang++-19")
SEEDS = {
    "seed.h": """
        #pragma once
        static inline int seed(void) {
        #if __GNUC__ >= 5
          return 3;
        #else
          return 4;
        #endif
        }
    """,
    "api.h": '#include "seed.h"\nint library_seed(void);\n',
    "lib.c": '#include "api.h"\nint library_seed(void) { return seed(); }\n',
    "app.c": '#include "seed.h"\n#include "api.h"\nint main(void) { return library_seed() != seed(); }\n',
}
PACKAGINGS = {
    "archive": ("ar rcs libseed.a lib.o", "libseed.a", "libseed.a"),
    "thin archive": ("ar rcsT libseed.a lib.o", "-L. -lseed", "libseed.a"),
    "object": (":", "lib.o", "lib.o"),
    "shared": ("$CC -shared lib.o -o libseed-1.so.2; ln -s libseed-1.so.2 libseed.so", "-L. -lseed", "libseed-1.so.2"),
    "only debug information": ("objcopy -R .comment lib.o", "lib.o", "lib.o"),
}


def seeds(project, vendor="clang-14", consumer="gcc", packaging="archive", files=None):
    command, libraries, _ = PACKAGINGS[packaging]
    project.write(SEEDS | (files or {}))
    shell(project, f"CC={vendor}; $CC -g -O2 -fPIC -c lib.c; {command}")
    make(project, one_source(consumer, "app.c", f"{libraries} -Wl,-rpath,'$$ORIGIN'"))
    return project


@pytest.mark.parametrize("generator", [NINJA, MAKE])
def test_the_scenario_names_the_library_both_compilers_and_the_line(project, generator):
    project.copy("scenarios/mixed-toolchain").configure(generator=generator).build(check=True)
    assert not project.app_is_right()
    result = inkdry("check", project.binary, "--format", "json")
    [warning] = [finding for finding in json.loads(result.stdout)["findings"] if finding["severity"] != "note"]
    assert result.returncode == 1
    assert warning["paths"] == ["${BUILD}/prebuilt/libregistry.a", "${SOURCE}/vendor/registry.h"]
    for part in ("libregistry.a", "Clang 14.", "Clang 19.", "vendor/registry.h:9 ", "registry::hashSeed"):
        assert part in warning["message"]


@pytest.mark.parametrize(("option", "kinds"), [("HARMLESS", ["mixed-compilers"]), ("FIXED", [])])
def test_its_twins_get_no_warning(project, option, kinds):
    project.copy("scenarios/mixed-toolchain").configure(f"-D{option}=ON").build(check=True)
    assert project.app_is_right()
    assert inkdry("check", project.binary).returncode == 0
    assert [note.kind for note in notes(project) if "did not run" not in note.message] == kinds


@pytest.mark.parametrize(("checks", "names"), [(1, ["llvm::hashing::detail::get_execution_seed"]), (0, [])])
def test_llvms_own_hash_seed(project, checks, names):
    """Clang 14 stands in for Clang 11, with that version's macros and signature."""
    configuration = Path("/usr/include/llvm-19/llvm/Config/abi-breaking.h").read_text()
    sources = {
        "llvm/Config/abi-breaking.h": configuration.replace("BREAKING_CHECKS 0", f"BREAKING_CHECKS {checks}"),
        "api.h": '#include "llvm/ADT/Hashing.h"\nsize_t libraryHash(int);\n',
        "lib.cpp": """
            #include "api.h"
            int llvm::EnableABIBreakingChecks;
            void llvm::install_fatal_error_handler(fatal_error_handler_t, void *) {}
            size_t libraryHash(int key) { return llvm::hash_value(key); }
        """.replace("Enable", "Enable" if checks else "Disable"),
        "app.cpp": '#include "api.h"\nint main() { return libraryHash(7) != size_t(llvm::hash_value(7)); }\n',
    }
    flags = "-std=c++17 -O1 -I. -isystem /usr/include/llvm-19 -isystem /usr/include/llvm-c-19"
    shell(
        project.write(sources),
        f"""
        clang++-14 {flags} -w -U__clang_major__ -D__clang_major__=11 -fPIC -c lib.cpp
        printf 'clang version 11.1.0\\0' > signature
        objcopy --update-section .comment=signature lib.o
        ar rcs libold.a lib.o
        """,
    )
    make(project, one_source(f"clang++-19 {flags}", "app.cpp", "libold.a"))
    assert project.app_is_right() == (not checks)
    found = warnings(project)
    assert [warning.key for warning in found] == names
    assert all("Clang 11.1.0" in one.message and "llvm/ADT/Hashing.h:316 " in one.message for one in found)


@pytest.mark.parametrize("packaging", PACKAGINGS)
def test_each_kind_of_library(project, packaging):
    assert not seeds(project, packaging=packaging).app_is_right()
    [warning] = warnings(project)
    assert warning.message.startswith(f"{PACKAGINGS[packaging][2]} was built by Clang 14.")
    assert "by GCC 12." in warning.message
    assert "seed.h:3 " in warning.message
    assert notes(project) == []


def test_a_library_from_a_sub_make_is_not_prebuilt(project):
    files = {
        "Makefile": "app: main.o lib/libv.a\n\tgcc $^ -o $@\nlib/libv.a:\n\t$(MAKE) -C lib\n",
        "lib/Makefile": "libv.a: v.o\n\tar rcs $@ $^\n",
        "lib/v.c": "int v(void) { return 0; }\n",
        "main.c": "int v(void);\nint main(void) { return v(); }\n",
    }
    inkdry("run", "--", "make", cwd=project.write(files).source, check=True)
    assert [finding.kind for finding in check(load(str(project.source))).findings if "compiler" in finding.kind] == []


def test_a_library_from_gcc_under_clang(project):
    assert not seeds(project, "gcc", "clang-19", "shared").app_is_right()
    assert [warning.key for warning in warnings(project)] == ["seed"]


def test_the_runtimes_signature_in_a_shared_library_is_no_mix(project):
    assert seeds(project, "clang-19", "clang-19", "shared").app_is_right()
    assert "GCC" in run("readelf", "-p", ".comment", project.source / "libseed-1.so.2").stdout
    assert warnings(project) + notes(project) == []


@pytest.mark.parametrize(("vendor", "programs"), [("gcc", 0), ("clang-14", 2)])
def test_the_check_runs_a_compiler_only_for_a_mix(project, vendor, programs):
    trace = seeds(project, vendor).source.with_name("trace")
    run("strace", "-f", "-e", "trace=execve", "-o", trace, INKDRY, "check", project.binary)
    started = [Path(path).name for path in re.findall(r'execve\("([^"]+)"', trace.read_text())]
    expected = [Path(shutil.which("gcc")).resolve().name, "cc1"] * programs
    assert [name for name in started[1:] if name not in ("uname", "inkdry-watch")] == expected


def test_a_header_that_the_library_does_not_share(project):
    files = {
        "api.h": "int library_seed(void);\n",
        "lib.c": "int library_seed(void) { return 0; }\n",
        "app.c": '#include "seed.h"\n#include "api.h"\nint main(void) { return library_seed() * seed(); }\n',
    }
    assert seeds(project, files=files).app_is_right()
    assert warnings(project) == []
    [note] = notes(project)
    assert "no header that they share differs" in note.message


def test_both_sides_compiled_in_the_build_give_one_warning(project):
    rules = one_source("gcc", "app.c", "libseed.a") | {
        "app.o": ("app.c libseed.a", "gcc -c app.c"),
        "libseed.a": ("lib.o", "ar rcs $@ lib.o"),
        "lib.o": ("lib.c", "clang-19 -c lib.c"),
    }
    make(project.write(SEEDS), rules)
    [warning] = warnings(project)
    assert warning.paths == ("${SOURCE}/libseed.a", "${SOURCE}/seed.h")
    assert notes(project) == []


def test_one_command_that_compiles_and_links_through_a_response_file(project):
    project.write(SEEDS | {"seed.h": SEEDS["seed.h"].replace("#if ", "#if defined(RISKY) && "), "flags": "-D RISKY"})
    shell(project, "clang-14 -c lib.c")
    make(project, {"app": ("app.c", "cp flags args.rsp\n\tgcc @args.rsp app.c lib.o -o app\n\trm args.rsp")})
    assert not project.app_is_right()
    assert [warning.key for warning in warnings(project)] == ["seed"]


def test_after_a_caches_hit(project, tmp_path):
    env, rules = {"CCACHE_DIR": tmp_path / "cache"}, one_source("ccache gcc -MD", "app.c", "lib.o")
    shell(project.write(SEEDS), "clang-14 -c lib.c; touch -d yesterday *.h *.c")
    for _ in range(2):
        shell(project, "rm -f app.o")
        make(project, rules, env=env)
    [compile_] = [action for action in load(str(project.binary)).actions if action.kind == "compile"]
    assert not any(path.endswith("/cc1") for path in compile_.executed)
    assert [warning.key for warning in warnings(project)] == ["seed"]
    assert notes(project) == []


@pytest.mark.parametrize(("vendor", "consumer"), [("gcc", "clang-19"), ("clang-14", "gcc")])
def test_through_a_precompiled_header(project, vendor, consumer):
    lists = """
        cmake_minimum_required(VERSION 3.20)
        project(p C)
        add_executable(app app.c lib.o)
        target_precompile_headers(app PRIVATE api.h)
    """
    files = {"CMakeLists.txt": lists, "app.c": "int main(void) { return library_seed() != seed(); }"}
    shell(project.write(SEEDS | files), f"{vendor} -c lib.c")
    project.configure(f"-DCMAKE_C_COMPILER={consumer}").build(check=True)
    assert not project.app_is_right()
    assert [warning.key for warning in warnings(project)] == ["seed"]
    assert notes(project) == []


@pytest.mark.parametrize("changed", ["seed.h", "api.h", "app.c", "libseed.a"])
def test_a_changed_file_stops_the_comparison_and_it_says_so(project, changed):
    assert len(warnings(seeds(project))) == 1
    with open(project.source / changed, "a") as file:
        file.write("\n")
    assert warnings(project) == []
    [note] = notes(project)
    assert f"did not run: {changed} has changed" in note.message


def test_a_log_cannot_make_the_check_run_or_write_anything_else(project):
    log, mark = load(str(seeds(project).binary)), project.source / "mark"
    project.write({"cc1": f"#!/bin/sh\ntouch {mark}\n"})
    (project.source / "cc1").chmod(0o755)
    extra = ("-B.", "-wrapper", "./cc1", "-fplugin=./none.so", "-specs=none", f"-Wp,-MD,{mark}", "-save-temps")
    compile_ = next(action for action in log.actions if action.kind == "compile")
    command = replace(compile_.command, argv=(*compile_.command.argv, *extra), env={"COMPILER_PATH": "."})
    log.actions[log.actions.index(compile_)] = replace(compile_, commands=(command,))
    before = set(project.source.iterdir())
    assert "compiler-branch" in [finding.kind for finding in check(log).findings]
    assert set(project.source.iterdir()) == before


def test_a_compiler_that_has_changed_is_not_run(project):
    project.write({"bin/.keep": ""})
    compiler = Path(shutil.copy("/usr/bin/gcc", project.source / "bin/gcc"))
    libraries = Path(run("gcc", "-print-libgcc-file-name").stdout.strip()).parents[3]
    (project.source / "lib").symlink_to(libraries)
    assert len(warnings(seeds(project, consumer="bin/gcc"))) == 1
    compiler.write_text(f"#!/bin/sh\ntouch {project.source}/mark\n")
    [note] = notes(project)
    assert "did not run: bin/gcc has changed" in note.message
    assert not (project.source / "mark").exists()


def test_unreadable_link_inputs_are_unknown(project):
    shell(
        project.write(SEEDS),
        """
        clang-14 -c lib.c
        objcopy -R .comment lib.o stripped.o
        ar rcs whole.a lib.o
        head -c 700 whole.a > cut.a
        head -c 200 lib.o > cut.o
        clang-14 -target x86_64-windows-msvc -c lib.c -o foreign.obj
        """,
    )
    names = ["cut.a", "cut.o", "foreign.obj", "stripped.o"]
    rules = {f"{name}.app": ("app.o", f"-gcc app.o {name} -o $@") for name in names}
    make(project, {"all": (" ".join(rules), ":"), "app.o": ("app.c", "gcc -c app.c")} | rules)
    assert warnings(project) == []
    [note] = notes(project)
    assert (note.kind, note.paths) == ("unknown-compiler", tuple(f"${{SOURCE}}/{name}" for name in names))
    assert not any("not examined" in line for line in note.evidence)


@pytest.mark.parametrize("signed", [False, True])
def test_clang_with_debians_gtest(project, signed):
    """Debian strips the signature. With it put back, the headers are really compared."""
    project.write({"app.cpp": "#include <gtest/gtest.h>\nTEST(One, Two) { EXPECT_EQ(1, 1); }\n"})
    if signed:
        shell(
            project,
            """
            printf 'GCC: (Debian 12.2.0-14) 12.2.0\\0' > signature
            objcopy --add-section .comment=signature $(gcc -print-file-name=libgtest.a) libgtest.a
            """,
        )
    make(project, one_source("clang++-19", "app.cpp", "-L. -lgtest_main -lgtest"))
    assert project.app_is_right()
    assert warnings(project) == []
    assert any("no header that they share differs" in note.message for note in notes(project)) == signed


@pytest.mark.parametrize("compiler", [(), CLANG])
@pytest.mark.parametrize(
    "origin",
    [
        ("/usr/src/googletest", "-DCMAKE_CXX_FLAGS=-g", "-DBUILD_GMOCK=OFF"),
        ("scenarios/mlir-dialect", "-DCMAKE_CXX_FLAGS=-g"),
    ],
)
@pytest.mark.timeout(700)
@pytest.mark.exhaustive
def test_real_projects_get_no_warning(built, origin, compiler):
    project = built(*origin, *compiler)
    assert any("macros" in fact for fact in load(str(project.binary)).facts.values())
    assert warnings(project) == []
