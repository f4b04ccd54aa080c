"""Objects of one link that disagree on a macro or a flag."""

import shutil

import pytest

from launcher.log.history.state_location import state_directory
from tests.support.project import inkdry
from tests.support.toolchains import make, notes, one_source, shell, warnings

LLVM = "-std=c++17 -isystem /usr/include/llvm-19 -isystem /usr/include/llvm-c-19"
# For each setting: the header's beginning, a member whose size depends on it, and the option that changes it.
CASES = {
    "-fpack-struct": ("", "char first; int second", "-fpack-struct"),
    "-fshort-enums": ("enum Colour { Red };", "Colour colour", "-fshort-enums"),
    "-fshort-wchar": ("", "wchar_t letter", "-fshort-wchar"),
    "_GLIBCXX_DEBUG": ("#include <vector>", "std::vector<int> numbers", "-D_GLIBCXX_DEBUG"),
    "_GLIBCXX_USE_CXX11_ABI": ("#include <string>", "std::string name", "-D _GLIBCXX_USE_CXX11_ABI=0"),
}


def two_objects(project, beginning, member, library, app="", env=None, files=None):
    """The library writes the last member of a structure, and the program reads it."""
    project.write(
        {
            "shared.h": f"{beginning}\nstruct Record {{ {member}; char last; }};\nvoid mark(Record *);\n",
            "lib.cpp": '#include "shared.h"\nvoid mark(Record *record) { record->last = 1; }\n',
            "app.cpp": """
                #include "shared.h"
                alignas(16) char room[256];
                int main() { mark((Record *)room); return ((Record *)room)->last != 1; }
            """,
        }
        | (files or {})
    )
    rules = {
        "app": ("app.o libshared.a", "g++ app.o libshared.a -o app"),
        "libshared.a": ("lib.o", "ar rcs $@ lib.o"),
        "lib.o": ("lib.cpp", f"g++ {library} -c lib.cpp"),
        "app.o": ("app.cpp", f"g++ {app} -c app.cpp"),
    }
    make(project, rules, env=env)
    return project


def assert_caught(project, name, header="${SOURCE}/shared.h"):
    assert not project.app_is_right()
    [warning] = warnings(project)
    assert warning.kind == "abi-setting"
    assert name in warning.message
    assert warning.paths[0].endswith(header)
    assert set(warning.paths[1:]) == {"${SOURCE}/lib.o", "${SOURCE}/app.o"}


def assert_silent(project):
    assert project.app_is_right()
    assert warnings(project) + notes(project) == []


@pytest.mark.parametrize("name", CASES)
def test_one_side_has_it(project, name):
    assert_caught(two_objects(project, *CASES[name]), name)


@pytest.mark.parametrize("name", CASES)
def test_both_sides_have_it(project, name):
    assert_silent(two_objects(project, *CASES[name], app=CASES[name][2]))


@pytest.mark.parametrize("name", ["-fshort-enums", "_GLIBCXX_DEBUG", "_GLIBCXX_USE_CXX11_ABI"])
def test_the_shared_header_does_not_depend_on_it(project, name):
    beginning = "#include <stdlib.h>\n#include <vector>\n// std::string, std::vector\nenum { Limit = 3 };"
    assert_silent(two_objects(project, beginning, "int number", CASES[name][2]))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("-fshort-enums", "-fshort-enums -fno-short-enums"),
        ("_GLIBCXX_DEBUG", "-D_GLIBCXX_DEBUG -U_GLIBCXX_DEBUG"),
        ("_GLIBCXX_USE_CXX11_ABI", "-D_GLIBCXX_USE_CXX11_ABI=1"),
    ],
)
def test_options_that_come_to_the_default(project, name, options):
    assert_silent(two_objects(project, *CASES[name][:2], options))


@pytest.mark.parametrize("fixed", [False, True])
def test_llvms_checks_from_two_configured_headers(project, fixed):
    with open("/usr/include/llvm-19/llvm/Config/abi-breaking.h") as file:
        files = {"on/llvm/Config/abi-breaking.h": file.read().replace("BREAKING_CHECKS 0", "BREAKING_CHECKS 1")}
    flags = f"{LLVM} -DLLVM_DISABLE_ABI_BREAKING_CHECKS_ENFORCING=1"
    beginning = '#include "llvm/ADT/EpochTracker.h"'
    two_objects(project, beginning, "llvm::DebugEpochBase epoch", f"-Ion {flags}", "-Ion " * fixed + flags, files=files)
    if fixed:
        assert_silent(project)
    else:
        assert_caught(project, "LLVM_ENABLE_ABI_BREAKING_CHECKS", "llvm/ADT/EpochTracker.h")


@pytest.mark.parametrize(
    ("library", "app", "header"),
    [
        ("@flags", "", ""),
        ("-include debug.h", "", "#ifndef DEBUG_H\n#define DEBUG_H\n#define _GLIBCXX_DEBUG\n#endif\n"),
        ("-include debug.h -DCHECKED", "-include debug.h", "#ifdef CHECKED\n#  define _GLIBCXX_DEBUG 1\n#endif\n"),
    ],
)
def test_a_macro_from_a_file(project, library, app, header):
    files = {"flags": "-D_GLIBCXX_DEBUG\n", "debug.h": header}
    assert_caught(two_objects(project, *CASES["_GLIBCXX_DEBUG"][:2], library, app, files=files), "_GLIBCXX_DEBUG")


def test_a_header_that_sets_it_for_both(project):
    assert_silent(two_objects(project, "#define _GLIBCXX_DEBUG 1\n#include <vector>", *CASES["_GLIBCXX_DEBUG"][1:]))


def test_the_users_own_macro(project):
    beginning = "#ifndef WIDTH\n#define WIDTH 4\n#endif"
    two_objects(project, beginning, "char cells[WIDTH]", "-DWIDTH=8", env={"INKDRY_ABI": "WIDTH, -mms-bitfields"})
    assert_caught(project, "WIDTH=4")
    assert "OTHER went unchecked" in inkdry("check", project.binary, env={"INKDRY_ABI": "WIDTH OTHER"}).stdout


def test_a_bad_entry_stops_the_build_with_its_name(project):
    result = make(project, {"out": ("", "touch out")}, env={"INKDRY_ABI": "WIDTH(8)"}, check=False)
    assert result.returncode == 2
    assert "INKDRY_ABI has 'WIDTH(8)'" in result.stderr
    assert not (project.source / "out").exists()


def test_it_is_found_across_builds_and_without_the_files(project):
    two_objects(project, *CASES["_GLIBCXX_DEBUG"], app="-D_GLIBCXX_DEBUG")
    rules = one_source("g++", "app.cpp", "libshared.a")
    rules |= {"libshared.a": ("lib.o", "ar rcs $@ lib.o"), "lib.o": ("lib.cpp", "g++ -D_GLIBCXX_DEBUG -c lib.cpp")}
    (project.source / "app.o").unlink()
    make(project, rules)
    assert_caught(project, "_GLIBCXX_DEBUG")
    project.binary = shutil.move(state_directory(str(project.source)), project.source.with_name("state"))
    shutil.rmtree(project.source)
    assert [warning.kind for warning in warnings(project)] == ["abi-setting"]


@pytest.mark.parametrize(
    ("declaration", "use", "vendor"),
    [("int size(const std::string &text)", 'size("")', 0), ("std::string name()", "name().size()", 1)],
)
@pytest.mark.parametrize("fixed", [False, True])
def test_a_link_that_fails_on_the_string_abi(project, declaration, use, vendor, fixed):
    project.write(
        {
            "lib.cpp": f"#include <string>\n{declaration} {{ return {{}}; }}\n",
            "app.cpp": f"#include <string>\n{declaration};\nint main() {{ return {use}; }}\n",
        }
    )
    shell(project, f"g++ -D_GLIBCXX_USE_CXX11_ABI={vendor} -c lib.cpp; ar rcs libvendor.a lib.o")
    own = vendor if fixed else 1 - vendor
    result = make(project, one_source(f"g++ -D_GLIBCXX_USE_CXX11_ABI={own}", "app.cpp", "libvendor.a"), check=fixed)
    assert ("undefined reference" in result.output) == (not fixed)
    expected = f"compile app.o with -D_GLIBCXX_USE_CXX11_ABI={vendor}, or libvendor.a"
    found = [(warning.kind, warning.fix[: len(expected)]) for warning in warnings(project)]
    assert found == ([] if fixed else [("string-abi", expected)])


def test_a_link_that_fails_on_another_overload(project):
    project.write(
        {
            "lib.cpp": "int size(int) { return 0; }\n",
            "app.cpp": '#include <string>\nint size(const std::string &);\nint main() { return size(""); }\n',
        }
    )
    shell(project, "g++ -c lib.cpp")
    assert "undefined reference" in make(project, one_source("g++", "app.cpp", "lib.o"), check=False).output
    assert warnings(project) == []


def test_a_prebuilt_library_with_the_old_string_inside_is_a_note(project):
    project.write(
        {
            "lib.cpp": '#include <string>\nint size() { return std::string("").size(); }\n',
            "app.cpp": "#include <string>\nint size();\nint main() { return size() + std::string().size(); }\n",
        }
    )
    shell(project, "g++ -D_GLIBCXX_USE_CXX11_ABI=0 -c lib.cpp")
    make(project, one_source("g++", "app.cpp", "lib.o"))
    assert project.app_is_right()
    assert warnings(project) == []
    [note] = notes(project)
    assert note.message.startswith("lib.o was compiled with _GLIBCXX_USE_CXX11_ABI=0, and app.o with")


def test_llvms_checks_against_debians_library(project):
    with open("/usr/include/llvm-19/llvm/Config/abi-breaking.h") as file:
        header = file.read().replace("BREAKING_CHECKS 0", "BREAKING_CHECKS 1")
    project.write({"on.h": header, "app.cpp": '#include "on.h"\nint main() {}\n'})
    result = make(project, one_source("g++", "app.cpp", "/usr/lib/llvm-19/lib/libLLVMSupport.a"), check=False)
    assert "EnableABIBreakingChecks" in result.output
    [warning] = warnings(project)
    assert "libLLVMSupport.a was compiled with LLVM_ENABLE_ABI_BREAKING_CHECKS=0, and app.o with" in warning.message
